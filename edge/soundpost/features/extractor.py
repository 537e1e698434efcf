"""Turns a stream of samples into feature rows."""

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Rows, Samples
from soundpost.features.dictionary import PICKS
from soundpost.features.layout import FRAMES, HOP, RATE, WIDTH
from soundpost.native.library import load

_KERNELS = "soundpost.features.kernels.second"
_NO_ROWS = np.empty((0, WIDTH), np.int16)


class FeatureExtractor:
    """Gives the same rows however the stream is cut into blocks.

    >>> FeatureExtractor().update(np.zeros(40_000, np.int16)).shape
    (2, 152)
    """

    def __init__(self) -> None:
        load(_KERNELS)  # Now, so that no audio waits for a compilation.
        self._held = np.empty(HOP + RATE, np.int16)  # The end of the last second, and what there is of this one.
        self._filled = HOP
        self._opening = True

    def update(self, samples: Samples) -> Rows:
        """The rows of the whole seconds that this block completes."""
        if samples.dtype != np.int16 or samples.ndim != 1:
            raise TypeError(f"samples must be one channel of int16, not {samples.dtype} of shape {samples.shape}")
        filled = self._filled + len(samples)
        if filled < HOP + RATE:
            self._held[self._filled : filled] = samples
            self._filled = filled
            return _NO_ROWS

        audio = np.concatenate((self._held[: self._filled], samples))
        if self._opening:
            audio[:HOP] = audio[HOP]
        rows, _ = rows_and_atoms(audio, opening=self._opening)
        rest = audio[len(rows) * RATE :]
        self._held[: len(rest)] = rest
        self._filled, self._opening = len(rest), False
        return rows


def rows_and_atoms(audio: Samples, *, opening: bool) -> tuple[Rows, NDArray[np.int16]]:
    """The rows of the whole seconds after `audio`'s first HOP samples, and the atoms chosen in the last of them."""
    rows = np.empty(((len(audio) - HOP) // RATE, WIDTH), np.int16)
    atoms = np.empty((FRAMES, PICKS), np.int16)
    load(_KERNELS)["write_rows"](audio, len(rows), opening, rows, atoms)
    return rows, atoms


def extract(samples: Samples) -> Rows:
    """The rows of a whole recording. A last, partial second is dropped."""
    return FeatureExtractor().update(samples)
