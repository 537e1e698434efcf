"""The registry's terms in an operator's words. Times are in the trainer's time zone."""

import re
import time
from datetime import UTC, datetime
from typing import Final, Literal, NamedTuple

from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost.protocol.base import Background
from soundpost.protocol.settings import EVERY_SOUND
from soundpost_trainer.fleet.registry import confirmed, events, sensors
from soundpost_trainer.fleet.registry.bands import WHOLE, HeardState
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import (
    Attention,
    ChangeStatus,
    Event,
    HistoryEntry,
    Sensor,
    SensorSummary,
    VersionStatus,
)


class Badge(NamedTuple):
    """The text and the icon each say what the tone's colour does."""

    text: str
    icon: str
    tone: Literal["good", "bad", "warn", "info", "plain"] = "plain"


class Flash(NamedTuple):
    """How a form's change went. The next page shows it once."""

    text: str
    ok: bool = True


_SHORT_ID: Final = 4
_USUAL_LAG: Final = 10
"""Messages that the trainer may have yet to fetch, without that being worth a remark."""
NOTIFIED: Final = Badge("Notified", "bell", "warn")
IN_FORCE: Final = Badge("Now", "post", "good")
HELD: Final = {
    "snooze": Badge("Snoozed", "clock"),
    "rule": Badge("Held by a rule", "dash"),
    "repeat": Badge("A repeat", "dash"),
    "learning": Badge("While it learned", "dash"),
}
"""Why an alert did not notify. One that is only usual needs no word."""
STATE: Final = {
    "fault": Badge("Known fault", "alert", "bad"),
    "unknown": Badge("Unknown sound", "wave", "warn"),
    "routine": Badge("Comes and goes", "clock", "info"),
}
WELL: Final = Badge("Listening", "check", "good")
ATTENTION: Final[dict[Attention, Badge]] = {
    "deaf": Badge("Deaf", "deaf", "bad"),
    "known fault": Badge("Known fault sounding", "alert", "bad"),
    "stopped": Badge("Machine stopped", "alert", "bad"),
    "overrun": Badge("Running too long", "alert", "bad"),
    "offline": Badge("Offline", "offline", "bad"),
    "shared id": Badge("Shared id", "copy", "bad"),
    "fault": Badge("Sensor fault", "tool", "bad"),
    "update failed": Badge("Update failed", "cross", "bad"),
    "awaiting review": Badge("Awaiting review", "eye", "warn"),
    "waiting": Badge("Needs a model", "clock", "warn"),
    "drifting": Badge("Drifting", "wave", "info"),
    "needs upgrade": Badge("Needs an upgrade", "up", "info"),
}
VERSION: Final[dict[VersionStatus, Badge]] = {
    "offered": Badge("Offered", "clock", "info"),
    "installed": Badge("On trial", "clock", "info"),
    "confirmed": Badge("Confirmed", "check", "good"),
    "refused": Badge("Refused by the sensor", "cross", "bad"),
    "rolled_back": Badge("Failed its trial", "cross", "bad"),
    "withdrawn": Badge("Withdrawn", "dash"),
    "renumbered": Badge("Renumbered", "dash"),
}
ROLLOUT: Final = {
    "running": Badge("Running", "clock", "info"),
    "done": Badge("Done", "check", "good"),
    "stopped": Badge("Stopped", "cross", "bad"),
    "cancelled": Badge("Cancelled", "dash"),
}
ORIGIN: Final = {
    "publish": "Published",
    "rollout": "Rollout",
    "rollback": "Rollback",
    "undo": "Undo",
    "merge": "Merged a drift",
    "enrolment": "Enrolment",
    "fault": "Learned a fault",
    "teach": "Teaching",
    "rename": "Teaching",
    "unteach": "Teaching",
}
_KIND: Final = {
    "merge": "New background",
    "enrolment": "Enrolment",
    "fault": "Known fault",
    "teach": "Lesson",
    "limit": "Limit on a state",
    "rename": "Renaming",
    "unteach": "Lesson taken back",
}
CHANGE: Final[dict[ChangeStatus, Badge]] = {
    "collecting": Badge("Collecting evidence", "wave", "info"),
    "queued": Badge("Being applied", "clock", "info"),
    "waiting": Badge("Waiting for a model", "clock", "info"),
    "held": Badge("Held for review", "eye", "warn"),
    "applied": Badge("In the newest model", "check", "good"),
    "undone": Badge("Undone", "undo"),
    "refused": Badge("Refused", "dash"),
    "failed": Badge("Failed on the sensor", "cross", "bad"),
    "settled": Badge("Settled", "check"),
    "replaced": Badge("Replaced", "dash"),
    "unusable": Badge("Unusable", "cross", "bad"),
}


