"""How long each machine has run and how often it has started, by the trainer's calendar.

They are stored by state, so a name that is given later covers the past too.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Final, Literal, NamedTuple, TypeAlias, get_args

from soundpost.protocol.bands import BandLevels
from soundpost_trainer.fleet.registry import sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S, TREND_S
from soundpost_trainer.fleet.registry.records import Sensor

Period: TypeAlias = Literal["day", "week", "month"]
PERIODS: Final[tuple[Period, ...]] = get_args(Period)
_REPORTED_WITHIN_S: Final = 35 * 60
"""A sensor that is online has told of all but its last half hour at most."""


class Use(NamedTuple):
    seconds: int
    starts: int | None
    """None if the period began before starts were counted."""


class Span(NamedTuple):
    """One day, week or month."""

    first_day: date
    unheard_s: int
    """How much of it the sensor did not hear, or has not reported. No machine's hours include this."""
    states: dict[str, tuple[int, dict[str, int] | None]]
    """Each state's seconds, and how often it followed each other state."""

    def of(self, states: frozenset[str]) -> Use:
        """A change between two states of one machine is no start."""
        own = [self.states[state] for state in states if state in self.states]
        starts = sum(count for _, after in own for before, count in (after or {}).items() if before not in states)
        return Use(sum(seconds for seconds, _ in own), None if any(after is None for _, after in own) else starts)


def first_day(period: Period, day: date) -> date:
    """A week begins on Monday."""
    return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[period])


def _following(period: Period, first: date) -> date:
    return first_day(period, first + timedelta({"day": 1, "week": 7, "month": 31}[period]))


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()


def take(registry: Registry, message: BandLevels, at: float) -> None:
    """`at` is the message's time on the trainer's clock."""
    last = registry.value("SELECT last_state FROM sensors WHERE name = ?", message.sensor)
    told = {state.id for state in message.states}
    seconds, starts = Counter[tuple[date, str]](), defaultdict[tuple[date, str], Counter[str]](Counter)
    for began, state, length_s in _stays(message, at):
        state, day = state if state in told else "", date.fromtimestamp(began)
        if state and last and state != last:
            starts[day, state][last] += 1
        last = state or last
        today_s = min(length_s, round(_midnight(day + timedelta(1)) - began))
        seconds.update({(day, state): today_s, (day + timedelta(1), state): length_s - today_s})
    for (day, state), length_s in seconds.items():
        for period in PERIODS if length_s or starts[day, state] else ():
            key = (message.sensor, period, first_day(period, day).isoformat(), state)
            _add(registry, key, length_s, starts[day, state])
    registry.update("sensors", {"name": message.sensor}, last_state=last)


def _stays(message: BandLevels, at: float) -> Iterator[tuple[float, str | None, int]]:
    """Each with its start. A journal of release 0.2.0 has only each minute's seconds in each state."""
    if not message.runs:
        yield from ((at - min(max(one.ago_s, 0), DAY_S), one.state, one.seconds) for one in message.stretches)
    began = at - min(sum(seconds for _, seconds in message.runs), DAY_S)
    for state, seconds in message.runs:
        yield min(began, at), state, seconds
        began += seconds


def _add(registry: Registry, key: tuple[str, str, str, str], seconds: int, starts: dict[str, int] | None) -> None:
    sql = "SELECT seconds, starts FROM hours WHERE sensor = ? AND period = ? AND first_day = ? AND state = ?"
    old_s, old_starts = registry.run(sql, *key).fetchone() or (0, {})
    both = None if old_starts is None or starts is None else dict(Counter(old_starts) + Counter(starts))
    registry.run("REPLACE INTO hours VALUES (?, ?, ?, ?, ?, ?)", *key, old_s + seconds, both)


def move(registry: Registry, sensor: str, former: str, new: str) -> None:
    """Adds one state's hours to another's. With no `new` state, they count only as heard."""
    sql = "SELECT period, first_day, seconds, starts FROM hours WHERE sensor = ? AND state = ?"
    for period, first, seconds, starts in registry.run(sql, sensor, former).fetchall():
        _add(registry, (sensor, period, first, new), seconds, starts if new else {})
    registry.run("DELETE FROM hours WHERE sensor = ? AND state = ?", sensor, former)
    # Starts are counted by the state before them. Under its former id, that would seem another machine's.
    sql = """SELECT period, first_day, state, starts FROM hours
             WHERE sensor = ? AND EXISTS (SELECT 1 FROM json_each(starts) WHERE key = ?)"""
    for period, first, state, starts in registry.run(sql, sensor, former).fetchall():
        starts[new] = starts.pop(former) + starts.get(new, 0)
        registry.update(
            "hours", {"sensor": sensor, "period": period, "first_day": first, "state": state}, starts=starts
        )


def spans(registry: Registry, sensor: Sensor, period: Period, count: int | None = None) -> list[Span]:
    """The latest first, back to the one in which it was first heard."""
    sql = "SELECT first_heard, last_heard FROM states WHERE sensor = ? AND id = '*'"
    if not (heard := registry.run(sql, sensor.name).fetchone()):
        return []
    now = time.time()
    since, firsts = max(heard[0], now - TREND_S), [first_day(period, date.today())]
    while len(firsts) != count and _midnight(firsts[-1]) > since:
        firsts.append(first_day(period, firsts[-1] - timedelta(1)))
    stored: dict[str, dict[str, tuple[int, dict[str, int] | None]]] = defaultdict(dict)
    sql = "SELECT first_day, state, seconds, starts FROM hours WHERE sensor = ? AND period = ? AND first_day >= ?"
    for first, state, seconds, starts in registry.run(sql, sensor.name, period, firsts[-1].isoformat()):
        stored[first][state] = seconds, starts
    until = heard[1] if now - heard[1] < _REPORTED_WITHIN_S and not sensors.is_offline(sensor) else now
    found = []
    for first in firsts:
        length_s = min(_midnight(_following(period, first)), until) - max(_midnight(first), heard[0])
        states = stored[first.isoformat()]
        found.append(Span(first, max(round(length_s) - sum(seconds for seconds, _ in states.values()), 0), states))
    return found


def present(registry: Registry, sensor: Sensor) -> dict[Period, Span]:
    """Today, this week and this month."""
    return {period: span for period in PERIODS for span in spans(registry, sensor, period, 1)}


def table(some: Sequence[Span], machines: dict[str, frozenset[str]]) -> Iterator[dict[str, object]]:
    """A row for each span and machine, oldest first, as the CSV and the command give them."""
    for span in reversed(some):
        for name, states in machines.items():
            use = span.of(states)
            row = {"from": span.first_day.isoformat(), "name": name, "hours": round(use.seconds / 3_600, 2)}
            yield row | {"starts": use.starts, "hours_not_heard": round(span.unheard_s / 3_600, 2)}


def sweep(registry: Registry, now: float) -> None:
    oldest = first_day("month", date.fromtimestamp(now - TREND_S))
    registry.run("DELETE FROM hours WHERE first_day < ?", (oldest - timedelta(7)).isoformat())
