"""What the operator sets for a sensor from afar. `serve` signs and sends it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import msgspec
from msgspec import UNSET, to_builtins
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import State
from soundpost.protocol.settings import RemoteRules, StateSettings, TaggerOffer
from soundpost.protocol.signed import MAX_ACCEPTED_MERGES, KeyChange, Settings
from soundpost_trainer.fleet.registry import history, limits, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.operator_settings import OperatorSettings
from soundpost_trainer.fleet.registry.records import Sensor

_LISTS = ("always_notify", "never_notify", "no_clip")
_MAX_BYTES = 20_000
"""The message must still fit once its lists of merges and keys have filled up."""


class Choices(TypedDict, total=False):
    """None hands a setting back to the sensor's own config."""

    sensitivity: float | None
    notify_per_day: int | None
    rules: RemoteRules | None
    """The rules that it leaves out stay as they were."""
    states: Mapping[str, StateSettings | None] | None
    """The states that it leaves out stay as they were."""
    scene: str | None
    manual_review: bool


def change(registry: Registry, name: str, **choices: Unpack[Choices]) -> Sensor:
    """Sets those given, and leaves the others."""
    if not 0 <= (choices.get("sensitivity") or 0) <= 1:
        raise SoundpostError(f"the sensitivity must be from 0 to 1, not {choices['sensitivity']}")
    with registry.writing():
        sensors.get(registry, name)
        sensor = sensors.add(registry, name)
        tree, given = _tree(sensor.settings), to_builtins(choices)
        for key, value in given.items():
            if key in ("rules", "states") and value is not None:
                value = {part: one for part, one in ((tree.get(key) or {}) | value).items() if one is not None} or None
            tree[key] = value
        own = _checked(tree)
        if (
            set(given.get("rules") or ()) & set(_LISTS)
            and _is_revision_1(sensor.state)
            and own.rules
            and own.rules.no_clip is UNSET
        ):
            raise SoundpostError(
                f"{name} needs an upgrade: until then, any rule from here replaces all those of its config, `no_clip` "
                "too. Upgrade it, or set `no_clip` here as well (an empty list will do)"
            )
        _store(registry, sensor, own)
        registry.record_action("set", name, "; ".join(_worded(given)))
        return sensors.get(registry, name)


def _worded(given: dict[str, Any], within: str = "") -> Iterator[str]:
    """For the log, under the config's keys."""
    for key, value in given.items():
        if key == "manual_review":
            key, value = "review", "manual" if value else "automatic"
        if isinstance(value, dict) and value:
            yield from _worded(value, f"{within}{key}.")
        elif value is None:
            yield f"cleared {within}{key}"
        else:
            shown = (", ".join(value) or "none") if isinstance(value, list | tuple | dict) else value
            yield f"set {within}{key} to {shown}"


def _tree(value: object) -> dict[str, Any]:
    tree: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(value))
    return tree


def _checked(tree: dict[str, Any]) -> OperatorSettings:
    if len(msgspec.json.encode(tree | {"accepted": ()})) > _MAX_BYTES:
        raise SoundpostError("these settings are larger than the 20 KB allowed: use fewer or shorter rules")
    try:
        return msgspec.convert(tree, OperatorSettings)
    except msgspec.ValidationError as error:
        raise SoundpostError(f"not a valid setting: {error}") from error


def accept_episodes(registry: Registry, name: str, episodes: Iterable[str]) -> None:
    sensor = sensors.get(registry, name)
    accepted = tuple(dict.fromkeys((*sensor.settings.accepted, *episodes)))[-MAX_ACCEPTED_MERGES:]
    _store(registry, sensor, replace(sensor.settings, accepted=accepted))


def move_state(registry: Registry, name: str, former: str, new: str) -> None:
    """A state's name and limits follow it to a new id, unless that has its own."""
    sensor = sensors.get(registry, name)
    if former in (states := dict(sensor.settings.states or {})):
        states.setdefault(new, states.pop(former))
        _store(registry, sensor, replace(sensor.settings, states=states))


def set_tagger(registry: Registry, name: str, offer: TaggerOffer | None) -> None:
    sensor = sensors.get(registry, name)
    _store(registry, sensor, replace(sensor.settings, tagger=offer))


def _store(registry: Registry, sensor: Sensor, own: OperatorSettings) -> None:
    registry.update("sensors", {"name": sensor.name}, settings=own)
    sensors.touch(registry, sensor.name)
    reissue(registry, sensor, sensor.state)


