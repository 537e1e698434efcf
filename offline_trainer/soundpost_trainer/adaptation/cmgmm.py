"""The combine-merge Gaussian mixture (Id et al., 2020, section 2.2)."""

from collections.abc import Iterator

import numpy as np

from soundpost.arrays import Floats
from soundpost.gmm.mixture import Mixture, fit
from soundpost.gmm.vectors import VARIANCE_FLOOR

ROWS_A_COMPONENT = 30
MOST_FOREGROUND_COMPONENTS = 16


def combine(
    current: Mixture,
    old: Floats,
    new: Floats,
    *,
    new_share: float = 0.5,
    new_components: int = 4,
    most_components: int = 48,
    variance_floor: float = VARIANCE_FLOOR,
) -> Mixture:
    """Fits the `new` vectors, pools that mixture with `current`, and merges it down to the size with the best BIC.

    `old` is a sample of the vectors that `current` stands for. The result is never smaller than `current`.
    """
    size = int(np.clip(len(new) // ROWS_A_COMPONENT, 1, new_components))
    drifted = fit(new, size, variance_floor=variance_floor, rng=np.random.default_rng(0))
    pooled = Mixture(
        np.r_[current.weights * (1 - new_share), drifted.weights * new_share],
        np.vstack([current.means, drifted.means]),
        np.vstack([current.variances, drifted.variances]),
    )
    x = np.vstack([old, new])

    def bic(mixture: Mixture) -> float:
        return float(mixture.size * (2 * mixture.dimensions + 1) * np.log(len(x)) - 2 * mixture.log_likelihood(x).sum())

    candidates = _reductions(pooled, min(current.size, most_components))
    return min((mixture for mixture in candidates if mixture.size <= most_components), key=bic)


def reduce(mixture: Mixture, size: int) -> Mixture:
    *_, smallest = _reductions(mixture, size)
    return smallest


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
