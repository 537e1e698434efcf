"""The record of each change to a sensor's model, and the rows that it learns from. fleet/changes/ applies them."""

import secrets
import time
from collections.abc import Collection
from typing import Any, Final

from soundpost.arrays import Rows
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.protocol.fields import pack_rows, unpack_rows
from soundpost_trainer.fleet.registry import history, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, ChangeStatus

OPEN = "('queued', 'waiting', 'held')"
"""In SQL, the statuses of a change that has its evidence and is not decided."""
UNDER_WAY: Final = ("collecting", "queued", "waiting")
"""The statuses of a change that will be applied when it can be."""

_NO_OUTCOME = "not yet in effect"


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
    sql = "SELECT rows, feature_version FROM evidence WHERE sensor = ? AND episode = ? AND length(rows)"
    if not (found := registry.run(sql, change.sensor, change.episode).fetchall()):
        raise SoundpostError(f"the evidence of change {change.id} is not kept")
    return unpack_rows(*found[0])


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
        log(registry, change, kind, f"asked to {summary} (change {change.id})")
        return change


def title(change: Change) -> str:
    """Names it in a sentence."""
    if change.kind == "enrolment":
        return f"the first model (change {change.id})"
    words = change.details.get("fault_name") or change.summary
    return f"“{words}” (change {change.id})" if words else f"{change.kind} {change.id}"


def log(registry: Registry, change: Change, action: str, text: str) -> None:
    """Records an operator's action. If the change is under way, `mark` adds the outcome once there is one."""
    awaits = get(registry, change.sensor, change.id).status in UNDER_WAY
    columns = {"action": action, "text": f"{text}: {_NO_OUTCOME}" if awaits else text, "awaits_outcome": awaits}
    registry.insert(
        "actions", time=time.time(), actor=registry.actor, sensor=change.sensor, change=change.id, **columns
    )


def last_logged(registry: Registry, change: Change) -> int:
    """Orders changes by when an operator last acted on them. 0 if none has."""
    sql = "SELECT max(id) FROM actions WHERE sensor = ? AND change = ?"
    return int(registry.value(sql, change.sensor, change.id) or 0)


def mark(registry: Registry, change: Change, status: ChangeStatus, reason: str = "", **columns: object) -> None:
    registry.update("changes", {"id": change.id}, status=status, reason=reason, **columns)
    sensors.touch(registry, change.sensor)
    if status not in (change.status, "queued", "collecting"):
        text = f"{change.kind} {change.id} {status}{f': {reason}' if reason else ''}"
        history.note(registry, change.sensor, "change", text, change=change.id, status=status)
    if status not in UNDER_WAY:
        outcome = {"applied": "it took effect", "settled": reason}.get(status)
        registry.run(
            """UPDATE actions SET text = substr(text, 1, length(text) - ?) || ?, awaits_outcome = 0
               WHERE change = ? AND awaits_outcome""",
            *(len(_NO_OUTCOME), outcome or f"it did not take effect ({reason or status})", change.id),
        )


def mark_all(registry: Registry, sensor: str, ids: Collection[int], status: ChangeStatus, reason: str = "") -> None:
    for change in of_sensor(registry, sensor) if ids else ():
        if change.id in ids:
            mark(registry, change, status, reason)
