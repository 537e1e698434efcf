"""The default method: a network judges each second against the running background, which learns all but events."""

from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Q
from soundpost.detection.inputs import COUNTS, KNOWN_HIGHEST, QUANTILES, SECOND, WITHIN, Rank, quantile
from soundpost.detection.known import site_record
from soundpost.detection.network import Weights, network_record
from soundpost.detection.records import HISTORY_S, KERNELS, RECENT_S, STATE
from soundpost.detection.verdict import Verdict
from soundpost.features import layout
from soundpost.features.layout import LEVEL, WIDTH
from soundpost.model.site import Site
from soundpost.native.library import load
from soundpost.native.memory import record

KEPT_OUT: Final = 2.0
"""The log-odds from which a second is not learned, and nor is the rest of its sound. So a new sound stays new."""
YOUNG_DOUBT: Final = 10.0
GROWN_S: Final = 120
"""Until it has this many seconds, a background asks that much more, which a brief sound never gives: a place's own
sounds are all new once, and one that is kept out would alert for ever."""
TRUST: Final = 5
"""A background that was heard for n seconds gives way to a sound that has lasted this many times n without a pause.

That is 25 minutes at most. Without it, a recording that fades in would be one endless event.
"""
LOUD_DB: Final = 12.0
"""Whatever the network says, a second is foreground if it is this far over three quarters of the running background,
and half as far over the loud moments of the model's."""
FULL_DBFS: Final = -6.0
"""So is one this loud, which clips or nearly does, whatever the background."""
_YOUNG_S, _OVER_QUIET_DB = 60, (9.0, 15.0)
"""With no model, a first minute cannot show that a loud sound is usual here, even one that fills half of it.
How far it must be over the quietest tenth rises between these two, from a short clip to the end of that minute."""
_LOUD_LOG_ODDS = 6.0
_HIGH, _LOWEST = (int(quantile(rank, LEVEL)) for rank in (Rank.HIGH, Rank.LOWEST))


