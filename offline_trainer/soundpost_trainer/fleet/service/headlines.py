"""Which of a sensor's messages are passed on to people, and in what words."""

import time
from functools import partial
from typing import Final

from soundpost.protocol.messages import Alert, Drift, EventEnd, EventStart, Followup, FromSensor, Health, Report
from soundpost.tagger.classes import most_telling
from soundpost_trainer.fleet.registry import notices, outcomes
from soundpost_trainer.fleet.registry.choices import Kind
from soundpost_trainer.fleet.registry.clocks import Moment
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S

_STALE_S: Final = 7 * DAY_S


def take(registry: Registry, message: FromSensor, moment: Moment, *, fetched: bool) -> None:
    """For a message that is new to the registry. `fetched` is true if it came from the journal, not the broker."""
    guessed = moment.reading is not None
    is_stale = message.late and not guessed and moment.time < time.time() - _STALE_S
    recap = is_stale or (fetched and not notices.is_caught_up(registry, message.sensor))
    add = partial(notices.add, registry, message.sensor, at=moment.time, key=message.id, guessed=guessed, recap=recap)
    kind: Kind
    match message:
        case EventStart(notify=True) | EventEnd(notify=True):
            kind = "wanted sound" if message.matched else "event"
            text = f"heard {_name(message) or 'an unusual sound'}"
            detail = f", {message.excess_db:.0f} dB over the background" if message.excess_db >= 1 else ""
            began = moment.of(message, message.start_time).time
            add(kind, text, detail, at=began, page=f"/events/{message.event_id}", key=message.event_id)
        case Drift(notify=True):
            kind, text = "wanted sound" if message.matched else "drift", "drift"
            if message.is_known_fault:
                kind, text = "known fault", "a known fault is sounding"
            text += f" ({name})" if (name := _name(message)) else ""
            page = f"/episodes/{message.episode}"
            add(kind, text, f": {message.change}", page=page, key=page, subject=page)
        case Followup(notify=True, kind="over"):
            page = f"/episodes/{message.episode}"
            add("recovery", message.text, page=page, subject=page)
        case Followup(notify=True):
            add("summary", message.text)
        case Health():
            fault, detail = f"sensor fault ({message.component})", f": {message.cause}"
            if message.ok:
                add("recovery", f"{message.component} recovered", detail, subject=fault)
            else:
                kind = "deaf sensor" if message.component == "microphone" else "sensor fault"
                add(kind, fault, detail, subject=fault)
        case Report(status="refused" | "rolled_back") if not outcomes.is_only_too_low(message.status, message.reason):
            detail = f": {outcomes.wording(f'version {message.version} was', message.status, message.reason)}"
            add("model", "an update failed", detail, page="/models")


def _name(alert: Alert) -> str | None:
    return next(filter(None, (alert.label, *alert.matched)), most_telling([tag.label for tag in alert.tags]))
