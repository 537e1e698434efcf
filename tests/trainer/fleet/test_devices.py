"""Replaced cards, two sensors with one id, and sensors that are no longer there."""

import time

import pytest

from soundpost.protocol import messages
from soundpost.protocol.topics import Topic
from soundpost_trainer.fleet.registry import changes, history, sensors
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.service import fetcher, intake
from tests.support.fleet import Voice, tell


@pytest.fixture
def served(registry, pond):
    """Whether a voice that speaks this long from now gets the model. If so, its evidence is taken too."""
    version, start = pond.publish(), time.time() - 10

    def speak(voice, after_s):
        sent = [voice.state(), voice.request(version, 0), *voice.evidence(f"e{after_s}", pond.rows(1), version.sha256)]
        replies = [
            reply
            for one in sent
            for reply in intake.take(
                registry, "pond", messages.topic_of(one), messages.encode(one), now=start + after_s
            )
        ]
        assert [type(reply) for reply in replies] in ([], [messages.Chunk, messages.Ack])
        assert changes.has_arrived(registry, "pond", f"e{after_s}") == bool(replies)
        assert all(reply.device == voice.device for reply in replies[:1])
        return bool(replies)

    return speak


def test_a_replaced_card_gets_its_model_once_the_old_one_stays_away(registry, served):
    old, new = Voice(), Voice(device="new")
    assert [served(old, 0), served(new, 1), served(new, 7)] == [True, False, True]
    swapped_back = Voice()
    assert [served(swapped_back, 8), served(swapped_back, 14)] == [False, True]
    assert not any("same id" in entry.text for entry in history.entries(registry, "pond"))


def test_a_card_that_replaces_one_long_offline_does_not_wait(registry, served):
    served(Voice(), -60)
    intake.take(registry, "pond", Topic.STATUS, b"offline", now=time.time() - 60)
    assert served(Voice(device="new"), 0)


def test_of_two_sensors_with_one_id_only_the_first_has_the_models(registry, served):
    first, second = Voice(), Voice(device="other")
    turns = [(first, 0), (second, 1), (first, 2), (second, 7), (first, 8), (second, 9)]
    assert [served(*turn) for turn in turns] == [True, False, False, False, True, False]
    tell(registry, second.event("1"), second.health("disk", False))
    (standing,) = sensors.summaries(registry)
    assert (standing.attention[0], standing.sensor.state.device, standing.sensor.faults) == ("shared id", "card", {})
    assert "same id" in sensors.cause(standing, "shared id")
    told = [entry.kind for entry in history.timeline(registry, "pond")]
    assert [told.count(kind) for kind in ("event", "health", "status")] == [1, 1, 1]
    restarted = Voice(device="other")
    assert [served(restarted, 3_600), served(restarted, 2 * DAY_S)] == [False, True]


@pytest.mark.parametrize("device", [None, "clone"], ids=["released", "exact copies"])
def test_two_that_cannot_be_told_apart_get_no_model_until_one_has_gone(registry, served, device):
    one, other = Voice(device=device), Voice(device=device)
    assert [served(one, 0), served(other, 1)] == [True, True]  # So far, a restart.
    assert [served(one, 2), served(other, 8)] == [False, False]
    assert sensors.summaries(registry)[0].attention[0] == "shared id"
    assert served(other, 300)


def test_a_sensor_that_is_not_heard_after_the_trainer_connects_is_offline(registry, monkeypatch):
    for name in ("answers", "gone", "kept"):
        intake.take(registry, name, Topic.STATUS, b"online")
        tell(registry, Voice(name).state())
    monkeypatch.setattr(fetcher, "ROLL_CALL_S", -1)
    asked = []
    roll_call = fetcher.Fetcher(registry, asked.append)
    roll_call.connected()
    roll_call.heard("answers", Topic.JOURNAL, retained=False)
    roll_call.heard("gone", Topic.STATE, retained=True)
    roll_call.heard("kept", Topic.STATUS, retained=True)
    roll_call.tend()
    assert sorted(fetch.sensor for fetch in asked) == ["gone", "kept"]
    assert [one.sensor.name for one in sensors.summaries(registry) if one.attention == ("offline",)] == ["gone"]
    tell(registry, Voice("gone").state())
    assert not any(one.attention for one in sensors.summaries(registry))


def test_a_known_fault_that_is_sounding_comes_after_a_deaf_sensor_and_has_its_name(registry):
    fault = {"background": messages.Background("s1", "bearing", "fault"), "drift_active": True}
    states = {"a": {"revision": 1}, "b": {"faults": ("disk",)}, "c": {}, "d": fault, "e": {"microphone": "dead"}}
    tell(registry, *(Voice(name).state(**state) for name, state in states.items()))
    intake.take(registry, "c", Topic.STATUS, b"offline")
    summaries = sensors.summaries(registry)
    assert [one.attention for one in summaries] == [
        ("deaf",),
        ("known fault",),
        ("offline",),
        ("fault",),
        ("needs upgrade",),
    ]
    assert sensors.cause(summaries[1], "known fault") == "The known fault bearing is sounding."


def test_the_history_keeps_nested_events_and_what_kind_a_drift_is(registry):
    voice = Voice()
    stopped = {"kind": "stopped", "state": "s1", "lasted_s": 900, "peak_hz": 120.0, "label": None}
    tell(registry, voice.event("outer"), voice.event("inner", within="outer"), voice.drift("e", **stopped))
    assert [event.within for event in history.events(registry, "pond")] == [None, "outer"]
    (drift,) = (entry for entry in history.entries(registry, "pond") if entry.kind == "drift")
    assert drift.details.items() >= stopped.items()
