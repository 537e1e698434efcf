"""Keeps the registry within limits.py."""

import time

from soundpost_trainer.fleet.registry import bands, clips, hours, limits, notices, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import OPEN, Sensor

_TRIM_AFTER_ROWS = 100
_LONGEST_STEP_S = 7 * limits.DAY_S


def credible_now(registry: Registry) -> float:
    """The time to use for deleting old history. After the clock jumps ahead, it catches up at twice the clock's pace.

    A jump may be a wrong clock or a long pause. Keeping history too long can be mended, and erasing it cannot.
    """
    with registry.writing():
        now = time.time()
        latest = registry.value("SELECT max(coalesce(last_seen, first_seen)) FROM sensors") or now
        read, credited = registry.fact("clock read") or latest, registry.fact("clock credited") or latest
        if 0 < now - read <= _LONGEST_STEP_S:
            credited = max(credited, min(credited + 2 * (now - read), now))
        registry.set_fact("clock read", now)
        registry.set_fact("clock credited", credited)
    return float(min(credited, now))


def trim_busy(registry: Registry) -> None:
    """Trims the sensors that have stored much since their last trim, so that none can outrun the sweep."""
    for sensor in registry.all(Sensor, "SELECT * FROM sensors WHERE untrimmed >= ?", _TRIM_AFTER_ROWS):
        _trim(registry, sensor, credible_now(registry))


def sweep(registry: Registry, now: float) -> None:
    """Trims every sensor, and deletes the model files that nothing needs."""
    registry.run(
        """DELETE FROM sensors WHERE NOT named AND coalesce(last_seen, first_seen) < ?
           AND name NOT IN (SELECT sensor FROM versions UNION SELECT sensor FROM evidence)""",
        now - limits.HISTORY_S,
    )
    for sensor in sensors.listed(registry):
        _trim(registry, sensor, now)
    with registry.writing():
        registry.run("DELETE FROM actions WHERE id <= (SELECT max(id) FROM actions) - ?", limits.ACTIONS)
        sql = "DELETE FROM rollouts WHERE status != 'running' AND id <= (SELECT max(id) FROM rollouts) - ?"
        registry.run(sql, limits.ROLLOUTS)
    for kept in (bands, hours, clips, notices):
        kept.sweep(registry, now)
    sweep_files(registry)


def sweep_files(registry: Registry) -> None:
    with registry.writing():
        needed = set(registry.column("SELECT sha256 FROM rollouts WHERE status = 'running'"))
        needed |= set(registry.column("SELECT sha256 FROM taggers"))
        for sensor in sensors.listed(registry):
            needed |= _needed(registry, sensor)
        for sha256 in set(registry.column("SELECT sha256 FROM models")) - needed:
            registry.run("DELETE FROM models WHERE sha256 = ?", sha256)
    registry.connection.executescript("PRAGMA incremental_vacuum(25000)")


def _needed(registry: Registry, sensor: Sensor) -> set[str]:
    """The files of the versions that can be rolled back to."""
    sql = "SELECT version, sha256 FROM versions WHERE sensor = ? ORDER BY version DESC"
    in_use = (sensor.head, sensor.state and sensor.state.model_version)
    listed = enumerate(registry.run(sql, sensor.name))
    return {sha256 for n, (version, sha256) in listed if n < limits.VERSIONS_WITH_FILES or version in in_use}


def _trim(registry: Registry, sensor: Sensor, now: float) -> None:
    name, allowance = sensor.name, sensors.allowance(sensor)
    with registry.writing():
        for table in ("events", "entries", "levels"):
            registry.run(f"DELETE FROM {table} WHERE sensor = ? AND time < ?", name, now - limits.HISTORY_S)
        sql = "DELETE FROM levels WHERE sensor = ? AND step_s = ? AND time < ?"
        registry.run(sql, name, limits.FINE_STEP_S, now - limits.FINE_LEVELS_S)
        registry.run("DELETE FROM parts WHERE sensor = ? AND created < ?", name, now - limits.PARTS_S)
        dropped = _keep_latest(registry, "events", "time", name, allowance.events)
        dropped += _keep_latest(registry, "entries", "time", name, allowance.entries)
        _keep_latest(registry, "event_features", "event", name, allowance.events_with_features)
        _trim_versions(registry, sensors.find(registry, name) or sensor, now)
        registry.run("UPDATE sensors SET dropped = dropped + ?, untrimmed = 0 WHERE name = ?", dropped, name)


def _trim_versions(registry: Registry, sensor: Sensor, now: float) -> None:
    name = sensor.name
    _keep_latest(registry, "versions", "version", name, limits.RECORDS, f"version != {sensor.head or 0}")
    # A lesson is undone by its rows.
    settled = f"(kind = 'limit' OR status NOT IN {OPEN}) AND NOT (kind = 'teach' AND status = 'applied')"
    # Each sound that the sensor knows keeps its first drift, through which it can be judged at any age.
    known = {*versions.head_states(registry, name), *(sensor.settings.states or ())}
    sql = "SELECT sound, min(id) FROM changes WHERE sensor = ? AND kind = 'merge' GROUP BY sound"
    firsts = ", ".join(str(first) for sound, first in registry.run(sql, name) if sound in known)
    _keep_latest(registry, "changes", "id", name, limits.RECORDS, f"{settled} AND id NOT IN ({firsts})")
    registry.run(
        "DELETE FROM evidence WHERE sensor = ?1 AND episode NOT IN (SELECT episode FROM changes WHERE sensor = ?1)",
        name,
    )
    # The latest settled changes keep their rows, so that an operator can think again.
    registry.run(
        f"""UPDATE evidence SET rows = x'', blocks = x'' WHERE sensor = ?1 AND length(rows) AND episode NOT IN (
              SELECT episode FROM changes WHERE sensor = ?1 AND (NOT ({settled}) OR id IN (
                SELECT id FROM changes WHERE sensor = ?1 AND status != 'unusable' AND created > ?2
                ORDER BY id DESC LIMIT ?3)))""",
        *(name, now - limits.HISTORY_S, limits.KEPT_EVIDENCE),
    )


def _keep_latest(registry: Registry, table: str, order: str, sensor: str, count: int, among: str = "1") -> int:
    older = f"SELECT rowid FROM {table} WHERE sensor = ? AND {among} ORDER BY {order} DESC LIMIT -1 OFFSET ?"
    return registry.run(f"DELETE FROM {table} WHERE rowid IN ({older})", sensor, count).rowcount
