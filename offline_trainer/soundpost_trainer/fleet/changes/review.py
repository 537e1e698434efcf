"""The operator's word on a change: this is the new normal, this is a fault, or take it back.

`seen` guards a page that has gone stale: see `verdicts.check_undecided_since`.
"""

import time
from collections.abc import Sequence
from typing import Final, NamedTuple

from soundpost.errors import SoundpostError
from soundpost.sounds.examples import checked_name
from soundpost_trainer.fleet.changes import applying, states, teaching, verdicts
from soundpost_trainer.fleet.changes.kinds import KINDS
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry import changes, limits, sensors, settings
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, ChangeStatus, Sensor, SensorSummary

EVIDENCE_WITHIN_S: Final = limits.DAY_S
"""Evidence that has not come by then most likely never will."""
_OPEN = (*changes.UNDER_WAY, "held")


class ToReview(NamedTuple):
    """What a person should look at, at one sensor."""

    summary: SensorSummary
    cases: list[Case]

    @property
    def inherited(self) -> int:
        """Unreviewed episodes that came with a published model, and so have no case here."""
        return self.summary.to_review - sum(case.pending for case in self.cases)


def is_enrolling(sensor: Sensor) -> bool:
    return sensor.head is None and sensor.state is not None and sensor.state.enrolling


def coming(registry: Registry) -> list[Change]:
    """The drifts that will need a person once they have their evidence, or a model to join. A known fault will not."""
    sql = """SELECT * FROM changes WHERE kind = 'merge' AND NOT consent AND json_extract(details, '$.label') IS NULL
             AND (status = 'waiting' OR (status = 'collecting' AND created > ?)) ORDER BY id"""
    return registry.all(Change, sql, time.time() - EVIDENCE_WITHIN_S)


def sensors_to_review(registry: Registry) -> list[SensorSummary]:
    """Those with a change that awaits a person, then those with a drift or an enrolment that soon may."""
    soon = {change.sensor for change in coming(registry)}
    listed = [
        one
        for one in sensors.summaries(registry)
        if one.to_review or one.sensor.name in soon or is_enrolling(one.sensor)
    ]
    return sorted(listed, key=lambda one: not one.to_review)


def to_review(registry: Registry, summaries: Sequence[SensorSummary]) -> list[ToReview]:
    soon = {change.id for change in coming(registry)}
    return [
        ToReview(
            one, [case for case in verdicts.cases(registry, one.sensor.name) if case.pending or case.change.id in soon]
        )
        for one in summaries
    ]


def pending(registry: Registry, sensor: str) -> list[Change]:
    """The changes that await a person, oldest first: those held back, and those that were applied without consent."""
    return [case.change for case in reversed(verdicts.cases(registry, sensor)) if case.pending]


def accept(registry: Registry, sensor: str, change_id: int, *, seen: float | None = None) -> Change:
    """Clears an applied change's `needs_review`, or applies one that is not in the model.

    It overrules the gate only if the change is held for the gate's objection, which the operator has then seen.
    A drift whose evidence has yet to come is merged when that does.
    """
    with registry.writing():
        change = changes.get(registry, sensor, change_id)
        verdicts.check_undecided_since(registry, change, seen)
        if change.status == "unusable":
            raise SoundpostError(f"change {change.id} cannot be applied: {change.reason}")
        overrule, is_drift = verdicts.is_objected(change), change.kind in ("merge", "limit")
        text = f"{'overruled the gate, and ' * overrule}accepted {changes.title(change)}{' as normal' * is_drift}"
        if change.status != "applied" and not _is_in_settings(change):
            _queue(registry, change, overrule=overrule)
            changes.log(registry, change, "accept", text)
            if change.kind == "limit":
                states.widen_setting(registry, change)
            if change.kind == "merge":  # In case a rollback brings back a model that had learned it unasked.
                settings.accept_episodes(registry, sensor, [change.episode])
    if change.status == "applied":
        applying.confirm(registry, sensor, change_id, text=text, seen=seen)
    return applying.advance(registry, sensor, change_id)


