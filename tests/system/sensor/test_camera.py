import io
import re
import shlex
import subprocess
from pathlib import Path

import soundfile
import soxr

from tests.support.camera import Camera
from tests.support.sensors import Process, eventful

DOCS = Path(__file__).parents[3] / "docs/sensor.md"
# This camera sends all of its audio at once, and none of it is to be dropped.
PATIENT = "import soundpost.sensor.feed as feed; feed.MicrophoneFeed.__init__.__kwdefaults__['behind_s'] = 999"


def alaw(samples):
    coded = io.BytesIO()
    soundfile.write(coded, soxr.resample(samples / 32_768, 16_000, 8_000), 8_000, "ALAW", format="RAW")
    return coded.getvalue()


def test_the_documented_command_hears_a_camera_and_ends_when_it_hangs(tmp_path, broker, listener):
    command = re.search(r"^(ffmpeg [^|]*)\|", DOCS.read_text(), re.MULTILINE)[1].replace("\\\n", "")
    with Camera(alaw(eventful(2))) as camera:
        words = [camera.url if word.startswith("rtsp://") else word for word in shlex.split(command)]
        flags = ("--input", "-", "--broker", broker.url, "--state-dir", tmp_path / "state")
        ffmpeg = subprocess.Popen(words, stdout=subprocess.PIPE)
        with ffmpeg, Process("run", *flags, stdin=ffmpeg.stdout) as sensor:
            try:
                assert sensor.wait() == 0
            finally:
                ffmpeg.kill()
    listener.wait("event", 4)
    assert [event["start_s"] for event in listener.messages("event", phase="end")] == [20, 35]
    assert "stalled" in listener.wait("health", ok=False)["cause"]


def test_a_camera_that_hangs_is_a_fault_and_is_connected_to_again(listener, start):
    with Camera(alaw(eventful(1)), connections=2) as camera:
        sensor = start(source=camera.url.replace("//", "//admin:secret@"), prelude=PATIENT)
        assert "stalled" in listener.wait("health", ok=False)["cause"]
        listener.wait("health", ok=True)
        listener.wait("event", 2, phase="start")
        sensor.stop()
    assert "secret" not in sensor.log
