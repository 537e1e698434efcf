"""Whether a state has changed: KD3 on its surprises, against those of its healthy audio."""

import math
from typing import Final

import numpy as np

from soundpost.arrays import Floats
from soundpost.background.signature import EXPLAINED
from soundpost.background.states import Calibration
from soundpost.drift.kd3 import KD3

LEAST_ALPHAS: Final = (3.5, 25.0)
"""In steps at the full distance. An event of 50 s passes the first, and a busy few minutes pass the second."""
MOST_ALPHAS: Final = (12.0, 30.0)
"""A fault in the training audio must not make the sensor deaf."""
BETA: Final = 0.6
_MARGIN = 1.25
_WINDOW = 3
_BANDWIDTH, _CEILING = 0.12, 0.6
"""In log surprise. The distance passes BETA at NEARLY, and is full at the ceiling."""
_KEPT = 40
_UNTRAINED = Calibration(np.zeros((1, 2), np.float32), LEAST_ALPHAS)


class StateWatch:
    """Two KD3s. Events pass for a sound that recurs, so that kind of surprise must last far longer."""

    def __init__(self, calibration: Calibration | None) -> None:
        calibration = calibration or _UNTRAINED
        self.kd3s = [
            KD3(
                window=_WINDOW,
                stride=1,
                alpha=alpha,
                beta=BETA,
                reference=np.array([_bounded(surprise) for surprise in healthy.tolist()]),
                least_bandwidth=_BANDWIDTH,
            )
            for healthy, alpha in zip(calibration.surprises.T, calibration.alphas, strict=True)
        ]
        for kd3 in self.kd3s:
            kd3.values.extend([0.0] * _WINDOW)

    def update(self, surprises: Floats) -> KD3 | None:
        """The KD3 that confirms a drift, if one does."""
        fired = [kd3 for kd3, size in zip(self.kd3s, surprises.tolist(), strict=True) if kd3.update(_bounded(size))]
        return fired[0] if fired else None


def calibrate(surprises: Floats) -> Calibration:
    """From a state's healthy audio in time order, (n, 2). Each α is well over the most that this adds up to."""
    # Without the worst tenth, which is events: they may lengthen the wait, but must not make a change look usual.
    sample = np.quantile(surprises, np.linspace(0, 0.9, _KEPT), axis=0).astype(np.float32)
    watch, highest = StateWatch(Calibration(sample, (math.inf, math.inf))), np.zeros(2)
    for pair in surprises:
        watch.update(pair)
        highest = np.maximum(highest, [kd3.total for kd3 in watch.kd3s])
    steady, recurring = np.clip(_MARGIN * highest, LEAST_ALPHAS, MOST_ALPHAS).round(2).tolist()
    return Calibration(sample, (steady, recurring))


def _bounded(surprise: float) -> float:
    """All that is explained counts alike, and so does all that is far off."""
    return min(math.log(max(surprise / EXPLAINED, 1)), _CEILING)
