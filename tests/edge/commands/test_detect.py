import os
import signal
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from matplotlib.image import imread

from soundpost.model.file import save
from soundpost.pipeline import Pipeline
from soundpost.results import EventEnd
from soundpost_trainer.datasets.labels import read_labels
from soundpost_trainer.evaluation.synthesis import soundscape
from tests.support.commands import soundpost
from tests.support.sites import trained_model, write_wav
from tests.support.wav import wav_bytes

DETECT = [sys.executable, "-m", "soundpost", "detect"]


@cache
def yard():
    return soundscape(90, seed=1)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "yard.wav", yard()[0])


@pytest.mark.parametrize("method", ["default", "cm", "psm"])
def test_it_says_what_the_sensor_would(tmp_path, method):
    save(trained_model(), tmp_path / "m")
    pipeline = Pipeline(trained_model(), method=method, sensitivity=0.6)
    events = [r for r in pipeline.update(yard()[0]) + pipeline.finish() if isinstance(r, EventEnd)]
    done = soundpost("detect", "./yard.wav", "-m", "m", "--method", method, "--sensitivity", 0.6, "--json", "--seconds")
    assert (done.status, done.err) == (0, "")
    assert events
    assert [(line["start"], line["end"]) for line in done.lines("event")] == [(e.start, e.end) for e in events]
    assert [line["t"] for line in done.lines("second")] == list(range(90))
    assert {line["file"] for line in done.lines()} == {"./yard.wav"}


def test_with_no_model_the_table_lists_the_events():
    starts = [line["start"] for line in soundpost("detect", "yard.wav", "--json").lines("event")]
    assert starts == pytest.approx([start for start, _, _ in yard()[1]], abs=1.5)
    table = soundpost("detect", "yard.wav").out
    assert all(f"0:{start // 60:02.0f}:{start % 60:02.0f}" in table for start in starts)
    assert f"{len(starts)} events and 0 drifts in 0:01:30" in table


@pytest.mark.parametrize(
    ("samples", "warning"), [(yard()[0][:8_000], "short"), (yard()[0][:40_000], "short"), ([7] * 192_000, "silent")]
)
def test_a_short_or_silent_file_gets_a_warning_and_its_seconds(tmp_path, samples, warning):
    write_wav(tmp_path / "a.wav", np.int16(samples))
    done = soundpost("detect", "a.wav", "--json", "--seconds")
    assert done.status == 0
    assert done.err.startswith("warning: a.wav")
    assert warning in done.err
    assert [line["t"] for line in done.lines()] == list(range(len(samples) // 16_000))


@pytest.mark.parametrize("mode", [[], ["--continuous"]])
def test_bad_files_do_not_lose_the_batch(tmp_path, mode):
    (tmp_path / "junk.wav").write_text("junk")
    (tmp_path / "nan.wav").write_bytes(wav_bytes(np.float32([np.nan]), tag=3, bits=32))
    (tmp_path / "hollow").mkdir()
    done = soundpost("detect", "junk.wav", "gone.wav", "hollow", "nan.wav", "yard.wav", "--json", *mode)
    assert done.status == 1
    assert done.out == soundpost("detect", "yard.wav", "--json").out
    for message in ["junk.wav: not an audio", "gone.wav: No such file", "hollow: no audio", "nan.wav: damaged"]:
        assert f"error: {message}" in done.err


@pytest.mark.parametrize("value", ["nan", "1.5"])
def test_a_sensitivity_out_of_range_is_refused(value):
    assert "from 0 to 1" in soundpost("detect", "yard.wav", "--sensitivity", value).err


def test_labels_read_back_and_never_replace_a_file_unasked(tmp_path):
    (tmp_path / "yard.txt").write_text("mine")
    refused = soundpost("detect", "yard.wav", "--labels", "yard.txt")
    assert (refused.status, refused.out) == (1, "")
    assert "--overwrite" in refused.err
    assert soundpost("detect", "yard.wav", "--labels", "yard.wav", "--overwrite").status == 1
    events = soundpost("detect", "yard.wav", "--json", "--labels", ".").lines("event")
    assert (tmp_path / "yard.txt").read_text() == "mine"
    assert read_labels(tmp_path / "yard.soundpost.txt")[None] == [(e["start"], e["end"], "") for e in events]
    assert soundpost("detect", "yard.wav", "--labels", "yard.txt", "--overwrite").status == 0
    assert (tmp_path / "yard.txt").read_text() == (tmp_path / "yard.soundpost.txt").read_text()


def test_recordings_of_one_name_get_label_files_of_their_own(tmp_path):
    for name in ["north/a.wav", "south/a.wav", "south/a.flac"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_wav(tmp_path / name, yard()[0][:16_000])
    assert "Give a folder" in soundpost("detect", "north", "south", "--labels", "one.txt").err
    soundpost("detect", "north", "south", "--labels", "out")
    written = {str(path.relative_to(tmp_path / "out")) for path in tmp_path.glob("out/*/*")}
    assert written == {"north/a.soundpost.txt", "south/a.wav.soundpost.txt", "south/a.flac.soundpost.txt"}


def test_the_plot_shades_each_event(tmp_path):
    name = "$\\frac{ 鳥$.wav"  # Neither a formula nor in the font.
    (tmp_path / "yard.wav").rename(tmp_path / name)
    done = soundpost("detect", name, "--json", "--plot", "yard.png")
    assert (done.status, done.err) == (0, "")
    pixels = imread(tmp_path / "yard.png")[..., :3]
    shaded = (np.abs(pixels - [0.956, 0.831, 0.55]).max(axis=-1) < 0.02)[len(pixels) * 2 // 3 :].sum(axis=0) > 40
    edges = np.flatnonzero(np.diff(shaded)).reshape(-1, 2)
    assert 1 + np.sum(edges[1:, 0] - edges[:-1, 1] > 10) == len(done.lines("event"))


def test_a_plot_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "[trainer]" in soundpost("detect", "yard.wav", "--plot", "a.png").err


def test_it_needs_only_the_base_install():
    extras = ["soundpost_trainer", "scipy", "sklearn", "joblib", "matplotlib", "distributed", "sounddevice"]
    script = f"import sys; sys.modules.update(dict.fromkeys({extras})); from soundpost.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "detect", "yard.wav", "--json"], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (soundpost("detect", "yard.wav", "--json").out, "")


def test_a_closed_pipe_ends_it_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*DETECT, "yard.wav", "--seconds"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


def test_events_on_stdin_come_as_they_are_heard_and_ctrl_c_is_quiet():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DETECT, "-", "--json"], **pipes) as process:
        process.stdin.write(wav_bytes(yard()[0], claim=1 << 31))
        process.stdin.flush()
        assert b'"type":"event","file":"-"' in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() != 0
        assert b"Traceback" not in process.stderr.read()


def test_stdin_is_read_beside_other_files_whatever_the_jobs():
    words = [*DETECT, "yard.wav", "-", "--json", "--jobs", "2"]
    lines = subprocess.run(words, input=wav_bytes(yard()[0]), capture_output=True, check=True).stdout
    assert lines.count(b'"file":"-"') == lines.count(b'"file":"yard.wav"') > 0


def test_frigate_s_pieces_share_one_picture(tmp_path):
    (folder := tmp_path / "recordings/2025-05-03/03/porch").mkdir(parents=True)
    for name, part in zip(("13.00", "13.45"), np.split(yard()[0], 2), strict=True):
        (folder / f"{name}.mp4").write_bytes(wav_bytes(part))
    assert soundpost("detect", "recordings", "--plot", "day.png").status == 0
    assert imread("day.png").std() > 0
