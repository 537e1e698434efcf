"""Small operations on feature rows."""

import numpy as np

from soundpost.arrays import Flags, Rows
from soundpost.features import layout

_SILENT = int((layout.SILENCE_DB + 5) / layout.STEP[layout.LEVEL])


def is_silent(rows: Rows) -> Flags:
    """Digital silence, which no working microphone gives."""
    return rows[..., layout.LEVEL] <= _SILENT


def widen(rows: Rows) -> Rows:
    """Rows of an earlier version, (..., its width), as today's. A column that was not measured is 0."""
    if rows.shape[-1] == layout.WIDTH:
        return rows
    return np.pad(rows, [*[(0, 0)] * (rows.ndim - 1), (0, layout.WIDTH - rows.shape[-1])])


def thin(rows: Rows, most: int, *, run: int = 1) -> Rows:
    """At most that many rows, in order: evenly spaced runs of `run` consecutive ones."""
    if len(rows) <= most:
        return rows
    starts = np.linspace(0, len(rows) // run - 1, most // run).astype(int) * run
    kept: Rows = rows[(starts[:, None] + np.arange(run)).ravel()]
    return kept
