"""Home Assistant's MQTT discovery: one retained message that makes a sensor a device with its entities."""

import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Final, get_args

import msgspec

from soundpost.mqtt.connection import Connection
from soundpost.mqtt.session import LOST
from soundpost.protocol.messages import Microphone
from soundpost.protocol.topics import ONLINE, Topic, Topics

log = logging.getLogger(__name__)

BIRTH_TOPIC: Final = "homeassistant/status"


def discovery_topic(sensor: str) -> str:
    return f"homeassistant/device/{sensor}/config"


class Discovery:
    """Announces a sensor at each connection and each start of Home Assistant, as the broker may keep nothing."""

    def __init__(self, sensor: str, topics: Topics, *, calibrated: bool) -> None:
        self.topic = discovery_topic(sensor)
        self.payload = msgspec.json.encode(_device(sensor, topics, calibrated=calibrated))
        self._warned = False

    def announce(self, connection: Connection) -> None:
        connection.publish(self.topic, self.payload, retain=True, done=self._answered)

    def hear(self, payload: bytes, connection: Connection, resend_state: Callable[[], None]) -> None:
        """Takes a message of BIRTH_TOPIC."""
        if payload == ONLINE:
            self.announce(connection)
            resend_state()

    def _answered(self, failure: str | None) -> None:
        # No fault: a broker with an ACL of its own may well have no Home Assistant behind it.
        if failure not in (None, LOST) and not self._warned:
            self._warned = True
            log.warning("the broker refuses %s (%s): allow it, or set `home_assistant: false`", self.topic, failure)


def _device(sensor: str, topics: Topics, *, calibrated: bool) -> dict[str, Any]:
    software = version("soundpost")
    entities = _states() | _levels(calibrated=calibrated) | _alerts(sensor, topics)
    return {
        "device": {
            "identifiers": [f"soundpost_{sensor}"],
            "name": sensor,
            "model": "Soundpost",
            "sw_version": software,
        },
        "origin": {"name": "Soundpost", "sw_version": software},
        "availability_topic": topics.of(sensor, Topic.STATUS),
        "state_topic": topics.of(sensor, Topic.STATE),
        "qos": 1,
        # No name has a dot, so `pond` + `drift_active` cannot meet `pond_drift` + `active`.
        "components": {key: entity | {"unique_id": f"soundpost.{sensor}.{key}"} for key, entity in entities.items()},
    }


def _states() -> dict[str, dict[str, Any]]:
    # `None` shows as "unknown": a sensor that cannot hear must not say that all is quiet.
    foreground = "('ON' if value_json.foreground else 'OFF') if value_json.microphone == 'ok' else None"
    return {
        "foreground": _entity("binary_sensor", "Foreground", foreground, device_class="sound"),
        "drift_active": _problem("Drift", "value_json.drift_active"),
        "needs_review": _problem("Needs review", "value_json.needs_review"),
        "fault": _problem("Fault", "value_json.faults"),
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


def _alerts(sensor: str, topics: Topics) -> dict[str, dict[str, Any]]:
    def alert(name: str, topic: Topic, kind: str, kinds: list[str], *keys: str) -> dict[str, Any]:
        # Home Assistant dates an event by its arrival, so `late` and the sensor's own time go with it.
        attributes = ", ".join(f"'{key}': value_json.get('{key}')" for key in (*keys, "late", "clock_synced"))
        value = f"{{'event_type': {kind}, {attributes}}} | to_json"
        return _entity("event", name, value, event_types=kinds, state_topic=topics.of(sensor, topic))

    sound = ("event_id", "start_time", "notify", "label", "tags", "excess_db", "duration_s")
    return {
        "event": alert("Event", Topic.EVENT, "value_json.phase", ["start", "end"], *sound),
        "drift": alert("Drift alert", Topic.DRIFT, "'drift'", ["drift"], "episode", "onset", "change", "distance"),
    }


def _problem(name: str, condition: str) -> dict[str, Any]:
    return _entity("binary_sensor", name, f"'ON' if {condition} else 'OFF'", device_class="problem")


def _entity(platform: str, name: str, value: str, **options: Any) -> dict[str, Any]:
    return {"platform": platform, "name": name, "value_template": f"{{{{ {value} }}}}", **options}
