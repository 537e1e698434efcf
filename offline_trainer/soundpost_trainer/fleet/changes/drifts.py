"""Opens a change for each drift that a sensor alerts, and follows it to its end."""

from typing import Final

from soundpost.protocol.base import Background
from soundpost.protocol.messages import Drift
from soundpost.tagger.classes import most_telling
from soundpost_trainer.fleet.registry import changes, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import TO_DO, UNDER_WAY, Change, Sensor

KNOWN: Final = "the model has this sound already"
_TOLD = ("distance", "before_db", "after_db", "kind", "peak_hz", "state", "label", "lasted_s", "unusualness", "notify")


def record(registry: Registry, drift: Drift, *, at: float, onset: float) -> Change:
    """The times are by the trainer's clock. Call it in a transaction. A drift that is sent twice opens one change."""
    is_overdue = drift.kind in ("stopped", "overrun")
    change = changes.ensure(registry, drift.sensor, drift.episode, "limit" if is_overdue else "merge", created=at)
    if "onset" in change.details:
        return change
    tags = [tag.label for tag in drift.tags]
    details = change.details | {key: getattr(drift, key) for key in _TOLD}
    details |= {"onset": onset, "tags": list(dict.fromkeys(filter(None, (most_telling(tags), *tags))))[:3]}
    sound = drift.state if is_overdue else drift.sound or change.sound
    columns = {"summary": drift.change, "details": details, "sound": sound}
    registry.update("changes", {"id": change.id}, **columns, reviewed=change.reviewed or drift.is_known_fault)
    if is_overdue:
        # One that is alerted anew was over before that.
        for earlier in changes.overdue(registry, drift.sensor):
            if earlier.created < at and (earlier.details["kind"], earlier.sound) == (drift.kind, sound):
                end(registry, drift.sensor, earlier.episode, at=max(onset - (drift.lasted_s or 0), earlier.created))
        changes.mark(registry, change, "held", "only a person can say whether a state may last that long")
    elif sound:
        settings.recall(registry, drift.sensor, sound)
        settle(registry, drift.sensor)
    return change


def settle(registry: Registry, name: str) -> None:
    """A drift needs no merge if the model has its sound, and no review if that is normal or a fault."""
    known, own = versions.head_states(registry, name), sensors.get(registry, name).settings
    sql = f"SELECT * FROM changes WHERE sensor = ? AND kind = 'merge' AND (NOT reviewed OR status IN {TO_DO})"
    for change in registry.all(Change, sql, name):
        is_judged = (own.standing(change.sound) or known.get(change.sound or "")) in ("normal", "fault")
        if change.sound in known and change.status in TO_DO:
            changes.mark(registry, change, "settled", KNOWN, reviewed=change.reviewed or is_judged)
        elif own.standing(change.sound) in ("normal", "fault") and change.status in UNDER_WAY:
            registry.update("changes", {"id": change.id}, reviewed=True, consent=True)
        elif is_judged and change.status == "settled":
            registry.update("changes", {"id": change.id}, reviewed=True)


def end(registry: Registry, sensor: str, episode: str, *, at: float) -> None:
    """Its sound has gone, or the overdue state has come back or left."""
    sql = "UPDATE changes SET ended = max(?, created) WHERE sensor = ? AND episode = ? AND ended IS NULL"
    registry.run(sql, at, sensor, episode)


def follow(registry: Registry, sensor: Sensor, now: Background, *, at: float) -> None:
    """The state in force shows that a stop or an overrun is over, even if the message that says so was lost."""
    for change in changes.overdue(registry, sensor.name):
        is_it = change.sound == now.id or (now.name is not None and now.name == sensor.settings.name(change.sound))
        # A sound that is not normal may only be covering the state that runs on.
        if at > change.created and (
            is_it if change.details["kind"] == "stopped" else now.standing == "normal" and not is_it
        ):
            end(registry, sensor.name, change.episode, at=at)
