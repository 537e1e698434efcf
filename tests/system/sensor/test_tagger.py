import os
import signal
from pathlib import Path

import pytest

from tests.support.sites import write_wav
from tests.support.tflite import EVENT_TONES, tones_in_a_breeze, write_tagger

SPEECH, BELL, OTHER = 500, 3_000, 1_230
PATIENT = "import soundpost.sensor.tagging as t, soundpost.tagger.process as p; t.LIVE_WAIT_S=40; p.RETRY_S=0"


@pytest.fixture
def model(tmp_path):
    return write_tagger(tmp_path / "tagger.tflite", EVENT_TONES)


def event(listener, number, phase="end"):
    return listener.wait("event", number, phase=phase)


def labels(message):
    return [tag["label"] for tag in message["tags"]]


def child_of(sensor):
    (pid,) = [pid for task in Path(f"/proc/{sensor.process.pid}/task").iterdir() for pid in _children(task)]
    return int(pid)


def _children(task):
    try:
        return (task / "children").read_text().split()
    except FileNotFoundError:
        return []


def test_tags_and_their_rules(tmp_path, listener, start, model):
    audio = write_wav(tmp_path / "a.wav", tones_in_a_breeze(SPEECH, BELL, OTHER))
    rules = {"always_notify": ["bell"], "no_clip": ["speech"]}
    start(
        "--speed", "max", "--tagger", model, source=audio, rules=rules, notify_per_day=0, clips={"enabled": True}
    ).finish()
    for phase in "start", "end":
        events = [event(listener, n, phase) for n in (1, 2, 3)]
        assert [labels(message) for message in events] == [["Speech"], ["Bell"], []]
        assert [message["notify"] for message in events] == [False, True, False]
    assert events[1]["tags"][0]["score"] > 0.9
    assert [message["clip"] for message in events] == [None, *sorted(os.listdir(tmp_path / "state/clips"))]  # noqa: PTH208


def test_a_broken_tagger_is_reported_and_keeps_no_clip_until_it_is_mended(tmp_path, listener, start, model):
    whole = model.read_bytes()
    model.write_bytes(whole[:900])
    rules = {"no_clip": ["speech"], "never_notify": ["bell"]}
    sensor = start(
        prelude=PATIENT, tagger={"model": model.name}, rules=rules, notify_per_day=9_999, clips={"enabled": True}
    )
    assert "tagger.tflite is damaged" in listener.wait("health", component="tagger", ok=False)["cause"]
    sensor.feed(tones_in_a_breeze(BELL))
    assert (labels(event(listener, 1)), event(listener, 1)["clip"], event(listener, 1)["notify"]) == ([], None, True)
    model.write_bytes(whole)
    sensor.feed(tones_in_a_breeze(BELL))
    listener.wait("health", component="tagger", ok=True)
    assert (labels(event(listener, 2)), event(listener, 2)["notify"]) == (["Bell"], False)
    assert [path.name for path in (tmp_path / "state/clips").iterdir()] == [event(listener, 2)["clip"]]

    os.kill(child_of(sensor), signal.SIGKILL)
    sensor.feed(tones_in_a_breeze(OTHER))
    event(listener, 3)
    assert "died" in listener.wait("health", 2, component="tagger", ok=False)["cause"]
    assert event(listener, 3)["clip"] is None
    sensor.finish()
    assert listener.wait("state", heard_s=105)["dropped"]["tags"] == 2


def test_alerts_do_not_wait_for_a_tagger_that_hangs(tmp_path, listener, start):
    os.mkfifo(tmp_path / "never.tflite")
    prelude = "import soundpost.sensor.tagging as t; t.LIVE_WAIT_S = 0.2"
    sensor = start(prelude=prelude, tagger={"model": "never.tflite"})
    sensor.feed(tones_in_a_breeze(BELL, BELL))
    assert labels(event(listener, 2)) == []
    assert "no answer" in listener.wait("health", component="tagger", ok=False)["cause"]
    child = child_of(sensor)
    sensor.finish()
    assert not Path(f"/proc/{child}").exists()


def test_no_clip_of_speech_with_nothing_to_recognise_it_keeps_none(tmp_path, listener, start):
    sensor = start(rules={"no_clip": ["speech"]}, clips={"enabled": True})
    sensor.feed(tones_in_a_breeze(SPEECH))
    sensor.finish()
    assert event(listener, 1)["clip"] is None
    assert "'speech'" in listener.wait("health", component="clips", ok=False)["cause"]
    assert not (tmp_path / "state/clips").exists()
