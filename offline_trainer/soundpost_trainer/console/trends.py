"""How a state has sounded day by day, against its healthy level."""

import time
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats
from soundpost.features.layout import BAND_CENTRES_HZ, BAND_WEIGHTING_DB, BANDS
from soundpost_trainer.console import charts, pictures
from soundpost_trainer.console.charts import LevelAxis, Tick
from soundpost_trainer.console.wording import frequency, state_name
from soundpost_trainer.fleet.registry import bands
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.registry.records import Sensor

_LEAST_DAYS: Final = 14
_LATEST_S: Final = 6 * 3_600
"""How it sounds now is judged on whole days that hold this much of it, but on a week at most."""
_NOTABLE_DB: Final = 3


class Trend(NamedTuple):
    picture: pictures.Picture
    ticks: list[Tick]
    words: str
    healthy: bands.HeardState
    """Whose healthy level it is drawn against."""
    notable: bool
    measuring: bool
    band: str
    """The one that has changed most, which `line` follows."""
    axis: LevelAxis
    line: str
    spectra: charts.Spectra | None
    level_db: float
    """A-weighted, on its latest days."""
    share: float
    """Of the last week's audio, how much it was in force for."""


def of_states(registry: Registry, sensor: Sensor) -> list[tuple[bands.HeardState, Trend | None]]:
    """The commonest of the last week first, and all of them together last."""
    heard = bands.states(registry, sensor.name)
    found = [(one, draw(registry, sensor, one)) for one in (heard[:1] if len(heard) == 2 else heard)]
    return sorted(found, key=lambda one: (one[0].id == bands.WHOLE, -round(one[1].share, 1) if one[1] else 0))


def draw(registry: Registry, sensor: Sensor, state: bands.HeardState) -> Trend | None:
    """None while it has no healthy level. A state that grew out of another is judged by that one's."""
    now, heard = time.time(), bands.states(registry, sensor.name)
    healthy = next((one for one in heard if one.id == state.origin and one.healthy_s), state)
    own, *heirs = (
        bands.between(registry, sensor.name, DAY_S, since=now - bands.TREND_S, until=now + 1, state=one.id)
        for one in (state, *(one for one in heard if one.origin == state.id))
    )
    # On a day when it was not heard, what it has become speaks for it.
    by_time = {day.time: day for day in (*sorted(chain(*heirs), key=lambda day: day.seconds), *own)}
    if not (by_time and healthy.healthy_s):
        return None
    days = sorted(by_time.values(), key=lambda day: day.time)
    healthy_db, today = bands.levels_of(healthy.healthy_db), int(now // DAY_S * DAY_S)
    since = min(days[0].time, today - (_LEAST_DAYS - 1) * DAY_S)
    change_db = np.full(((today - since) // DAY_S + 1, BANDS), np.nan, np.float32)
    places = [(day.time - since) // DAY_S for day in days]
    change_db[places] = np.array([day.levels_db for day in days]) - healthy_db

    latest_db = _latest(days)
    band = int(np.abs(latest_db - healthy_db).argmax())
    size_db, band_name = float(latest_db[band] - healthy_db[band]), frequency(BAND_CENTRES_HZ[band])
    measuring = healthy is state and max(state.last_heard, days[-1].time) < (state.healthy_from or 0) + DAY_S
    notable = abs(size_db) >= _NOTABLE_DB and not measuring
    axis = LevelAxis([0, *change_db[places, band].tolist()], 120, least_db=10, signed=True)
    runs = np.split(places, np.flatnonzero(np.diff(places) > 7) + 1)
    line = "".join(axis.line(100 * (run + 0.5) / len(change_db), change_db[run, band]) for run in runs)
    week = bands.between(registry, sensor.name, DAY_S, since=today - 6 * DAY_S, until=now + 1, state=bands.WHOLE)
    level = "its healthy level" if healthy is state else f"the healthy level of “{state_name(healthy, sensor)}”"
    return Trend(
        pictures.changes(change_db),
        _ticks(since, len(change_db)),
        "Its trend begins once it has been heard for a day." if measuring else _words(size_db, band_name, level),
        healthy,
        notable,
        measuring,
        band_name,
        axis,
        line,
        charts.spectra(healthy_db, latest_db, 150),
        10 * np.log10((10 ** ((latest_db + BAND_WEIGHTING_DB) / 10)).sum()),
        sum(day.seconds for day in own if day.time >= today - 6 * DAY_S) / max(sum(day.seconds for day in week), 1),
    )


def _latest(days: list[bands.LevelStep]) -> Floats:
    """The day in progress counts only with the one before it, since a morning is not a day."""
    week = [day for day in reversed(days) if day.time > days[-1].time - 7 * DAY_S]
    count = max(int(np.searchsorted(np.cumsum([day.seconds for day in week]), _LATEST_S)) + 1, 2)
    mean_db: Floats = np.average([day.levels_db for day in week[:count]], 0, [day.seconds for day in week[:count]])
    return mean_db


def _words(size_db: float, band: str, level: str) -> str:
    if abs(size_db) < _NOTABLE_DB:
        return f"Every band is within {_NOTABLE_DB} dB of {level}."
    return f"It is {abs(size_db):.0f} dB {'over' if size_db > 0 else 'under'} {level} near {band}."


def _ticks(since: int, days: int) -> list[Tick]:
    """Mondays, or the first of some months. Four or so fit a phone."""
    dates = [datetime.fromtimestamp(since, UTC) + timedelta(days=n) for n in range(days)]
    if days <= 70:
        found = [(n, f"{date.day} {date:%b}") for n, date in enumerate(dates) if date.weekday() == 0]
    else:
        found = [(n, f"{date:%b %Y}" if days > 300 else f"{date:%b}") for n, date in enumerate(dates) if date.day == 1]
    return [Tick(round(100 * n / days, 2), text) for n, text in found[:: -(-len(found) // 4)] if n < 0.95 * days]
