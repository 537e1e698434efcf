"""Pictures of a recording of any length, in a fixed amount of memory."""

import numpy as np

from soundpost.arrays import Floats, Samples
from soundpost.audio.convert import FULL_SCALE
from soundpost.features.layout import RATE

_FRAME = 256
_WINDOW = (np.hanning(_FRAME) / np.hanning(_FRAME).sum() * 2 / FULL_SCALE).astype(np.float32)


class PeakColumns:
    """Keeps the peak of each run of `span` columns. When it is full, `span` doubles."""

    def __init__(self, height: int, width: int = 1200) -> None:
        self._peaks = np.zeros((width, height), np.float32)
        self._count = 0
        self.span = 1

    def update(self, columns: Floats) -> None:
        """`columns` has shape (n, height), and no negative value."""
        if not len(columns):
            return
        width = len(self._peaks)
        while self._count + len(columns) > width * self.span:
            self._peaks[: width // 2] = np.maximum(self._peaks[0::2], self._peaks[1::2])
            self._peaks[width // 2 :] = 0
            self.span *= 2
        places = (self._count + np.arange(len(columns))) // self.span
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        places = places[firsts]
        self._peaks[places] = np.maximum(self._peaks[places], np.maximum.reduceat(columns, firsts))
        self._count += len(columns)

    @property
    def peaks(self) -> Floats:
        return self._peaks[: -(-self._count // self.span)]


class Scores(PeakColumns):
    def __init__(self) -> None:
        super().__init__(1)

    def add(self, score: float) -> None:
        self.update(np.full((1, 1), score, np.float32))


class Spectrogram:
    def __init__(self) -> None:
        self._columns = PeakColumns(_FRAME // 2 + 1)
        self._rest: Samples = np.empty(0, np.int16)

    def update(self, samples: Samples) -> None:
        samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % _FRAME
        self._rest = samples[whole:].copy()
        frames = samples[:whole].reshape(-1, _FRAME).astype(np.float32)
        self._columns.update(np.abs(np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * _WINDOW)))

    @property
    def column_s(self) -> float:
        return self._columns.span * _FRAME / RATE

    @property
    def levels_dbfs(self) -> Floats:
        """Shape (columns, frequencies from 0 to half the rate)."""
        levels: Floats = 20 * np.log10(self._columns.peaks + 1e-7)
        return levels
