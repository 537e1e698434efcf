"""What the operator sets for a sensor from afar. `serve` signs and sends it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, TypedDict, Unpack

import msgspec
from msgspec import UNSET
from msgspec.structs import asdict, replace

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import Id
from soundpost.protocol.messages import State
from soundpost.protocol.settings import RemoteRules, RemoteSettings, StateSettings, TaggerOffer
from soundpost.protocol.signed import MAX_ACCEPTED_MERGES, KeyChange, Settings
from soundpost_trainer.fleet.registry import history, limits, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.operator_settings import OperatorSettings
from soundpost_trainer.fleet.registry.records import Sensor

SENT_STATES: Final = 64
"""The most that a message of settings can hold."""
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


def change(registry: Registry, name: str, log_text: str = "", /, **choices: Unpack[Choices]) -> Sensor:
    """Sets those given, and leaves the others. With no `log_text`, the Log lists each key that has changed."""
    if not 0 <= (choices.get("sensitivity") or 0) <= 1:
        raise SoundpostError(f"the sensitivity must be from 0 to 1, not {choices['sensitivity']}")
    with registry.writing():
        if not (sensor := sensors.get(registry, name)).named:
            sensor = sensors.add(registry, name)
        tree = _tree(sensor.settings)
        for key, value in _tree(choices).items():
            if key in ("rules", "states") and value is not None:
                value = {part: one for part, one in ((tree.get(key) or {}) | value).items() if one is not None} or None
            tree[key] = value
        if choices.get("states", {}) is None:  # A config holds no verdicts, so there is none to hand them back to.
            tree["states"] = _verdicts_only(sensor.settings) or None
        _store(registry, sensor, _checked(tree))
        return log_since(registry, sensor, log_text)


def _verdicts_only(own: OperatorSettings) -> dict[str, Any]:
    given = ((key, one) for key, one in (own.states or {}).items() if one.standing)
    return {
        key: {"standing": one.standing, "name": one.name if one.standing == "fault" else None} for key, one in given
    }


def log_since(registry: Registry, before: Sensor, text: str = "") -> Sensor:
    """Logs how the sensor's settings now differ from these, if at all, and gives it as it now is."""
    sensor = sensors.get(registry, before.name)
    if changed := differences(before.settings, sensor.settings):
        log(registry, sensor.name, "set", text or "; ".join(changed))
    return sensor


def log(registry: Registry, name: str, action: str, text: str, *, change: int | None = None) -> None:
    """For an action that is in force once the sensor has the settings as they now are."""
    sensor = sensors.get(registry, name)
    version = sensor.settings_version + is_held(registry, sensor)
    registry.record_action(action, sensor.name, text, change=change, settings_version=version or None)


def differences(old: RemoteSettings | None, new: RemoteSettings) -> list[str]:
    """Under the config's keys."""
    before, after = (dict(_flat(_tree(one or {}) | {"accepted": None, "tagger": None})) for one in (old, new))
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    return [f"set {key} to {after[key]}" if key in after else f"cleared {key}" for key in changed]


def _flat(tree: dict[str, Any], within: str = "") -> Iterator[tuple[str, object]]:
    for key, value in tree.items():
        if key == "manual_review" and not within:
            yield "review", "manual" if value else "automatic"
        elif isinstance(value, dict) and value:
            yield from _flat(value, f"{within}{key}.")
        elif value is not None:
            yield f"{within}{key}", (", ".join(value) or "none") if isinstance(value, list | dict) else value


def _tree(value: object) -> dict[str, Any]:
    tree: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(value))
    return tree


def _checked(tree: dict[str, Any]) -> OperatorSettings:
    try:
        return msgspec.convert(tree, OperatorSettings)
    except msgspec.ValidationError as error:
        raise SoundpostError(f"not a valid setting: {error}") from error


def edit_states(registry: Registry, name: str, ids: Iterable[str], /, **fields: object) -> None:
    """Sets those fields of these states, and leaves their others. The caller logs it."""
    sensor = sensors.get(registry, name)
    states = dict(sensor.settings.states or {})
    for state in ids:
        if (edited := replace(states.pop(state, StateSettings()), **fields)) != StateSettings():
            states[state] = edited
    _store(registry, sensor, _checked(_tree(replace(sensor.settings, states=states or None))))


def accept_merges(registry: Registry, name: str, sounds: Iterable[str]) -> None:
    """Tells the sensor that these need no more review."""
    sensor = sensors.get(registry, name)
    try:  # One that is no id would make the sensor refuse these settings, and all later ones.
        ids = msgspec.convert(list(sounds), list[Id])
    except msgspec.ValidationError as error:
        raise SoundpostError(f"a verdict needs a state's id; `soundpost fleet show {name}` lists them") from error
    _store(registry, sensor, _accepting(sensor.settings, ids))


def _accepting(own: OperatorSettings, sounds: Iterable[str]) -> OperatorSettings:
    return replace(own, accepted=tuple(dict.fromkeys((*own.accepted, *sounds)))[-MAX_ACCEPTED_MERGES:])


