"""Synthesised scenes, and a model of three of them. Results are cached: do not change them."""

from functools import cache

import numpy as np

from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost.scenes.mixtures import segments_of
from soundpost_trainer.evaluation.synthesis import BED_RMS, breeze, engine, hum, knock, to_samples, whistle
from soundpost_trainer.training.scenes import fit_scenes
from tests.support.sites import write_wav

TRAINED = ("field", "pump room", "workshop")
_SOUNDS = {
    "field": lambda seconds, rng: 0,
    "pump room": hum,
    "workshop": lambda seconds, rng: knock(seconds, rng) / 2,
    "motor": engine,
    "alarm": whistle,
    "hiss": lambda seconds, rng: rng.standard_normal(seconds * RATE) * 3 * BED_RMS,
}


def scene_audio(scene, seconds, seed=0):
    rng = np.random.default_rng([seed, list(_SOUNDS).index(scene)])
    return breeze(seconds, rng) + _SOUNDS[scene](seconds, rng)


@cache
def scene_rows(scene, seconds, seed=0):
    return extract(to_samples(scene_audio(scene, seconds, seed)))


@cache
def trained_scenes():
    return fit_scenes({scene: segments_of(scene_rows(scene, 120, seed=100)) for scene in TRAINED})


def write_scene(path, scene, seconds=10, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_wav(path, to_samples(scene_audio(scene, seconds, seed)))