def entry(line: HistoryEntry) -> str:
    if "online" in line.details:
        return "Came online" if line.details["online"] else "Went offline"
    if line.kind == "change":
        kind, reason = line.text.partition(" ")[0], line.text.partition(": ")[2]
        status = CHANGE[line.details["status"]].text.lower()
        return f"{_KIND.get(kind, 'Change')}: {status}{reason and f' ({reason})'}"
    if offer := re.match(r"(version \d+ offered) \((\w+)\)", line.text):
        return f"{capitalised(offer[1])} ({ORIGIN.get(offer[2], offer[2]).lower()})"
    if line.kind == "drift":
        held = HELD.get(line.details.get("held") or "")
        return f"{'Known fault' if is_fault(line) else 'Drift'}: {line.text}" + (
            f" ({held.text.lower()})" if held else ""
        )
    return capitalised(line.text)


def is_fault(drift: HistoryEntry) -> bool:
    """Before drifts had a standing, only a fault had a label."""
    return bool(drift.details["standing"] == "fault" if drift.details.get("standing") else drift.details.get("label"))


def sound(event: Event) -> str:
    return event.label or (event.tags[0] if event.tags else "Unnamed sound")


def background(summary: SensorSummary) -> Background | None:
    """An offline sensor's last word is not the present."""
    state = summary.sensor.state
    return state.background if state and "offline" not in summary.attention else None


def state_name(state: Background | HeardState, sensor: Sensor) -> str:
    """The operator's word shows before the sensor has heard of it."""
    if state.id == WHOLE:
        return "All states together"
    given = (sensor.settings.states or {}).get(state.id)
    kind = {"fault": "Known fault", "unknown": "Unknown sound"}.get(state.standing, "State")
    return (given and given.name) or state.name or f"{kind} {state.id[:_SHORT_ID]}"


def standing(state: HeardState, sensor: Sensor) -> list[Badge]:
    """None for a normal state. A verdict that the sensor has yet to confirm is marked so."""
    given = sensor.settings.standing(state.id)
    shown = [STATE[word]] if (word := given or state.standing) in STATE else []
    is_pending = given and confirmed.of_standing(sensor, state.id) != confirmed.IN_FORCE
    return [*shown, Badge("Verdict pending", "clock", "info")] if is_pending else shown


def effect(one: confirmed.Effect) -> Badge:
    return {
        "in force": Badge("In force on the sensor", "check", "good"),
        "pending": Badge("Not yet on the sensor", "clock", "info"),
        "not in force": Badge("Not in force", "cross", "bad"),
    }[one.status]


def hours(seconds: float) -> str:
    return f"{seconds / 3_600:,.1f} h"


