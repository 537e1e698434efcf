"""What a person has said of each sound. A verdict belongs to the sound, so all of its episodes show the latest.

A verdict is a change that has consent: a `merge` calls its sound normal, and a `fault` calls it a fault. Changes of one
sound share `details["sound"]`. The one that holds is read from the newest model, so a rollback takes it back too.
"""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

from soundpost.arrays import Rows
from soundpost.background.states import TrainedState
from soundpost.errors import SoundpostError
from soundpost.model.model import Model
from soundpost_trainer.fleet.registry import changes, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Action, Change

KNOWN_FAULT: Final = "the model knows this sound as a fault"
ROUTINE: Final = "it came and went while the sensor enrolled, so it is one of the place's normal states"

Word: TypeAlias = Literal["normal", "fault"]


class Case(NamedTuple):
    """A change, with what has been decided on its sound. A drift and the fault that it was called are one case."""

    change: Change
    verdict: Change | None
    """It may be that of another episode."""
    pending: bool
    """It awaits a person."""
    fault: Change | None
    """The change that calls this very episode a fault, if anyone ever did."""

    @property
    def word(self) -> Word | None:
        if self.verdict:
            return "fault" if self.verdict.kind == "fault" else "normal"
        if self.change.status == "collecting" and self.change.details.get("label"):
            return "fault"  # The sensor has recognised it.
        words: dict[str, Word] = {KNOWN_FAULT: "fault", ROUTINE: "normal"}
        return words.get(self.change.reason)

    @property
    def fault_name(self) -> str | None:
        name: str | None = self.verdict.details.get("fault_name") if self.verdict else self.change.details.get("label")
        return name if self.word == "fault" else None

    @property
    def objected(self) -> bool:
        return is_objected(self.change)


def is_objected(change: Change) -> bool:
    """Accepting it would overrule the gate."""
    return change.status == "held" and not all(finding.passed for finding in change.findings)


def sound_of(change: Change) -> str:
    sound: str = change.details.get("sound", change.episode)
    return sound


def unreviewed(registry: Registry, sensor: str) -> list[str]:
    """The episodes that the newest model learned unasked, and that nobody has decided on since."""
    accepted, newest = sensors.get(registry, sensor).settings.accepted, versions.head(registry, sensor)
    return [episode for episode in (newest.unreviewed if newest else ()) if episode not in accepted]


def cases(registry: Registry, sensor: str) -> list[Case]:
    """Newest first."""
    made, open_episodes = changes.of_sensor(registry, sensor), unreviewed(registry, sensor)
    in_force = {sound_of(verdict): verdict for verdict in _given(registry, sensor, made)}
    faults = {change.episode: change for change in made if change.kind == "fault"}
    return [
        Case(
            change,
            in_force.get(sound_of(change)),
            change.status == "held" or (change.status == "applied" and change.episode in open_episodes),
            faults.get(change.episode),
        )
        for change in reversed(made)
        if change.kind != "fault"
    ]


def case_of(registry: Registry, sensor: str, change_id: int) -> Case:
    episode = changes.get(registry, sensor, change_id).episode
    found = [case for case in cases(registry, sensor) if case.change.episode == episode]
    if not found:
        raise SoundpostError(f"the drift of change {change_id} is no longer on record")
    return next((case for case in found if case.change.id == change_id), found[0])


def _given(registry: Registry, sensor: str, made: Sequence[Change]) -> list[Change]:
    """The verdicts that are in the newest model or on their way there, in the order in which they take effect."""
    newest = versions.head(registry, sensor)
    order = {link.change: n for n, link in enumerate(newest.applied if newest else ())}
    given = [
        change for change in made if change.consent and change.status in (*changes.UNDER_WAY, "applied", "settled")
    ]
    return sorted(given, key=lambda change: (change.status != "applied", order.get(change.id, -1)))


def of_same_sound(registry: Registry, change: Change, model: Model) -> list[Change]:
    """The sensor's other merges and faults that have this one's sound."""
    if change.kind not in ("merge", "fault"):
        return []
    others = [one for one in changes.of_sensor(registry, change.sensor) if one.kind in ("merge", "fault")]
    rows = changes.rows(registry, change) if changes.has_rows(registry, change.sensor, change.episode) else None
    episodes = {one.episode for one in others if sound_of(one) == sound_of(change)}
    for one in others:
        if rows is not None and one.episode not in episodes and _sounds_like(registry, one, change, rows, model):
            episodes.add(one.episode)
    return [one for one in others if one.episode in episodes and one.id != change.id]


