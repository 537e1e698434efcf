"""Home Assistant's MQTT discovery: one retained message that makes a sensor a device with its entities."""

import json
import logging
import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import accumulate
from typing import Any, Final, get_args

import msgspec

from soundpost.mqtt.connection import Connection
from soundpost.mqtt.session import LOST
from soundpost.protocol.messages import MAX_MESSAGE_BYTES, Microphone
from soundpost.protocol.topics import Topic, Topics
from soundpost.results import DriftKind

log = logging.getLogger(__name__)

BIRTH_TOPIC: Final = "homeassistant/status"
_MOST_BYTES: Final = MAX_MESSAGE_BYTES * 3 // 4
"""Of its entities. The rest is for their keys, and for those that it removes."""
_SOUND_KEYS: Final = ("event_id", "within", "start_time", "notify", "held", "label", "tags", "excess_db")


def discovery_topic(sensor: str) -> str:
    return f"homeassistant/device/{sensor}/config"


class _Component(msgspec.Struct):
    platform: str
    unique_id: str | None = None


class _Announcement(msgspec.Struct):
    components: dict[str, _Component]


class Discovery:
    """Announces a sensor at each connection and each start of Home Assistant, as the broker may keep nothing."""

    def __init__(self, sensor: str, topics: Topics, connection: Connection, *, calibrated: bool) -> None:
        self.topic, self._connection = discovery_topic(sensor), connection
        self._describe = partial(_device, sensor, topics, calibrated=calibrated)
        self._device = self._describe((), ())
        self._shown: dict[str, str] = {}
        """The platform of each entity that Home Assistant may have."""
        self._warned = self._knows_last_run = False

    def name_sounds(self, names: Sequence[str], machines: Sequence[str]) -> None:
        """Each sound that a rule names gets an entity, and each named state two, for its hours and its starts."""
        if (device := self._describe(names, machines)) != self._device:
            self._device = device
            self.announce()

    def announce(self) -> None:
        if not self._connection.connected:
            return
        components = self._device["components"]
        # Home Assistant removes an entity that is announced with only its platform, and keeps one that is left out.
        gone = {key: {"platform": platform} for key, platform in self._shown.items() if key not in components}
        for device in [self._device | {"components": components | gone}] * bool(gone) + [self._device]:
            self._connection.publish(self.topic, msgspec.json.encode(device), retain=True, done=self._answered)
        self._shown = {key: entity["platform"] for key, entity in components.items()}

    def recall(self, retained: bytes) -> None:
        """Takes the last run's announcement, and removes the entities of rules that have gone since."""
        if self._knows_last_run:
            return
        self._knows_last_run = True
        with suppress(msgspec.DecodeError, RecursionError):
            last = msgspec.json.decode(retained, type=_Announcement).components
            self._shown |= {key: entity.platform for key, entity in last.items() if entity.unique_id}
        if self._shown.keys() - self._device["components"].keys():
            self.announce()

    def _answered(self, failure: str | None) -> None:
        # No fault: a broker with an ACL of its own may well have no Home Assistant behind it.
        if failure not in (None, LOST) and not self._warned:
            self._warned = True
            log.warning("the broker refuses %s (%s): allow it, or set `home_assistant: false`", self.topic, failure)


def _device(
    sensor: str, topics: Topics, sounds: Sequence[str], machines: Sequence[str], *, calibrated: bool
) -> dict[str, Any]:
    software = version("soundpost")
    path = partial(topics.of, sensor)
    wanted = _states(path(Topic.STATE)) | _levels(calibrated=calibrated) | _host() | _alerts(path)
    wanted |= _sounds(path(Topic.EVENT), sounds) | _usage(machines)
    sizes = accumulate(len(msgspec.json.encode(entity)) + 3 * len(key) for key, entity in wanted.items())
    entities = {key: wanted[key] for key, size in zip(wanted, sizes, strict=True) if size <= _MOST_BYTES}
    return {
        "device": {
            "identifiers": [f"soundpost_{sensor}"],
            "name": sensor,
            "model": "Soundpost",
            "sw_version": software,
        },
        "origin": {"name": "Soundpost", "sw_version": software},
        "availability_topic": topics.of(sensor, Topic.STATUS),
        "state_topic": path(Topic.STATE),
        # No name has a dot, so `pond` + `drift_active` cannot meet `pond_drift` + `active`.
        "components": {key: entity | {"unique_id": f"soundpost.{sensor}.{key}"} for key, entity in entities.items()},
    }


def _states(topic: str) -> dict[str, dict[str, Any]]:
    # `None` shows as "unknown": a sensor that cannot hear must not say that all is quiet.
    foreground = "('ON' if value_json.foreground else 'OFF') if value_json.microphone == 'ok' else None"
    background = "(value_json.background or {})"
    return {
        "foreground": _entity("binary_sensor", "Foreground", foreground, device_class="sound"),
        "drift_active": _problem("Drift", "value_json.drift_active"),
        "needs_review": _problem("Needs review", "value_json.needs_review"),
        "fault": _problem("Fault", "value_json.faults"),
        "snoozed": _entity("binary_sensor", "Snoozed", "'ON' if value_json.snoozed else 'OFF'", icon="mdi:sleep"),
        "known_fault": _problem("Known fault", f"{background}.get('standing') == 'fault'"),
        "background": _entity(
            "sensor",
            "Background",
            f"({background}.get('name') or {background}.get('id')) if value_json.microphone == 'ok' else None",
            json_attributes_topic=topic,
            json_attributes_template=f"{{{{ {background} | to_json }}}}",
            icon="mdi:state-machine",
        ),
        "scene": _entity("sensor", "Scene", "value_json.scene", icon="mdi:map-marker-radius"),
        "microphone": _entity(
            "sensor",
            "Microphone",
            "value_json.microphone",
            device_class="enum",
            options=get_args(Microphone),
            icon="mdi:microphone",
        ),
        "model_version": _entity(
            "sensor", "Model version", "value_json.model_version", entity_category="diagnostic", icon="mdi:counter"
        ),
    }


