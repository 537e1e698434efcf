import socket
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soundpost.audio import camera, pace, urls
from soundpost.audio.camera import Camera
from soundpost.audio.devices import NoMicrophone, WrongMicrophone
from soundpost.audio.microphone import Stalled
from soundpost.errors import SoundpostError
from tests.support import camera as servers
from tests.support.certificates import Authority
from tests.support.sensors import Process, stream_header

TONE = (10_000 * np.sin(np.arange(64_000) * 0.1)).astype(np.int16)
PASSWORD = "p@ss/w#rd? 100%+:"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(camera, "STALL_S", 1.0)
    monkeypatch.setattr(camera, "_HTTP_STALL_S", 1.0)


def heard(source):
    """All that it gives until it hangs."""
    blocks = []
    with source, pytest.raises(NoMicrophone):
        blocks.extend(block for block, _ in iter(source.read, None))
    return np.concatenate(blocks)[:, 0] * 32_768


def test_it_gives_the_cameras_sound_with_no_video_and_then_tells_that_it_hangs():
    with servers.Camera(servers.alaw(TONE), account=f"admin:{PASSWORD}") as server:
        with Camera(server.url.replace("//", "//admin@"), password=PASSWORD) as opened:
            assert (opened.name, opened.rate, opened.channels) == (f"rtsp://{server.address}", 8_000, 1)
            assert opened.read()[0][100:-100, 0] * 32_768 == pytest.approx(TONE[200:-200:2], abs=400)
            with pytest.raises(Stalled):
                opened.read()
        assert not any("/video" in request for request in server.requests)
        with pytest.raises(WrongMicrophone, match="refused the user name or password"):
            heard(Camera(server.url.replace("//", "//admin:wrong@")))


def test_a_camera_that_needs_its_video_set_up_gets_that_from_then_on():
    with servers.Camera(servers.alaw(TONE), needs_video=True, drops=True) as server:
        source = Camera(server.url)
        assert len(heard(source)) == len(heard(source)) == len(TONE) // 2
        assert sum(request.startswith("PLAY") for request in server.requests) == 3


def test_a_camera_that_states_the_wrong_rate_is_heard_at_the_true_one_from_its_start(monkeypatch, caplog):
    monkeypatch.setattr(pace, "_OVERRULE_S", 3.0)
    audio = servers.alaw(np.tile(TONE, 6), 16_000)
    with servers.Camera(audio, rate=16_000) as server, Camera(server.url) as opened:
        assert len(opened.read()[0]) >= 3 * 16_000
        assert opened.rate == 16_000
    assert "states a sample rate of 8000 Hz and sends 16000 Hz" in caplog.text


