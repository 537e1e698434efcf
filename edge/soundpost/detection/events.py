"""From verdicts on seconds to events. Calling a second foreground and raising an alert are two decisions."""

import math
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Q, spectrum
from soundpost.features import layout
from soundpost.results import EventEnd, EventStart
from soundpost.sounds.examples import Sounds
from soundpost.sounds.ignore import Heard, IgnoreFilter
from soundpost.sounds.matcher import Matcher

PAUSE_S: Final = 4
"""The barks of one dog are one event."""
SUMMARY_ROWS: Final = 8
CLEAR: Final = 1.5
"""The log-odds from which a second belongs to an event. A wrong second costs little, and a wrong alert much."""
SURE: Final = 1.0
"""A second counts towards an alert by how far it exceeds CLEAR, and this much in all raises one."""
DOUBT: Final = 0.5
"""What each second of a pause takes away again, so that scattered faint seconds never add up to an alert."""
SETTLING_S: Final = 8
"""The longest that an alert waits to see whether the place is only switching to another state."""
_REMEMBERED = 200


def probability(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


@dataclass
class _Event:
    start: int
    background: Floats
    """The running background's profile when it began."""
    end: int = 0
    evidence: float = 0.0
    top_log_odds: float = 0.0
    seconds: list[tuple[int, int, Rows]] = field(default_factory=list)
    """The loudest ones: level, time and row."""
    alert: EventStart | None = None

    @property
    def rows(self) -> Rows:
        return np.array([row for _, _, row in sorted(self.seconds, key=lambda second: second[1])])

    @property
    def peak_dbfs(self) -> float:
        return float(max(level for level, _, _ in self.seconds) * layout.STEP[layout.LEVEL])

    @property
    def excess_db(self) -> float:
        return self.peak_dbfs - float(self.background[Q.LOW, layout.LEVEL])


class EventTracker:
    def __init__(self, sounds: Sounds | None = None) -> None:
        self._event: _Event | None = None
        self._shapes = np.zeros((0, layout.BANDS), np.float32)
        self._ignore = IgnoreFilter()
        self.settling = False
        self.switch(sounds)

    def switch(self, sounds: Sounds | None) -> None:
        self._namer = Matcher(sounds) if sounds else None
        self._ignore.matcher = self._namer if sounds and sounds.ignored else None

    def update(self, t: int, row: Rows, log_odds: float, background: Floats) -> list[EventStart | EventEnd]:
        return [r for second in self._ignore.update(Heard(t, row, log_odds, background)) for r in self._track(second)]

    def retract(self, since: int) -> None:
        """Drops an event that began then or later, unless it has alerted."""
        if self._event and not self._event.alert and self._event.start >= since:
            self._event = None

    def close(self) -> list[EventStart | EventEnd]:
        return [r for second in self._ignore.flush() for r in self._track(second)] + self._end()

    def _track(self, second: Heard) -> list[EventStart | EventEnd]:
        (t, row, log_odds, background, ignored), event = second, self._event
        # Once an event has alerted it runs its course, so that ignoring never splits one alert into several.
        if log_odds <= CLEAR or (ignored and not (event and event.alert)):
            if event is None:
                return []
            event.evidence -= DOUBT
            over = t - event.end >= PAUSE_S if event.alert else event.evidence <= 0 or t - event.end >= 2
            return self._end() if over else []
        if event is None:
            event = self._event = _Event(t, background.copy())
        event.end = t + 1
        event.evidence += log_odds - CLEAR
        event.top_log_odds = max(event.top_log_odds, log_odds)
        event.seconds = sorted([*event.seconds, (int(row[layout.LEVEL]), t, row)], key=lambda s: s[:2])[-SUMMARY_ROWS:]
        if event.alert or event.evidence < SURE or (self.settling and t - event.start < SETTLING_S):
            return []
        label = self._label(event)
        event.alert = EventStart(float(event.start), event.excess_db, label, event.excess_db + self._novelty_db(event))
        return [event.alert]

    def _end(self) -> list[EventStart | EventEnd]:
        event, self._event = self._event, None
        if event is None or event.alert is None:
            return []
        return [
            EventEnd(
                start=float(event.start),
                end=float(event.end),
                excess_db=event.excess_db,
                label=self._label(event),
                unusualness=event.alert.unusualness,
                score=probability(event.top_log_odds),
                peak_dbfs=event.peak_dbfs,
                rows=event.rows,
                background_db=spectrum(event.background),
            )
        ]

    def _label(self, event: _Event) -> str | None:
        return self._namer.name(event.rows, spectrum(event.background)).label if self._namer else None

    def _novelty_db(self, event: _Event) -> float:
        """How unlike the latest events its spectrum is, weighted so that a new sound outranks a loud, familiar one."""
        shape = np.maximum(layout.decode(event.rows)[:, layout.POWER].max(axis=0) - spectrum(event.background), 0)
        nearest = np.sort(np.sqrt(((self._shapes - shape) ** 2).mean(axis=1)))[:3]
        self._shapes = np.vstack([self._shapes[1 - _REMEMBERED :], shape])
        return 3 * float(nearest.mean() if nearest.size else np.sqrt((shape**2).mean()))
