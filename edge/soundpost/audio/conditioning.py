"""From a source's own blocks to samples that are fit to learn from: channel, gain, conversion and health."""

from itertools import pairwise

import numpy as np

from soundpost.arrays import Samples
from soundpost.audio.convert import Converter
from soundpost.audio.health import HealthGate
from soundpost.audio.mixing import Frames, Gain
from soundpost.audio.second import Piece
from soundpost.features.layout import RATE


class Conditioner:
    """Gives whole seconds of samples and of gaps, in order. The size of the blocks does not matter."""

    def __init__(self, *, channel: int | None = None, gain_db: float = 0.0) -> None:
        self.gate = HealthGate()
        self._channel, self._gain_db = channel, gain_db
        self._converter: Converter | None = None
        self._rest = np.empty(0, np.int16)
        self._marks = b""
        self._seconds = 0

    @property
    def held_s(self) -> float:
        """How far its output is behind its input."""
        return self.gate.held_s + len(self._rest) / RATE

    def update(self, block: Frames, rate: int) -> list[Piece]:
        """The rate and the kind of block may change only after `finish`."""
        if self._converter is None:
            self._converter = Converter(rate, gain=Gain(channel=self._channel, gain_db=self._gain_db))
        return self._check(self._converter.update(block), self._converter)

    def finish(self) -> list[Piece]:
        """The audio ends, or breaks off. The last piece may be part of a second, which is not checked."""
        if self._converter is None:
            return []
        pieces = self._check(self._converter.finish(), self._converter) + self.gate.finish()
        rest, self._rest = self._rest, self._rest[:0]
        self._converter, self._marks, self._seconds = None, b"", 0
        return [*pieces, rest] if len(rest) else pieces

    def _check(self, samples: Samples, converter: Converter) -> list[Piece]:
        samples = np.concatenate([self._rest, samples]) if len(self._rest) else samples
        if len(samples) < RATE:
            self._rest, self._marks = samples, self._marks + converter.marks
            return []
        seconds, marks = len(samples) // RATE, self._marks + converter.marks
        # At a rate that 4 does not divide, a second has a fifth chunk now and then.
        per_s, done = converter.chunks_per_s, self._seconds
        first = int(done * per_s)
        edges = [int(n * per_s) - first for n in range(done, done + seconds + 1)]
        by_second = [marks[start:end] for start, end in pairwise(edges)]
        self._rest, self._marks = samples[seconds * RATE :], marks[edges[-1] :]
        self._seconds += seconds
        return self.gate.update(samples[: seconds * RATE], by_second)
