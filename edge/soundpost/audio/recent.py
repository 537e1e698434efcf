"""The latest audio, held in memory so that a part of it can be cut out by time."""

from collections import deque

import numpy as np

from soundpost.arrays import Samples
from soundpost.features.layout import RATE


class RecentAudio:
    """Times are the pipeline's. It holds the pieces that it is given, and no copy of them."""

    def __init__(self) -> None:
        self._pieces: deque[tuple[float, Samples]] = deque()

    def add(self, t: float, samples: Samples) -> None:
        self._pieces.append((t, samples))

    def forget_before(self, t: float) -> None:
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) / RATE < t:
            self._pieces.popleft()

    def between(self, first: float, last: float) -> Samples:
        """As much of that time as it holds, which may be none."""
        parts = [
            piece[max(round((first - t) * RATE), 0) : round((last - t) * RATE)] for t, piece in self._pieces if t < last
        ]
        return np.concatenate([np.empty(0, np.int16), *parts])

    def copy(self) -> "RecentAudio":
        other = RecentAudio()
        other._pieces += self._pieces
        return other
