"""A detector's results against a recording's labels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sized
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soundpost.arrays import Floats, checked
from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.labels import Label
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, mark_seconds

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

    def update(self, labels: Iterable[tuple[float, float, str]], foreground: ArrayLike, alerts: ArrayLike) -> None:
        """Adds one recording: its true events, a verdict on each of its seconds, and each alert's start and end.

        Alerts may nest and overlap.
        """
        said = checked(foreground, "foreground", None) > 0 if _holds_any(foreground) else np.zeros(0, bool)
        spans = checked(alerts, "alerts", None, 2) if _holds_any(alerts) else np.zeros((0, 2))
        try:
            events = sorted({Label(float(start), float(end), str(name or "")) for start, end, name in labels})
        except (TypeError, ValueError):
            raise SoundpostError("each label must be a start, an end and a name") from None
        if not all(0 <= start <= end < math.inf for start, end, *_ in [*events, *spans]):
            raise SoundpostError("each label and alert must start at 0 s or later, and must not end before it starts")
        kinds, names = mark_seconds(events, len(said))
        self.recordings += 1
        self.background.add(np.sum(~said[kinds == BACKGROUND]), np.sum(kinds == BACKGROUND))
        self.foreground.seconds.add(np.sum(said[kinds == FOREGROUND]), np.sum(kinds == FOREGROUND))
        for name, flag in zip(names, said, strict=True):
            if name:
                self.by_name[name].seconds.add(flag, 1)
        self._add_events(events, kinds, spans)

    def _add_events(self, labels: list[Label], kinds: NDArray[np.int8], alerts: Floats) -> None:
        matched = np.zeros(len(alerts), bool)
        for label in labels:
            if label.is_background or label.start >= len(kinds):
                continue
            near = (alerts[:, 1] > label.start - TOLERANCE_S) & (alerts[:, 0] < label.end + TOLERANCE_S)
            matched |= near
            self.foreground.events.add(bool(near.any()), 1)
            if label.name:
                self.by_name[label.name].events.add(bool(near.any()), 1)
        self.alerts += len(alerts)
        for start, end in alerts[~matched]:
            known = kinds[int(start) : math.ceil(end)] == BACKGROUND
            self.false_alerts += bool(2 * known.sum() >= len(known))


def _holds_any(values: ArrayLike) -> bool:
    return not isinstance(values, Sized) or len(values) > 0
