"""One recording's features on several cores."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from soundpost.arrays import Rows, Samples
from soundpost.features.extractor import extract
from soundpost.features.layout import RATE, WIDTH

_STRETCH = 60 * RATE
_NO_ROWS = np.empty((0, WIDTH), np.int16)


class ThreadedExtractor:
    """Gives FeatureExtractor's rows, but later. The kernel runs outside Python's lock.

    A row depends on no audio from before the second before it, so each stretch repeats one second of the last.
    """

    def __init__(self, threads: int) -> None:
        self._pool, self._most_waiting = ThreadPoolExecutor(threads), 2 * threads
        self._waiting: deque[tuple[Future[Rows], int]] = deque()
        self._held: list[Samples] = []
        self._count = self._repeated = 0

    def update(self, samples: Samples) -> Rows:
        self._held.append(samples)
        self._count += len(samples)
        if self._count >= _STRETCH:
            self._submit()
        return self._take(len(self._waiting) - self._most_waiting)

    def finish(self) -> Rows:
        """The rows that are still owed."""
        if self._count:
            self._submit()
        self._pool.shutdown()
        return self._take(len(self._waiting))

    def _submit(self) -> None:
        audio = np.concatenate(self._held)
        self._waiting.append((self._pool.submit(extract, audio), self._repeated))
        self._held = [audio[(len(audio) // RATE - 1) * RATE :]]
        self._count, self._repeated = len(self._held[0]), 1

    def _take(self, count: int) -> Rows:
        taken = [self._waiting.popleft() for _ in range(count)]
        return np.concatenate([_NO_ROWS, *(rows.result()[repeated:] for rows, repeated in taken)])
