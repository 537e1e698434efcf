import doctest
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import soundpost
from soundpost_trainer.evaluation.synthesis import soundscape
from tests.support.commands import soundpost as command
from tests.support.sites import write_wav


@cache
def stereo():
    return soxr.resample(soundscape(60, seed=1)[0] / np.float32(32_768), 16_000, 48_000)[:, None] * np.float32([1, 0.5])


def spans(events):
    return [(event.start, event.end, event.score) for event in events]


def test_a_file_an_array_and_blocks_of_any_size_give_the_command_s_events(tmp_path):
    soundfile.write(tmp_path / "a.wav", stereo(), 48_000, "FLOAT")
    expected = [
        (e["start"], e["end"], e["score"]) for e in command("detect", tmp_path / "a.wav", "--json").lines("event")
    ]
    assert expected
    assert spans(soundpost.detect(tmp_path / "a.wav").events) == expected
    assert spans(soundpost.detect(stereo(), 48_000).events) == expected
    listener, cuts = soundpost.Listener(48_000, 2), np.sort(np.random.default_rng(0).integers(0, len(stereo()), 99))
    found = [one for block in np.split(stereo(), [0, *cuts]) for one in listener.update(block)]
    assert spans(found + listener.finish()) == expected


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.zeros((2, 48_000)), 16_000, r"the shape \(n,\) or \(n, channels\)"),
        (np.zeros(48_000, np.int64), 16_000, "not int64"),
        (np.full(48_000, np.nan), 16_000, "NaN"),
        (np.zeros(48_000), 48, "sample rate of 48 Hz"),
        ("gone.wav", 16_000, "No such file"),
    ],
)
def test_what_cannot_be_audio_is_refused_with_its_cause(audio, rate, cause):
    with pytest.raises(soundpost.SoundpostError, match=cause):
        soundpost.detect(audio, rate)


def test_one_bad_file_does_not_lose_the_others(tmp_path):
    good = write_wav(tmp_path / "a.wav", soundscape(60, seed=1)[0])
    with pytest.warns(UserWarning, match="gone.wav"):
        found = soundpost.detect([good, "gone.wav"])
    assert (bool(found.events), len(found.errors)) == (True, 1)


def test_importing_loads_nothing_and_a_wav_file_needs_no_decoder(tmp_path):
    script = (
        "import sys, soundpost, soundpost_trainer; assert 'numpy' not in sys.modules; soundpost.detect(sys.argv[1]); "
        "assert not {'av', 'soundfile', 'matplotlib', 'typer'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write_wav(tmp_path / "a.wav", soundscape(11, seed=1)[0])], check=True)


def test_the_manual_s_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    (tmp_path / "yard").mkdir()
    for name in "yard.wav", "yard/a.wav":
        audio = rng.normal(0, 60, 960_000)
        for start in 320_000, 640_000:
            audio[start : start + 32_000] += 2_000 * np.sin(0.8 * np.arange(32_000))
        write_wav(tmp_path / name, audio.astype(np.int16))
    (tmp_path / "yard/a.txt").write_text("20\t22\tbeep\n40\t42\tbeep\n")
    manual = (Path(__file__).parents[2] / "docs/recordings.md").read_text().replace("```", "")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(manual, {}, "manual", None, 0))
    assert (failed, attempted > 8) == (0, True)


def test_a_rate_may_be_a_whole_float():
    samples = soundscape(60, seed=1)[0]
    assert soundpost.detect(samples, 16_000.0).events == soundpost.detect(samples).events != []


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([np.zeros(9), 16_000.5], {}, "whole number"),
        ([np.zeros(9), "16000"], {}, "whole number"),
        ([[0.1, 0.2]], {}, "This list is none"),
        ([(np.zeros(9), 16_000)], {}, "rate as the next argument"),
        ([np.zeros(9)], {"method": "x"}, "default, cm, psm"),
    ],
)
def test_a_wrong_argument_is_named(arguments, options, cause):
    with pytest.raises(soundpost.SoundpostError, match=cause):
        soundpost.detect(*arguments, **options)
