"""Notices, within seconds, that the place has switched to another state that it knows."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.bank import KnownState
from soundpost.background.signature import POWER, Norm
from soundpost.features import layout

SURE_S: Final = 4
"""Seconds in a row that must be another state's. An event that mimics a whole spectrum for so long is that state."""
_LEAST_SPREAD_DB = 2.0
_CLEARLY = 1.0
"""In log-likelihood for each band. States that lie closer are told apart by their signatures."""
_FITS, _FAR = 2.0, 3.0
"""In spreads."""
_CLOSELY = 1.5
"""The mean square deviation of a second that is typical of its state."""
_STEP = layout.STEP[layout.POWER]


class SwitchFilter:
    """A sticky filter over the likelihoods of a second's spectrum under each state."""

    def __init__(self, states: Sequence[KnownState]) -> None:
        self._states = states
        norms = Norm.stack([known.norm for known in states])
        jitter = norms.jitter[:, POWER]
        spread = np.maximum(np.sqrt(jitter**2 + norms.variance[:, POWER]), _LEAST_SPREAD_DB)
        self._mean, self._scale = (norms.mean[:, POWER] + jitter) / _STEP, _STEP / spread
        self._cost = np.log(spread).mean(axis=1)
        self._level = self._mean.mean(axis=1)
        self._frequent = np.array([known.frequent for known in states])
        self._weights = np.full(layout.BANDS, 0.5 / layout.BANDS, np.float32)
        self.votes = 0
        self.settling = False
        """Whether the latest second may lie on the way to another state."""

    def likeliest(self, row: Rows) -> KnownState:
        z = (row[layout.POWER] - self._mean) * self._scale
        return self._states[int(self._costs(z).argmin())]

    def update(self, row: Rows, current: KnownState) -> KnownState | None:
        """The state that has taken over, once that is sure."""
        z = (row[layout.POWER] - self._mean) * self._scale
        costs = self._costs(z).tolist()
        here, least = self._states.index(current), min(costs)
        if costs[here] - least <= _CLEARLY and z[here].max() < _FAR:
            self.votes, self.settling = 0, False
            return None
        # A fault spoils some bands of a state, by adding to them, and the state must still be recognised.
        fits = ((np.abs(z) < _FITS).sum(axis=1) >= layout.BANDS // 2) & ((z < -_FAR).sum(axis=1) <= layout.BANDS // 10)
        # An event can pass for a louder state in that way, so one that seldom comes must fit in all its bands.
        fits &= self._frequent | (self._level <= self._level[here]) | ((z * z).mean(axis=1) < _CLOSELY)
        others = [n for n, cost in enumerate(costs) if fits[n] and cost < costs[here] - _CLEARLY]
        # A machine that spins up is louder than the state before it, and nowhere louder than the one to come.
        self.settling = bool(others or ((z > _FAR).sum(axis=1) < min((z[here] > _FAR).sum() // 2, 8)).any())
        self.votes = self.votes + 1 if others else 0
        if self.votes < SURE_S:
            return None
        self.votes, least = 0, min(costs[n] for n in others)
        near = (self._states[n] for n in others if costs[n] <= least + _CLEARLY)
        return max(near, key=lambda known: known.last_heard)

    def _costs(self, z: Floats) -> Floats:
        """Negative log-likelihoods for each band, in which a band that is far off counts only so much."""
        costs: Floats = np.minimum(z * z, _FAR**2).dot(self._weights) + self._cost
        return costs
