"""The states that a drift is about, and the operator's names for them."""

from typing import NamedTuple

from msgspec.structs import replace

from soundpost.protocol.settings import StateSettings
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry import sensors, settings
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor
from soundpost_trainer.training.sounds import checked_name


class Nameable(NamedTuple):
    id: str
    name: str | None
    is_new: bool = False
    """It is the drift's own sound, and not the state that the drift changed."""


def of_drift(registry: Registry, sensor: Sensor, case: Case) -> list[Nameable]:
    changed = case.change.details.get("state")
    return [Nameable(changed, _settings_of(sensor, changed).name)] if changed else []


def name(registry: Registry, sensor: str, state: str, typed: str) -> str | None:
    """Gives the name as it is stored. An empty one removes it. The state's limits stay."""
    given = checked_name(typed) if typed.strip() else None
    with registry.writing():
        entry = replace(_settings_of(sensors.get(registry, sensor), state), name=given)
        settings.change(registry, sensor, states={state: None if entry == StateSettings() else entry})
    return given


def _settings_of(sensor: Sensor, state: str) -> StateSettings:
    return (sensor.settings.states or {}).get(state, StateSettings())
