"""The operator's verdict on a change: this is the new normal, this is a fault, or take it back.

`seen` guards a page that has gone stale: see `verdicts.check_undecided_since`. A merge takes seconds, and a verdict
does not need it, so without `wait` it is left to `serve`.
"""

from typing import Final

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.results import Standing
from soundpost.sounds.examples import checked_name
from soundpost_trainer.fleet.changes import applying, drifts, overdue, verdicts
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry import changes, machines, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import TO_DO, UNDER_WAY, Change, ChangeStatus

_LEARNED_OR_DUE: Final = (*UNDER_WAY, "applied", "settled")


def pending(registry: Registry, sensor: str) -> list[Change]:
    """The changes that await a person, oldest first."""
    return [case.change for case in reversed(verdicts.cases(registry, sensor)) if case.pending]


def accept(registry: Registry, sensor: str, change_id: int, *, seen: float | None = None, wait: bool = True) -> Change:
    """Calls a drift's sound normal, or ships a change that is not in the model.

    It overrules the gate only if the change is held for the gate's objection, which the operator has then seen.
    """
    with registry.writing():
        case = _open(registry, sensor, change_id, seen)
        change = case.change
        text = f"{'overruled the gate, and ' * case.objected}accepted {changes.title(change)}"
        if change.is_drift:
            _judge(registry, case, "normal", "accept", f"{text} as normal")
        elif change.status == "unusable":
            raise SoundpostError(f"change {change.id} cannot be applied: {change.reason}")
        elif change.status != "applied" or case.pending:
            _queue(registry, case)
            settings.accept_merges(registry, sensor, [change.episode])
            registry.record_action("accept", sensor, text, change=change.id)
    return (applying.advance if wait or not change.is_drift else changes.get)(registry, sensor, change_id)


def accept_applied(registry: Registry, sensor: str) -> int:
    """Accepts all that the newest model learned without consent, and gives how many. Held changes stay held."""
    with registry.writing():
        (before,) = sensors.summaries(registry, sensor)
        for change in pending(registry, sensor):
            if change.status in ("applied", "settled") and not changes.get(registry, sensor, change.id).reviewed:
                accept(registry, sensor, change.id)
        # A published model can bring sounds from another sensor, which have no drift here.
        if inherited := before.inherited_sounds:
            known = versions.head_states(registry, sensor)
            settings.edit_states(registry, sensor, [one for one in inherited if one in known], standing="normal")
            settings.accept_merges(registry, sensor, inherited)
            settings.log(registry, sensor, "accept", f"accepted {', '.join(inherited)}")
        return before.to_review - sensors.summaries(registry, sensor)[0].to_review


def call_fault(
    registry: Registry, sensor: str, change_id: int, *, name: str = "", seen: float | None = None, wait: bool = True
) -> Change:
    """Makes a drift's sound a known fault. With no `name`, it keeps the one that it has."""
    with registry.writing():
        case = _open(registry, sensor, change_id, seen)
        if not case.change.is_drift:
            raise SoundpostError(f"only a drift can be called a fault, and change {change_id} is a {case.change.kind}")
        named = checked_name(name) if name.strip() else None
        text = f"called {changes.title(case.change)} a fault{f', named “{named}”' if named else ''}"
        _judge(registry, case, "fault", "fault", text, named if case.change.kind == "merge" else None)
    return (applying.advance if wait else changes.get)(registry, sensor, change_id)


def refuse(registry: Registry, sensor: str, change_id: int, *, seen: float | None = None) -> Change:
    """Makes a drift's sound unknown again, so that it alerts on each return. Keeps any other change out."""
    with registry.writing():
        case = _open(registry, sensor, change_id, seen)
        change = case.change
        if change.is_drift:
            is_undo = case.word in ("normal", "fault") or change.status == "applied"
            action, verb = ("undo", "undid") if is_undo else ("refuse", "refused")
            _judge(registry, case, "unknown", action, f"{verb} {changes.title(change)}")
        elif change.status in TO_DO:
            changes.mark(registry, change, "refused", consent=False, overrule=False, reviewed=True)
            registry.record_action("refuse", sensor, f"refused {changes.title(change)}", change=change.id)
        elif change.status != "applied":
            raise SoundpostError(f"change {change.id} is not in {sensor}'s model: it is {change.status}")
        elif change.kind == "enrolment":
            raise SoundpostError(f"change {change.id} made {sensor}'s first model: publish another to replace it")
    if change.is_drift or change.status != "applied":
        return changes.get(registry, sensor, change_id)
    from soundpost_trainer.fleet.changes import teaching  # Slow to import, and no verdict needs it.

    return teaching.take_back(registry, sensor, change_id)


