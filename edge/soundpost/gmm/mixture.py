"""Gaussian mixtures with diagonal covariances, and the weighted EM step that every fit is built from.

Shapes: n rows, d dimensions, k components.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats

# exp() of less underflows to denormals, which are slow to compute with.
_LOWEST_EXPONENT = -80.0


class Mixture(Struct, frozen=True, dict=True, eq=False):
    weights: Floats  # (k,)
    means: Floats  # (k, d)
    variances: Floats  # (k, d)

    def __post_init__(self) -> None:
        if self.means.ndim != 2 or self.variances.shape != self.means.shape:
            raise ValueError("a mixture's means and variances differ in shape")
        if self.weights.shape != self.means.shape[:1] or not self.weights.size:
            raise ValueError("a mixture needs one weight for each component")
        if not ((self.weights > 0).all() and (self.variances > 0).all()):
            raise ValueError("a mixture's weights and variances must be positive")

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def dimensions(self) -> int:
        return int(self.means.shape[1])

    @cached_property
    def terms(self) -> tuple[Floats, Floats, Floats]:
        """The log-density of each component, expanded as constant + linear·x + square·x²."""
        precisions = 1 / self.variances
        normaliser = np.log(2 * np.pi * self.variances) + self.means**2 * precisions
        return np.log(self.weights) - normaliser.sum(axis=1) / 2, (self.means * precisions).T, -precisions.T / 2

    def log_joint(self, x: Floats) -> Floats:
        """log(weight · density) of each component: (n, d) gives (n, k), and (d,) gives (k,)."""
        constant, linear, square = self.terms
        joint: Floats = constant + x.dot(linear) + (x * x).dot(square)
        return joint

    def log_likelihood(self, x: Floats) -> Floats:
        """(n, d) gives (n,), and (d,) a scalar."""
        return log_sum(self.log_joint(x))


def log_sum(terms: Floats) -> Floats:
    """log(sum(exp(terms))) over the last axis."""
    top = terms.max(axis=-1)
    total: Floats = top + np.log(np.exp(np.maximum(terms - top[..., None], _LOWEST_EXPONENT)).sum(axis=-1))
    return total


def posterior(log_joint: Floats) -> tuple[Floats, Floats]:
    """The E-step: each row's share in each component (n, k), and its log-likelihood (n,)."""
    total = log_sum(log_joint)
    return np.exp(np.maximum(log_joint - total[..., None], _LOWEST_EXPONENT)), total


def maximise(x: Floats, shares: Floats, *, variance_floor: float) -> Mixture:
    """The M-step, for rows (n, d) that count `shares` (n, k) in each component.

    Clipping at the floor is the exact maximum under that constraint, so the objective still never falls.
    """
    counts = shares.sum(axis=0) + 1e-12
    means = shares.T @ x / counts[:, None]
    variances = shares.T @ (x * x) / counts[:, None] - means**2
    return Mixture(counts / counts.sum(), means, np.maximum(variances, variance_floor))


def seed(x: Floats, size: int, *, variance_floor: float, rng: "np.random.Generator") -> Mixture:
    """A start for EM, by k-means++ seeding. It has fewer components if `x` has fewer distinct rows."""
    distances = ((x - x[rng.integers(len(x))]) ** 2).sum(axis=1)[:, None]
    while distances.shape[1] < size and (nearest := distances.min(axis=1)).any():
        centre = x[rng.choice(len(x), p=nearest / nearest.sum())]
        distances = np.column_stack([distances, ((x - centre) ** 2).sum(axis=1)])
    return maximise(x, np.eye(distances.shape[1])[distances.argmin(axis=1)], variance_floor=variance_floor)


def fit(x: Floats, size: int, *, variance_floor: float, rng: "np.random.Generator", iterations: int = 50) -> Mixture:
    """Plain EM on rows (n, d), until the mean log-likelihood stops rising."""
    mixture, last = seed(x, size, variance_floor=variance_floor, rng=rng), -np.inf
    for _ in range(iterations):
        shares, likelihood = posterior(mixture.log_joint(x))
        mixture = maximise(x, shares, variance_floor=variance_floor)
        if likelihood.mean() - last < 1e-3:
            break
        last = float(likelihood.mean())
    return mixture
