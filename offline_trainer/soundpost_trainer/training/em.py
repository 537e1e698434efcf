"""Offline EM-λ: P_fg and P_bg from labelled and unlabelled vectors."""

from collections.abc import Iterator

import numpy as np

from soundpost.arrays import Floats
from soundpost.gmm import em_lambda, mixture
from soundpost.gmm.em_lambda import Classes, Weighted
from soundpost.gmm.vectors import VARIANCE_FLOOR

ROWS_A_COMPONENT = 30
MOST_STEPS = 60


def fit_classes(foreground: Floats, background: Floats, unlabelled: Floats, *, unlabelled_weight: float) -> Classes:
    """Fits each class to its own rows, then lets the unlabelled ones count `unlabelled_weight` (λ) each."""
    rng = np.random.default_rng(0)
    fg, bg = (mixture.fit(x, _size(len(x)), variance_floor=VARIANCE_FLOOR, rng=rng) for x in (foreground, background))
    classes = Classes(fg, bg, (1 + len(foreground)) / (2 + len(foreground) + len(background)))
    if not unlabelled_weight or not len(unlabelled):
        return classes
    rows, last = len(foreground) + len(background) + unlabelled_weight * len(unlabelled), -np.inf
    for stepped, objective in steps(classes, foreground, background, unlabelled, unlabelled_weight):
        classes = stepped
        if objective - last < 1e-3 * rows:
            break
        last = objective
    return classes


def steps(
    classes: Classes, foreground: Floats, background: Floats, unlabelled: Floats, unlabelled_weight: float
) -> Iterator[tuple[Classes, float]]:
    """Each step's classes, with the objective that it started from.

    Rows that are improbable under both mixtures go to the foreground. That is decided once, so that the objective
    never falls.
    """
    strange = np.ones(len(unlabelled), bool)
    for fitted, own in (classes.foreground, foreground), (classes.background, background):
        strange &= fitted.log_likelihood(unlabelled) < _improbable(fitted.log_likelihood(own))
    weights = np.r_[np.ones(len(foreground)), np.full(strange.sum(), unlabelled_weight)]
    known = Weighted(np.vstack([foreground, unlabelled[strange]]), weights), Weighted(background)
    rest = Weighted(unlabelled[~strange], unlabelled_weight)
    for _ in range(MOST_STEPS):
        classes, objective = em_lambda.step(classes, *known, rest, variance_floor=VARIANCE_FLOOR)
        yield classes, objective


def _improbable(own: Floats) -> float:
    """Three times as far below the median as the lowest hundredth of the mixture's own rows.

    Those rows flatter it. With a nearer limit, the background of another hour would be taken for foreground.
    """
    lowest, median = np.quantile(own, [0.01, 0.5])
    return float(median - 3 * (median - lowest))


def _size(rows: int) -> int:
    """Four components for minutes of audio, and up to sixteen for a day."""
    return int(np.clip(min(rows // ROWS_A_COMPONENT, max(4, np.sqrt(rows) / 4)), 1, 16))
