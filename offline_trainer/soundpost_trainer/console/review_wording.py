"""Changes and verdicts in an operator's words."""

import re
from collections.abc import Iterator

from soundpost_trainer.console.wording import ATTENTION, CHANGE, Badge, Flash, capitalised, clock, duration, sentence
from soundpost_trainer.fleet.changes import overdue
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry import bands, confirmed, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Finding, Sensor


def badge(case: Case) -> Badge:
    change = case.change
    if case.pending:
        return CHANGE["held"] if case.objected or not change.is_drift else ATTENTION["awaiting review"]
    match case.word:
        case "fault":
            return Badge("Called a fault", "alert", "bad")
        case "normal":
            return Badge("The new normal" if case.is_given else "One of its own states", "check", "good")
        case "unknown":
            return Badge("Neither", "dash")
    is_undecided = change.is_drift and change.status in ("applied", "settled")
    return Badge("Undecided", "dash") if is_undecided else CHANGE[change.status]


def now(case: Case, sensor: Sensor) -> Badge | None:
    """Whether a drift still goes on. An offline sensor's last word is not the present."""
    change = case.change
    if change.kind == "limit" and change.ended:
        return Badge("Back" if change.details["kind"] == "stopped" else "Over", "check")
    if sensors.is_offline(sensor):
        return None
    if change.kind == "limit":
        return Badge("Still stopped" if change.details["kind"] == "stopped" else "Still going", "alert", "bad")
    in_force = sensor.state and sensor.state.background
    return Badge("Sounding now", "wave", "warn") if in_force and in_force.id == change.sound else None


def result(finding: Finding) -> Badge:
    if not finding.passed:
        return Badge("Failed", "cross", "bad")
    return Badge("Not tested", "dash") if finding.detail.startswith("not tested") else Badge("Passed", "check", "good")


def title(case: Case) -> str:
    change = case.change
    if change.kind == "enrolment":
        return "Its first model"
    text = re.sub(r"(?<=\d) (?=dB|k?Hz)", "\N{NO-BREAK SPACE}", change.summary or "a change of background")
    name = case.name or ", ".join(change.details.get("tags", ())[:2])
    return f"{name}: {text}" if name and change.kind == "merge" else capitalised(text)


def story(registry: Registry, sensor: Sensor, case: Case) -> Iterator[str]:
    """What is so now, in sentences. Nothing is said to be in force that the sensor has not confirmed."""
    change = case.change
    if change.kind == "limit":
        yield from _of_overdue(sensor, case)
        return
    if change.kind == "merge":
        yield _of_standing(registry, sensor, case)
    if case.objected:
        yield "The gate objects, so this is not in the model."
        return
    effect = confirmed.of_change(registry, sensor, change)
    because = f": {effect.reason}." if effect.reason else "."
    if effect.status == "in force":
        yield "The model that the sensor runs knows how it sounds." if change.is_drift else "The sensor runs this."
    elif change.status in ("applied", "settled"):
        yield f"The sensor has yet to run a model that has it{because}"
    else:
        yield f"It is not in the model{' yet' * (effect.status == 'pending')}{because}"


def _of_standing(registry: Registry, sensor: Sensor, case: Case) -> str:
    if not case.is_given:
        reported = next(
            (one.standing for one in bands.states(registry, sensor.name) if one.id == case.change.sound), None
        )
        return {
            "normal": "The sensor takes this as one of the normal states of its place.",
            "routine": "No one has judged this sound. It has come and gone on several days, so it no longer alerts.",
            "fault": "The model knows this sound as a fault, so it alerts on each return.",
        }.get(case.word or reported or "", "No one has judged this sound, so it alerts when it comes back.")
    said, does = {
        "normal": ("was called normal", "no longer alerts on it"),
        "fault": ("was called a fault", "alerts on each return"),
    }.get(case.word or "", ("is neither normal nor a fault", "alerts on each return"))
    effect = confirmed.of_standing(sensor, case.change.sound)
    if effect.status == "in force":
        return f"This sound {said}, and the sensor {does}."
    return f"This sound {said}. The sensor has yet to confirm that{effect.reason and f': {effect.reason}'}."


def _of_overdue(sensor: Sensor, case: Case) -> Iterator[str]:
    change, length = case.change, duration(overdue.lasted_s(sensor, case.change), 1)
    is_stop = change.details["kind"] == "stopped"
    if change.ended:
        yield f"It {'was back' if is_stop else 'was over'} at {clock(change.ended)}, after {length}."
    elif sensors.is_offline(sensor):
        yield f"It had {'been away' if is_stop else 'gone on'} for {length} when the sensor was last heard."
    else:
        yield f"It {'is not back: it has been away' if is_stop else 'still goes on, and has'} for {length}."
    if case.word == "normal":
        yield f"This was accepted, and the limit was set to {duration(change.details['limits_s'][1], 1)}."
    elif case.word:
        yield f"This was {'called a fault' if case.word == 'fault' else 'refused'}, so the limit stays."
    else:
        yield "No one has judged it. The sensor never takes that as normal by itself."


def decided(case: Case) -> Flash:
    """After a word on any change."""
    change, subject = case.change, f"“{title(case)}” at {case.change.sensor}"
    if not change.is_drift:
        return outcome(change)
    if change.kind == "limit" and case.word == "normal":
        return Flash(f"{subject} is accepted. Its limit becomes {duration(change.details['limits_s'][1], 1)}.")
    said = {"normal": "is the new normal", "fault": "is a fault"}.get(case.word or "", "is neither normal nor a fault")
    return Flash(f"Noted: {subject} {said}.")


def outcome(change: Change) -> Flash:
    """Of a lesson or a first model."""
    sensor = change.sensor
    match change.status, change.kind:
        case "applied", "teach":
            return Flash(f"Taught. {sensor} is offered the new model.")
        case "applied", "enrolment":
            return Flash(f"Accepted. {sensor} is offered this model.")
        case "applied", _:
            return Flash(f"Done. {sensor} is offered a model that will {change.summary}.")
        case "undone", _:
            return Flash(f"Undone. {sensor} is offered a model without it.")
        case "refused", _:
            return Flash("Refused. It stays out of the model.")
    return Flash(sentence(f"it is not in the model: {change.reason}"), ok=False)
