"""Trains the detector's network from nothing, in two rounds."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from tqdm import tqdm, trange

from soundpost.detection.network import Weights
from soundpost.features.layout import LEVEL, STEP
from tools.network import fit, sources
from tools.network.describe import Example, describe
from tools.network.places import Visit, two_visits, within_events

PLACES = range(1_000), range(1_000, 2_200)
"""Of each round. Their numbers seed them."""
WITHIN_EVERY = 8
HELD_OUT = """cafe tram-stop playground blacksmith-2 blacksmith-3 boat-sailboat train-ride cave-drips underground
    fireplace-indoor seagulls swordfight-1 rain-tent dawn-chorus creek-rocks
    sneeze rooster helicopter smash-fail smash-success close-door door-close open-door reload melee-hit impact"""
"""Backgrounds, and then sounds, that the first network never hears."""

Places = dict[int, list[Visit]]


def train(corpus: Path, rounds: tuple[range, range] = PLACES) -> tuple[Weights, Weights]:
    """The first round's weights, with which settings can be chosen fairly on HELD_OUT, and the final ones."""
    places = _render(corpus, rounds[0], HELD_OUT.split())
    first = fit.fit(_described(places, None), epochs=8, rate=4e-3)
    # The second learns from backgrounds that the first one's verdicts have shaped, as a sensor's are.
    places |= _render(corpus, rounds[1], ())
    final = fit.fit(_described(places, fit.weights_of(first)), epochs=14, rate=3e-3, start=first)
    return fit.weights_of(first), fit.weights_of(final)


def _render(folder: Path, numbers: range, without: Collection[str]) -> Places:
    corpus, rng = sources.Corpus.read(folder, without), np.random.default_rng(numbers.start)
    kinds, places = sources.Kinds(corpus, rng), Places()
    for number in trange(numbers.start, numbers.stop, desc="Mixing", disable=None):
        kinds.renew(rng)
        if number % WITHIN_EVERY:
            visits = two_visits(corpus, kinds, rng)
        else:
            visits = [within_events(corpus, kinds, rng) for _ in range(2)]
        # Some recordings have gaps of silence, which no detector is asked to judge.
        if np.mean([visit.rows[:, LEVEL] * STEP[LEVEL] < -100 for visit in visits]) <= 0.01:
            places[number] = visits
    sources.load.cache_clear()
    return places


def _described(places: Places, weights: Weights | None) -> list[Example]:
    numbered = tqdm(places.items(), desc="Describing", disable=None)
    return [one for number, visits in numbered for one in describe(visits, weights, np.random.default_rng(number))]
