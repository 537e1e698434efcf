"""Discovery's entities, with their templates run by Jinja. tests/acceptance/home_assistant.py runs the real thing."""

import json
from types import SimpleNamespace

import jinja2
import msgspec

from soundpost.mqtt.home_assistant import Discovery
from soundpost.protocol import messages
from soundpost.protocol.host import Host
from soundpost.protocol.topics import Topics
from tests.support.fleet import Voice

TEMPLATES = jinja2.Environment(undefined=jinja2.StrictUndefined)
TEMPLATES.filters["to_json"] = json.dumps


class Sensor:
    def __init__(self, *sounds, machines=()):
        self.sent = []
        self.connection = SimpleNamespace(connected=True, publish=lambda _, payload, **__: self.sent.append(payload))
        self.discovery = Discovery("pond", Topics(), self.connection, calibrated=False)
        self.discovery.name_sounds(sounds, machines)
        self.discovery.announce()

    def components(self, number=-1):
        return json.loads(self.sent[number])["components"]

    def shows(self, name, message, **attributes):
        (entity,) = (entity for entity in self.components().values() if entity["name"] == name)
        values = {"value_json": json.loads(messages.encode(message)), "this": {"attributes": attributes}}
        return TEMPLATES.from_string(entity["value_template"]).render(values)


def test_the_state_in_force_is_shown_by_its_name_and_only_while_the_sensor_hears():
    def shown(*background, **fields):
        state = Voice().state(background=messages.Background(*background) if background else None, **fields)
        return Sensor().shows("Background", state), Sensor().shows("Known fault", state)

    assert shown() == ("None", "OFF")
    assert shown("s2", None, "normal") == ("s2", "OFF")
    assert shown("s3", "worn bearing", "fault") == ("worn bearing", "ON")
    assert shown("s2", "pump running", "normal", microphone="dead") == ("None", "OFF")


def test_a_drift_fires_under_its_kind_and_a_second_copy_does_not():
    drift = msgspec.structs.replace(Voice().drift("d1"), kind="stopped", lasted_s=900)
    fired = json.loads(Sensor().shows("Drift alert", drift))
    assert (fired["event_type"], fired["lasted_s"]) == ("stopped", 900)
    assert fired["event_type"] in Sensor().components()["drift"]["event_types"]
    assert Sensor().shows("Drift alert", drift, **fired) == ""


def test_each_sound_that_a_rule_names_has_an_entity_whatever_its_name():
    names = ["Dog", "Pressure", "犬", "猫 🐈", "A'\"\\ }} {{ 1/0 }}"]
    sensor, voice = Sensor(*names, "dog"), Voice()
    for name in names:
        event = voice.event("1", matched=(name,))
        assert [other for other in names if sensor.shows(other, event)] == [name]
    assert sensor.shows("Dog", voice.event("2", matched=("dog",)))
    many = [f"{number:03}{'犬' * 197}" for number in range(200)]
    longest = Sensor(*many, machines=many)
    assert len(longest.sent[-1]) < messages.MAX_MESSAGE_BYTES


def test_the_entity_of_a_rule_that_is_gone_is_removed_also_over_a_restart():
    def removed(sensor):
        return [key.split("_")[1] for key, entity in sensor.components(-2).items() if entity == {"platform": "event"}]

    before = Sensor("dog", "cat", "owl")
    before.discovery.name_sounds(["dog", "cat"], ())
    assert removed(before) == ["owl"]
    after = Sensor("dog")
    after.discovery.recall(before.sent[-1])
    assert removed(after) == ["cat"]
    assert after.components() == Sensor("dog").components()


def test_the_hosts_readings_are_unknown_where_it_has_none():
    names = "Software", "Processor temperature", "Under-voltage", "Throttled", "Wi-Fi signal"
    host = Host(version="0.3.0", temperature_c=61.5, under_voltage=True, throttled=False)
    assert [Sensor().shows(name, Voice().state(host=host)) for name in names] == ["0.3.0", "61.5", "ON", "OFF", "None"]
    assert {Sensor().shows(name, Voice().state()) for name in names} == {"None"}


def test_a_named_state_shows_its_hours_and_starts_whatever_its_name():
    name = "A'\" }} {{ 1/0 }}"
    sensor, state = Sensor(machines=[name, "fan"]), Voice().state(usage={name: messages.Usage(5_400, 3)})
    assert [sensor.shows(one, state) for one in (f"{name} hours", f"{name} starts", "Fan hours")] == [
        "1.5",
        "3",
        "None",
    ]
    assert {entity["qos"] for entity in sensor.components().values()} == {1}
