"""Applies each change to the sensor's newest model, behind the gate, so that none erases another."""

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.changes import verdicts
from soundpost_trainer.fleet.changes.draft import Draft, edit
from soundpost_trainer.fleet.changes.kinds import KINDS
from soundpost_trainer.fleet.registry import changes, limits, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Version


def next_queued(registry: Registry, after: str = "") -> Change | None:
    """The oldest queued change of the next sensor by name, so that sensors take turns."""
    sql = "SELECT * FROM changes WHERE status = 'queued' ORDER BY sensor <= ?, sensor, id LIMIT 1"
    return registry.one(Change, sql, after)


def advance(registry: Registry, sensor: str, change_id: int) -> Change:
    """Applies a queued change, or finds why it must wait, and gives it as it then stands."""

    def plan(draft: Draft) -> None:
        change = changes.get(registry, sensor, change_id)
        if change.status != "queued":
            return
        if KINDS[change.kind].makes_first_model and draft.base:
            draft.mark(change, "unusable", "the sensor has a model here already, and gets that")
        elif reason := _missing_model(draft, change):
            draft.mark(change, "waiting", reason)
        elif verdict := verdicts.covering(registry, change, draft.model()):
            _follow(draft, change, verdict)
        elif change.consent:
            _give_verdict(draft, change)
        elif draft.apply(change, hold=_need_for_consent(draft, change)):
            draft.offer(change.kind, change)

    edit(registry, sensor, plan)
    return changes.get(registry, sensor, change_id)


def confirm(registry: Registry, sensor: str, change_id: int, *, text: str, seen: float | None = None) -> None:
    """Gives consent to a change that is in the model already. `text` is for the log."""

    def plan(draft: Draft) -> None:
        change = replace(_in_model(registry, sensor, change_id, seen), consent=True)
        draft.mark(change, "applied")
        if not _give_verdict(draft, change):
            raise SoundpostError(f"change {change.id} cannot be applied again: {draft.marked[change.id].reason}")
        draft.reviewed.append(change.episode)
        draft.action = change, "accept", text

    edit(registry, sensor, plan)


def undo(registry: Registry, sensor: str, change_id: int, *, seen: float | None = None) -> Version:
    """Takes a change out, with any that says the same of its sound. Later ones are applied and gated again."""

    def plan(draft: Draft) -> None:
        change = _in_model(registry, sensor, change_id, seen)
        if KINDS[change.kind].makes_first_model:
            raise SoundpostError(f"change {change.id} made {sensor}'s first model: publish another to replace it")
        alike = verdicts.of_same_sound(registry, change, draft.model())
        alike = [one for one in alike if one.kind == change.kind and draft.has(one)]
        if not all(map(draft.can_remove, [change, *alike])):
            hint = ", but a drift can still be decided the other way" * (change.kind in ("merge", "fault"))
            raise SoundpostError(f"only a sensor's latest {limits.UNDO_DEPTH} changes can be undone{hint}")
        draft.remove([change, *alike], "")
        draft.offer("undo", change)
        what = {"merge": "the merge of ", "fault": "the fault "}.get(change.kind, "")
        draft.action = change, "undo", f"undid {what}{changes.title(change)}"

    edit(registry, sensor, plan)
    return versions.get(registry, sensor)


def _in_model(registry: Registry, sensor: str, change_id: int, seen: float | None) -> Change:
    change = changes.get(registry, sensor, change_id)
    verdicts.check_undecided_since(registry, change, seen)
    if change.status == "applied":
        return change
    if verdict := verdicts.case_of(registry, sensor, change_id).verdict:
        word = "a fault" if verdict.kind == "fault" else "the new normal"
        if verdict.id != change.id:
            raise SoundpostError(f"this was decided since: change {verdict.id} calls its sound {word}")
    raise SoundpostError(f"change {change.id} is not in {sensor}'s model: it is {change.status}")


def _give_verdict(draft: Draft, change: Change) -> bool:
    """Applies what a person asked for, last, in place of all that says otherwise of its sound."""
    alike = verdicts.of_same_sound(draft.registry, change, draft.model())
    opposed = [one for one in alike if one.kind != change.kind and draft.has(one)]
    if opposed or change.status != "applied":
        # What is too old to take out is overridden: a merge clears a fault, and a fault takes over a normal state.
        draft.remove(list(filter(draft.can_remove, [*opposed, change])), f"by {change.kind} {change.id}")
        if not draft.apply(change):
            draft.marked = {change.id: draft.marked[change.id]}  # What it would have replaced stays.
            return False
        draft.offer(change.kind, change)
    for one in alike:
        _follow(draft, draft.marked.get(one.id, one), change)
    return True


def _follow(draft: Draft, change: Change, verdict: Change) -> None:
    """The verdict holds for this change too, which then needs neither a person nor a model of its own."""
    change = replace(change, details=change.details | {"sound": verdicts.sound_of(verdict)})
    if change.status in ("queued", "waiting", "held", "settled"):
        draft.mark(replace(change, consent=False), "settled", f"it has the sound of change {verdict.id}")
    else:
        draft.mark(change, change.status, change.reason)
    if change.status == "applied" and change.episode in verdicts.unreviewed(draft.registry, change.sensor):
        draft.reviewed.append(change.episode)


def _missing_model(draft: Draft, change: Change) -> str:
    if KINDS[change.kind].makes_first_model:
        return ""
    if change.judged_by and not versions.knows(draft.registry, change.sensor, change.judged_by):
        return f"the sensor judged it by the model {change.judged_by[:12]}: publish that model to the sensor"
    return "" if draft.base else "the sensor has no model here yet"


def _need_for_consent(draft: Draft, change: Change) -> str:
    if draft.sensor.manual_review or change.details.get("review") == "manual":
        return "this sensor's models need a person's consent"
    if len(draft.applied) >= limits.UNDO_DEPTH and (oldest := draft.applied[-limits.UNDO_DEPTH]).parent_sha256:
        episode = changes.get(draft.registry, change.sensor, oldest.change).episode
        if episode in verdicts.unreviewed(draft.registry, change.sensor):
            return f"after one more merge, change {oldest.change} could no longer be undone: review that first"
    return ""
