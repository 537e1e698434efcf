"""A stretch of one sensor's history as a chart. All is binned, so a month is no larger than a day."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import cycle, groupby
from statistics import fmean
from typing import Final, Literal, NamedTuple, TypeAlias

import numpy as np

from soundpost.features.layout import BANDS
from soundpost_trainer.console import pictures
from soundpost_trainer.console.charts import LevelAxis, Tick
from soundpost_trainer.fleet.registry import bands, history, limits, tallies
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.registry.records import HistoryEntry, Level, Sensor

SpanName: TypeAlias = Literal["hour", "6-hours", "day", "week", "month"]
Lane: TypeAlias = Literal["Drifts", "Models", "Sensor"]
LEVEL_HEIGHT: Final = 110
_STATE_COLOURS: Final = ("#0072b2", "#56b4e9", "#009e73", "#8f6fc4", "#9ccb86", "#5b7c8d")
_STANDING_COLOURS: Final = {"fault": ("#d1352b", "#8c1d18"), "unknown": ("#e69f00", "#f0d442", "#b87400")}
_OTHER_COLOUR: Final = "#b5b9b7"
_MOST_STATES: Final = 8
_MARKS_IN_A_LANE = 30


class TimelineSpan(NamedTuple):
    text: str
    length_s: int
    step_s: int
    column_s: int
    """Of the picture of the bands."""
    tick_s: int
    tick_format: str


SPANS: Final[dict[SpanName, TimelineSpan]] = {
    "hour": TimelineSpan("Hour", 3_600, 60, 60, 900, "{0:%H:%M}"),
    "6-hours": TimelineSpan("6 hours", 6 * 3_600, 300, 60, 2 * 3_600, "{0:%H:%M}"),
    "day": TimelineSpan("Day", DAY_S, 900, 300, 6 * 3_600, "{0:%H:%M}"),
    "week": TimelineSpan("Week", 7 * DAY_S, 2 * 3_600, 1_800, DAY_S, "{0:%a}"),
    "month": TimelineSpan("Month", 30 * DAY_S, 6 * 3_600, 2 * 3_600, 7 * DAY_S, "{0.day} {0:%b}"),
}


class Period(NamedTuple):
    name: SpanName
    since: int
    until: int

    @classmethod
    def ending(cls, name: SpanName, until: float | None) -> "Period":
        """It ends on a whole step, so that the bins hold still as time passes."""
        span = SPANS[name]
        end = span.step_s * math.ceil(min(until or math.inf, time.time()) / span.step_s)
        return cls(name, end - span.length_s, end)

    @classmethod
    def covering(cls, since: float, until: float) -> "Period":
        """The shortest that shows this stretch, with some of what followed."""
        name: SpanName = next((name for name, span in SPANS.items() if span.length_s >= until - since), "month")
        return cls.ending(name, until + (SPANS[name].length_s - min(until - since, SPANS[name].length_s)) / 3)

    @property
    def span(self) -> TimelineSpan:
        return SPANS[self.name]

    @property
    def is_present(self) -> bool:
        return self.until >= time.time() - 5  # The page may have begun just before a step ended.

    @property
    def earlier(self) -> int | None:
        return self.since if self.since > time.time() - limits.HISTORY_S else None

    @property
    def later(self) -> int | None:
        """None if the next period is the present one."""
        return end if (end := self.until + self.span.length_s) < time.time() else None

    def x(self, moment: float) -> float:
        return round(100 * (moment - self.since) / self.span.length_s, 2)


class Mark(NamedTuple):
    x: float
    latest: HistoryEntry
    more: int


class Chart(NamedTuple):
    axis: LevelAxis
    mean: str
    highest: str
    ticks: list[Tick]
    tallies: list[tallies.EventCount]
    lanes: dict[Lane, list[Mark]]
    picture: pictures.Picture | None = None
    states: Sequence[tuple[bands.HeardState | None, str]] = ()
    """Each with its colour. None stands for all the rest."""
    shares: str = ""
    """A picture of which states were in force."""


def draw(registry: Registry, sensor: Sensor, period: Period, entries: list[HistoryEntry]) -> Chart:
    since, until, step_s = period.since, period.until, period.span.step_s
    levels = _binned(history.levels(registry, sensor.name, since=since, until=until), step_s)
    axis = LevelAxis([db for level in levels for db in (level.mean_dbfs, level.highest_dbfs)], LEVEL_HEIGHT)
    kept_step_s = limits.COARSE_STEP_S if since < time.time() - limits.FINE_LEVELS_S else 2 * limits.FINE_STEP_S
    longest_s = max(step_s, kept_step_s, 2 * sensor.state.level_interval_s if sensor.state else 0)
    mean = highest = ""
    for run in _unbroken(levels, longest_s):
        xs, means = [period.x(level.time) for level in run], [level.mean_dbfs for level in run]
        mean += axis.line(xs, means)
        highest += axis.area(xs, [level.highest_dbfs for level in run], means)
    counts = tallies.events_by_time(registry, sensor.name, since=since, until=until, step_s=step_s)
    chart = Chart(axis, mean, highest, _ticks(period), counts, _marks(entries, period))
    return _with_bands(chart, registry, sensor.name, period)


def _with_bands(chart: Chart, registry: Registry, sensor: str, period: Period) -> Chart:
    fine = period.span.column_s < limits.COARSE_STEP_S and period.since >= time.time() - limits.FINE_LEVELS_S
    step_s = limits.FINE_STEP_S if fine else limits.COARSE_STEP_S
    if not (steps := bands.between(registry, sensor, step_s, since=period.since, until=period.until)):
        return chart
    column_s = max(period.span.column_s, step_s)
    times, ids, seconds, levels_db = (np.array(column) for column in zip(*steps, strict=True))
    places, columns = (times - period.since) // column_s, period.span.length_s // column_s
    sums, heard_s = np.zeros((columns, BANDS), np.float32), np.bincount(places, seconds, columns)[:, None]
    np.add.at(sums, places, levels_db * seconds[:, None])
    chart = chart._replace(picture=pictures.levels(sums / np.where(heard_s, heard_s, np.nan)))

    coloured = _coloured(bands.states(registry, sensor))
    by_state = [
        (state, colour, np.bincount(places, seconds * (ids == state.id), columns)) for state, colour in coloured
    ]
    by_state.sort(key=lambda one: (one[0].standing != "fault", -one[2].sum()))
    if not (shown := [one for one in by_state if one[2].any()][:_MOST_STATES]):
        return chart
    states: list[tuple[bands.HeardState | None, str]] = [(state, colour) for state, colour, _ in shown]
    shares = [share for _, _, share in shown]
    if (rest := heard_s[:, 0] - sum(shares)).any():
        states, shares = [*states, (None, _OTHER_COLOUR)], [*shares, rest]
    return chart._replace(
        states=states, shares=pictures.shares(np.array(shares, float).T, [one[1] for one in states], 18)
    )


def _coloured(states: list[bands.HeardState]) -> list[tuple[bands.HeardState, str]]:
    """By their order among all the sensor's states, so that a colour is the same in every span."""
    usual, special = cycle(_STATE_COLOURS), {standing: cycle(some) for standing, some in _STANDING_COLOURS.items()}
    return [(state, next(special.get(state.standing, usual))) for state in states if state.id != bands.WHOLE]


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


