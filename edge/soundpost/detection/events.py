"""From verdicts on seconds to events. Calling a second foreground and raising an alert are two decisions."""

import math
from collections import deque
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Quantile, spectrum
from soundpost.detection.learning import CLEAR
from soundpost.features import layout
from soundpost.results import EventEnd, EventStart
from soundpost.sounds.embedding import embed_seconds, pool
from soundpost.sounds.ignore import WAIT_S, IgnoreFilter, ScoredSecond
from soundpost.sounds.matcher import Matcher

PAUSE_S: Final = 4
"""The barks of one dog are one event."""
ALIKE, ALIKE_AT_ONCE = 0.9, 1.2
"""After a pause, a sound whose vector is this near to the open event's goes on with it, and any other is a new event.
The second is for a pause of one second, which most often lies within one sound."""
_COMPARED_S = 2
"""A sound's first second may hold only a scrap of it."""
SUMMARY_ROWS: Final = 8
ALERT_EVIDENCE: Final = 1.0
"""A second counts towards an alert by how far it exceeds CLEAR, and this much in all raises one."""
PAUSE_COST: Final = 0.5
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

    def add(self, second: ScoredSecond, *, shared: bool) -> None:
        self.end = second.t + 1
        self.evidence += 0 if second.ignored else second.log_odds - CLEAR
        self.sure |= self.evidence >= ALERT_EVIDENCE
        self.top_log_odds = max(self.top_log_odds, second.log_odds)
        if not (shared and self.seconds):
            self.seconds = sorted([*self.seconds, (int(second.row[layout.LEVEL]), second.t, second.row)])[
                -SUMMARY_ROWS:
            ]

    def resembles(self, later: "_Event") -> bool:
        own, other = (pool(embed_seconds(event.rows, spectrum(self.background))) for event in (self, later))
        return bool(np.linalg.norm(own - other) <= (ALIKE_AT_ONCE if later.start - self.end == 1 else ALIKE))

    @property
    def rows(self) -> Rows:
        return np.array([row for _, _, row in sorted(self.seconds, key=itemgetter(1))])

    @property
    def peak_dbfs(self) -> float:
        return self.seconds[-1][0] * _LEVEL_STEP

    @property
    def excess_db(self) -> float:
        return self.peak_dbfs - float(self.background[Quantile.LOW, layout.LEVEL])


class Novelty:
    """Remembers the spectra of the latest events, so that a new sound outranks a loud, familiar one."""

    def __init__(self) -> None:
        self._shapes = np.zeros((0, layout.BANDS), np.float32)

    def update(self, rows: Rows, background_db: Floats) -> float:
        """How unlike them this event is, in decibels that can be added to its level."""
        shape = np.maximum(layout.loudest_bands_db(rows) - background_db, 0)
        gaps = self._shapes - shape if len(self._shapes) else shape[None]
        nearest = np.sort(np.einsum("ij,ij->i", gaps, gaps))[:3].tolist()
        self._shapes = np.concatenate([self._shapes[1 - _REMEMBERED :], shape[None]])
        return 3 * sum(math.sqrt(squares / layout.BANDS) for squares in nearest) / len(nearest)


class EventTracker:
    def __init__(self, novelty: Novelty, *, within: float | None = None) -> None:
        """`within` is the start of the event that is the background of these."""
        self._novelty, self._within = novelty, within
        self._event: _Event | None = None
        self._after_pause: list[ScoredSecond] = []
        self._ignore = IgnoreFilter()
        self._matcher: Matcher | None = None
        self._shared: deque[int] = deque(maxlen=WAIT_S + _COMPARED_S)
        self.settling = False
        """While it is true, a new event waits to alert."""

    @property
    def open(self) -> EventStart | None:
        return self._event.alert if self._event else None

    @property
    def undecided(self) -> bool:
        """Whether a sound has come in a pause of the open event, and may yet end it."""
        return bool(self._after_pause)

    def switch(self, matcher: Matcher | None, *, ignores: bool) -> None:
        self._matcher, self._ignore.matcher = matcher, matcher if ignores else None

    def update(self, t: int, row: Rows, log_odds: float, background: Floats) -> list[EventStart | EventEnd]:
        """`background` is the running background's profile, and is read only if `log_odds` is over 0."""
        if log_odds <= 0 and self._event is None and self._ignore.is_idle:
            return []
        results: list[EventStart | EventEnd] = []
        for second in self._ignore.update(ScoredSecond(t, row, log_odds, background)):
            results += self._track(second)
        return results

    def share(self, t: int) -> None:
        """The coming second `t` also holds a sound within the open event, so it says nothing of that event's own."""
        self._shared.append(t)

    def retract(self, since: int, background: Floats) -> None:
        """That has been the background since then. Of an event that is waiting, only what stands over it is left."""
        event = self._event
        if event is None or event.alert or event.start < since:
            return
        least = (background[Quantile.HIGHEST, layout.LEVEL] + _OVER_SWITCH_DB) / _LEVEL_STEP
        event.seconds = [s for s in event.seconds if s[0] > least and s[1] >= event.start + _SWITCHING_S]
        if times := [t for _, t, _ in event.seconds]:
            event.start, event.end, event.background = min(times), max(times) + 1, background
        else:
            self._event = None

    def close(self) -> list[EventStart | EventEnd]:
        results = [r for second in self._ignore.flush() for r in self._track(second)]
        return results + self._decide() + self._end()

    def _track(self, second: ScoredSecond) -> list[EventStart | EventEnd]:
        event, clear = self._event, second.log_odds > CLEAR
        if clear and event and event.alert and second.t > event.end:
            self._after_pause.append(second)
            return self._decide() if len(self._after_pause) == _COMPARED_S else []
        return self._decide() + self._follow(second) if self._after_pause else self._follow(second)

    def _decide(self) -> list[EventStart | EventEnd]:
        """The sound after a pause is more of the open event, a new event, or too faint a scrap for either."""
        seconds, self._after_pause = self._after_pause, []
        results: list[EventStart | EventEnd] = []
        if seconds and self._event:
            later = _Event(seconds[0].t, seconds[0].background)
            for second in seconds:
                later.add(second, shared=False)
            if not self._event.resembles(later):
                results = self._end() if later.sure else []
                seconds = seconds if later.sure else [second._replace(log_odds=0) for second in seconds]
        return results + [result for second in seconds for result in self._follow(second)]

    def _follow(self, second: ScoredSecond) -> list[EventStart | EventEnd]:
        t, event = second.t, self._event
        # Once an event has alerted it runs its course, so that ignoring never splits one alert into several.
        if second.log_odds > CLEAR and (not second.ignored or (event and event.alert)):
            if event is None:
                event = self._event = _Event(t, second.background)
            event.add(second, shared=t in self._shared)
        elif event is None:
            return []
        else:
            event.evidence -= PAUSE_COST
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
            label=self._label(rows, background_db, ended=False),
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
            label=self._label(rows, alert.background_db, ended=True),
            unusualness=alert.unusualness,
            score=probability(event.top_log_odds),
            peak_dbfs=event.peak_dbfs,
            rows=rows,
            background_db=alert.background_db,
            within=self._within,
        )
        return [*late, end]

    def _label(self, rows: Rows, background_db: Floats, *, ended: bool) -> str | None:
        return self._matcher.name(rows, background_db, ended=ended).label if self._matcher else None
