"""A stretch of one sensor's history as a chart. All is binned, so a month is no larger than a day."""

import math
import time
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import groupby
from statistics import fmean
from typing import Final, Literal, NamedTuple, TypeAlias

from soundpost_trainer.console.charts import LevelAxis, Tick
from soundpost_trainer.fleet.registry import history, limits, tallies
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.registry.records import Entry, Level, Sensor

SpanName: TypeAlias = Literal["hour", "6-hours", "day", "week", "month"]
Lane: TypeAlias = Literal["Drifts", "Models", "Faults"]
LEVEL_HEIGHT: Final = 150
_MARKS_IN_A_LANE = 30


class Span(NamedTuple):
    text: str
    length_s: int
    step_s: int
    tick_s: int
    tick_format: str


SPANS: Final[dict[SpanName, Span]] = {
    "hour": Span("Hour", 3_600, 60, 900, "{0:%H:%M}"),
    "6-hours": Span("6 hours", 6 * 3_600, 300, 2 * 3_600, "{0:%H:%M}"),
    "day": Span("Day", DAY_S, 900, 6 * 3_600, "{0:%H:%M}"),
    "week": Span("Week", 7 * DAY_S, 2 * 3_600, DAY_S, "{0:%a}"),
    "month": Span("Month", 30 * DAY_S, 6 * 3_600, 7 * DAY_S, "{0.day} {0:%b}"),
}


class Window(NamedTuple):
    name: SpanName
    since: int
    until: int

    @classmethod
    def ending(cls, name: SpanName, until: float | None) -> "Window":
        """It ends on a whole step, so that the bins hold still as time passes."""
        span = SPANS[name]
        end = span.step_s * math.ceil(min(until or math.inf, time.time()) / span.step_s)
        return cls(name, end - span.length_s, end)

    @property
    def span(self) -> Span:
        return SPANS[self.name]

    @property
    def is_present(self) -> bool:
        return self.until >= time.time() - 5  # The page may have begun just before a step ended.

    @property
    def earlier(self) -> int | None:
        return self.since if self.since > time.time() - limits.HISTORY_S else None

    @property
    def later(self) -> int | None:
        """None if the next window is the present one."""
        return end if (end := self.until + self.span.length_s) < time.time() else None

    def x(self, moment: float) -> float:
        return round(100 * (moment - self.since) / self.span.length_s, 2)


class Mark(NamedTuple):
    x: float
    latest: Entry
    more: int


class Timeline(NamedTuple):
    axis: LevelAxis
    mean: str
    highest: str
    ticks: list[Tick]
    tallies: list[tallies.Tally]
    lanes: dict[Lane, list[Mark]]


def draw(registry: Registry, sensor: Sensor, window: Window) -> Timeline:
    since, until, step_s = window.since, window.until, window.span.step_s
    levels = _binned(history.levels(registry, sensor.name, since=since, until=until), step_s)
    axis = LevelAxis([db for level in levels for db in (level.mean_dbfs, level.highest_dbfs)], LEVEL_HEIGHT)
    kept_step_s = limits.COARSE_STEP_S if since < time.time() - limits.FINE_LEVELS_S else 2 * limits.FINE_STEP_S
    longest_s = max(step_s, kept_step_s, 2 * sensor.state.level_interval_s if sensor.state else 0)
    mean = highest = ""
    for run in _unbroken(levels, longest_s):
        xs, means = [window.x(level.time) for level in run], [level.mean_dbfs for level in run]
        mean += axis.line(xs, means)
        highest += axis.area(xs, [level.highest_dbfs for level in run], means)
    counts = tallies.events_by_time(registry, sensor.name, since=since, until=until, step_s=step_s)
    lanes = _marks(history.entries(registry, sensor.name, since=since, until=until), window)
    return Timeline(axis, mean, highest, _ticks(window), counts, lanes)


def _binned(levels: list[Level], step_s: int) -> list[Level]:
    bins = ((index, list(found)) for index, found in groupby(levels, lambda level: level.time // step_s))
    return [
        Level(
            (index + 0.5) * step_s,
            10 * math.log10(fmean(10 ** (level.mean_dbfs / 10) for level in found)),
            max(level.highest_dbfs for level in found),
        )
        for index, found in bins
    ]


def _unbroken(levels: list[Level], longest_s: float) -> list[list[Level]]:
    """No line is drawn across a time when nothing was heard."""
    runs: list[list[Level]] = []
    for level in levels:
        if not runs or level.time - runs[-1][-1].time > longest_s:
            runs.append([])
        runs[-1].append(level)
    return runs


def _ticks(window: Window) -> list[Tick]:
    """At round times on the local clock, which a change to summer time must not shift."""
    first = datetime.fromtimestamp(window.since).replace(hour=0, minute=0, second=0)
    moment, ticks = first - timedelta(days=first.weekday()), []
    while (x := window.x(moment.timestamp())) < 98:
        if x >= 0:
            ticks.append(Tick(x, window.span.tick_format.format(moment)))
        moment += timedelta(seconds=window.span.tick_s)
    return ticks


def _lane_of(entry: Entry) -> Lane | None:
    if entry.kind == "drift":
        return "Drifts"
    if entry.kind == "model":
        return "Models"
    return "Faults" if False in (entry.details.get("ok"), entry.details.get("online")) else None


def _marks(entries: list[Entry], window: Window) -> dict[Lane, list[Mark]]:
    slots: dict[tuple[Lane, float], list[Entry]] = defaultdict(list)
    for entry in entries:
        if lane := _lane_of(entry):
            slots[lane, entry.time // (window.span.length_s / _MARKS_IN_A_LANE)].append(entry)
    lanes: dict[Lane, list[Mark]] = {"Drifts": [], "Models": [], "Faults": []}
    for (lane, _), found in slots.items():
        lanes[lane].append(Mark(window.x(found[-1].time), found[-1], len(found) - 1))
    return lanes