class Scorer:
    def __init__(self, site: Site | None, weights: Weights | None = None, *, within: bool = False) -> None:
        """`weights` are a model's. If `within`, the background is itself an event, whose ups and downs are none."""
        self._state = record(STATE)
        self._row, self._values = self._state["row"], self._state["values"].data
        self._log_odds = self._state["log_odds"].data
        self._values[WITHIN] = within * COUNTS
        self._learn = load(KERNELS)["learn"].bind(self._state)
        self._owed: Verdict | None = None
        self._loud = False
        """Whether the owed second is."""
        self.learned = 0
        self._restart()
        self.switch(site, weights)

    @property
    def inputs(self) -> Floats:
        """What the network saw of the latest second."""
        return self._state["inputs"]

    @property
    def profile(self) -> Floats:
        """Of the running background."""
        return layout.decode(self._state["values"][QUANTILES:][: len(Q) * SECOND].reshape(-1, SECOND)[:, :WIDTH])

    @property
    def keeps_out(self) -> bool:
        """Whether the second of the latest verdict will not be learned."""
        return self._kept_out == self._heard - 2

    def keep_out(self) -> None:
        """The second of the latest verdict is not to be learned, and nor is the rest of its sound."""
        self._kept_out = self._sure = self._heard - 2
        self._give_way_at = self._sure + TRUST * min(self.learned, HISTORY_S)

    def switch(self, site: Site | None, weights: Weights | None = None) -> None:
        """Keeps the running background."""
        self._has_site = site is not None
        self._judge = load(KERNELS)["judge"].bind(network_record(weights), site_record(site), self._state)
        if self.learned:
            self.rebase(np.roll(self._state["history"][: self.learned, :WIDTH], -self.learned, axis=0))

    def rebase(self, rows: Rows) -> None:
        """Makes these rows the running background."""
        self._state["learned"] = self.learned = 0
        self._restart()
        for row in rows[-HISTORY_S:]:
            self._hear(row)
            self._catch_up()
        if self._owed is not None:
            owed, self._owed = self._owed, None
            self.update(owed.row)

    def update(self, row: Rows) -> list[Verdict]:
        """The verdict that this row completes, if any: each has the help of one later second."""
        self._hear(row)
        owed, self._owed = self._owed, Verdict(row, self._log_odds[0])
        verdicts = []
        if owed is not None:
            log_odds = self._log_odds[1]
            self._weigh(log_odds)
            verdicts.append(Verdict(owed.row, max(log_odds, _LOUD_LOG_ODDS) if self._loud else log_odds))
        self._loud = self._is_loud()
        self._catch_up()
        return verdicts

    def flush(self) -> list[Verdict]:
        """The verdict still owed, since the audio stops here."""
        owed, self._owed = self._owed, None
        self._restart()
        return [] if owed is None else [Verdict(owed.row, _LOUD_LOG_ODDS) if self._loud else owed]

    def _restart(self) -> None:
        """The next second does not follow on from the last. Seconds are numbered from here."""
        self._state["heard"] = self._heard = self._decided = 0
        self._evidence = 0.0
        self._kept_out = self._sure = -RECENT_S - 1
        self._give_way_at = 0

    def _hear(self, row: Rows) -> None:
        self._row[:] = row
        self._judge()
        self._heard += 1

    def _weigh(self, log_odds: float) -> None:
        second = self._heard - 2
        goes_on = second - self._sure <= 2
        self._evidence = max(self._evidence + log_odds - KEPT_OUT, 0) if log_odds > 0 else 0
        sure = self._evidence > (YOUNG_DOUBT if self.learned < GROWN_S else 0)
        if sure or (goes_on and log_odds > 0) or (self._loud and (goes_on or self.learned > _YOUNG_S)):
            if not goes_on:
                self.keep_out()
            elif second < self._give_way_at:
                self._kept_out = second
            self._sure = second

    def _catch_up(self) -> None:
        """Learns the seconds that are due, but not those beside one that is kept out, which may hold scraps of it.

        A second waits for the verdicts on the next ones, except while there is hardly any background.
        """
        while self._heard - self._decided > min(RECENT_S - 1, self.learned // 2):
            if self._decided > self._kept_out + 1 or not self.learned:
                self._learn(self._decided)
                self.learned += 1
            self._decided += 1

    def _is_loud(self) -> bool:
        values = self._values
        level = values[LEVEL]
        if level > FULL_DBFS * COUNTS and not values[WITHIN]:
            return True
        loud = level > values[_HIGH] + LOUD_DB * COUNTS
        if self._has_site:
            return loud and level > values[KNOWN_HIGHEST + LEVEL] + LOUD_DB / 2 * COUNTS
        if loud or self.learned > _YOUNG_S or values[WITHIN]:
            return loud
        first, last = _OVER_QUIET_DB
        return level > values[_LOWEST] + (first + (last - first) * self.learned / _YOUNG_S) * COUNTS


def log_odds(rows: Rows, site: Site | None, background: Rows | None = None, weights: Weights | None = None) -> Floats:
    """Of each of these consecutive seconds, heard after `background`. Over 0 is foreground."""
    scorer = Scorer(site, weights)
    if background is not None:
        scorer.rebase(background)
    verdicts = [verdict for row in rows for verdict in scorer.update(row)] + scorer.flush()
    return np.array([verdict.log_odds for verdict in verdicts])


def log_odds_among(rows: Rows) -> Floats:
    """Of each of these consecutive seconds against the rest of them, with no model.

    A second that is in the background would only find itself there. So whatever stands out when they are heard
    forwards or backwards is left out of it first.
    """
    suspect = (log_odds(rows, None) > 0) | (log_odds(rows[::-1], None)[::-1] > 0)
    near = np.convolve(suspect, np.ones(3))[1:-1] > 0
    return log_odds(rows, None, rows[~near])
