"""Samples of the background, from which a drift gets its clips of before and after."""

from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats, Rows, Samples
from soundpost.audio.recent import RecentAudio
from soundpost.features import layout
from soundpost.results import Second

SAMPLE_S: Final = 8
MOST_SAMPLES: Final = 12
"""3 MB."""


class _Sample(NamedTuple):
    start: float
    levels_db: Floats
    samples: Samples


class BackgroundSamples:
    """A few seconds of each way that the place has sounded, so that a drift has a "before" however slowly it came.

    When it is full, the later of the two that sound most alike goes. The latest of all always stays.
    """

    def __init__(self, audio: RecentAudio) -> None:
        self._audio = audio
        self._rows: list[Rows] = []
        self._next = 0
        self._samples: list[_Sample] = []

    def hear(self, second: Second) -> None:
        if second.t != self._next:
            self._rows = []
        self._rows.append(second.row)
        self._next = second.t + 1
        if len(self._rows) < SAMPLE_S:
            return
        # The mean in dB, so that a sample with an event in it is less like the background than one without.
        levels_db, start = layout.decode(np.array(self._rows))[:, layout.POWER].mean(axis=0), self._next - SAMPLE_S
        self._rows = []
        if len(self._samples) == MOST_SAMPLES:
            levels = np.array([sample.levels_db for sample in self._samples])
            apart = np.linalg.norm(levels[:, None] - levels, axis=2)
            del self._samples[1 + int(np.argmin([apart[n, :n].min() for n in range(1, MOST_SAMPLES)]))]
        self._samples.append(_Sample(start, levels_db, self._audio.between(start, self._next)))

    def nearest(self, levels_db: Floats, *, since: float = -np.inf, until: float = np.inf) -> Samples | None:
        """Of those that lie wholly within these times, the one that sounds most like these band levels."""
        found = [sample for sample in self._samples if since <= sample.start <= until - SAMPLE_S]
        return min(found, key=lambda one: np.linalg.norm(one.levels_db - levels_db)).samples if found else None
