"""Rows in, seconds and events out."""

from typing import Final, Literal, TypeAlias

from soundpost.arrays import Rows
from soundpost.detection.events import EventTracker, probability
from soundpost.detection.scorer import Scorer
from soundpost.detection.verdict import Verdict
from soundpost.features import layout
from soundpost.gmm.paper import CM, PSM
from soundpost.model.model import Model
from soundpost.results import EventEnd, EventStart, Second

MethodName: TypeAlias = Literal["default", "cm", "psm"]
Detection: TypeAlias = Second | EventStart | EventEnd

SENSITIVITY_RANGE: Final = 6.0
"""In log-odds, from sensitivity 0 to 1."""
BIAS: Final = -0.5
"""The network was trained on audio with far more events than most places have."""
_SURE = 20.0
_LEVEL_STEP = float(layout.STEP[layout.LEVEL])


class Detector:
    def __init__(self, model: Model | None, *, method: MethodName = "default", sensitivity: float = 0.5) -> None:
        self.sensitivity = sensitivity
        self._method = method
        self._scorer = Scorer(None)
        self._events = EventTracker()
        self._judged = 0
        self.switch(model)

    @property
    def holding(self) -> bool:
        return self._scorer.holding

    def switch(self, model: Model | None) -> None:
        """Keeps the open event and the running background."""
        site = model.site if model else None
        self._scorer.switch(site)
        self._events.switch(model.sounds if model else None)
        prior = site.prior if site else None
        self._paper = None if self._method == "default" else {"cm": CM, "psm": PSM}[self._method](prior)

    def rebase(self, rows: Rows, *, since_s: int = 0) -> None:
        """Makes these rows the running background, which they have been for the last `since_s` seconds."""
        self._scorer.rebase(rows)
        self._events.retract(self._judged - since_s)

    def update(self, row: Rows, *, settling: bool = False) -> list[Detection]:
        """While `settling`, the place may be switching to another known state, and a new event waits to alert."""
        self._events.settling = settling
        if self._paper is None:
            return self._settle(self._scorer.update(row))
        self._scorer.context.update(row)  # Events are described against the running background.
        return self._settle([Verdict(row, _SURE if self._paper.update(row) else -_SURE)])

    def mute(self, row: Rows) -> list[Detection]:
        """A second of digital silence. It is no background to learn, and what follows it is no event."""
        return self._settle([*self._scorer.flush(), Verdict(row, -100.0)])

    def skip(self, t: int) -> list[Detection]:
        """The audio stops here, and goes on at second `t`."""
        results = [*self._settle(self._scorer.flush()), *self._events.close()]
        self._judged = t
        return results

    def _settle(self, verdicts: list[Verdict]) -> list[Detection]:
        results: list[Detection] = []
        for row, log_odds in verdicts:
            log_odds += (self.sensitivity - 0.5) * SENSITIVITY_RANGE + BIAS
            level_dbfs = int(row[layout.LEVEL]) * _LEVEL_STEP
            results.append(Second(self._judged, log_odds > 0, probability(log_odds), level_dbfs, row))
            results += self._events.update(self._judged, row, log_odds, self._scorer.context.profile)
            self._judged += 1
        return results
