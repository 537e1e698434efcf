"""The adaptive mixture of Chu, Narayanan and Kuo (2009), section 3."""

import numpy as np

from soundpost.arrays import Floats
from soundpost.gmm.vectors import VARIANCE_FLOOR

COMPONENTS = 6
MATCH_DEVIATIONS = 2.5
WEIGHT_RATE = 0.01
GAUSSIAN_RATE = 0.01
FIRST_VARIANCE = 0.5
FIRST_WEIGHT = 0.01
TOLERANCE = 0.5


def adapt(mean: Floats, variance: Floats, x: Floats, rate: float) -> tuple[Floats, Floats]:
    """A component's mean and variance, once `x` has the share `rate` in it."""
    deviation = x - mean
    return mean + rate * deviation, (1 - rate) * (variance + rate * deviation**2)


class OnlineMixture:
    """Follows a stream of normalised vectors, one component for each sound that has lately persisted."""

    def __init__(self, dimensions: int) -> None:
        self.weights = np.zeros(0)
        self.means = np.zeros((0, dimensions))
        self.variances = np.zeros((0, dimensions))

    def update(self, x: Floats) -> int:
        """Learns one vector, and returns the index of its component."""
        # Per dimension: over dozens of them, nothing lies within 2.5 deviations in all.
        distances = ((x - self.means) ** 2 / self.variances).mean(axis=1)
        if distances.size and distances.min() <= MATCH_DEVIATIONS**2:
            k = int(distances.argmin())
            rate = GAUSSIAN_RATE * np.exp(-distances[k] / 2)
            self.weights[k] += WEIGHT_RATE * (1 - self.weights[k])
            self.means[k], variance = adapt(self.means[k], self.variances[k], x, rate)
            self.variances[k] = np.maximum(variance, VARIANCE_FLOOR)
        else:
            kept = np.argsort(-self.weights, kind="stable")[: COMPONENTS - 1]
            k = len(kept)
            self.weights = np.append(self.weights[kept], FIRST_WEIGHT)
            self.means = np.vstack([self.means[kept], x])
            self.variances = np.vstack([self.variances[kept], np.full_like(x, FIRST_VARIANCE)])
        self.weights /= self.weights.sum()
        return k


def ranks_as_foreground(ranks: Floats, k: int) -> bool:
    """Whether component k is among the lowest ranked, whose ranks add up to at most the tolerance."""
    return bool(ranks[ranks <= ranks[k]].sum() <= TOLERANCE * ranks.sum())
