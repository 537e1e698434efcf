"""Counts of events, made in the database so that a month of them is never loaded."""

from typing import Final, NamedTuple

from soundpost_trainer.fleet.registry.database import Registry

MOST_LABELS: Final = 64


class EventCount(NamedTuple):
    time: float
    events: int
    notified: int


def events_by_time(registry: Registry, sensor: str, *, since: float, until: float, step_s: int) -> list[EventCount]:
    """One for each step from `since` that has an event."""
    sql = """SELECT CAST((time - ?2) / ?4 AS INTEGER) * ?4 + ?2, count(*), sum(notify) FROM events
             WHERE sensor = ?1 AND time >= ?2 AND time < ?3 GROUP BY 1 ORDER BY 1"""
    return [EventCount(*row) for row in registry.run(sql, sensor, since, until, step_s)]


def events_by_label(registry: Registry, sensor: str, *, since: float) -> dict[str, int]:
    """The key "" counts those with no label, and those whose label is not among the commonest."""
    sql = "SELECT label, count(*) FROM events WHERE sensor = ? AND time >= ? GROUP BY 1 ORDER BY 2 DESC, 1"
    counts = {"": 0}
    for label, count in registry.run(sql, sensor, since):
        key = label if label and len(counts) <= MOST_LABELS else ""
        counts[key] = counts.get(key, 0) + count
    return counts
