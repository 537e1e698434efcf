"""Notices, within seconds, that the place has switched to another state that it knows."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.bank import KnownState
from soundpost.background.signature import KERNELS, POWER, Norm
from soundpost.features import layout
from soundpost.native.library import load

SURE_S: Final = 4
"""Seconds in a row that must be another state's. An event that mimics a whole spectrum for so long is that state."""
_LEAST_SPREAD_DB = 2.0
CLEARLY: Final = 1.0
"""In log-likelihood for each band. States that lie closer are told apart by their signatures."""
FITS, FAR = 2.0, 3.0
"""In spreads."""
CLOSELY: Final = 1.5
"""The mean square deviation of a second that is typical of its state."""
ON_THE_WAY, LIKELIER = 1, 2
"""A second may lie on the way to another state, or be clearly likelier under one."""
COST, LEVEL, FREQUENT, SPECTRUM_TERMS = range(2 * layout.BANDS, 2 * layout.BANDS + 4)
"""Places among a state's terms, and how many those are."""
_STEP = layout.STEP[layout.POWER]


class SwitchFilter:
    """A sticky filter over the likelihoods of a second's spectrum under each state."""

    def __init__(self, states: Sequence[KnownState]) -> None:
        self._states = states
        terms = np.concatenate([_terms(known.norm, known.frequent) for known in states])
        self._row, self._costs = np.empty(layout.WIDTH, np.int16), np.empty(len(states), np.float32)
        self._rivals = load(KERNELS)["rivals"].bind(terms, len(states), self._row, self._costs).brief
        self.votes = 0
        self.settling = False
        """Whether the latest second may lie on the way to another state."""

    def likeliest(self, row: Rows) -> KnownState:
        self._row[...] = row
        self._rivals(-1)
        return self._states[int(self._costs.argmin())]

    def update(self, row: Rows, current: KnownState) -> KnownState | None:
        """The state that has taken over, once that is sure."""
        self._row[...] = row
        found = self._rivals(self._states.index(current))
        self.settling = found >= ON_THE_WAY
        self.votes = self.votes + 1 if found == LIKELIER else 0
        if self.votes < SURE_S:
            return None
        self.votes = 0
        near = compress(self._states, self._costs <= self._costs.min() + CLEARLY)
        return max(near, key=lambda known: known.last_heard)


@lru_cache(maxsize=16)  # A batch makes a filter for each file.
def _terms(norm: Norm, frequent: bool) -> Floats:
    """A second's mean and the inverse of its spread, in a row's units; then the single numbers."""
    jitter = norm.jitter[POWER]
    spread = np.maximum(np.sqrt(jitter**2 + norm.variance[POWER]), _LEAST_SPREAD_DB)
    mean = (norm.mean[POWER] + jitter) / _STEP
    return np.concatenate([mean, _STEP / spread, [np.log(spread).mean(), mean.mean(), frequent]], dtype=np.float32)