def undo(registry: Registry, sensor: str, change_id: int) -> Change:
    """As `refuse`, but only for a change that has taken effect."""
    case = verdicts.case_of(registry, sensor, change_id)
    if case.change.status not in ("applied", "settled") and case.word not in ("normal", "fault"):
        raise SoundpostError(f"change {change_id} is not in {sensor}'s model: it is {case.change.status}")
    return refuse(registry, sensor, change_id)


def judge_state(registry: Registry, sensor: str, state: str, word: Standing) -> None:
    """For any state, whether or not it came of a drift. Call it in a transaction."""
    sql = "SELECT max(id) FROM changes WHERE sensor = ? AND kind = 'merge' AND sound = ?"
    name = sensors.get(registry, sensor).settings.name(state) or state
    text = f"called the state {name} {'a ' * (word == 'fault')}{word}"
    action = {"normal": "accept", "fault": "fault"}.get(word, "refuse")
    if drift := registry.value(sql, sensor, state):
        case = verdicts.case_of(registry, sensor, drift)
        unseen = replace(case.change, findings=())  # So that this does not overrule the gate.
        _judge(registry, case._replace(change=unseen), word, action, text)
    else:
        settings.edit_states(registry, sensor, [state], standing=word)
        settings.accept_merges(registry, sensor, [state])
        settings.log(registry, sensor, action, text)


def _open(registry: Registry, sensor: str, change_id: int, seen: float | None) -> Case:
    case = verdicts.case_of(registry, sensor, change_id)
    verdicts.check_undecided_since(registry, case.change, seen)
    return case


def _judge(registry: Registry, case: Case, word: Standing, action: str, text: str, name: str | None = None) -> None:
    """`action` and `text` are for the Log, and `name` is a fault's."""
    change = case.change
    alike = verdicts.alike(registry, change)
    is_said = case.is_given and case.word == word and name in (None, case.name)
    if is_said and all(one.reviewed for one in alike) and (word != "normal" or change.status in _LEARNED_OR_DUE):
        return  # As when a form is sent twice.
    if change.kind == "limit":
        overdue.judge(registry, change, alike, word)
    else:
        _set_standing(registry, case, alike, word, name)
    settings.log(registry, change.sensor, action, text, change=change.id)


def _set_standing(registry: Registry, case: Case, alike: list[Change], word: Standing, name: str | None) -> None:
    change, sensor = case.change, case.change.sensor
    sound, has_rows = change.sound or change.episode, changes.has_rows(registry, change)
    is_known = sound in versions.head_states(registry, sensor) or (change.status, word) == ("applied", "normal")
    is_unidentified = any(one.episode == sound for one in alike)  # Only release 0.2.0 did not name sounds.
    if change.status == "applied" and is_unidentified and not (is_known or has_rows):
        raise SoundpostError(
            f"the trainer cannot tell which state change {change.id} became. "
            f"Judge that state under States, or with `soundpost fleet set {sensor} --state ID --standing {word}`"
        )
    # A fault's name goes with the fault, unless it is a machine's that other states have too.
    is_own = machines.fellows(sensors.get(registry, sensor), sound) == [sound]
    renamed = {"name": name} if name or (case.word == "fault" and word != "fault" and is_own) else {}
    settings.edit_states(registry, sensor, [sound], standing=word, **renamed)
    # A model of release 0.2.0 lists episodes as unreviewed, where later ones list sounds.
    settings.accept_merges(registry, sensor, [sound, *(one.episode for one in alike if one.status == "applied")])
    for one in alike:
        registry.update("changes", {"id": one.id}, reviewed=True, sound=sound)
        if word == "unknown" and one.status in TO_DO:
            changes.mark(registry, one, "refused", consent=False, overrule=False)
        elif one.status == "held" and one.id != change.id:
            changes.mark(registry, one, "settled", f"it has the sound of change {change.id}")
    # The model learns a fault too, so that a new card knows it.
    can_merge = (has_rows or not changes.has_arrived(registry, sensor, change.episode)) and change.status != "unusable"
    if can_merge and not is_known and (word != "unknown" or change.status == "applied"):
        _queue(registry, case._replace(word=word))
    drifts.settle(registry, sensor)


def _queue(registry: Registry, case: Case) -> None:
    change = case.change
    if change.status == "applied" and not change.is_drift:
        registry.update("changes", {"id": change.id}, reviewed=True)
        return
    has_arrived = changes.has_arrived(registry, change.sensor, change.episode)
    if has_arrived and not changes.has_rows(registry, change):
        raise SoundpostError(f"the evidence of change {change.id} is no longer kept")
    overrule = case.objected and case.word != "fault"
    status: ChangeStatus = "collecting" if change.kind == "merge" and not has_arrived else "queued"
    changes.mark(registry, change, status, consent=True, overrule=overrule, judged_by=None, reviewed=True)
