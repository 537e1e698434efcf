"""Whether a state has changed: KD3 between its latest surprises and those of its healthy audio.

There is one KD3 for the steady views and one for the others. Events show in those others even where they pause, so a
change that shows only there must last longer.
"""

import math
from typing import Final

import numpy as np

from soundpost.arrays import Floats
from soundpost.background.norm import STEADY
from soundpost.background.states import Calibration
from soundpost.drift.kd3 import KD3

SCORES: Final = 8
"""The surprises in KD3's window: one for each block, so 80 s of the state."""
BETA: Final = 0.3
"""The share of the window that must be unlike healthy audio before anything adds up."""
LEAST_ALPHAS: Final = np.array([0.8, 3.0])
"""A clear change is then a drift after about 80 s and two minutes. Until then it is an event."""
MOST_ALPHA: Final = 6.0
"""A fault in the training audio must not make the sensor deaf."""
MARGIN: Final = 1.25
"""α is this many times the most that held-out healthy audio adds up to."""
LOWEST, HIGHEST = 0.8, 2.0
"""Surprises are held within these. All that is well explained counts alike, and so does all that is far off."""
BANDWIDTH: Final = 0.2
"""The least for the densities, in log surprise."""
_CALM = [math.log(LOWEST)] * SCORES
_QUANTILES = np.linspace(0, 0.9, 40)
"""Without the worst tenth, which is events. They may raise α, but must not make a change look usual."""


class StateWatch:
    def __init__(self, calibration: Calibration) -> None:
        references = np.log(np.clip(calibration.surprises.T, LOWEST, HIGHEST))
        self._alphas = np.maximum(calibration.alphas, LEAST_ALPHAS).tolist()
        self.kd3s = [
            KD3(window=SCORES, stride=1, beta=BETA, reference=reference, least_bandwidth=BANDWIDTH)
            for reference in references
        ]
        for kd3 in self.kd3s:
            kd3.values.extend(_CALM)

    def update(self, surprises: Floats) -> KD3 | None:
        """From the surprise in each view: the KD3 that confirms a drift, if one does."""
        confirmed = None
        for kd3, alpha, surprise in zip(self.kd3s, self._alphas, _paired(surprises), strict=True):
            # KD3's window still holds a sound that has just stopped. So it declares a drift only while the sound is
            # heard, and keeps its sum until then.
            kd3.alpha = alpha if surprise >= 1 else math.inf
            if kd3.update(math.log(min(max(surprise, LOWEST), HIGHEST))):
                confirmed = confirmed or kd3
        return confirmed


def calibrate(surprises: Floats) -> Calibration:
    """From those of a state's held-out healthy audio, (n, views), in time order."""
    pairs = np.array([_paired(views) for views in surprises])
    sample = np.quantile(pairs, _QUANTILES, axis=0).astype(np.float32)
    watch, highest = StateWatch(Calibration(sample, (math.inf, math.inf))), np.zeros(2)
    for views, pair in zip(surprises, pairs, strict=True):
        watch.update(views)
        highest = np.maximum(highest, np.array([kd3.total for kd3 in watch.kd3s]) * (pair >= 1))
    steady, other = np.minimum(MARGIN * highest, MOST_ALPHA).round(2).tolist()
    return Calibration(sample, (steady, other))


def _paired(surprises: Floats) -> tuple[float, float]:
    views = surprises.tolist()
    return max(views[:STEADY]), max(views[STEADY:])
