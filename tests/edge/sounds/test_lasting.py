import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost.sounds.lasting import Hold, TaughtSounds
from soundpost_trainer.evaluation import synthesis
from tests.support.sites import trained_model


def lasting(make=None, gain=1.0, seed=3):
    rng = np.random.default_rng(seed)
    return extract(synthesis.to_samples(synthesis.breeze(40, rng) + (gain * make(40, rng) if make else 0)))


@pytest.mark.parametrize("gain", [0.5, 1, 8, 20])
def test_a_taught_sound_matches_at_other_levels(gain):
    assert TaughtSounds(trained_model().site).match(lasting(synthesis.engine, gain)).mean() > 0.9


@pytest.mark.parametrize(("make", "gain"), [(None, 0), (synthesis.breeze, 30), (synthesis.hum, 1), (synthesis.hum, 30)])
def test_the_background_and_untaught_sounds_do_not(make, gain):
    assert not TaughtSounds(trained_model().site).match(lasting(make, gain)).any()


def test_a_fault_is_held_from_the_first_seconds_until_it_stops():
    site = trained_model().site
    hold = Hold(replace(site, foreground_rows=site.fault_rows, fault_rows=lasting(synthesis.hum)))
    assert all([hold.update(row, foreground=False) for row in lasting(synthesis.hum, 1.3, seed=4)][20:])
    assert not any([hold.update(row, foreground=False) for row in lasting()])  # noqa: C419
    assert not hold.on


def test_a_new_background_that_is_only_partly_like_a_taught_sound_is_let_go():
    hold, engine = Hold(trained_model().site), lasting(synthesis.engine)
    assert [hold.update(row, foreground=True) for row in engine][-1]
    partly = np.where(np.arange(40)[:, None] % 10 < 3, engine, lasting(synthesis.hum))
    for row in np.tile(partly, (4, 1)):
        hold.update(row, foreground=True)
    assert not hold.on


def test_a_plain_rumble_stands_for_itself_but_not_for_every_other():
    def rumble(depth):
        def make(seconds, rng):
            swell = 1 + depth * np.sin(2 * np.pi * 8 * np.arange(seconds * RATE) / RATE)
            return synthesis._noise(seconds, rng, low_hz=60, high_hz=600) * swell * 3 * synthesis.BED_RMS

        return make

    sounds = TaughtSounds(replace(trained_model().site, foreground_rows=lasting(rumble(0))))
    assert sounds.match(lasting(rumble(0), seed=5)).mean() > 0.9
    assert sounds.match(lasting(rumble(0.5), seed=5)).mean() < 0.25
