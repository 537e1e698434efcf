"""The sensor is never quietly deaf."""

import base64
import os
import signal
import socket
import tempfile
from contextlib import suppress

import numpy as np
import pytest
import soundfile
import soxr

from soundpost.features import layout
from soundpost.features.layout import RATE
from soundpost.protocol.fields import unpack_rows
from tests.support.mosquitto import Listener
from tests.support.pulse import Pulse
from tests.support.sensors import Process, eventful, quiet, write_config
from tests.support.sites import write_wav
from tests.support.traffic import distinct
from tests.support.usage import children
from tests.support.waiting import wait_until

MIC = {"device": "mic"}
IN_UPDATE = """
import os, time, soundpost.pipeline as p, soundpost.sensor.service as service
update = p.Pipeline.update_features
def planted(self, features):
    if self.t >= 3:
        {}
    return update(self, features)
p.Pipeline.update_features = planted
"""


def at_rate(samples, rate=48_000):
    return soxr.resample(samples / 32_768, RATE, rate)


@pytest.fixture
def systemd():
    """Its socket's environment, and a call that counts the watchdog's meals since the last call."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(f"{folder}/notify")
        server.setblocking(False)

        def meals():
            count = 0
            with suppress(BlockingIOError):
                while True:
                    count += server.recv(100) == b"WATCHDOG=1"
            return count

        yield {"NOTIFY_SOCKET": f"{folder}/notify"}, meals


def test_a_microphone_that_hangs_or_goes_is_a_fault_and_comes_back_unaided(listener, pulse, systemd, start):
    env, meals = systemd
    pulse.play(at_rate(quiet(20)))
    sensor = start(source=None, env=pulse.env | env, microphone=MIC)
    listener.wait("state", microphone="ok")
    for harm, mend, cause in ((pulse.freeze, pulse.thaw, "no audio for 3 s"), (pulse.kill, pulse.start, "has ended")):
        faults, recoveries = (len(listener.messages("health", component="microphone", ok=ok)) for ok in (False, True))
        harm()
        assert cause in listener.wait("health", faults + 1, component="microphone", ok=False)["cause"]
        meals()
        wait_until(meals, "the watchdog to be fed during a reported fault")
        mend()
        listener.wait("health", recoveries + 1, component="microphone", ok=True)
    assert listener.messages("event") == []
    (child,) = children(sensor.process.pid)
    sensor.kill()
    wait_until(lambda: not os.access(f"/proc/{child}/fd/0", os.F_OK, follow_symlinks=False), "the child to end too")


def test_a_late_microphone_is_waited_for_and_no_other_is_taken(listener, pulse, start):
    pulse.play(at_rate(quiet(20)), "near")
    pulse.play(30 * at_rate(quiet(20)), "far")
    pulse.name_devices({"mic2": "far"})
    start(source=None, env=pulse.env, microphone=MIC, level_interval_s=2)
    assert "'mic2'" in listener.wait("health", component="microphone", ok=False)["cause"]
    pulse.name_devices({"first": "far", "mic2": "far", "mic": "near"})
    listener.wait("health", component="microphone", ok=True)
    levels = wait_until(lambda: [state["level_dbfs"] for state in listener.messages("state") if state["level_dbfs"]])
    assert -55 < levels[0] < -40


def test_two_microphones_of_one_name_are_an_error(listener, pulse, start):
    pulse.name_devices({"usb_left": "near", "usb_right": "far"})
    sensor = start(source=None, env=pulse.env, microphone={"device": "usb"})
    assert sensor.wait() == 1
    assert "error: the microphone is ambiguous" in sensor.log
    assert "usb_right" in listener.wait("health", ok=False)["cause"]


def test_a_live_microphone_that_goes_silent_is_a_fault(listener, pulse, start):
    pulse.play(at_rate(quiet(20)))
    start(source=None, env=pulse.env, microphone=MIC)
    listener.wait("state", microphone="ok")
    pulse.play(np.random.default_rng(0).integers(-1, 2, 48_000) / 32_768)
    assert listener.wait("state", microphone="dead")["level_dbfs"] is None


def test_faulty_audio_raises_no_event_or_drift_and_is_not_learned(listener, start):
    rng, length = np.random.default_rng(0), 300 * RATE + 1234
    faults = [np.zeros(length), np.full(length, 9000), rng.integers(0, 2, length), rng.normal(0, 1e5, length)]
    sensor = start(enrol_s=500)
    background = quiet(600)
    for n, fault in enumerate(faults):
        sensor.feed(background[n * 130 * RATE :][: 130 * RATE])
        sensor.feed(fault.clip(-32_768, 32_767).astype(np.int16))
    sensor.feed(eventful(1))
    sensor.finish()
    end = listener.wait("event", phase="end")
    assert abs(end["start_s"] - (4 * 430 + 20)) <= 1
    assert (len(listener.messages("event")), listener.messages("drift")) == (2, [])
    causes = [health["cause"].partition(":")[0] for health in listener.messages("health", ok=False)]
    assert causes == ["dead", "stuck", "dead", "clipping"]
    assert len(listener.messages("health", ok=True)) == 4
    listener.wait("evidence", part=3)
    parts = (base64.b64decode(part["rows"]) for part in distinct(listener.messages("evidence")))
    levels = layout.decode(unpack_rows(b"".join(parts), layout.VERSION))[:, layout.LEVEL]
    assert len(levels) == 500
    assert np.ptp(levels) < 5


def test_one_loud_clipped_sound_is_an_event_and_no_fault(listener, start):
    blast = np.random.default_rng(0).normal(0, 1e5, 6 * RATE).clip(-32_768, 32_767).astype(np.int16)
    sensor = start()
    sensor.feed(np.concatenate([quiet(20), blast, quiet(20)]))
    sensor.finish()
    assert listener.wait("event", phase="end")["start_s"] == 20
    assert listener.messages("health") == []


@pytest.mark.parametrize("fault", ["raise MemoryError", "raise SystemExit", "service.HUNG_S = 1; time.sleep(999)"])
def test_a_dead_or_hung_analysis_ends_the_process(tmp_path, listener, start, fault):
    sensor = start("--speed", "max", source=write_wav(tmp_path / "a.wav", quiet(20)), prelude=IN_UPDATE.format(fault))
    assert sensor.wait() != 0
    assert "crashed" in listener.wait("health", ok=False)["cause"]
    wait_until(lambda: listener.payloads("status")[-1] == b"offline", "offline")


def test_the_watchdog_starves_while_no_audio_is_analysed(listener, systemd, start):
    env, meals = systemd
    sensor = start(env=env, prelude=IN_UPDATE.format("os.write(2, b'hanging\\n'); time.sleep(999)"), level_interval_s=1)
    sensor.feed(quiet(20)[: 5 * RATE])
    wait_until(meals, "the first meal")
    sensor.wait_log("hanging")
    listener.wait("state", len(listener.messages("state")) + 2)
    meals()
    listener.wait("state", len(listener.messages("state")) + 1)
    assert meals() == 0


@pytest.mark.parametrize(("rate", "channels"), [(44_100, 1), (48_000, 2)])
def test_a_recording_is_the_microphones_own_audio(tmp_path, rate, channels):
    live = np.random.default_rng(0).integers(-3000, 3000, 20 * rate) / 32_768 - 0.0625
    config = write_config(tmp_path, microphone=MIC | {"rate_hz": rate, "channel": channels - 1})
    with Pulse(rate=rate, channels=channels) as pulse:
        pulse.play(np.stack([0 * live, live][-channels:], axis=1))
        with Process("record", tmp_path / "a.flac", "--seconds", 3, "--config", config, env=pulse.env) as recorder:
            recorder.finish()
    recorded, saved_rate = soundfile.read(tmp_path / "a.flac")
    assert (saved_rate, recorded.shape) == (rate, (3 * rate,))
    # A loaded machine can starve the player now and then, so most tenths must match and not all.
    played = np.tile(live, 2).tobytes()
    assert np.mean([tenth.tobytes() in played for tenth in np.split(recorded, 30)]) > 0.5


def test_an_i2s_microphone_with_one_live_channel_and_an_offset_hears_an_event(listener, pulse, start):
    def play(samples):
        live = at_rate(samples) - 0.06
        pulse.play(np.stack([0 * live, live], axis=1))

    play(quiet(20))
    start(source=None, env=pulse.env, microphone=MIC, level_interval_s=1)
    wait_until(lambda: any(state["heard_s"] >= 5 for state in listener.messages("state")), "some background")
    play(eventful(1)[19 * RATE :])
    assert listener.wait("event", phase="start")["excess_db"] > 6


@pytest.mark.parametrize("where", ["analysis", "capture"])
def test_falling_behind_loses_counted_audio_and_raises_no_event(tmp_path, listener, pulse, start, where):
    pulse.play(at_rate(quiet(20)))
    hold = tmp_path / "hold"
    prelude = IN_UPDATE.format(f"while os.path.exists({str(hold)!r}): time.sleep(0.05)")
    prelude += "import soundpost.sensor.feed.live as feed; feed.MicrophoneFeed.__init__.__kwdefaults__['behind_s'] = 1"
    sensor = start(source=None, env=pulse.env, prelude=prelude, microphone=MIC, level_interval_s=1)
    wait_until(lambda: any(state["heard_s"] >= 2 for state in listener.messages("state")), "some background")
    if where == "analysis":
        hold.touch()
        listener.wait("state", len(listener.messages("state")) + 3)
        hold.unlink()
        assert "were lost" in listener.wait("health", component="audio", ok=False)["cause"]
        assert 1 <= listener.wait("state", faults=["audio"])["dropped"]["audio_s"] <= 90
    else:
        os.kill(children(sensor.process.pid)[0], signal.SIGSTOP)
        listener.wait("health", component="microphone", ok=True)
    heard_s = listener.messages("state")[-1]["heard_s"]
    wait_until(lambda: listener.messages("state")[-1]["heard_s"] >= heard_s + 4, "audio after the gap")
    assert listener.messages("event") == []


def test_a_stream_that_stalls_is_a_fault_and_loses_nothing(broker, listener, start):
    sensor = start()
    sensor.feed(quiet(20)[:50_000])
    assert "stalled" in listener.wait("health", ok=False)["cause"]
    sensor.feed(quiet(20)[50_000:])
    sensor.finish()
    listener.wait("health", ok=True)
    with Listener(broker.url) as newcomer:
        assert newcomer.wait("state")["heard_s"] == 20


def test_without_portaudio_files_work_and_a_microphone_names_what_to_install(tmp_path, start):
    # This is how sounddevice looks for the library.
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes.util as u; find = u.find_library\n"
        "u.find_library = lambda name: None if 'portaudio' in name else find(name)"
    )
    env = {"PYTHONPATH": str(tmp_path)}
    start("--speed", "max", source=write_wav(tmp_path / "a.wav", quiet(20)), env=env).finish()
    with Process("record", "--help", env=env) as helping:
        helping.finish()
    sensor = start(source=None, env=env)
    assert sensor.wait() == 1
    assert "apt install libportaudio2" in sensor.log
    assert "Traceback" not in sensor.log
