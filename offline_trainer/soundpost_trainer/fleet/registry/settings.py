"""What the operator sets for a sensor from afar. `serve` signs and sends it."""

from collections.abc import Iterable, Sequence
from typing import TypedDict, Unpack

import msgspec
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import Rules, State, encode
from soundpost.protocol.signed import MAX_ACCEPTED_MERGES, KeyChange, Settings
from soundpost_trainer.fleet.registry import limits, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import OperatorSettings, Sensor


class Choices(TypedDict, total=False):
    """None hands a setting back to the sensor's own config."""

    sensitivity: float | None
    notify_per_day: int | None
    rules: Rules | None
    scene: str | None
    manual_review: bool


def change(registry: Registry, name: str, **choices: Unpack[Choices]) -> Sensor:
    """Sets those given, and leaves the others."""
    with registry.writing():
        sensors.get(registry, name)
        sensor = sensors.add(registry, name)
        wishes = replace(sensor.wishes, **choices)
        _check(replace(sensor, wishes=wishes), choices)
        _store(registry, sensor, wishes)
        registry.record_action("set", name, f"set {msgspec.json.encode(choices).decode()}")
        return sensors.get(registry, name)


def _check(sensor: Sensor, choices: Choices) -> None:
    sensitivity = choices.get("sensitivity")
    if sensitivity is not None and not 0 <= sensitivity <= 1:
        raise SoundpostError(f"the sensitivity must be from 0 to 1, not {sensitivity}")
    # The message must still fit once its lists have filled up.
    payload = encode(replace(message(sensor, ()), version=1, accepted_merges=()))
    if len(payload) > 20_000:
        raise SoundpostError("these settings are larger than the 20 KB allowed: use fewer or shorter rules")
    try:
        msgspec.json.decode(payload, type=Settings)
    except msgspec.ValidationError as error:
        raise SoundpostError(f"not a valid setting: {error}") from error


def accept_episodes(registry: Registry, name: str, episodes: Iterable[str]) -> None:
    sensor = sensors.get(registry, name)
    accepted = tuple(dict.fromkeys((*sensor.wishes.accepted, *episodes)))[-MAX_ACCEPTED_MERGES:]
    _store(registry, sensor, replace(sensor.wishes, accepted=accepted))


def _store(registry: Registry, sensor: Sensor, wishes: OperatorSettings) -> None:
    registry.update("sensors", {"name": sensor.name}, settings=wishes)
    sensors.touch(registry, sensor.name)
    reissue(registry, sensor, sensor.state)


def reissue(registry: Registry, sensor: Sensor, state: State | None) -> None:
    """Gives its settings a version above both the last one sent and the one in force."""
    in_force = state.settings_version if state and state.settings_version <= limits.CREDIBLE_VERSION else 0
    version = max(sensor.settings_version, in_force) + 1
    registry.update("sensors", {"name": sensor.name}, settings_version=version, unsent=True)


def message(sensor: Sensor, key_changes: Sequence[KeyChange]) -> Settings:
    """Not yet signed."""
    wishes = sensor.wishes
    return Settings(
        sensor=sensor.name,
        version=sensor.settings_version,
        sensitivity=wishes.sensitivity,
        notify_per_day=wishes.notify_per_day,
        rules=wishes.rules,
        scene=wishes.scene,
        accepted_merges=wishes.accepted,
        key_changes=tuple(key_changes),
    )
