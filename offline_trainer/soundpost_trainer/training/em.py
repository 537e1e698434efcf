"""Offline EM-λ: P_fg and P_bg from labelled and unlabelled vectors."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soundpost.arrays import Floats, checked
from soundpost.errors import SoundpostError
from soundpost.gmm import em_lambda, mixture
from soundpost.gmm.em_lambda import Classes, Weighted
from soundpost.gmm.vectors import VARIANCE_FLOOR

ROWS_A_COMPONENT = 30
MOST_STEPS = 60


class EMLambda:
    """Fits a foreground and a background mixture to labelled and unlabelled rows (Chu, Narayanan and Kuo, 2009).

    `unlabelled_weight` is λ: what an unlabelled row counts beside a labelled one. The rows should have about unit
    variance in each dimension, since no component's variance falls under `variance_floor`.
    """

    def __init__(self, *, unlabelled_weight: float = 0.5, variance_floor: float = VARIANCE_FLOOR) -> None:
        checked([unlabelled_weight, variance_floor], "the settings", 2)
        if not 0 <= unlabelled_weight <= 1:
            raise SoundpostError(f"λ must be from 0 to 1, not {unlabelled_weight}")
        if not variance_floor > 0:
            raise SoundpostError(f"variance_floor must be over 0, not {variance_floor}")
        self.unlabelled_weight, self.variance_floor = unlabelled_weight, variance_floor
        self._classes: Classes | None = None

    @property
    def classes_(self) -> Classes:
        if self._classes is None:
            raise SoundpostError("there are no mixtures yet: call `fit` first")
        return self._classes

    def fit(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`y` is 1 for foreground, 0 for background and -1 for unlabelled, as in scikit-learn."""
        rows = checked(x, "x", None, None)
        labels = checked(y, "y", len(rows))
        weights = np.ones(len(rows)) if sample_weight is None else checked(sample_weight, "sample_weight", len(rows))
        if not {0, 1} <= set(np.unique(labels).tolist()) <= {-1, 0, 1}:
            raise SoundpostError("y must hold 1 for foreground and 0 for background, and may hold -1 for unlabelled")
        if weights.min() < 0 or not all(weights[labels == label].any() for label in (0, 1)):
            raise SoundpostError("sample_weight must not be negative, nor 0 for all of the foreground or background")
        weights = np.where(labels < 0, self.unlabelled_weight, 1) * weights
        parts = (Weighted(rows[labels == label], weights[labels == label]) for label in (1, 0, -1))
        self._classes = _fit(*parts, variance_floor=self.variance_floor)
        return self

    def decision_function(self, x: ArrayLike) -> Floats:
        """The log-odds of foreground against background, for each row."""
        return self.classes_.log_odds(checked(x, "x", None, self.classes_.background.dimensions))

    def predict(self, x: ArrayLike) -> NDArray[np.intp]:
        return (self.decision_function(x) > 0).astype(np.intp)

    def score_samples(self, x: ArrayLike) -> Floats:
        """The log-likelihood of each row under the background's mixture."""
        return self.classes_.background.log_likelihood(checked(x, "x", None, self.classes_.background.dimensions))


def _fit(foreground: Weighted, background: Weighted, unlabelled: Weighted, *, variance_floor: float) -> Classes:
    """Fits each class to its own rows, then lets the unlabelled ones count their weight each."""
    rng = np.random.default_rng(0)
    fg, bg = (
        mixture.fit(x, _size(len(x)), variance_floor=variance_floor, rng=rng) for x, _ in (foreground, background)
    )
    classes = Classes(fg, bg, (1 + len(foreground.x)) / (2 + len(foreground.x) + len(background.x)))
    rows, last = len(foreground.x) + len(background.x) + len(unlabelled.x), -np.inf
    for stepped, objective in steps(classes, foreground, background, unlabelled, variance_floor):
        classes = stepped
        if objective - last < 1e-3 * rows:
            break
        last = objective
    return classes


def steps(
    classes: Classes, foreground: Weighted, background: Weighted, unlabelled: Weighted, variance_floor: float
) -> Iterator[tuple[Classes, float]]:
    """Each step's classes, with the objective that it started from."""
    for _ in range(MOST_STEPS):
        classes, objective = em_lambda.step(classes, foreground, background, unlabelled, variance_floor=variance_floor)
        yield classes, objective


def _size(rows: int) -> int:
    """Four components for minutes of audio, and up to sixteen for a day."""
    return int(np.clip(min(rows // ROWS_A_COMPONENT, max(4, np.sqrt(rows) / 4)), 1, 16))