def covering(registry: Registry, change: Change, model: Model) -> Change | None:
    """The verdict that holds for a drift which is about to be applied, unless its own is the latest."""
    if change.kind not in ("merge", "fault") or not changes.has_rows(registry, change.sensor, change.episode):
        return None
    rows, made = changes.rows(registry, change), changes.of_sensor(registry, change.sensor)
    # A word that was given ahead of the evidence may have been overtaken by one on another episode.
    since = changes.last_logged(registry, change) if change.consent else -1
    for verdict in reversed(_given(registry, change.sensor, made)):
        is_later = verdict.kind in ("merge", "fault") and changes.last_logged(registry, verdict) > since
        if is_later and _sounds_like(registry, verdict, change, rows, model):
            # If a sensor that knew the sound as normal alerts all the same, then it has changed since.
            return None if verdict.kind == "merge" and _was_known(registry, verdict, change.judged_by) else verdict
    return None


def _sounds_like(registry: Registry, other: Change, change: Change, rows: Rows, model: Model) -> bool:
    """`rows` are those of `change`. A fault is one at any strength, while normal holds only for the strength heard."""
    from soundpost_trainer.adaptation import merge

    if other.status == "unusable" or not changes.has_rows(registry, other.sensor, other.episode):
        return False
    return merge.same_sound(
        changes.rows(registry, other), rows, model if "fault" in (other.kind, change.kind) else None
    )


def _was_known(registry: Registry, verdict: Change, sha256: str | None) -> bool:
    found = (version for version in versions.of_sensor(registry, verdict.sensor) if version.sha256 == sha256)
    return any(link.change == verdict.id for version in found for link in version.applied)


def faults_of(model: Model) -> list[TrainedState]:
    return [state for state in model.site.states if state.fault] if model.site else []


def known_to(model: Model, rows: Rows, change: Change) -> str:
    """Why the model must not, or need not, learn this drift unasked. Empty if it may."""
    from soundpost_trainer.adaptation import merge

    if change.kind != "merge" or change.consent:
        return ""
    # The sensor's word counts too: it has heard more of the sound than its evidence holds.
    label = change.details.get("label")
    if merge.is_known_fault(model, rows) or (label and any(state.name == label for state in faults_of(model))):
        return KNOWN_FAULT
    return ROUTINE if change.judged_by is None and merge.is_routine(model, rows) else ""


def related(case: Case, found: Sequence[Case]) -> list[Case]:
    """The drifts that an enrolment heard, or the other drifts that have a drift's sound."""
    change, drifts = case.change, [one for one in found if one.change.kind == "merge" and one != case]
    if change.kind == "enrolment":
        return [one for one in drifts if _began(one.change) <= change.created]
    return [one for one in drifts if sound_of(one.change) == sound_of(change)]


def close_enrolment(registry: Registry, sensor: str) -> None:
    """An enrolment awaits review for the drifts that it heard, so it is done once all of those are."""
    found = cases(registry, sensor)
    for case in found:
        if case.change.kind == "enrolment" and case.change.status == "applied" and case.pending:
            heard = related(case, found)
            if heard and all(drift.word for drift in heard):
                settings.accept_episodes(registry, sensor, [case.change.episode])


def _began(change: Change) -> float:
    return float(change.details.get("onset", change.created))


def last_action(registry: Registry, change: Change) -> Action | None:
    """The latest that an operator did about its sound."""
    sql = """SELECT actions.* FROM actions JOIN changes ON change = changes.id
             WHERE actions.sensor = ? AND coalesce(json_extract(details, '$.sound'), episode) = ?
             ORDER BY actions.id DESC LIMIT 1"""
    return registry.one(Action, sql, change.sensor, sound_of(change))


def check_undecided_since(registry: Registry, change: Change, seen: float | None) -> None:
    """`seen` is the time of the `last_action` that the operator was shown, 0 for none, or None to skip the check."""
    if seen is not None and (action := last_action(registry, change)) and action.time != seen:
        raise SoundpostError(f"this was decided since you opened the page, so nothing was done. Someone {action.text}")
