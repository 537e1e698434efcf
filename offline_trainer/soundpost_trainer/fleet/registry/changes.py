"""The record of each change to a sensor's model, and the rows that it learns from. fleet/changes/ applies them."""

import secrets
import time
from collections.abc import Collection
from typing import Any

from soundpost import results
from soundpost.arrays import Rows
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.protocol.fields import pack_rows, unpack_blocks, unpack_rows
from soundpost_trainer.fleet.registry import history, limits, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, ChangeStatus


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


def overdue(registry: Registry, sensor: str) -> list[Change]:
    """Each `stopped` and `overrun` that is not over, oldest first."""
    sql = "SELECT * FROM changes WHERE sensor = ? AND kind = 'limit' AND ended IS NULL ORDER BY id"
    return registry.all(Change, sql, sensor)


def collecting(registry: Registry) -> dict[str, int]:
    """For each sensor, the latest undecided drift whose evidence is due."""
    sql = """SELECT sensor, max(id) FROM changes WHERE status = 'collecting' AND NOT reviewed AND created > ?
             GROUP BY sensor"""
    return dict(registry.run(sql, time.time() - limits.DAY_S))


def evidence(registry: Registry, change: Change) -> results.Evidence:
    sql = "SELECT * FROM evidence WHERE sensor = ? AND episode = ? AND length(rows)"
    if not (found := registry.run(sql, change.sensor, change.episode).fetchone()):
        raise SoundpostError(f"the evidence of change {change.id} is not kept")
    return results.Evidence(
        "enrolment" if change.kind == "enrolment" else "drift",
        change.episode,
        unpack_rows(found["rows"], found["feature_version"]),
        change.details.get("drifted", False),
        unpack_blocks(found["blocks"], found["block_version"]),
        tuple(found["states"] or filter(None, [change.sound])),  # Evidence of release 0.2.0 names no state.
    )


def has_arrived(registry: Registry, sensor: str, episode: str) -> bool:
    return bool(registry.value("SELECT 1 FROM evidence WHERE sensor = ? AND episode = ?", sensor, episode))


def has_rows(registry: Registry, change: Change) -> bool:
    sql = "SELECT length(rows) FROM evidence WHERE sensor = ? AND episode = ?"
    return bool(registry.value(sql, change.sensor, change.episode))


def ensure(registry: Registry, sensor: str, episode: str, kind: str, **columns: object) -> Change:
    """The change of this kind for this episode. If it is new, it has these columns and is `collecting`."""
    if not find(registry, sensor, episode, kind):  # An insert that is ignored would still use up an id.
        columns = {"status": "collecting", "created": time.time(), "reviewed": kind not in ("merge", "limit")} | columns
        registry.insert("changes", sensor=sensor, episode=episode, kind=kind, **columns)
    change = find(registry, sensor, episode, kind)
    assert change
    return change


def propose(
    registry: Registry,
    sensor: str,
    kind: str,
    rows: Rows | None = None,
    *,
    summary: str,
    details: dict[str, Any] | None = None,
) -> Change:
    """Queues a change that an operator asks for. `applying.advance` applies it now; otherwise `serve` will."""
    episode = f"{kind}-{secrets.token_hex(8)}"
    with registry.writing():
        sensors.get(registry, sensor)
        if rows is not None:
            data = pack_rows(rows)
            registry.insert("evidence", sensor=sensor, episode=episode, rows=data, feature_version=layout.VERSION)
        columns = {"summary": summary, "details": details or {}}
        change = ensure(registry, sensor, episode, kind, status="queued", consent=True, **columns)
        registry.record_action(kind, sensor, f"asked to {summary} (change {change.id})", change=change.id)
        return change


def title(change: Change) -> str:
    """Names it in a sentence."""
    if change.kind == "enrolment":
        return f"the first model (change {change.id})"
    return f"“{change.summary}” (change {change.id})" if change.summary else f"{change.kind} {change.id}"


def mark(registry: Registry, change: Change, status: ChangeStatus, reason: str = "", **columns: object) -> None:
    if status == "held":
        columns["reviewed"] = False
    registry.update("changes", {"id": change.id}, status=status, reason=reason, **columns)
    sensors.touch(registry, change.sensor)
    if status not in (change.status, "queued", "collecting"):
        text = f"{change.kind} {change.id} {status}{f': {reason}' if reason else ''}"
        history.note(registry, change.sensor, "change", text, change=change.id, status=status)


def mark_all(registry: Registry, sensor: str, ids: Collection[int], status: ChangeStatus, reason: str = "") -> None:
    for change in of_sensor(registry, sensor) if ids else ():
        if change.id in ids:
            mark(registry, change, status, reason)
