"""The default method: a network judges each second against the running background, which learns all but events."""

from typing import Final, TypeAlias

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Quantile
from soundpost.detection.inputs import COUNTS, KNOWN_HIGHEST, QUANTILES, SECOND, WITHIN, Rank, quantile
from soundpost.detection.known import site_record
from soundpost.detection.learning import YOUNG_S, Learning
from soundpost.detection.network import Weights, network_record
from soundpost.detection.records import HISTORY_S, KERNELS, STATE
from soundpost.features import layout
from soundpost.features.layout import LEVEL, WIDTH
from soundpost.model.site import Site
from soundpost.native.library import load
from soundpost.native.memory import record

Verdict: TypeAlias = tuple[Rows, float]
"""A second, and its log-odds of foreground against background."""

LOUD_DB: Final = 12.0
"""Whatever the network says, a second is foreground if it is this far over three quarters of the running background,
and half as far over the loud moments of the model's."""
FULL_DBFS: Final = -6.0
"""So is one this loud, which clips or nearly does, whatever the background."""
_OVER_QUIET_DB = 9.0, 15.0
"""With no model, a first minute cannot show that a loud sound is usual here, even one that fills half of it.
How far it must be over the quietest tenth rises between these two, from a short clip to the end of that minute."""
_LOUD_LOG_ODDS = 6.0
_HIGH, _LOWEST = (int(quantile(rank, LEVEL)) for rank in (Rank.HIGH, Rank.LOWEST))


class Scorer:
    def __init__(self, site: Site | None, weights: Weights | None = None, *, within: bool = False) -> None:
        """`weights` are a model's. If `within`, the background is itself an event, whose ups and downs are none."""
        self.learning = Learning()
        self._state, self._within = record(STATE), within
        values = self._state["values"]
        values[WITHIN] = within * COUNTS
        self._values = values.data  # A memoryview gives single numbers several times as fast as numpy.
        self._quantiles = values[QUANTILES:][: len(Quantile) * SECOND].reshape(-1, SECOND)[:, :WIDTH]
        self._row = np.empty(WIDTH, np.int16)
        self._learn = load(KERNELS)["learn"].bind(self._state).brief
        self._owed: Rows | None = None
        self._loud: bool | None = None
        """Whether the latest second is foreground whatever the network says. None just after a `rebase`."""
        self.switch(site, weights)

    @property
    def inputs(self) -> Floats:
        """What the network saw of the latest second."""
        return self._state["inputs"]

    @property
    def profile(self) -> Floats:
        """Of the running background."""
        return layout.decode(self._quantiles)

    def switch(self, site: Site | None, weights: Weights | None = None) -> None:
        """Keeps the running background."""
        self._has_site = site is not None
        arrays = network_record(weights), site_record(site), self._state, self._row
        self._judge = load(KERNELS)["judge"].bind(*arrays).brief
        if learned := self.learning.learned:
            self.rebase(np.roll(self._state["history"][:learned, :WIDTH], -learned, axis=0))

    def rebase(self, rows: Rows) -> None:
        """Makes these rows the running background."""
        owed, self._owed, self._loud, self.learning = self._owed, None, None, Learning()
        self._state["learned"] = self._state["heard"] = 0
        for row in rows[-HISTORY_S:]:
            self._row[...] = row
            self._judge()
            self.learning.heard += 1
            self._catch_up()
        if owed is not None:
            self.update(owed)

    def update(self, row: Rows) -> list[Verdict]:
        """The verdict that this row completes, if any: each has the help of one later second."""
        self._row[...] = row
        log_odds, verdicts = self._judge(), []
        self.learning.heard += 1
        if self._loud is not None:  # Also across a gap, where the verdict itself has been flushed.
            self.learning.weigh(log_odds, self._loud)
        if self._owed is not None:
            verdicts = [(self._owed, max(log_odds, _LOUD_LOG_ODDS) if self._loud else log_odds)]
        self._owed, self._loud = row, self._is_loud()
        self._catch_up()
        return verdicts

    def flush(self) -> list[Verdict]:
        """The verdict still owed, since the audio stops here.

        What follows is heard as if spliced on. The network is trained to start afresh only with a new background, and
        would take a place's own sounds for events after every gap.
        """
        owed, self._owed = self._owed, None
        if owed is None:
            return []
        return [(owed, _LOUD_LOG_ODDS if self._loud else float(self._state["log_odds"][0]))]

    def _catch_up(self) -> None:
        while (second := self.learning.due()) is not None:
            self._learn(second)

    def _is_loud(self) -> bool:
        """Of the latest second."""
        values, learned = self._values, self.learning.learned
        level = values[LEVEL]
        if level > FULL_DBFS * COUNTS and not self._within:
            return True
        loud = level > values[_HIGH] + LOUD_DB * COUNTS
        if self._has_site:
            return loud and level > values[KNOWN_HIGHEST + LEVEL] + LOUD_DB / 2 * COUNTS
        if loud or learned > YOUNG_S or self._within:
            return loud
        first, last = _OVER_QUIET_DB
        return level > values[_LOWEST] + (first + (last - first) * learned / YOUNG_S) * COUNTS


def log_odds(rows: Rows, site: Site | None, background: Rows | None = None, weights: Weights | None = None) -> Floats:
    """Of each of these consecutive seconds, heard after `background`. Over 0 is foreground."""
    scorer = Scorer(site, weights)
    if background is not None:
        scorer.rebase(background)
    verdicts = [verdict for row in rows for verdict in scorer.update(row)] + scorer.flush()
    return np.array([odds for _, odds in verdicts])


def log_odds_among(rows: Rows) -> Floats:
    """Of each of these consecutive seconds against the rest of them, with no model.

    A second that is in the background would only find itself there. So whatever stands out when they are heard
    forwards or backwards is left out of it first.
    """
    suspect = (log_odds(rows, None) > 0) | (log_odds(rows[::-1], None)[::-1] > 0)
    near = np.convolve(suspect, np.ones(3))[1:-1] > 0
    return log_odds(rows, None, rows[~near])
