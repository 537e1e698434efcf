"""Whether sounds of this kind keep coming: birdsong and traffic do, and belong to the background."""

from typing import Final

import numpy as np

from soundpost.arrays import Floats
from soundpost.background.profile import Q
from soundpost.features import layout

STRETCH_S: Final = 15
_GROUPS = 12


def _outline() -> Floats:
    """Band excess and flux, blurred so that two calls of one bird are alike. Distances come out in dB."""
    centres = np.linspace(0, layout.BANDS - 1, _GROUPS)
    blur = np.exp(-(((np.arange(layout.BANDS)[:, None] - centres) / 2) ** 2))
    outline = np.zeros((layout.WIDTH, _GROUPS + 4), np.float32)
    outline[layout.POWER, :_GROUPS] = blur / blur.sum(axis=0)
    outline[layout.FLUX, _GROUPS:] = 3 * np.eye(4)
    return outline[layout.FLUX.start : layout.POWER.stop] / np.float32(np.sqrt(_GROUPS))


_OUTLINE: Final = _outline()
_COLUMNS: Final = slice(layout.FLUX.start, layout.POWER.stop)


class Recurrence:
    """Finds the nearest second in each 15 s of the history.

    Only what has a likeness in a third or a half of them counts as recurring. One long event cannot fill so many,
    and nor can a few exact repeats.
    """

    def refresh(self, history: Floats, profile: Floats) -> None:
        """From decoded rows, and their profile."""
        self._floor = profile[Q.LOW, _COLUMNS].copy()
        stretches = max(len(history) // STRETCH_S, 1)
        # The first second of each stretch, then the second of each: numpy finds minima far faster down columns.
        by_stretch = self._outline(history[: stretches * STRETCH_S]).reshape(stretches, -1, _OUTLINE.shape[1])
        outlines = by_stretch.swapaxes(0, 1).reshape(-1, _OUTLINE.shape[1])
        self._twice = np.ascontiguousarray(-2 * outlines.T)
        self._squares = np.vecdot(outlines, outlines)
        self._stretches = stretches

    def of(self, values: Floats) -> tuple[float, float, float]:
        """A decoded row's distance from the bare background, and from what recurs in a third and in half, dB."""
        outline = self._outline(values)
        square = float(outline.dot(outline))
        distances = (outline.dot(self._twice) + self._squares).reshape(-1, self._stretches)
        nearest = sorted(np.minimum.reduce(distances).tolist())
        third, half = nearest[self._stretches // 3], nearest[self._stretches // 2]
        return square**0.5, abs(third + square) ** 0.5, abs(half + square) ** 0.5

    def _outline(self, values: Floats) -> Floats:
        outline: Floats = (np.maximum(values[..., _COLUMNS], self._floor) - self._floor).dot(_OUTLINE)
        return outline
