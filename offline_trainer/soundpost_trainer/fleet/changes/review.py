"""The operator's word on a change: this is the new normal, take it back, or this is a fault."""

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.changes import applying
from soundpost_trainer.fleet.registry import changes, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change


def pending(registry: Registry, sensor: str) -> list[Change]:
    """The changes that await a person: those held back, and those that were applied without consent."""
    unreviewed = _unreviewed(registry, sensor)
    return [
        change
        for change in changes.of_sensor(registry, sensor)
        if change.status == "held"
        or (change.status == "applied" and change.episode in unreviewed and not change.consent)
    ]


def _unreviewed(registry: Registry, sensor: str) -> list[str]:
    accepted, head = sensors.get(registry, sensor).wishes.accepted, versions.head(registry, sensor)
    return [episode for episode in (head.unreviewed if head else ()) if episode not in accepted]


def accept(registry: Registry, sensor: str, change_id: int) -> Change:
    """Clears an applied change's `needs_review`, or applies one that is not in the model.

    It overrules the gate only if the change is held for the gate's objection, which the operator has then seen.
    A drift whose evidence has yet to come is merged when that does.
    """
    with registry.writing():
        change = changes.get(registry, sensor, change_id)
        if change.status == "unusable":
            raise SoundpostError(f"change {change.id} cannot be applied: {change.reason}")
        if change.status == "applied":
            changes.mark(registry, change, "applied", consent=True)
        else:
            overrule = change.status == "held" and not all(finding.passed for finding in change.findings)
            _queue(registry, change, "fault" if change.kind == "merge" else "merge", overrule=overrule)
        if change.kind != "fault":
            settings.accept_episodes(registry, sensor, [change.episode])
        registry.record_action("accept", sensor, f"accepted {change.kind} {change.id}")
    return applying.advance(registry, sensor, change_id)


def accept_applied(registry: Registry, sensor: str) -> int:
    """Accepts all that the head learned without consent, and gives how many. Held changes stay held."""
    with registry.writing():
        # A published model can bring episodes from another line, which have no change here.
        episodes = _unreviewed(registry, sensor)
        for change in pending(registry, sensor):
            if change.status == "applied":
                changes.mark(registry, change, "applied", consent=True)
        if episodes:
            settings.accept_episodes(registry, sensor, episodes)
            registry.record_action("accept", sensor, f"accepted {', '.join(episodes)}")
    return len(episodes)


def refuse(registry: Registry, sensor: str, change_id: int) -> Change:
    """Keeps a change out of the model, undoing it if it is in. The same sound may drift, and be merged, again."""
    with registry.writing():
        change = changes.get(registry, sensor, change_id)
        if change.status in ("collecting", "queued", "waiting", "held"):
            changes.mark(registry, change, "refused", consent=False, overrule=False)
            registry.record_action("refuse", sensor, f"refused {change.kind} {change.id}")
            return changes.get(registry, sensor, change_id)
    applying.undo(registry, sensor, change_id)
    return changes.get(registry, sensor, change_id)


def call_fault(registry: Registry, sensor: str, change_id: int) -> Change:
    """Undoes or refuses a drift's merge, and keeps its sound alerting. Gives the new change, of the kind `fault`."""
    with registry.writing():
        merge = changes.get(registry, sensor, change_id)
        if merge.kind != "merge":
            raise SoundpostError(f"only a drift's merge can be called a fault, and {merge.id} is a {merge.kind}")
        fault = changes.ensure(registry, sensor, merge.episode, "fault", summary=merge.summary, details=merge.details)
        if fault.status != "applied":
            _queue(registry, fault, "merge", overrule=False)
            registry.record_action("fault", sensor, f"called the drift of merge {merge.id} a fault")
    return applying.advance(registry, sensor, fault.id)


def _queue(registry: Registry, change: Change, opposite_kind: str, *, overrule: bool) -> None:
    """Queues a change with consent. An episode is either normal or a fault, so the opposite word is taken back."""
    arrived = changes.has_arrived(registry, change.sensor, change.episode)
    if arrived and not changes.has_rows(registry, change.sensor, change.episode):
        raise SoundpostError(f"the evidence of change {change.id} is no longer kept")
    replaces = change.replaces
    if opposite := changes.find(registry, change.sensor, change.episode, opposite_kind):
        replaces = opposite.id
        if opposite.status in ("collecting", "queued", "waiting", "held"):
            changes.mark(registry, opposite, "refused", f"by {change.kind} {change.id}", consent=False, overrule=False)
    columns = {"consent": True, "overrule": overrule, "replaces": replaces, "judged_by": None}
    changes.mark(registry, change, "queued" if arrived else "collecting", "", **columns)
