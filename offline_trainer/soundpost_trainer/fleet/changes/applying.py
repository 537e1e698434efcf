"""Applies each change to the sensor's newest model, behind the gate, so that none erases another.

The slow work is done outside any transaction, and is stored only if nothing that it read has changed meanwhile. So
`serve`, the console and the command line can all work on one sensor at once.
"""

import time
from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model.file import dumps
from soundpost.model.model import Model
from soundpost_trainer.adaptation.findings import Candidate
from soundpost_trainer.fleet.changes import drifts, lessons
from soundpost_trainer.fleet.registry import changes, limits, notices, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import AppliedChange, Change, Sensor, Version

_OF_THE_PLACE: Final = ("enrolment", "merge")


class _Result(NamedTuple):
    change: Change
    """As it is to be stored."""
    file: bytes = b""
    """The model to offer, if the change is applied."""
    unreviewed: tuple[str, ...] = ()


def next_queued(registry: Registry, after: str = "") -> Change | None:
    """The oldest queued change of the next sensor by name, so that sensors take turns."""
    sql = "SELECT * FROM changes WHERE status = 'queued' ORDER BY sensor <= ?, sensor, id LIMIT 1"
    return registry.one(Change, sql, after)


def advance(registry: Registry, name: str, change_id: int) -> Change:
    """Applies a queued change, or finds why it must wait, and gives it as it then stands."""
    while True:
        sensor, change = sensors.get(registry, name), changes.get(registry, name, change_id)
        if change.status != "queued":
            return change
        try:
            result = _attempt(registry, sensor, change)
        except SoundpostError as error:
            result = _Result(replace(change, status="unusable", reason=str(error)))
        with registry.writing():
            if sensors.get(registry, name).revision == sensor.revision:
                _store(registry, result)


def offer_edit(
    registry: Registry,
    name: str,
    edit: Callable[[Model], Model],
    *,
    origin: str,
    note: str,
    undoes: Change | None = None,
) -> Version:
    """Offers the newest model with a quick edit, on an operator's order. `undoes` is the change that it takes out."""
    with registry.writing():
        if undoes and (status := changes.get(registry, name, undoes.id).status) != "applied":
            raise SoundpostError(f"change {undoes.id} is not in {name}'s model: it is {status}")
        model = edit(versions.newest_model(registry, name))
        sha256 = versions.store_file(registry, dumps(model))
        version = versions.add(
            registry,
            name,
            sha256,
            origin=origin,
            note=note,
            trial=False,
            unreviewed=model.unreviewed,
            applied=_applied_but(registry, name, undoes),
            leaving="undone",
        )
        if undoes:
            text = f"undid {changes.title(undoes)}"
            registry.record_action("undo", name, text, change=undoes.id, model_version=version.version)
        return version


def _attempt(registry: Registry, sensor: Sensor, change: Change) -> _Result:
    known = versions.head_states(registry, sensor.name)
    if change.kind == "enrolment" and known:
        raise SoundpostError("the sensor has a model here already, and gets that")
    if change.kind == "merge" and (reason := _missing_model(registry, change, has_place=bool(known))):
        return _Result(replace(change, status="waiting", reason=reason))
    old = versions.newest_model(registry, sensor.name)
    if change.kind == "merge":
        change = replace(change, sound=change.sound or _sound_in(old, registry, change))
        if change.sound in known:
            return _Result(replace(change, status="settled", reason=drifts.KNOWN))

    model, findings = _learn(registry, old, change, sensor)
    change = replace(change, findings=tuple(replace(one, passed=bool(one.passed)) for one in findings))
    if not change.overrule and (objections := [one.detail for one in findings if not one.passed]):
        # A fault alerts whether or not the model has it, so there is nothing left for a person to decide.
        status = "refused" if sensor.settings.standing(change.sound) == "fault" else "held"
        return _Result(replace(change, status=status, reason=f"the gate objects: {'; '.join(objections)}"))
    if not change.consent and (sensor.manual_review or change.details.get("review") == "manual"):
        return _Result(replace(change, status="held", reason="this sensor's models need a person's consent"))

    states = versions.states_of(model)
    added = {state: born for state, born in states.items() if state not in known}
    unjudged = [state for state, born in added.items() if born == "unknown"]
    if change.kind == "merge":
        unjudged.append(sound := change.sound or next(iter(added), change.episode))
        change = replace(change, sound=sound)
    done = {*sensor.settings.accepted, *(known.keys() - states.keys())}  # A full model drops its oldest merge.
    unreviewed = tuple(one for one in dict.fromkeys((*old.unreviewed, *unjudged)) if one not in done)
    return _Result(
        replace(change, status="applied", reason=""), dumps(replace(model, unreviewed=unreviewed)), unreviewed
    )


def _learn(registry: Registry, model: Model, change: Change, sensor: Sensor) -> Candidate:
    # The code that learns is imported where it is used: it is slow to import, and most commands do not need it.
    match change.kind:
        case "enrolment":
            from soundpost_trainer.training import site

            place = site.enrol(changes.evidence(registry, change))
            return Candidate(replace(model, site=place.site, lineage=(*model.lineage, *place.lineage)))
        case "merge":
            from soundpost_trainer.adaptation import merge

            own, evidence = sensor.settings, changes.evidence(registry, change)
            return merge.merge_evidence(model, evidence, scene=own.scene, keep=own.states or ())
        case _:
            return lessons.apply(registry, model, change)


def _sound_in(model: Model, registry: Registry, change: Change) -> str | None:
    """For a drift that does not name its sound: one that was lost on the way, or is from release 0.2.0."""
    from soundpost_trainer.adaptation import merge

    evidence = changes.evidence(registry, change)
    if evidence.states:
        return evidence.states[-1]
    state = merge.state_of(model, evidence.rows)
    return state.id if state and state.id != change.details.get("state") else None


def _missing_model(registry: Registry, change: Change, *, has_place: bool) -> str:
    if change.judged_by and not versions.knows(registry, change.sensor, change.judged_by):
        return f"the sensor judged it by the model {change.judged_by[:12]}: publish that model to the sensor"
    return "" if has_place else "the sensor has no model here yet"


def _applied_but(registry: Registry, name: str, change: Change | None) -> list[AppliedChange]:
    """The changes in the sensor's newest model, without this one."""
    newest = versions.head(registry, name)
    return [link for link in newest.applied if not change or link.change != change.id] if newest else []


def _store(registry: Registry, result: _Result) -> None:
    change, name = result.change, result.change.sensor
    stored = changes.get(registry, name, change.id)
    changes.mark(registry, stored, change.status, change.reason, findings=change.findings, sound=change.sound)
    if change.kind == "enrolment" and change.status == "held":  # No drift has told anyone of it.
        page = f"/changes/{change.id}"
        notices.add(registry, name, "model", "its first model awaits your word", at=time.time(), page=page, key=page)
    if result.file:
        parent = versions.head(registry, name)
        applied = [*_applied_but(registry, name, change), AppliedChange(change.id, parent.sha256 if parent else None)]
        versions.add(
            registry,
            name,
            versions.store_file(registry, result.file),
            origin=change.kind,
            note=f"{change.kind} {change.id}{change.summary and f' ({change.summary})'}",
            trial=change.kind in _OF_THE_PLACE and not change.overrule,
            unreviewed=result.unreviewed,
            applied=applied[-limits.RECORDS :],
            leaving=None,
        )
    drifts.settle(registry, name)
