"""The states that a drift is about: the operator's names for them, and their limits."""

import math
import time
from itertools import groupby
from typing import Final, NamedTuple

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model.file import loads
from soundpost.model.model import Model
from soundpost.protocol.settings import StateSettings
from soundpost.sounds.examples import checked_name
from soundpost_trainer.fleet.changes.verdicts import Case
from soundpost_trainer.fleet.registry import bands, changes, limits, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Sensor

_KEYS: Final = {"overrun": "longest_s", "stopped": "away_s"}
_MARGIN: Final = 1.25


class DriftState(NamedTuple):
    id: str
    name: str | None
    is_new: bool
    """It is the drift's own sound, and not the state that the drift changed."""


def newest_model(registry: Registry, sensor: str) -> Model:
    """An empty one if the trainer holds none."""
    newest = versions.head(registry, sensor)
    return loads(versions.read_file(registry, newest.sha256)) if newest else Model()


def of_drift(registry: Registry, sensor: Sensor, case: Case) -> list[DriftState]:
    """A fault is named with its verdict instead."""
    from soundpost_trainer.adaptation import merge

    change = case.change
    found = {changed: False} if (changed := change.details.get("state")) else {}
    if change.kind == "merge" and changes.has_rows(registry, sensor.name, change.episode):
        is_learned = change.status == "applied" or case.word == "normal"
        own = (
            merge.state_of(newest_model(registry, sensor.name), changes.rows(registry, change)) if is_learned else None
        )
        if own and not own.fault:
            found.setdefault(own.id, True)
    return [DriftState(state, _settings_of(sensor, state).name, is_new) for state, is_new in found.items()]


def name(registry: Registry, sensor: str, state: str, typed: str) -> str | None:
    """Gives the name as it is stored. An empty one removes it. The state's limits stay."""
    given = checked_name(typed) if typed.strip() else None
    _set(registry, sensor, state, name=given)
    return given


def lasted_s(registry: Registry, change: Change) -> int:
    """How long the state of a `stopped` or an `overrun` has stayed away, or stayed. It went on after the alert."""
    recent = change.created > time.time() - limits.FINE_LEVELS_S
    step_s = limits.FINE_STEP_S if recent else limits.COARSE_STEP_S
    steps = bands.between(registry, change.sensor, step_s, since=change.created, until=time.time())
    end = change.created
    for start, heard in groupby(steps, lambda step: step.time):
        if any(step.state == change.details["state"] for step in heard) == (change.details["kind"] == "stopped"):
            break
        end = start + step_s
    return int(change.details["lasted_s"] or 0) + round(end - change.created)


def wider_limit_s(registry: Registry, change: Change) -> int:
    """What accepting it would allow, in whole minutes. It at least doubles, since the stay may not be over."""
    length_s = max(2 * (change.details["lasted_s"] or 0), _MARGIN * lasted_s(registry, change))
    return min(max(_limit_of(registry, change) or 0, 60 * math.ceil(length_s / 60)), 366 * limits.DAY_S)


def widen_setting(registry: Registry, change: Change) -> None:
    """Accepts a `stopped` or an `overrun`. Call it in a transaction."""
    if not (change.details["state"] and change.details["lasted_s"]):
        raise SoundpostError(f"the sensor did not say which state change {change.id} is about, or for how long")
    before, limit_s = _limit_of(registry, change), wider_limit_s(registry, change)
    _set(registry, change.sensor, change.details["state"], **{_KEYS[change.details["kind"]]: limit_s})
    details = change.details | {"limits_s": (before, limit_s)}
    reason = f"its limit is now {limit_s // 60:,} min"
    changes.mark(registry, change, "settled", reason, consent=True, details=details)


def restore_setting(registry: Registry, change: Change) -> None:
    """Takes `widen_setting` back, unless the limit has been set again since."""
    before, after = change.details["limits_s"]
    if _limit_of(registry, change) == after:
        _set(registry, change.sensor, change.details["state"], **{_KEYS[change.details["kind"]]: before})


def _limit_of(registry: Registry, change: Change) -> int | None:
    given = _settings_of(sensors.get(registry, change.sensor), change.details["state"])
    limit_s: int | None = getattr(given, _KEYS[change.details["kind"]])
    return limit_s


def _set(registry: Registry, sensor: str, state: str, **fields: object) -> None:
    with registry.writing():
        entry = replace(_settings_of(sensors.get(registry, sensor), state), **fields)
        settings.change(registry, sensor, states={state: None if entry == StateSettings() else entry})


def _settings_of(sensor: Sensor, state: str) -> StateSettings:
    return (sensor.settings.states or {}).get(state, StateSettings())
