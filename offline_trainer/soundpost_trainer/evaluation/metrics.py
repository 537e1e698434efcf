"""A detector's results against a recording's labels."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from soundpost.arrays import Floats
from soundpost.results import EventEnd, Result, Second
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, Recording

TOLERANCE_S = 1.0
"""An alert and a label match if they come this near, since verdicts are whole seconds."""


@dataclass
class Share:
    right: int = 0
    total: int = 0

    def add(self, right: int, total: int) -> None:
        self.right += int(right)
        self.total += int(total)

    @property
    def ratio(self) -> float | None:
        return self.right / self.total if self.total else None


@dataclass
class SoundTally:
    seconds: Share = field(default_factory=Share)
    events: Share = field(default_factory=Share)


@dataclass
class Tally:
    """Sums over recordings. Unlabelled seconds, and alerts that lie mostly in them, count neither way."""

    foreground: SoundTally = field(default_factory=SoundTally)
    background: Share = field(default_factory=Share)
    by_name: dict[str, SoundTally] = field(default_factory=lambda: defaultdict(SoundTally))
    alerts: int = 0
    false_alerts: int = 0
    recordings: int = 0

    @property
    def false_alerts_per_hour(self) -> float | None:
        """Per hour of labelled background, the only time in which one can occur."""
        return self.false_alerts / self.background.total * 3600 if self.background.total else None

    def add(self, recording: Recording, results: Iterable[Result]) -> None:
        kinds = recording.kinds
        said = np.zeros(len(kinds), bool)
        alerts = []
        for result in results:
            if isinstance(result, Second):
                said[result.t] = result.foreground
            elif isinstance(result, EventEnd):
                alerts.append((result.start, result.end))
        self.recordings += 1
        self.background.add(np.sum(~said[kinds == BACKGROUND]), np.sum(kinds == BACKGROUND))
        self.foreground.seconds.add(np.sum(said[kinds == FOREGROUND]), np.sum(kinds == FOREGROUND))
        for name, flag in zip(recording.names, said, strict=True):
            if name:
                self.by_name[name].seconds.add(flag, 1)
        self._add_events(recording, np.reshape(alerts, (-1, 2)))

    def _add_events(self, recording: Recording, alerts: Floats) -> None:
        """`alerts` has a start and an end in each row. They may nest and overlap."""
        matched = np.zeros(len(alerts), bool)
        for label in recording.labels or []:
            if label.is_background or label.start >= len(recording.kinds):
                continue
            near = (alerts[:, 1] > label.start - TOLERANCE_S) & (alerts[:, 0] < label.end + TOLERANCE_S)
            matched |= near
            self.foreground.events.add(bool(near.any()), 1)
            if label.name:
                self.by_name[label.name].events.add(bool(near.any()), 1)
        self.alerts += len(alerts)
        for start, end in alerts[~matched]:
            known = recording.kinds[int(start) : math.ceil(end)] == BACKGROUND
            self.false_alerts += bool(2 * known.sum() >= len(known))