def accept_applied(registry: Registry, sensor: str) -> int:
    """Accepts all that the newest model learned without consent, and gives how many. Held changes stay held."""
    count = len(verdicts.unreviewed(registry, sensor))
    for change in pending(registry, sensor):
        if change.status == "applied":
            accept(registry, sensor, change.id)
    with registry.writing():
        # A published model can bring episodes from another sensor, which have no change here.
        if episodes := verdicts.unreviewed(registry, sensor):
            settings.accept_episodes(registry, sensor, episodes)
            registry.record_action("accept", sensor, f"accepted {', '.join(episodes)}")
    return count


def refuse(registry: Registry, sensor: str, change_id: int, *, seen: float | None = None) -> Change:
    """Keeps a change out of the model, undoing it if it is in. The same sound may drift, and be merged, again."""
    with registry.writing():
        change = changes.get(registry, sensor, change_id)
        verdicts.check_undecided_since(registry, change, seen)
        if _is_in_settings(change):
            states.restore_setting(registry, change)
        if change.status in _OPEN or (change.status == "settled" and change.consent):
            changes.mark(registry, change, "refused", consent=False, overrule=False)
            changes.log(registry, change, "refuse", f"refused {changes.title(change)}")
            return changes.get(registry, sensor, change_id)
    return teaching.take_back(registry, sensor, change_id, seen=seen)


def undo(registry: Registry, sensor: str, change_id: int) -> Change:
    """As `refuse`, but only for a change that has taken effect."""
    change = changes.get(registry, sensor, change_id)
    if change.status == "settled" and change.consent:
        return refuse(registry, sensor, change_id)
    return teaching.take_back(registry, sensor, change_id)


def call_fault(registry: Registry, sensor: str, change_id: int, *, name: str = "", seen: float | None = None) -> Change:
    """Takes a drift's sound out of what is normal, and keeps it alerting. Gives the change of the kind `fault`.

    With no `name`, a sound that is a fault already keeps the one that it has.
    """
    with registry.writing():
        case = verdicts.case_of(registry, sensor, change_id)
        drift = case.change
        verdicts.check_undecided_since(registry, drift, seen)
        if drift.kind not in ("merge", "limit"):
            raise SoundpostError(f"only a drift can be called a fault, and change {drift.id} is a {drift.kind}")
        if drift.kind == "limit" and case.word == "normal":
            raise SoundpostError(f"change {drift.id} has widened the limit: undo it first")
        named = checked_name(name) if name.strip() else case.fault_name
        if case.verdict and case.word == "fault" and named == case.fault_name and not case.pending:
            return case.verdict
        fault = changes.ensure(registry, sensor, drift.episode, "fault", summary=drift.summary)
        registry.update("changes", {"id": fault.id}, details=drift.details | {"fault_name": named})
        if drift.kind == "limit":
            changes.mark(registry, drift, "refused", f"by fault {fault.id}", consent=False)
            changes.mark(registry, fault, "settled", "the limit stays as it is", consent=True)
        else:
            _queue(registry, fault, overrule=False)
        text = f"called {changes.title(drift)} a fault{f', named “{named}”' if named else ''}"
        changes.log(registry, fault, "fault", text)
    return applying.advance(registry, sensor, fault.id)


def _is_in_settings(change: Change) -> bool:
    return change.kind == "limit" and change.status == "settled"


def _queue(registry: Registry, change: Change, *, overrule: bool) -> None:
    """Queues a change with consent. The opposite word on its episode is taken back, if it is not in the model yet."""
    sensor, episode = change.sensor, change.episode
    awaits_rows = (
        change.kind != "limit" and KINDS[change.kind].has_rows and not changes.has_rows(registry, sensor, episode)
    )
    if awaits_rows and changes.has_arrived(registry, sensor, episode):
        raise SoundpostError(f"the evidence of change {change.id} is no longer kept")
    opposite = changes.find(registry, sensor, episode, "merge" if change.kind == "fault" else "fault")
    if opposite and opposite.status in (*_OPEN, "settled"):
        changes.mark(registry, opposite, "refused", f"by {change.kind} {change.id}", consent=False, overrule=False)
    status: ChangeStatus = "collecting" if awaits_rows else "queued"
    changes.mark(registry, change, status, "", consent=True, overrule=overrule, judged_by=None)