def reissue(registry: Registry, sensor: Sensor, state: State | None) -> None:
    """Gives its settings a version above both the last one sent and the one in force."""
    if not is_held(registry, sensor):  # Else `reconcile` does, once it knows what is in force.
        in_force = state.settings_version if state and state.settings_version <= limits.CREDIBLE_VERSION else 0
        version = max(sensor.settings_version, in_force) + 1
        registry.update("sensors", {"name": sensor.name}, settings_version=version, unsent=True)


def hold_all(registry: Registry) -> None:
    """After a restore: a sensor may have newer settings, so it is sent none until it has said what it has."""
    registry.run("UPDATE sensors SET restored_settings = coalesce(restored_settings, settings) WHERE state IS NOT NULL")


def is_held(registry: Registry, sensor: Sensor) -> bool:
    return _restored(registry, sensor) is not None


def _restored(registry: Registry, sensor: Sensor) -> dict[str, Any] | None:
    tree: dict[str, Any] | None = registry.value("SELECT restored_settings FROM sensors WHERE name = ?", sensor.name)
    return tree


def reconcile(registry: Registry, sensor: Sensor, state: State) -> None:
    """For each new state. `sensor` is as it was before it."""
    ours, restored = _tree(sensor.settings), _restored(registry, sensor)
    backed_up = ours if restored is None else _tree(msgspec.convert(restored, OperatorSettings))
    due = ours != backed_up
    if restored is not None:
        registry.update("sensors", {"name": sensor.name}, restored_settings=None, unsent=True)
    is_ahead = sensor.settings_version < state.settings_version <= limits.CREDIBLE_VERSION
    if registry.fact("key") not in state.trusted_keys:
        # Settings bring the keys. And until a recovery has reached it, those in force may be a thief's.
        due |= bool(registry.fact("key_changes")) and (is_ahead or restored is not None)
        is_ahead &= state.recovery_serial >= (registry.fact("recovery_serial") or 0)
    if is_ahead and state.settings:
        own = _checked(_merged(backed_up, ours, backed_up | _tree(state.settings)))
        registry.update("sensors", {"name": sensor.name}, settings=own, settings_version=state.settings_version)
        sensors.touch(registry, sensor.name)
        history.note(registry, sensor.name, "status", f"its newer settings, version {state.settings_version}, are kept")
    elif is_ahead and restored is not None:
        text = "its settings are newer than the backup's, but its release cannot tell them: set them again"
        history.note(registry, sensor.name, "status", text)
    elif not is_ahead and sensor.settings_version:  # An upgrade changes what it can be sent.
        due |= _message(sensor, sensor.state, ()) != _message(sensor, state, ())
    if due:
        reissue(registry, sensor, state)


def _merged(base: Any, ours: Any, theirs: Any) -> Any:
    """Two sets of changes to one tree. Where both changed a value, ours is the later."""
    if ours == base:
        return theirs
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return ours
    base = base or {}
    both = {key: _merged(base.get(key), ours.get(key), theirs.get(key)) for key in ours | theirs}
    return {key: value for key, value in both.items() if value is not None}


def to_send(registry: Registry, sensor: Sensor, key_changes: Sequence[KeyChange]) -> Settings | None:
    """Not yet signed."""
    if not sensor.settings_version or is_held(registry, sensor):
        return None
    return _message(sensor, sensor.state, key_changes)


def _message(sensor: Sensor, state: State | None, key_changes: Sequence[KeyChange]) -> Settings:
    own = sensor.settings
    settings = Settings(
        sensor=sensor.name,
        version=sensor.settings_version,
        sensitivity=own.sensitivity,
        notify_per_day=own.notify_per_day,
        rules=own.rules,
        scene=own.scene,
        accepted_merges=own.accepted,
        key_changes=tuple(key_changes),
    )
    if state and not _is_revision_1(state):
        return replace(settings, states=own.states or UNSET, tagger=own.tagger or UNSET)
    # Exactly the keys of revision 1, which every sensor can verify.
    lists = {key: labels for key, labels in to_builtins(own.rules or {}).items() if key in _LISTS}
    if state and "no_clip" not in lists:  # Set before it was heard. They would cancel its config's `no_clip`.
        lists = {}
    return replace(settings, rules=msgspec.convert(dict.fromkeys(_LISTS, ()) | lists, RemoteRules) if lists else None)


def _is_revision_1(state: State | None) -> bool:
    return state is not None and state.revision == 1
