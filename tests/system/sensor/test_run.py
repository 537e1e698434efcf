"""What `run` promises on a good day."""

import base64
import json
import time

import numpy as np
import pytest

from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.protocol import messages
from soundpost.protocol.topics import Topic
from soundpost.results import EventEnd
from soundpost.scenes.mixtures import segments_of
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.training.scenes import fit_scenes
from tests.support.commands import soundpost
from tests.support.mosquitto import Listener
from tests.support.sensors import Process, eventful, model_bytes, quiet
from tests.support.sites import write_wav
from tests.support.traffic import distinct
from tests.support.waiting import wait_until


def test_a_replay_says_what_the_pipeline_says(tmp_path, broker, listener, start):
    (tmp_path / "model").write_bytes(model_bytes())
    audio = eventful(4)
    pipeline = Pipeline(loads(model_bytes()))
    expected = [result for result in pipeline.update(audio) + pipeline.finish() if isinstance(result, EventEnd)]
    source = write_wav(tmp_path / "a.wav", audio)
    start("--speed", "max", "--model", tmp_path / "model", source=source, notify_per_day=1).finish()

    wait_until(lambda: listener.payloads("status") == [b"online", b"offline"], "both statuses")
    events = listener.messages("event")
    starts, ends = events[::2], events[1::2]
    assert len(expected) == 4
    assert [(end["start_s"], end["start_s"] + end["duration_s"]) for end in ends] == [
        (e.start, e.end) for e in expected
    ]
    assert [(e["phase"], e["event_id"], e["notify"]) for e in starts] == [
        ("start", end["event_id"], end["notify"]) for end in ends
    ]
    assert sum(end["notify"] for end in ends) == 1
    assert base64.b64decode(ends[0]["rows"]) == expected[0].rows.astype("<i2").tobytes()
    assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
    assert not any(event["late"] for event in events)
    with Listener(broker.url) as newcomer:
        state = newcomer.wait("state")
        assert wait_until(lambda: newcomer.payloads("status")) == [b"offline"]
    assert (state["model_version"], state["heard_s"], state["backlog"], state["faults"]) == (0, 80, 0, [])
    assert not (tmp_path / "state/clips").exists()


def test_the_level_is_a_weighted_and_comes_once_an_interval(listener, start):
    t = np.arange(40 * layout.RATE) / layout.RATE
    tone = 3277 * np.sin(2 * np.pi * 250 * t) + np.random.default_rng(0).normal(0, 3, len(t))
    sensor = start(level_interval_s=20, microphone={"calibration_db": 120})
    sensor.feed(tone.astype(np.int16))
    sensor.finish()
    state = listener.wait("state", heard_s=40)
    assert state["level_dbfs"] == pytest.approx(-20 - 8.6, abs=0.3)  # IEC 61672 gives -8.6 dB at 250 Hz.
    assert state["level_dba"] == pytest.approx(state["level_dbfs"] + 120)
    assert len(listener.messages("state")) < 10


def test_a_drift_outlasts_a_kill_and_its_evidence_waits_for_the_trainer(listener, trainer, start):
    audio = soundscape(900, seed=3, events=False, hum_from_s=400)[0]
    trainer.offer(model_bytes(), 1)
    sensor = start(notify_per_day=0, review="manual", trial_s=10)
    installed = listener.wait("model/report", status="installed")
    sensor.feed(audio)
    drift, evidence = listener.wait("drift"), listener.wait("evidence")
    assert abs(drift["onset_s"] - 400) < 60
    assert max(np.subtract(drift["after_db"], drift["before_db"])) > 6
    assert (evidence["episode"], evidence["model_sha256"]) == (drift["episode"], installed["sha256"])
    assert evidence["review"] == "manual"
    listener.wait("evidence", part=evidence["parts"])
    sensor.kill()

    sensor = start(outbox={"resend_s": 0.2})
    state = listener.wait("state", boot=sensor.boot(listener))
    assert (state["drift_active"], state["evidence_waiting"]) == (True, [drift["episode"]])
    listener.wait("evidence", id=evidence["id"], late=True)
    trainer.send(messages.Ack(sensor="pond", episode=drift["episode"], complete=True))
    listener.wait("state", boot=state["boot"], evidence_waiting=[], drift_active=True)
    sensor.feed(audio[-250 * layout.RATE :])
    sensor.finish()
    assert len(distinct(listener.messages("drift"))) == 1