def _levels(*, calibrated: bool) -> dict[str, dict[str, Any]]:
    measured = {"state_class": "measurement", "suggested_display_precision": 1}
    level = _entity("sensor", "Level", "value_json.level_dbfs", unit_of_measurement="dBFS", icon="mdi:waveform")
    pressure = _entity(
        "sensor", "Sound pressure", "value_json.level_dba", unit_of_measurement="dBA", device_class="sound_pressure"
    )
    return {"level": level | measured} | ({"sound_pressure": pressure | measured} if calibrated else {})


def _host() -> dict[str, dict[str, Any]]:
    def reading(name: str, key: str, device_class: str, unit: str) -> dict[str, Any]:
        measured = {"device_class": device_class, "unit_of_measurement": unit, "state_class": "measurement"}
        return _entity("sensor", name, f"{host}.get('{key}')", **measured)

    def flag(name: str, key: str) -> dict[str, Any]:
        value = f"{{true: 'ON', false: 'OFF'}}.get({host}.get('{key}'))"
        return _entity("binary_sensor", name, value, device_class="problem")

    host = "(value_json.host or {})"
    entities = {
        "version": _entity("sensor", "Software", f"{host}.get('version')", icon="mdi:package-variant"),
        "disk_free": reading("Free disk space", "disk_free_mb", "data_size", "MB"),
        "temperature": reading("Processor temperature", "temperature_c", "temperature", "°C"),
        "wifi": reading("Wi-Fi signal", "wifi_dbm", "signal_strength", "dBm"),
        "under_voltage": flag("Under-voltage", "under_voltage"),
        "throttled": flag("Throttled", "throttled"),
    }
    return {key: entity | {"entity_category": "diagnostic"} for key, entity in entities.items()}


def _usage(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    # `total_increasing` would take the small step back after a power cut for a meter that has been reset.
    entities, total = {}, {"state_class": "total"}
    hours = {"device_class": "duration", "unit_of_measurement": "h", "suggested_display_precision": 1}
    for name in names:
        usage = f"value_json.usage.get({_quoted(name)})"
        for key, value, options in ("hours", "run_s / 3600", hours), ("starts", "starts", {"icon": "mdi:counter"}):
            template = f"({usage}.{value}) | round(3) if {usage} else None"
            entities[_key(key, name)] = _entity("sensor", f"{_title(name)} {key}", template, **total, **options)
    return entities


def _alerts(path: Callable[[Topic], str]) -> dict[str, dict[str, Any]]:
    changed = ("episode", "onset", "notify", "held", "change", "distance", "peak_hz", "state", "label", "tags")
    changed_keys = (*changed, "sound", "standing", "lasted_s")
    return {
        "event": _event("Event", path(Topic.EVENT), "value_json.phase", ["start", "end"], (*_SOUND_KEYS, "duration_s")),
        "drift": _event("Drift alert", path(Topic.DRIFT), "value_json.kind", get_args(DriftKind), changed_keys),
        "followup": _event(
            "Follow-up", path(Topic.FOLLOWUP), "value_json.kind", ["over", "summary"], ("notify", "text", "episode")
        ),
    }


def _sounds(topic: str, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(name.casefold(), []).append(name)
    entities, is_start = {}, "value_json.phase == 'start'"
    for plain, written in spellings.items():
        heard = f"value_json.get('matched', []) | select('in', {_quoted(written)}) | list"
        entity = _event(_title(written[0]), topic, "'heard'", ["heard"], _SOUND_KEYS, f"{is_start} and {heard}")
        entities[_key("heard", plain)] = entity | {"icon": "mdi:ear-hearing"}
    return entities


def _key(kind: str, name: str) -> str:
    return f"{kind}_{re.sub('[^a-z0-9]+', '_', name)}_{zlib.crc32(name.encode()):08x}"


def _quoted(value: object) -> str:
    """As Jinja quotes, too."""
    return json.dumps(value, ensure_ascii=False)


def _title(name: str) -> str:
    return name[0].upper() + name[1:]


def _event(
    name: str, topic: str, kind: str, kinds: Sequence[str], keys: Sequence[str], condition: str = "true"
) -> dict[str, Any]:
    # Home Assistant dates an event by its arrival, so `late` and the sensor's own time go with it.
    attributes = ", ".join(f"'{key}': value_json.get('{key}')" for key in ("id", *keys, "late", "clock_synced"))
    # Under MQTT 3.1.1 a message comes once for each subscription that it matches, such as the blueprint's.
    is_new = "value_json.id != this.attributes.get('id')"
    value = f"{{'event_type': {kind}, {attributes}}} | to_json if {condition} and {is_new} else ''"
    return _entity("event", name, value, event_types=list(kinds), state_topic=topic)


def _problem(name: str, condition: str) -> dict[str, Any]:
    return _entity("binary_sensor", name, f"'ON' if {condition} else 'OFF'", device_class="problem")


def _entity(platform: str, name: str, value: str, **options: Any) -> dict[str, Any]:
    # Older releases of Home Assistant accept `qos` at the level of the device, and do not pass it on to its entities.
    return {"platform": platform, "name": name, "value_template": f"{{{{ {value} }}}}", "qos": 1, **options}
