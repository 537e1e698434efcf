import io
import socket

import numpy as np
import pytest
import soundfile

from soundpost.audio import camera
from soundpost.audio.devices import NoMicrophone
from soundpost.audio.microphone import Stalled
from tests.support.camera import Camera as Server


def test_it_gives_the_camera_s_sound_and_then_tells_that_it_hangs(monkeypatch):
    monkeypatch.setattr(camera, "STALL_S", 1.0)
    tone, alaw, blocks = 0.3 * np.sin(np.arange(16_000) * 0.2), io.BytesIO(), []
    soundfile.write(alaw, tone, 8_000, "ALAW", format="RAW")
    with Server(alaw.getvalue()) as server, camera.Camera(server.url.replace("//", "//admin:s3cret@")) as opened:
        assert (opened.name, opened.rate, opened.channels) == (server.url, 8_000, 1)
        while sum(map(len, blocks)) < len(tone):
            blocks.append(opened.read()[0])
        with pytest.raises(Stalled):
            opened.read()
    assert np.concatenate(blocks)[:, 0] == pytest.approx(tone, abs=0.01)


def test_a_camera_that_is_away_may_yet_come_and_its_password_is_never_told():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"rtsp://admin:s3@cret@127.0.0.1:{closed.getsockname()[1]}/live?token=s3"
        with pytest.raises(NoMicrophone, match=r"^rtsp://127.0.0.1:\d+/live: Connection refused$"), camera.Camera(url):
            pass