@pytest.mark.parametrize("burst_s", [0, 4, 16])
@pytest.mark.parametrize("packet_s", [0.02, 0.128, 1, 6])
@pytest.mark.parametrize(("stated", "true"), [(8_000, 8_000), (48_000, 48_000), (16_000, 8_000), (44_100, 48_000)])
def test_no_burst_or_jitter_makes_it_take_a_wrong_rate(stated, true, packet_s, burst_s):
    rng, meter, rate, now_s, frames = np.random.default_rng(0), pace.RateMeter(stated), None, 0.0, 0
    while rate is None:
        frames += stated // 4
        sent_s = np.ceil(max(frames / true - burst_s, 0) / packet_s) * packet_s
        now_s = max(now_s + 0.001, sent_s + rng.exponential(0.03))
        rate = meter.update(now_s, stated // 4)
    too_coarse = packet_s >= (6 if stated == 2 * true else 1)
    assert rate == true or (rate == stated and too_coarse)


@pytest.mark.parametrize(
    "words",
    [
        "-f mp3",
        "-f adts",
        "-f ogg -c:a libopus",
        "-f flac",
        "-f wav",
        "-f mp4 -movflags empty_moov -frag_duration 500000",
    ],
)
def test_streams_over_http_are_heard_as_icecast_and_go2rtc_serve_them(words):
    command = ["ffmpeg", "-v", "error", "-i", "-", "-ar", "48000", *words.split(), "-"]
    data = subprocess.run(command, input=stream_header() + TONE.tobytes(), capture_output=True, check=True).stdout
    with servers.Radio(data, account=f"me:{PASSWORD}") as server:
        samples = heard(Camera(server.url.replace("//", "//me@"), password=PASSWORD))
    assert len(samples) > 2 * 48_000
    assert np.std(samples[10_000:90_000]) == pytest.approx(np.std(TONE), rel=0.1)


def test_https_is_checked_against_a_given_authority_or_for_a_public_name(tmp_path, monkeypatch):
    own, other = Authority(tmp_path), Authority(tmp_path, "other")
    with servers.Radio(stream_header() + TONE.tobytes(), tls=own.issue("radio")) as server:
        assert len(heard(Camera(server.url))) == len(heard(Camera(server.url, ca_file=own.file))) > 48_000
        server.requests.clear()
        monkeypatch.setattr(urls, "is_local", lambda _: False)
        for ca_file in (other.file, None):
            with pytest.raises(NoMicrophone, match=r"camera\.ca_file"), Camera(server.url, ca_file=ca_file):
                pass
        assert not any(server.requests)


def test_a_file_on_a_web_server_is_not_played_over_and_over():
    with (
        servers.Radio(stream_header() + TONE.tobytes(), is_file=True) as server,
        pytest.raises(WrongMicrophone, match="not a live stream"),
    ):
        heard(Camera(server.url))


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_camera_that_is_away_may_yet_come_and_only_its_host_is_told(scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{scheme}://admin:s3@cret@127.0.0.1:{closed.getsockname()[1]}/s3/live?token=s3"
        with pytest.raises(NoMicrophone, match=rf"^{scheme}://127.0.0.1:\d+: Connection refused$"), Camera(url):
            pass


@settings(derandomize=True, max_examples=300)
@given(
    st.text("Z9@:/?#&=%[]. ", min_size=1),
    st.sampled_from(["rtsp://me:Z{}@cam:554/a", "rtsps://cam/{}", "http://cam?key={}", "http://me:a@cam/a/{}/b"]),
)
def test_no_part_of_a_secret_is_in_a_name_or_a_refusal(secret, form):
    url = form.format(secret)
    assert urls.public_name(url).partition("://")[2] in ("cam", "cam:554", "...")
    try:
        urls.check(url)
    except SoundpostError as error:
        assert "Z" not in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("host", "is_local"),
    [("192.168.1.9:322", True), ("[fd00::1]:322", True), ("Cam.Local.", True), ("[cam]", True), ("example.org", False)],
)
def test_a_host_is_local_by_its_name_or_address(host, is_local):
    assert urls.is_local(f"rtsps://me:x@{host}/a") == is_local


def test_a_password_takes_the_place_that_the_url_gives_it():
    assert urls.with_password("RTSP://cam/{password}?a", "x y") == "rtsp://cam/x%20y?a"
    assert urls.without_password(urls.with_password("http://me@cam/a", PASSWORD)) == ("http://me@cam/a", PASSWORD)
    for url, password in (("rtsp://cam/a", "x"), ("rtsp://me:y@cam/a", "x"), ("rtsp://cam/{password}", None)):
        with pytest.raises(SoundpostError, match="password"):
            urls.with_password(url, password)


@pytest.mark.parametrize("words", ["detect --json", "run", "run --input", "train -o m", "classify a.wav --model"])
def test_a_url_in_the_wrong_place_is_not_quoted(words):
    with Process(*words.split(), "rtmp://me:s3cret@127.0.0.1/s3cret") as command:
        assert command.wait() == 1
    assert "URL" in command.log
    assert "s3cret" not in command.log + command.output
