"""Opens a change for each drift that a sensor alerts."""

from soundpost.protocol.messages import Drift
from soundpost_trainer.fleet.registry import changes, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change

_TOLD = ("distance", "before_db", "after_db", "kind", "peak_hz", "state", "label", "lasted_s")


def record(registry: Registry, drift: Drift, *, at: float, onset: float) -> Change:
    """The times are by the trainer's clock. Call it in a transaction. A drift that is sent twice opens one change."""
    kind = "limit" if drift.kind in ("stopped", "overrun") else "merge"
    change = changes.ensure(registry, drift.sensor, drift.episode, kind, created=at)
    if "onset" not in change.details:
        details = change.details | {"onset": onset} | {key: getattr(drift, key) for key in _TOLD}
        registry.update("changes", {"id": change.id}, summary=drift.change, details=details)
        if kind == "limit":
            _await_person(registry, changes.get(registry, drift.sensor, change.id))
    return change


def _await_person(registry: Registry, change: Change) -> None:
    """No evidence follows a `stopped` or an `overrun`. Only the latest of each is left to review."""
    sql = "SELECT * FROM changes WHERE sensor = ? AND kind = 'limit' AND status = 'held' ORDER BY id DESC"
    most = sensors.allowance(sensors.get(registry, change.sensor)).open_drifts
    for n, earlier in enumerate(registry.all(Change, sql, change.sensor), 1):
        if all(earlier.details[key] == change.details[key] for key in ("kind", "state")) or n >= most:
            changes.mark(registry, earlier, "refused", f"change {change.id} took its place")
    changes.mark(registry, change, "held", "only a person can say whether a state may last that long")
