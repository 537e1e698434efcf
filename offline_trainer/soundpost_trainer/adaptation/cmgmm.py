"""The combine-merge Gaussian mixture (Id et al., 2020, section 2.2)."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from soundpost.arrays import Floats, checked
from soundpost.errors import SoundpostError
from soundpost.gmm.mixture import Mixture, fit
from soundpost.gmm.vectors import VARIANCE_FLOOR

ROWS_A_COMPONENT = 30
MOST_FOREGROUND_COMPONENTS = 16
MOST_KEPT = 2000
"""Old rows, for the BIC."""


class CMGMM:
    """A Gaussian mixture that takes in new data without forgetting the old, and without being fitted again.

    `new_share` is the weight of each `partial_fit`, and `new_components` the most that it adds. The rows should have
    about unit variance in each dimension, since no component's variance falls under `variance_floor`.
    """

    def __init__(
        self,
        *,
        new_share: float = 0.5,
        new_components: int = 4,
        most_components: int = 48,
        variance_floor: float = VARIANCE_FLOOR,
    ) -> None:
        checked([new_share, new_components, most_components, variance_floor], "the settings", 4)
        if not (0 < new_share < 1 and variance_floor > 0):
            raise SoundpostError("new_share must be between 0 and 1, and variance_floor over 0")
        if min(new_components, most_components) < 1:
            raise SoundpostError("new_components and most_components must be 1 or more")
        self.new_share, self.new_components, self.most_components = new_share, new_components, most_components
        self.variance_floor = variance_floor
        self._mixture: Mixture | None = None
        self._sample: Floats = np.zeros((0, 0))

    @property
    def mixture_(self) -> Mixture:
        if self._mixture is None:
            raise SoundpostError("there is no mixture yet: call `fit` first")
        return self._mixture

    def fit(self, x: ArrayLike) -> Self:
        rows = checked(x, "x", None, None)
        return self.resume(self._fitted(rows), rows)

    def resume(self, mixture: Mixture, sample: Floats) -> Self:
        """Starts from a mixture that is fitted already, and a sample of the rows that it stands for."""
        self._mixture, self._sample = mixture, sample[:: len(sample) // MOST_KEPT + 1]
        return self

    def partial_fit(self, x: ArrayLike) -> Self:
        """Fits the new rows, pools their mixture with the old, and merges that down to the size with the best BIC.

        The mixture never shrinks.
        """
        old, new = self.mixture_, checked(x, "x", None, self.mixture_.dimensions)
        drifted, both = self._fitted(new), np.vstack([self._sample, new])
        pooled = Mixture(
            np.r_[old.weights * (1 - self.new_share), drifted.weights * self.new_share],
            np.vstack([old.means, drifted.means]),
            np.vstack([old.variances, drifted.variances]),
        )

        def bic(mixture: Mixture) -> float:
            numbers = mixture.size * (2 * mixture.dimensions + 1)
            return float(numbers * np.log(len(both)) - 2 * mixture.log_likelihood(both).sum())

        candidates = _reductions(pooled, min(old.size, self.most_components))
        return self.resume(min((one for one in candidates if one.size <= self.most_components), key=bic), both)

    def score_samples(self, x: ArrayLike) -> Floats:
        """The log-likelihood of each row."""
        return self.mixture_.log_likelihood(checked(x, "x", None, self.mixture_.dimensions))

    def _fitted(self, rows: Floats) -> Mixture:
        size = int(np.clip(len(rows) // ROWS_A_COMPONENT, 1, min(self.new_components, self.most_components)))
        return fit(rows, size, variance_floor=self.variance_floor, rng=np.random.default_rng(0))


def runnalls_costs(mixture: Mixture) -> Floats:
    """Equation 5 for each pair, (k, k): a bound on the KL divergence that merging it adds."""
    weights, _, variances = _merged_pairs(mixture)
    own = mixture.weights * np.log(mixture.variances).sum(axis=1)
    costs: Floats = (weights * np.log(variances).sum(axis=2) - own[:, None] - own) / 2
    np.fill_diagonal(costs, np.inf)
    return costs


def _reductions(mixture: Mixture, size: int) -> Iterator[Mixture]:
    """The mixture, then each smaller one that merging the cheapest pair gives, down to `size`."""
    yield mixture
    while mixture.size > size:
        i, j = divmod(int(runnalls_costs(mixture).argmin()), mixture.size)
        parts = mixture.weights, mixture.means, mixture.variances
        merged = _merged_pairs(Mixture(*(part[[i, j]] for part in parts)))
        mixture = Mixture(
            *(np.concatenate([np.delete(a, [i, j], axis=0), b[0, 1:]]) for a, b in zip(parts, merged, strict=True))
        )
        yield mixture


def _merged_pairs(mixture: Mixture) -> tuple[Floats, Floats, Floats]:
    """Equations 2 to 4, which keep the moments: weights (k, k), means and variances (k, k, d)."""
    weights = mixture.weights[:, None] + mixture.weights
    share = (mixture.weights[:, None] / weights)[..., None]
    first, second = mixture.means[:, None], mixture.means
    within = share * mixture.variances[:, None] + (1 - share) * mixture.variances
    return weights, share * first + (1 - share) * second, within + share * (1 - share) * (first - second) ** 2
