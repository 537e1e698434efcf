"""Offline EM-λ: P_fg and P_bg from labelled and unlabelled vectors."""

from collections.abc import Iterator

import numpy as np

from soundpost.gmm import em_lambda, mixture
from soundpost.gmm.em_lambda import Classes, Weighted
from soundpost.gmm.vectors import VARIANCE_FLOOR

ROWS_A_COMPONENT = 30
MOST_STEPS = 60


def fit_classes(foreground: Weighted, background: Weighted, unlabelled: Weighted) -> Classes:
    """Fits each class to its own rows, then lets the unlabelled ones count their weight (λ) each."""
    rng = np.random.default_rng(0)
    fg, bg = (
        mixture.fit(x, _size(len(x)), variance_floor=VARIANCE_FLOOR, rng=rng) for x, _ in (foreground, background)
    )
    classes = Classes(fg, bg, (1 + len(foreground.x)) / (2 + len(foreground.x) + len(background.x)))
    rows, last = len(foreground.x) + len(background.x) + len(unlabelled.x), -np.inf
    for stepped, objective in steps(classes, foreground, background, unlabelled):
        classes = stepped
        if objective - last < 1e-3 * rows:
            break
        last = objective
    return classes


def steps(
    classes: Classes, foreground: Weighted, background: Weighted, unlabelled: Weighted
) -> Iterator[tuple[Classes, float]]:
    """Each step's classes, with the objective that it started from."""
    for _ in range(MOST_STEPS):
        classes, objective = em_lambda.step(classes, foreground, background, unlabelled, variance_floor=VARIANCE_FLOOR)
        yield classes, objective


def _size(rows: int) -> int:
    """Four components for minutes of audio, and up to sixteen for a day."""
    return int(np.clip(min(rows // ROWS_A_COMPONENT, max(4, np.sqrt(rows) / 4)), 1, 16))
