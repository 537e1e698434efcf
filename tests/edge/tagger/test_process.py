import os
import signal
from contextlib import closing

import pytest

from soundpost.errors import SoundpostError
from soundpost.tagger import process
from soundpost.tagger.settings import TaggerConfig
from tests.support.commands import soundpost
from tests.support.sites import write_wav
from tests.support.tflite import EVENT_TONES, tone, tones_in_a_breeze, write_tagger


@pytest.fixture
def path(tmp_path):
    return write_tagger(tmp_path / "tagger.tflite", EVENT_TONES, int8=True)


@pytest.mark.parametrize(("fate", "cause"), [(signal.SIGSEGV, "died with status -11"), (signal.SIGSTOP, "no answer")])
def test_a_crash_or_a_hang_is_an_error_and_it_starts_afresh(path, monkeypatch, fate, cause):
    with closing(process.TaggerProcess(TaggerConfig(model=path))) as tagger:
        tagger.start()
        os.kill(tagger._child.pid, fate)
        with monkeypatch.context() as patch:
            patch.setattr(process, "HUNG_S", 0.2 if fate == signal.SIGSTOP else 60)
            for _ in range(2):
                with pytest.raises(SoundpostError, match=cause):
                    tagger.scores(tone(500, 20))
        tagger._retry_at = 0
        assert tagger.scores(tone(500, 1))["Speech"] > 0.9


def tags(outcome):
    return [[tag["label"] for tag in line["tags"]] for line in outcome.lines("event")]


@pytest.mark.parametrize("flags", [(), ("--jobs", 2), ("--continuous", "--jobs", 2)])
def test_detect_tags_events_and_reports_one_that_it_does_not_know(path, tmp_path, flags):
    first = write_wav(tmp_path / "20250101_000000.wav", tones_in_a_breeze(500, 1_230)[:-5_000])
    second = write_wav(tmp_path / "20250101_000050.wav", tones_in_a_breeze(3_000))
    outcome = soundpost("detect", first, second, "--tagger", path, "--json", *flags)
    assert (outcome.status, tags(outcome)) == (0, [["Speech"], [], ["Bell"]])


def test_detect_takes_the_names_and_rate_of_a_bare_model(tmp_path):
    bare = write_tagger(tmp_path / "bare.tflite", EVENT_TONES, rate_hz=8_000, named=False, states_rate=False)
    (tmp_path / "names.txt").write_text("talk\nring\n")
    audio = write_wav(tmp_path / "a.wav", tones_in_a_breeze(3_000))
    flags = "--tagger", bare, "--tagger-labels", tmp_path / "names.txt", "--tagger-rate", 8_000
    assert "; ring 1.00" in soundpost("detect", audio, *flags).out


def test_detect_goes_on_without_a_broken_tagger(path, tmp_path):
    path.write_bytes(path.read_bytes()[:900])
    outcome = soundpost("detect", write_wav(tmp_path / "a.wav", tones_in_a_breeze(500)), "--tagger", path, "--json")
    assert (outcome.status, len(outcome.lines("event"))) == (1, 1)
    assert "tagger.tflite is damaged" in outcome.err


def test_detect_can_tag_all_audio_though_it_finds_no_event(path, tmp_path):
    audio = write_wav(tmp_path / "a.wav", tone(3_000, 5))
    outcome = soundpost("detect", audio, "--tagger", path, "--tagger-mode", "always", "--json")
    assert outcome.lines("event") == []
    heard = [(line["start"], line["end"], line["tags"][0]["label"]) for line in outcome.lines("tags")]
    assert heard == [(0, 3, "Bell"), (3, 5, "Bell")]
