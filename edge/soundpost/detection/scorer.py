"""The default method: a network judges each second against its background."""

from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.detection.context import Context
from soundpost.detection.network import Network, shipped_weights
from soundpost.detection.verdict import Verdict
from soundpost.model.site import Site
from soundpost.sounds.lasting import Hold

LAG_S: Final = 1
_HELD_LOG_ODDS = 6.0


class Scorer:
    def __init__(self, site: Site | None) -> None:
        self.context = Context(site)
        self._network = Network(shipped_weights())
        self._hold = Hold(site) if site else None
        self._owed: list[Verdict] = []
        self._held: list[bool] = []

    @property
    def holding(self) -> bool:
        """Whether a taught sound is going on, which the running background must not learn."""
        return self._hold is not None and self._hold.on

    def switch(self, site: Site | None) -> None:
        self.context.switch(site)
        self._hold = Hold(site) if site else None

    def rebase(self, rows: Rows) -> None:
        """Makes these rows the running background."""
        if not self.holding:
            self.context.rebase(rows)
            self._network.reset()
            self._owed, self._held = [Verdict(v.row, -_HELD_LOG_ODDS) for v in self._owed], [False] * len(self._held)

    def update(self, row: Rows) -> list[Verdict]:
        """The verdict that this row completes, if any."""
        by_lag = self._network.update(self.context.update(row, learn=not self.holding)).tolist()
        rows = [*(verdict.row for verdict in self._owed), row]
        taught = self._hold is not None and self._hold.update(row, foreground=by_lag[0] > 0)
        # Two promises that do not rest on the network: a taught sound that lasts, and a very loud one, are foreground.
        held = [*self._held, taught or self.context.towers]
        revised = [
            Verdict(row, max(log_odds, _HELD_LOG_ODDS) if kept else log_odds)
            for row, kept, log_odds in zip(rows, held, by_lag[len(rows) - 1 :: -1], strict=True)
        ]
        self._owed, self._held = revised[-LAG_S:], held[-LAG_S:]
        return revised[:-LAG_S]

    def flush(self) -> list[Verdict]:
        """The verdicts still owed, since the audio stops here."""
        owed, self._owed, self._held = self._owed, [], []
        self._network.reset()
        self.context.interrupt()
        return owed


def log_odds(rows: Rows, site: Site | None, background: Rows | None = None) -> Floats:
    """Of each of these consecutive seconds, heard after `background`. Over 0 is foreground."""
    scorer = Scorer(site)
    if background is not None:
        scorer.rebase(background)
    verdicts = [verdict for row in rows for verdict in scorer.update(row)] + scorer.flush()
    return np.array([verdict.log_odds for verdict in verdicts])
