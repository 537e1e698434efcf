"""One step of EM-λ (Chu, Narayanan and Kuo, 2009, section 2), for the trainer and for CM's self-training."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats
from soundpost.gmm.mixture import Mixture, maximise, posterior


class Classes(Struct, frozen=True, dict=True, eq=False):
    """P_fg and P_bg."""

    foreground: Mixture
    background: Mixture
    foreground_prior: float

    def __post_init__(self) -> None:
        if not 0 < self.foreground_prior < 1 or self.foreground.dimensions != self.background.dimensions:
            raise ValueError("the foreground and background mixtures do not belong together")

    @cached_property
    def _both(self) -> Mixture:
        a, b = self.foreground, self.background
        return Mixture(np.r_[a.weights, b.weights], np.r_[a.means, b.means], np.r_[a.variances, b.variances])

    def log_likelihoods(self, x: Floats) -> Floats:
        """Under P_fg and under P_bg: (n, d) gives (2, n), and (d,) gives (2,)."""
        both: Floats = np.logaddexp.reduceat(self._both.log_joint(x), [0, self.foreground.size], axis=-1).T
        return both

    def log_odds(self, x: Floats) -> Floats:
        """Of foreground against background."""
        foreground, background = self.log_likelihoods(x)
        odds: Floats = foreground - background + np.log(self.foreground_prior / (1 - self.foreground_prior))
        return odds


class Weighted(NamedTuple):
    x: Floats  # (n, d)
    weight: Floats | float = 1.0  # (n,), or one for all


def step(
    classes: Classes,
    foreground: Weighted,
    background: Weighted,
    unlabelled: Weighted,
    *,
    variance_floor: float,
    unlabelled_in_foreground: Floats | None = None,
) -> tuple[Classes, float]:
    """The next classes, and the objective of the present ones.

    A labelled row counts its weight within its own class, and an unlabelled row its weight (λ) times its posterior
    across both. `unlabelled_in_foreground` replaces that weight for P_fg alone (equation 7); without it the
    objective never falls from one step to the next.
    """
    mixtures = classes.foreground, classes.background
    log_priors = np.log([classes.foreground_prior, 1 - classes.foreground_prior])
    joint = np.hstack([m.log_joint(unlabelled.x) + prior for m, prior in zip(mixtures, log_priors, strict=True)])
    shares, likelihood = posterior(joint)
    objective = log_priors.sum() + (unlabelled.weight * likelihood).sum()
    weights = unlabelled.weight if unlabelled_in_foreground is None else unlabelled_in_foreground, unlabelled.weight

    fitted, counts = [], []
    for mixture, prior, labelled, guessed, weight in zip(
        mixtures, log_priors, (foreground, background), np.hsplit(shares, [mixtures[0].size]), weights, strict=True
    ):
        own, likelihood = posterior(mixture.log_joint(labelled.x))
        objective += (labelled.weight * (likelihood + prior)).sum()
        counted = np.vstack([own * np.reshape(labelled.weight, (-1, 1)), guessed * np.reshape(weight, (-1, 1))])
        fitted.append(maximise(np.vstack([labelled.x, unlabelled.x]), counted, variance_floor=variance_floor))
        counts.append(counted.sum())
    return Classes(fitted[0], fitted[1], float((1 + counts[0]) / (2 + sum(counts)))), float(objective)
