import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.background.profile import profile_of
from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.sounds.examples import Sounds
from soundpost.sounds.ignore import WAIT_S, IgnoreFilter, ScoredSecond
from soundpost.sounds.matcher import Matcher
from soundpost_trainer.evaluation import synthesis
from tests.support.sounds import model_knowing


def passing(sounds, *taught):
    """Plays (name, start, seconds) with the engine ignored. Gives the seconds that pass, and each one's delay."""
    rng = np.random.default_rng(5)
    audio, foreground = synthesis.breeze(40, rng), set()
    for name, start, seconds in sounds:
        audio[int(start * layout.RATE) :][: seconds * layout.RATE] += synthesis.SOUNDS[name](seconds, rng)
        foreground |= set(range(int(start), int(np.ceil(start + seconds))))
    rows = extract(synthesis.to_samples(audio))
    ignoring, background = IgnoreFilter(), profile_of(layout.decode(rows[:10]))
    known = model_knowing("engine", *taught).sounds.taught
    ignoring.matcher = Matcher(Sounds(tuple(replace(sound, ignored=sound.name == "engine") for sound in known)))
    out = [
        (t, s)
        for t in range(40)
        for s in ignoring.update(ScoredSecond(t, rows[t], 5 if t in foreground else -5, background))
    ]
    out += [(40, second) for second in ignoring.flush()]
    assert [second.t for _, second in out] == list(range(40))
    assert max(t - second.t for t, second in out) <= WAIT_S
    return {second.t: t - second.t for t, second in out if second.log_odds > 0 and not second.ignored}


@pytest.mark.parametrize("start", [10, 10.7, 32])
def test_an_ignored_sound_is_held_back_from_its_first_scrap_to_the_end_of_the_audio(start):
    assert passing([("engine", start, 8)]) == {}


def test_a_taught_sound_does_not_wait():
    assert passing([("whistle", 10, 2)], "whistle") == {10: 0, 11: 0}


@pytest.mark.parametrize("taught", [(), ("whistle",)])
def test_one_second_of_another_sound_passes_between_ignored_ones(taught):
    assert 15 in passing([("engine", 10, 5), ("whistle", 15, 1), ("engine", 16, 5)], *taught)
