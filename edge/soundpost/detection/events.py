"""From verdicts on seconds to events. Calling a second foreground and raising an alert are two decisions."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Q, spectrum
from soundpost.features import layout
from soundpost.results import EventEnd, EventStart
from soundpost.sounds.ignore import WAIT_S, IgnoreFilter, ScoredSecond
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
_SWITCHING_S, _OVER_SWITCH_DB = 2, 6.0
"""A machine may start with a bang. Later, a second this far over its loud moments is another sound."""
_REMEMBERED = 200
_LEVEL_STEP = float(layout.STEP[layout.LEVEL])


def probability(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


@dataclass
class _Event:
    start: int
    background: Floats
    """The running background's profile when it began."""
    end: int = 0
    evidence: float = 0.0
    sure: bool = False
    top_log_odds: float = 0.0
    seconds: list[tuple[int, int, Rows]] = field(default_factory=list)
    """The loudest ones, quietest first: level, time and row."""
    alert: EventStart | None = None

    @property
    def rows(self) -> Rows:
        return np.array([row for _, _, row in sorted(self.seconds, key=lambda second: second[1])])

    @property
    def peak_dbfs(self) -> float:
        return self.seconds[-1][0] * _LEVEL_STEP

    @property
    def excess_db(self) -> float:
        return self.peak_dbfs - float(self.background[Q.LOW, layout.LEVEL])


class Novelty:
    """Remembers the spectra of the latest events, so that a new sound outranks a loud, familiar one."""

    def __init__(self) -> None:
        self._shapes = np.zeros((0, layout.BANDS), np.float32)

    def update(self, rows: Rows, background_db: Floats) -> float:
        """How unlike them this event is, in decibels that can be added to its level."""
        shape = np.maximum(layout.decode(rows)[:, layout.POWER].max(axis=0) - background_db, 0)
        nearest = np.sort(np.sqrt(((self._shapes - shape) ** 2).mean(axis=1)))[:3]
        self._shapes = np.vstack([self._shapes[1 - _REMEMBERED :], shape])
        return 3 * float(nearest.mean() if nearest.size else np.sqrt((shape**2).mean()))


class EventTracker:
    def __init__(self, novelty: Novelty, *, within: float | None = None) -> None:
        """`within` is the start of the event that is the background of these."""
        self._novelty, self._within = novelty, within
        self._event: _Event | None = None
        self._ignore = IgnoreFilter()
        self._matcher: Matcher | None = None
        self._shared: deque[int] = deque(maxlen=WAIT_S + 1)
        self.settling = False
        """While it is true, a new event waits to alert."""

    @property
    def open(self) -> EventStart | None:
        return self._event.alert if self._event else None

    def switch(self, matcher: Matcher | None, *, ignores: bool) -> None:
        self._matcher, self._ignore.matcher = matcher, matcher if ignores else None

    def update(self, t: int, row: Rows, log_odds: float, background: Floats) -> list[EventStart | EventEnd]:
        """`background` is the running background's profile, and is read only if `log_odds` is over 0."""
        return [
            r for second in self._ignore.update(ScoredSecond(t, row, log_odds, background)) for r in self._track(second)
        ]

    def share(self, t: int) -> None:
        """The coming second `t` also holds a sound within the open event, so it says nothing of that event's own."""
        self._shared.append(t)

    def retract(self, since: int, background: Floats) -> None:
        """That has been the background since then. Of an event that is waiting, only what stands over it is left."""
        event = self._event
        if event is None or event.alert or event.start < since:
            return
        least = (background[Q.HIGHEST, layout.LEVEL] + _OVER_SWITCH_DB) / _LEVEL_STEP
        event.seconds = [s for s in event.seconds if s[0] > least and s[1] >= event.start + _SWITCHING_S]
        if times := [t for _, t, _ in event.seconds]:
            event.start, event.end, event.background = min(times), max(times) + 1, background
        else:
            self._event = None

    def close(self) -> list[EventStart | EventEnd]:
        return [r for second in self._ignore.flush() for r in self._track(second)] + self._end()

    def _track(self, second: ScoredSecond) -> list[EventStart | EventEnd]:
        (t, row, log_odds, background, ignored), event = second, self._event
        # Once an event has alerted it runs its course, so that ignoring never splits one alert into several.
        if log_odds > CLEAR and (not ignored or (event and event.alert)):
            if event is None:
                event = self._event = _Event(t, background)
            event.end = t + 1
            event.evidence += log_odds - CLEAR
            event.sure |= event.evidence >= SURE
            event.top_log_odds = max(event.top_log_odds, log_odds)
            if t not in self._shared or not event.seconds:
                event.seconds = sorted([*event.seconds, (int(row[layout.LEVEL]), t, row)])[-SUMMARY_ROWS:]
        elif event is None:
            return []
        else:
            event.evidence -= DOUBT
            if t - event.end >= PAUSE_S if event.sure else event.evidence <= 0 or t - event.end >= 2:
                return self._end()
        if event.alert or not event.sure or (self.settling and t - event.start < SETTLING_S):
            return []
        return [self._alert(event)]

    def _alert(self, event: _Event) -> EventStart:
        rows, background_db = event.rows, spectrum(event.background)
        event.alert = EventStart(
            start=float(event.start),
            excess_db=event.excess_db,
            label=self._label(rows, background_db),
            unusualness=event.excess_db + self._novelty.update(rows, background_db),
            within=self._within,
            rows=rows,
            background_db=background_db,
        )
        return event.alert

    def _end(self) -> list[EventStart | EventEnd]:
        event, self._event = self._event, None
        if event is None or not event.sure:
            return []
        late = [] if event.alert else [self._alert(event)]
        alert, rows = event.alert or late[0], event.rows
        end = EventEnd(
            start=alert.start,
            end=float(event.end),
            excess_db=event.excess_db,
            label=alert.label if np.array_equal(rows, alert.rows) else self._label(rows, alert.background_db),
            unusualness=alert.unusualness,
            score=probability(event.top_log_odds),
            peak_dbfs=event.peak_dbfs,
            rows=rows,
            background_db=alert.background_db,
            within=self._within,
        )
        return [*late, end]

    def _label(self, rows: Rows, background_db: Floats) -> str | None:
        return self._matcher.name(rows, background_db).label if self._matcher else None
