"""Finding events, in the database, so that a month of them is never loaded."""

from typing import Final, NamedTuple

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.history import COLUMNS
from soundpost_trainer.fleet.registry.records import Event

MOST_NAMES: Final = 100
_SELECT: Final = f"SELECT {COLUMNS} FROM events"
_NAME: Final = "coalesce(label, json_extract(tags, '$[0]'), '')"
_WHERE: Final = f"sensor = ?1 AND time >= ?2 AND time < ?3 AND (?4 IS NULL OR {_NAME} = ?4) AND notify >= ?5"


class EventFilter(NamedTuple):
    sensor: str
    since: float
    until: float
    name: str | None = None
    """An event goes by its label, else by the tagger's best, else by the empty name."""
    notified: bool = False


def count(registry: Registry, search: EventFilter) -> int:
    return int(registry.value(f"SELECT count(*) FROM events WHERE {_WHERE}", *search))


def latest(registry: Registry, search: EventFilter, *, skip: int, limit: int) -> list[Event]:
    """Newest first."""
    sql = f"{_SELECT} WHERE {_WHERE} ORDER BY time DESC, id DESC LIMIT ?6 OFFSET ?7"
    return registry.all(Event, sql, *search, limit, skip)


def names(registry: Registry, search: EventFilter) -> dict[str, int]:
    """The commonest names, whatever name the search has, with their counts."""
    sql = f"SELECT {_NAME}, count(*) FROM events WHERE {_WHERE} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MOST_NAMES}"
    return dict(registry.run(sql, *search._replace(name=None)))


def uncertain(registry: Registry, sensor: str) -> int:
    """How many have a time that is only a guess."""
    return int(registry.value("SELECT count(*) FROM events WHERE sensor = ? AND reading IS NOT NULL", sensor))


def get(registry: Registry, sensor: str, event_id: str) -> Event:
    if event := registry.one(Event, f"{_SELECT} WHERE sensor = ? AND event_id = ?", sensor, event_id):
        return event
    raise SoundpostError(f"the trainer holds no such event of {sensor}: it may be older than the history that is kept")


def overlapping(registry: Registry, event: Event) -> list[Event]:
    """The event that it sounds within, and the first of those that sound within it."""
    sql = f"""{_SELECT} WHERE sensor = ?1 AND event_id = ?2
             UNION ALL {_SELECT} WHERE sensor = ?1 AND time >= ?3 AND within = ?4 ORDER BY time LIMIT 50"""
    return registry.all(Event, sql, event.sensor, event.within, event.time - 1, event.event_id)