def why(summary: SensorSummary, attention: Attention) -> str:
    sensor, state = summary.sensor, summary.sensor.state
    match attention:
        case "deaf":
            return sentence(sensor.faults.get("microphone") or f"its microphone is {state and state.microphone}")
        case "offline":
            return f"It was last heard at {clock(sensor.last_seen)}." if sensor.last_seen else "It has never connected."
        case "fault":
            faults = (f"{part}: {cause or 'faulty'}" for part, cause in sensor.faults.items() if part != "microphone")
            return sentence("; ".join(faults))
        case "update failed":
            return sentence(sensor.failure or "")
        case "awaiting review" if summary.to_review:
            return f"{counted(summary.to_review, 'change')} for you to judge."
        case "awaiting review":
            return "It has yet to confirm your decision."
        case "waiting" if state and state.enrolling:
            return "A drift waits for its first model. You can judge that drift now."
        case "waiting":
            return "Its evidence waits for a model that the trainer does not hold."
        case "drifting":
            return "It hears a background that is not one of its normal states."
        case _:
            return sentence(sensors.cause(summary, attention) or "")


def remarks(registry: Registry, summary: SensorSummary) -> list[str]:
    """What a reader must know, though it needs no action."""
    sensor, found = summary.sensor, []
    if sensor.lost:
        found.append(f"Its history has gaps: {counted(sensor.lost, 'message')} never reached the trainer.")
    if summary.behind > _USUAL_LAG:
        found.append(f"The trainer has yet to fetch {counted(summary.behind, 'message')} from it.")
    if guessed := events.uncertain(registry, sensor.name):
        found.append(f"The time of {counted(guessed, 'event')} is uncertain, as its clock was not set.")
    if sensor.state and sensor.state.snoozed and "offline" not in summary.attention:
        sounds = ", ".join(sensor.settings.name(one) or one for one in sensor.state.snoozed)
        found.append("It is snoozed." if EVERY_SOUND in sensor.state.snoozed else f"Snoozed: {sounds}.")
    if confirmed.of_settings(registry, sensor) != confirmed.IN_FORCE and (
        pending := confirmed.pending_settings(registry, sensor)
    ):
        found.append(f"It has yet to confirm {counted(len(pending), 'setting')}.")
    return found


def running(sensor: Sensor) -> str:
    state = sensor.state
    if state is None:
        return "–"
    model = None if state.model_version is None else f"v{state.model_version}" if state.model_version else "Local"
    if not state.enrolling:
        return model or "None"
    # A model that holds only taught sounds runs while the sensor still learns its place.
    text = f"{model}, enrolling" if model else "Enrolling"
    if 0 < state.enrol_left_s <= state.enrol_s:
        return f"{text}, {100 * (state.enrol_s - state.enrol_left_s) // state.enrol_s}%"
    return text


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capitalised(text) + ("." if text and text[-1] not in ".!?" else "")


def refusal(error: SoundpostError) -> Flash:
    return Flash(sentence(str(error)), ok=False)


def decibels(value: float, signed: bool = False) -> str:
    return f"{round(value):{'+' if signed else ''}}".replace("-", "\N{MINUS SIGN}")


def frequency(hz: float) -> str:
    rounded = float(f"{hz:.2g}")
    return f"{rounded / 1000:g} kHz" if rounded >= 1000 else f"{rounded:g} Hz"


def duration(seconds: float, decimals: int = 0) -> str:
    for unit, size, least in (("days", 86_400, 2), ("h", 3_600, 2), ("min", 60, 1)):
        if seconds >= least * size:
            return f"{seconds * 10**decimals // size / 10**decimals:g} {unit}"
    return f"{seconds:.0f} s"


def ago(moment: float) -> str:
    passed_s = time.time() - moment
    return "just now" if passed_s < 60 else f"{duration(passed_s)} ago"


def local(moment: float) -> datetime:
    return datetime.fromtimestamp(max(moment, 0), UTC).astimezone()


def clock(moment: float, seconds: bool = False) -> str:
    then = local(moment)
    year = "" if then.year == datetime.now().year else f" {then.year}"
    return f"{then.day} {then:%b}{year}, {then:%H:%M}{f':{then:%S}' * seconds}"


def rfc3339(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(moment, 0)))


def zone() -> str:
    return time.strftime("%Z")
