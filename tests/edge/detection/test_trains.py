import numpy as np
import pytest

from soundpost.detection.trains import _Click
from soundpost.features.layout import RATE
from soundpost.pipeline import Pipeline
from soundpost.results import EventEnd, EventStart
from soundpost_trainer.evaluation.synthesis import breeze, whistle
from tests.support.sites import features_of, only, replay

CLICKS_S = range(150, 290, 14)


def clicking(*others):
    """Each of the others is a time and a sound."""
    rng = np.random.default_rng(0)
    audio = breeze(460, rng)
    for at, sound in [*((at + 0.42, click(rng.uniform(0.7, 1.4))) for at in CLICKS_S), *others]:
        audio[int(at * RATE) :][: len(sound)] += sound
    return features_of(audio)


def click(gain):
    t = np.arange(RATE // 10) / RATE
    return gain * 0.1 * np.sin(2 * np.pi * 1_700 * t) * np.exp(-t / 0.008)


def test_from_the_third_on_a_train_of_clicks_is_one_event_that_ends_with_its_last():
    results = Pipeline().update_features(clicking())
    assert [start.start for start in only(EventStart, results)] == list(CLICKS_S[:3])
    assert [(end.start, end.end) for end in only(EventEnd, results)][-1] == (CLICKS_S[2], CLICKS_S[-1] + 1)


@pytest.mark.parametrize("sound", [whistle(2, np.random.default_rng(0)), click(8)], ids=["whistle", "louder click"])
def test_another_sound_during_it_has_its_own_event(sound):
    results = replay(clicking((227.42, sound)))
    assert [start.start for start in only(EventStart, results)] == [*CLICKS_S[:3], 227]
    assert sorted(end.start for end in only(EventEnd, results)) == [*CLICKS_S[:3], 227]


def test_a_gap_in_the_audio_ends_it():
    pipeline = Pipeline()
    pipeline.update_features(clicking()[:230])
    assert [end.start for end in only(EventEnd, pipeline.skip(5))] == [CLICKS_S[2]]


def test_a_sound_that_follows_on_a_click_is_not_lost_with_it():
    starts = only(EventStart, replay(clicking((CLICKS_S[5] + 2, 3 * whistle(2, np.random.default_rng(0))))))
    assert len(starts) == 4
    assert CLICKS_S[5] <= starts[-1].start <= CLICKS_S[5] + 2


def test_a_train_does_not_follow_a_chain_of_ever_less_alike_clicks(monkeypatch):
    """Each lies 1 from the one before, which is alike, and so 2 or more from all the others."""
    monkeypatch.setattr(_Click, "of", lambda event: _Click(np.array([event.start / 14]), np.zeros(32)))
    assert len(only(EventStart, replay(clicking(), None))) == len(CLICKS_S)