def forget_verdicts(registry: Registry, name: str, sounds: Collection[str]) -> list[str]:
    """Gives the name or id of each that had one."""
    sensor = sensors.get(registry, name)
    own = sensor.settings
    _store(registry, sensor, replace(own, accepted=tuple(one for one in own.accepted if one not in sounds)))
    judged = [sound for sound in sorted(sounds) if own.standing(sound)]
    edit_states(registry, name, judged, standing=None)
    return [own.name(sound) or sound for sound in judged]


def recall(registry: Registry, name: str, sound: str) -> None:
    """Makes a sound that has come back the latest, so that its verdict is among those that the sensor is sent."""
    if sound in (states := sensors.get(registry, name).settings.states or {}) and len(states) > SENT_STATES:
        edit_states(registry, name, [sound])


def follow_model(registry: Registry, name: str) -> None:
    """Which states the sensor is sent depends on its model, once there are too many for all to go."""
    if len((sensor := sensors.get(registry, name)).settings.states or ()) > SENT_STATES:
        reissue(registry, sensor, sensor.state)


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
    states = _by_need(registry, sensor.name, own)
    if sum(bool(one.longest_s or one.away_s) for _, one in states) > SENT_STATES:
        raise SoundpostError(f"a sensor can have limits on {SENT_STATES} states at most")
    for state, one in states[limits.STATES_WITH_SETTINGS :]:
        text = f"the verdict on the long-unheard state {one.name or state} is dropped, so it alerts if it comes back"
        history.note(registry, sensor.name, "status", text)
        own = replace(own, states={key: kept for key, kept in (own.states or {}).items() if key != state})
    new = replace(sensor, settings=own)
    if len(msgspec.json.encode(remote(registry, new))) > _MAX_BYTES:
        raise SoundpostError("these settings are larger than the 20 KB allowed: use fewer or shorter rules and names")
    registry.update("sensors", {"name": sensor.name}, settings=own)
    if own != sensor.settings or remote(registry, new) != remote(registry, sensor):
        sensors.touch(registry, sensor.name)
        reissue(registry, sensor, sensor.state)


def _by_need(registry: Registry, name: str, own: OperatorSettings) -> list[tuple[str, StateSettings]]:
    """Those that the sensor needs most come first: its model's states, those with limits, and then the latest.

    Any other raises a drift when it comes back, which `recall` answers.
    """
    states = list((own.states or {}).items())[::-1]
    if len(states) <= SENT_STATES:
        return states
    sql = "SELECT states FROM versions JOIN sensors ON name = sensor AND version = head WHERE sensor = ?"
    in_model = registry.value(sql, name) or {}
    return sorted(states, key=lambda one: (one[0] not in in_model, not (one[1].longest_s or one[1].away_s)))


def remote(registry: Registry, sensor: Sensor) -> RemoteSettings:
    """What the sensor is sent, and reports back once it has it."""
    own = sensor.settings
    fields: dict[str, Any] = {key: getattr(own, key) for key in RemoteSettings.__struct_fields__}
    fields["states"] = dict(_by_need(registry, sensor.name, own)[:SENT_STATES][::-1]) or None
    return RemoteSettings(**fields)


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
    """Keeps a sensor's settings if they are newer than ours, as after a restore, and sends ours if it lacks any.

    Call it for each new state. `sensor` is as it was before it.
    """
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
        theirs = backed_up | _tree(state.settings)
        if len(theirs["states"] or ()) == SENT_STATES:  # It had no room for the rest.
            theirs["states"] = (backed_up["states"] or {}) | theirs["states"]
        own = _with_verdicts_reviewed(registry, sensor, _checked(_merged(backed_up, ours, theirs)))
        registry.update("sensors", {"name": sensor.name}, settings=own, settings_version=state.settings_version)
        sensors.touch(registry, sensor.name)
        history.note(registry, sensor.name, "status", f"its newer settings, version {state.settings_version}, are kept")
    elif not is_ahead and sensor.settings_version and sensor.state:
        due |= sensor.state.revision != state.revision  # Its old release kept only the keys that it knew.
    if due:
        reissue(registry, sensor, state)


def _with_verdicts_reviewed(registry: Registry, sensor: Sensor, own: OperatorSettings) -> OperatorSettings:
    """A verdict that only the sensor had was given after the backup. Its drifts need no second review."""
    judged = [one for one in own.states or () if own.standing(one) not in (None, sensor.settings.standing(one))]
    sql = """UPDATE changes SET reviewed = 1 WHERE sensor = ? AND kind = 'merge'
             AND sound IN (SELECT value FROM json_each(?)) RETURNING episode"""
    return _accepting(own, [*judged, *registry.column(sql, sensor.name, judged)])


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
    cannot_verify = sensor.state is not None and sensor.state.revision < 2  # They wait for its upgrade.
    if not sensor.settings_version or is_held(registry, sensor) or cannot_verify:
        return None
    given = asdict(remote(registry, sensor))
    given |= {key: given[key] or UNSET for key in ("states", "tagger")}
    version, accepted = sensor.settings_version, sensor.settings.accepted
    return Settings(
        sensor=sensor.name, version=version, **given, accepted_merges=accepted, key_changes=tuple(key_changes)
    )
