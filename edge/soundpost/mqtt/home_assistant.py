"""Home Assistant's MQTT discovery: one retained message that makes a sensor a device with its entities."""

import json
import logging
import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any, Final, get_args

import msgspec

from soundpost.mqtt.connection import Connection
from soundpost.mqtt.session import LOST
from soundpost.protocol.messages import Microphone
from soundpost.protocol.topics import ONLINE, Topic, Topics
from soundpost.results import DriftKind

log = logging.getLogger(__name__)

BIRTH_TOPIC: Final = "homeassistant/status"
_MAX_SOUNDS: Final = 64  # More could take the announcement past the size of a message.
_SOUND_KEYS: Final = ("event_id", "within", "start_time", "notify", "label", "tags", "excess_db")


def discovery_topic(sensor: str) -> str:
    return f"homeassistant/device/{sensor}/config"


class _Component(msgspec.Struct):
    platform: str
    unique_id: str | None = None


class _Announcement(msgspec.Struct):
    components: dict[str, _Component]


class Discovery:
    """Announces a sensor at each connection and each start of Home Assistant, as the broker may keep nothing."""

    def __init__(self, sensor: str, topics: Topics, *, calibrated: bool) -> None:
        self.topic = discovery_topic(sensor)
        self.subscriptions = [BIRTH_TOPIC, self.topic]
        self._describe = partial(_device, sensor, topics, calibrated=calibrated)
        self._device = self._describe(())
        self._shown: dict[str, str] = {}
        """The platform of each entity that Home Assistant may have."""
        self._warned = self._knows_last_run = False

    def name_sounds(self, names: Sequence[str], connection: Connection) -> None:
        """Each gets an entity."""
        if (device := self._describe(names)) != self._device:
            self._device = device
            self.announce(connection)

    def announce(self, connection: Connection) -> None:
        if not connection.connected:
            return
        components = self._device["components"]
        # Home Assistant removes an entity that is announced with only its platform, and keeps one that is left out.
        gone = {key: {"platform": platform} for key, platform in self._shown.items() if key not in components}
        for device in [self._device | {"components": components | gone}] * bool(gone) + [self._device]:
            connection.publish(self.topic, msgspec.json.encode(device), retain=True, done=self._answered)
        self._shown = {key: entity["platform"] for key, entity in components.items()}

    def hear(self, path: str, payload: bytes, connection: Connection, resend_state: Callable[[], None]) -> None:
        """Takes any message, and acts on those of its `subscriptions`."""
        if path == BIRTH_TOPIC and payload == ONLINE:
            self.announce(connection)
            resend_state()
        elif path == self.topic and not self._knows_last_run:
            self._knows_last_run = True
            with suppress(msgspec.DecodeError, RecursionError):
                last = msgspec.json.decode(payload, type=_Announcement).components
                self._shown |= {key: entity.platform for key, entity in last.items() if entity.unique_id}
            if self._shown.keys() - self._device["components"].keys():
                self.announce(connection)

    def _answered(self, failure: str | None) -> None:
        # No fault: a broker with an ACL of its own may well have no Home Assistant behind it.
        if failure not in (None, LOST) and not self._warned:
            self._warned = True
            log.warning("the broker refuses %s (%s): allow it, or set `home_assistant: false`", self.topic, failure)


def _device(sensor: str, topics: Topics, sounds: Sequence[str], *, calibrated: bool) -> dict[str, Any]:
    software = version("soundpost")
    state, event, drift = (topics.of(sensor, topic) for topic in (Topic.STATE, Topic.EVENT, Topic.DRIFT))
    entities = _states(state) | _levels(calibrated=calibrated) | _alerts(event, drift) | _sounds(event, sounds)
    return {
        "device": {
            "identifiers": [f"soundpost_{sensor}"],
            "name": sensor,
            "model": "Soundpost",
            "sw_version": software,
        },
        "origin": {"name": "Soundpost", "sw_version": software},
        "availability_topic": topics.of(sensor, Topic.STATUS),
        "state_topic": state,
        "qos": 1,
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


def _alerts(event: str, drift: str) -> dict[str, dict[str, Any]]:
    changed = ("episode", "onset", "change", "distance", "peak_hz", "state", "label", "lasted_s")
    return {
        "event": _event("Event", event, "value_json.phase", ["start", "end"], (*_SOUND_KEYS, "duration_s")),
        # One from the backlog of an older version has no kind.
        "drift": _event("Drift alert", drift, "value_json.get('kind', 'change')", get_args(DriftKind), changed),
    }


def _sounds(topic: str, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(name.casefold(), []).append(name)
    entities = {}
    for plain, written in islice(spellings.items(), _MAX_SOUNDS):
        key = f"heard_{re.sub('[^a-z0-9]+', '_', plain)}_{zlib.crc32(plain.encode()):08x}"
        quoted = json.dumps(written, ensure_ascii=False)  # As Jinja quotes, too.
        heard = f"value_json.phase == 'start' and value_json.get('matched', []) | select('in', {quoted}) | list"
        name = written[0][0].upper() + written[0][1:]
        entities[key] = _event(name, topic, "'heard'", ["heard"], _SOUND_KEYS, heard) | {"icon": "mdi:ear-hearing"}
    return entities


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
    return {"platform": platform, "name": name, "value_template": f"{{{{ {value} }}}}", **options}