def test_enrolment_goes_on_over_a_restart_and_happens_once(listener, start):
    for enrolled in (False, True, True):
        sensor = start(enrol_s=150)
        sensor.feed(quiet(100))
        sensor.finish()
        listener.wait("state", boot=sensor.boot(listener), heard_s=100, enrolling=not enrolled)
    (evidence,) = distinct(listener.messages("evidence"))
    assert (evidence["kind"], evidence["model_sha256"]) == ("enrolment", None)
    # It holds whole blocks, from both runs, but not those that began the first state.
    assert len(base64.b64decode(evidence["rows"])) / (layout.WIDTH * 2) in (100, 110, 120)


def test_signed_rules_and_sensitivity_take_effect(tmp_path, listener, trainer, start):
    named = (
        "import dataclasses, soundpost.pipeline as p; update = p.Pipeline.update_features\n"
        "p.Pipeline.update_features = lambda self, features: [\n"
        "    dataclasses.replace(r, label='Whistle') if hasattr(r, 'label') else r for r in update(self, features)]"
    )
    sensor = start(prelude=named, notify_per_day=0, clips={"enabled": True})
    rounds = [
        {"rules": messages.Rules(always_notify=("whistle",))},
        {"rules": messages.Rules(never_notify=("whistle",), no_clip=("WHISTLE",)), "notify_per_day": 100},
    ]
    ends = []
    for version, values in enumerate(rounds, 1):
        trainer.settings(version, sensitivity=0.4, **values)
        listener.wait("state", settings_version=version, sensitivity=0.4)
        sensor.feed(eventful(1))
        ends.append(listener.wait("event", version, phase="end"))
    assert [end["notify"] for end in ends] == [True, False]
    assert [end["clip"] for end in ends] == [*(path.name for path in (tmp_path / "state/clips").iterdir()), None]


def test_the_scene_is_reported_and_outlasts_a_model_switch(tmp_path, listener, trainer, start):
    humming = soundscape(120, seed=2, events=False, hum_from_s=0)[0]
    places = {"meadow": quiet(120), "pump room": humming}
    model = Model(scenes=fit_scenes({name: list(segments_of(extract(audio))) for name, audio in places.items()}))
    (tmp_path / "model").write_bytes(dumps(model))
    sensor = start(model="model")
    assert listener.wait("state")["scene"] == "unknown"
    sensor.feed(humming)
    listener.wait("state", scene="pump room")
    trainer.offer(dumps(model), 1)
    listener.wait("model/report", status="installed")
    sensor.feed(humming[: 3 * layout.RATE])
    assert listener.wait("state", model_version=1, microphone="ok")["scene"] == "pump room"


def test_with_no_broker_alerts_are_printed_and_nothing_is_left_behind(tmp_path):
    words = ("run", "--input", write_wav(tmp_path / "a.wav", eventful(2)), "--speed", "max")
    env = {"XDG_STATE_HOME": str(tmp_path / "home")}
    with Process(*words, env=env) as plain, Process(*words, "--json", env=env) as strict:
        plain.finish()
        strict.finish()
    assert plain.output.count(" event") == 2
    assert "no broker is set" in plain.log
    lines = strict.output.splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["event"] * 4
    assert messages.decode(Topic.EVENT, lines[0].encode(), sensor=json.loads(lines[0])["sensor"]).start_s == 20
    assert not (tmp_path / "home").exists()


def test_a_file_is_replayed_no_faster_than_asked(tmp_path, start):
    began = time.monotonic()
    start("--speed", "5", source=write_wav(tmp_path / "a.wav", quiet(20))).finish()
    assert time.monotonic() - began > 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--speed", "fast"], "--speed is a number"),
        (["--id", "a/b"], "cannot name a sensor"),
        (["--broker", "localhost:1883"], "mqtt://host:port"),
        (["--model", "a.wav"], "a.wav"),
        (["--trust", "a.wav"], "not an Ed25519 public key"),
        (["--state-dir", "a.wav"], "cannot keep the sensor's state in a.wav"),
        (["--input", "none.wav"], "none.wav: No such file"),
    ],
)
def test_a_bad_flag_is_named(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    write_wav("a.wav", quiet(20))
    outcome = soundpost("run", "--input", "a.wav", "--state-dir", "state", *flags)
    assert outcome.status == 1
    assert message in outcome.err


def test_two_sensors_cannot_share_a_state_folder(listener, start):
    first = start()
    listener.wait("state")
    second = start()
    assert second.wait() == 1
    assert "another sensor is running" in second.log
    first.stop()
    other = start("--id", "shed")
    assert other.wait() == 1
    assert "of the sensor pond, not shed" in other.log
