"""The record of each change to a sensor's model, and the rows that it learns from. line.py applies them."""

import secrets
import time
from collections.abc import Collection
from typing import Any

from soundpost.arrays import Rows
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.protocol.fields import pack_rows, unpack_rows
from soundpost_trainer.fleet.registry import history, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, ChangeStatus

OPEN = "('queued', 'waiting', 'held')"
"""In SQL, the statuses of a change that has its evidence and is not settled."""


def get(registry: Registry, sensor: str, change: int) -> Change:
    if found := registry.one(Change, "SELECT * FROM changes WHERE sensor = ? AND id = ?", sensor, change):
        return found
    raise SoundpostError(f"{sensor} has no change {change}; `soundpost fleet show {sensor}` lists those that it has")


def find(registry: Registry, sensor: str, episode: str, kind: str) -> Change | None:
    sql = "SELECT * FROM changes WHERE sensor = ? AND episode = ? AND kind = ?"
    return registry.one(Change, sql, sensor, episode, kind)


def of_sensor(registry: Registry, sensor: str) -> list[Change]:
    """Oldest first."""
    return registry.all(Change, "SELECT * FROM changes WHERE sensor = ? ORDER BY id", sensor)


def rows(registry: Registry, change: Change) -> Rows:
    data = registry.value("SELECT rows FROM evidence WHERE sensor = ? AND episode = ?", change.sensor, change.episode)
    if not data:
        raise SoundpostError(f"the evidence of change {change.id} is not kept")
    return unpack_rows(data, layout.VERSION)


def has_arrived(registry: Registry, sensor: str, episode: str) -> bool:
    return bool(registry.value("SELECT 1 FROM evidence WHERE sensor = ? AND episode = ?", sensor, episode))


def has_rows(registry: Registry, sensor: str, episode: str) -> bool:
    return bool(registry.value("SELECT length(rows) FROM evidence WHERE sensor = ? AND episode = ?", sensor, episode))


def ensure(registry: Registry, sensor: str, episode: str, kind: str, **columns: object) -> Change:
    """The change of this kind for this episode. If it is new, it has these columns and is `collecting`."""
    if not find(registry, sensor, episode, kind):  # An insert that is ignored would still use up an id.
        columns = {"status": "collecting", "created": time.time()} | columns
        registry.insert("changes", sensor=sensor, episode=episode, kind=kind, **columns)
    change = find(registry, sensor, episode, kind)
    assert change
    return change


def propose(
    registry: Registry,
    sensor: str,
    kind: str,
    rows: Rows,
    *,
    summary: str,
    details: dict[str, Any] | None = None,
    replaces: int | None = None,
) -> Change:
    """Queues a change that an operator asks for. `line.advance` applies it now; otherwise `serve` will."""
    episode = f"{kind}-{secrets.token_hex(8)}"
    with registry.writing():
        sensors.get(registry, sensor)
        registry.insert("evidence", sensor=sensor, episode=episode, rows=pack_rows(rows))
        registry.record_action(kind, sensor, summary)
        columns = {"summary": summary, "details": details or {}, "replaces": replaces}
        return ensure(registry, sensor, episode, kind, status="queued", consent=True, **columns)


def mark(registry: Registry, change: Change, status: ChangeStatus, reason: str = "", **columns: object) -> None:
    registry.update("changes", {"id": change.id}, status=status, reason=reason, **columns)
    sensors.touch(registry, change.sensor)
    if status not in (change.status, "queued", "collecting"):
        text = f"{change.kind} {change.id} {status}{f': {reason}' if reason else ''}"
        history.note(registry, change.sensor, "change", text, change=change.id, status=status)


def mark_all(registry: Registry, sensor: str, ids: Collection[int], status: ChangeStatus, reason: str = "") -> None:
    for change in of_sensor(registry, sensor) if ids else ():
        if change.id in ids:
            mark(registry, change, status, reason)
