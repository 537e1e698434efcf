"""What awaits a person across the fleet, one entry for each sound, the most urgent first."""

from collections.abc import Sequence
from typing import NamedTuple

from soundpost_trainer.fleet.changes import verdicts
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry import changes, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import TOPIC, Sensor, SensorSummary

# A sound that still goes on comes first, then a change that waits to be let through, then what has notified, and then
# the most unusual. `max(id)` makes SQLite take the bare columns from each group's latest drift.
_WAITING = f"""
    SELECT sensor, max(id), count(*) FROM changes JOIN sensors ON name = sensor
    WHERE NOT reviewed AND (?1 IS NULL OR site = ?1) AND (?2 IS NULL OR sensor = ?2)
    GROUP BY sensor, {TOPIC}
    ORDER BY kind = 'limit' AND ended IS NULL DESC, kind = 'merge' AND ended IS NULL DESC, status = 'held' DESC,
             total(json_extract(details, '$.notify')) > 0 DESC, json_extract(details, '$.unusualness') DESC, 2 DESC"""


class Place(NamedTuple):
    """In the queue."""

    sensor: str
    change: int
    """The latest that has this sound."""
    visits: int
    """How many of its drifts are undecided."""


class Entry(NamedTuple):
    sensor: Sensor
    case: Case
    visits: int


def places(registry: Registry, *, site: str | None = None, sensor: str | None = None) -> list[Place]:
    return [Place(*row) for row in registry.run(_WAITING, site, sensor)]


def entries(registry: Registry, some: Sequence[Place]) -> list[Entry]:
    found = {name: sensors.get(registry, name) for name in {place.sensor for place in some}}
    return [
        Entry(found[name], verdicts.cases_of(registry, found[name], [changes.get(registry, name, change)])[0], visits)
        for name, change, visits in some
    ]


def others(registry: Registry, *, site: str | None = None) -> list[SensorSummary]:
    """The sensors whose model came with unjudged sounds, and then those that are enrolling."""
    found = sensors.summaries(registry, site=site)
    return sorted(
        (one for one in found if one.inherited or is_enrolling(one.sensor)), key=lambda one: not one.inherited
    )


def is_enrolling(sensor: Sensor) -> bool:
    return sensor.state is not None and sensor.state.enrolling
