"""What a sensor has confirmed, and what is still pending. Every page and command that says so asks here."""

import re
from typing import Final, Literal, NamedTuple

from soundpost_trainer.fleet.registry import sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import FAILED, TAKEN, UNDER_WAY, Action, Change, Sensor

_KNOWS_STANDINGS: Final = 3
"""The protocol's revision."""
_VERDICTS: Final = ("accept", "fault", "refuse", "undo")


class Effect(NamedTuple):
    status: Literal["in force", "pending", "not in force"]
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}" if self.reason else self.status


IN_FORCE: Final = Effect("in force")


def of_settings(registry: Registry, sensor: Sensor, version: int | None = None) -> Effect:
    """Of that version of its settings, or of the latest."""
    in_force = sensor.state.settings_version if sensor.state else 0
    if in_force >= (version or sensor.settings_version) and not settings.is_held(registry, sensor):
        return IN_FORCE
    return _pending(sensor)


def of_rules(sensor: Sensor, mentioned_in: str | None = None) -> Effect | None:
    """If the sensor has found that a rule names no sound that it knows, as when a name is misspelt."""
    cause = sensor.faults.get("rules")
    names = re.findall(r"names '(.*?)', which", cause or "")
    if cause is not None and (mentioned_in is None or any(name in mentioned_in for name in names)):
        return Effect("not in force", cause or "a rule can never match")
    return None


def pending_settings(registry: Registry, sensor: Sensor) -> list[str]:
    """In words, each setting that the sensor has yet to say that it has."""
    return settings.differences(sensor.state.settings if sensor.state else None, settings.remote(registry, sensor))


def of_standing(sensor: Sensor, sound: str | None) -> Effect:
    """Of the verdict on a sound."""
    told = sensor.state and sensor.state.settings and sensor.state.settings.states
    theirs = (told or {}).get(sound or "")
    if (theirs and theirs.standing) == sensor.settings.standing(sound):
        return IN_FORCE
    if sensor.state and sensor.state.settings_version >= sensor.settings_version and not _is_old(sensor):
        return Effect("pending", "it is sent again if the sound comes back")
    return _pending(sensor, needs_upgrade=_is_old(sensor))


def of_model(registry: Registry, sensor: Sensor, number: int) -> Effect | None:
    """None if that version is no longer on record."""
    if not (version := versions.find(registry, sensor.name, number)):
        return None
    if version.status in (*FAILED, "withdrawn"):
        return Effect("not in force", f"version {number} was {version.status.replace('_', ' ')}")
    running = (sensor.state and sensor.state.model_version) or 0
    if version.status in TAKEN or running >= number:
        return IN_FORCE
    return _pending(sensor, needs_upgrade=not versions.can_load(registry, sensor, number))


def of_change(registry: Registry, sensor: Sensor, change: Change) -> Effect:
    """Whether the model that the sensor runs has it."""
    running = versions.find(registry, sensor.name, sensor.state.model_version if sensor.state else None)
    has_it = running and (change.sound in running.states or any(link.change == change.id for link in running.applied))
    if change.status in ("applied", "settled"):
        can_load = versions.can_load(registry, sensor, sensor.head or 0)
        return IN_FORCE if has_it else _pending(sensor, needs_upgrade=not can_load)
    if change.status in UNDER_WAY:
        return Effect(
            "pending", change.reason or ("its evidence has yet to come" if change.status == "collecting" else "")
        )
    return Effect("not in force", change.reason or f"it was {change.status}")


def of_actions(registry: Registry, actions: list[Action]) -> list[Effect | None]:
    """None for an action that asks nothing of a sensor."""
    found = {name: sensors.find(registry, name) for name in {action.sensor for action in actions} if name}
    return [_of_action(registry, sensor, one) if (sensor := found.get(one.sensor or "")) else None for one in actions]


def _of_action(registry: Registry, sensor: Sensor, action: Action) -> Effect | None:
    if action.time < sensor.first_seen:  # It was about a sensor that was forgotten since.
        return None
    if action.settings_version:
        if action.action in _VERDICTS and _is_old(sensor):
            return _pending(sensor, needs_upgrade=True)
        effect = of_settings(registry, sensor, action.settings_version)
        return (effect == IN_FORCE and "set rules." in action.text and of_rules(sensor, action.text)) or effect
    if action.model_version:
        return of_model(registry, sensor, action.model_version)
    change = action.change and registry.one(Change, "SELECT * FROM changes WHERE id = ?", action.change)
    if change and not change.is_drift and action.action not in ("refuse", "undo"):
        return of_change(registry, sensor, change)
    return None


def _is_old(sensor: Sensor) -> bool:
    return sensor.state is not None and sensor.state.revision < _KNOWS_STANDINGS


def _pending(sensor: Sensor, *, needs_upgrade: bool = False) -> Effect:
    if needs_upgrade:
        return Effect("pending", "the sensor needs an upgrade")
    return Effect("pending", "the sensor is offline" if sensors.is_offline(sensor) else "")