def _ticks(period: Period) -> list[Tick]:
    """At round times on the local clock, which a change to summer time must not shift."""
    first = datetime.fromtimestamp(period.since).replace(hour=0, minute=0, second=0)
    moment, ticks = first - timedelta(days=first.weekday()), []
    while (x := period.x(moment.timestamp())) < 98:
        if x >= 0:
            ticks.append(Tick(x, period.span.tick_format.format(moment)))
        moment += timedelta(seconds=period.span.tick_s)
    return ticks


def _lane_of(entry: HistoryEntry) -> Lane | None:
    if entry.kind == "drift":
        return "Drifts"
    if entry.kind == "model":
        return "Models"
    return "Sensor" if entry.kind == "gap" or False in (entry.details.get("ok"), entry.details.get("online")) else None


def _marks(entries: list[HistoryEntry], period: Period) -> dict[Lane, list[Mark]]:
    slots: dict[tuple[Lane, float], list[HistoryEntry]] = defaultdict(list)
    for entry in entries:
        if lane := _lane_of(entry):
            slots[lane, entry.time // (period.span.length_s / _MARKS_IN_A_LANE)].append(entry)
    lanes: dict[Lane, list[Mark]] = {"Drifts": [], "Models": [], "Sensor": []}
    for (lane, _), found in slots.items():
        lanes[lane].append(Mark(period.x(found[-1].time), found[-1], len(found) - 1))
    return lanes
