"""Folds a train of clicks, such as rain on the sensor's housing, into one event.

A click is too brief for its timbre to be judged well, so the detector would report each as a sound of its own. From the
third in a row, the event stays open, and later clicks only prolong it. Any other sound, a taught one or a click that is
much louder still gets its own event.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats
from soundpost.features import layout
from soundpost.results import EventEnd, EventStart
from soundpost.sounds.embedding import embed_seconds, pool

CLICK_DB: Final = 7.5
"""How far a click's loudest tenth of a second stands over that second. It is 10 dB if all of it lies in one tenth."""
ALIKE: Final = 1.3
"""The distance in the embedding from a click to most of its train. Drops differ by where they land.

The nearest would not do: one odd member would then let in all that is like it, and the train would swallow anything."""
LOUDER_DB: Final = 10.0
"""A click that is this far over its train in three bands is another sound."""
ANNOUNCED: Final = 3
PAUSE_S, MOST_PAUSE_S = 20, 120
"""A train outlasts this pause for each of its clicks so far, up to the most."""
_REMEMBERED = 32
_A_WEIGHTS = 10 ** (layout.BAND_WEIGHTING_DB / 10)

Event = EventStart | EventEnd


class _Click(NamedTuple):
    vector: Floats
    levels_db: Floats

    @classmethod
    def of(cls, event: Event) -> "_Click":
        return cls(pool(embed_seconds(event.rows, event.background_db)), layout.loudest_bands_db(event.rows))


@dataclass(slots=True, eq=False)
class _Train:
    clicks: int = 0
    heard: deque[_Click] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    until: float = 0.0
    """When it is over, unless another click comes."""
    sounding: set[float] = field(default_factory=set)
    """The starts of its clicks that have not ended."""
    start: float | None = None
    """Of the event that stays open."""
    end: EventEnd | None = None

    def takes(self, click: _Click) -> bool:
        vectors, levels = map(np.array, zip(*self.heard, strict=True))
        over = np.sort(click.levels_db - levels.max(axis=0))[-3:].mean()
        return bool(over <= LOUDER_DB and np.median(np.linalg.norm(vectors - click.vector, axis=1)) <= ALIKE)


class Trains:
    def __init__(self) -> None:
        self.trains: list[_Train] = []
        self._folded: dict[float, tuple[EventStart, float]] = {}
        """Each open click that was not announced, and the start of its train's event."""

    def update(self, event: Event) -> list[Event]:
        """What is to be reported of it now."""
        if event.within in self._folded:
            event = replace(event, within=self._folded[event.within][1])
        return self._start(event) if isinstance(event, EventStart) else self._end(event)

    def expire(self, t: float) -> list[EventEnd]:
        """The ends of the trains that are over by then."""
        over = [train for train in self.trains if train.until < t and not train.sounding]
        self.trains = [train for train in self.trains if train not in over]
        return [train.end for train in over if train.end]

    def _start(self, event: EventStart) -> list[Event]:
        if event.label or not _is_click(event):
            return [event]
        click = _Click.of(event)
        train = next((one for one in sorted(self.trains, key=lambda one: -one.clicks) if one.takes(click)), None)
        if train is None:
            self.trains.append(train := _Train())
        train.clicks += 1
        train.sounding.add(event.start)
        train.heard.append(click)
        if train.start is not None:
            self._folded[event.start] = event, train.start
            return []
        # An event within another must end before that one does.
        train.start = event.start if train.clicks >= ANNOUNCED and event.within is None else None
        return [event]

    def _end(self, event: EventEnd) -> list[Event]:
        train = next((one for one in self.trains if event.start in one.sounding), None)
        if train is None:
            return [event]
        train.sounding.remove(event.start)
        train.until = event.end + min(PAUSE_S * train.clicks, MOST_PAUSE_S)
        folded, click = self._folded.pop(event.start, None), _Click.of(event)
        if folded and (event.label or not train.takes(click)):  # Another sound followed on the click.
            return [replace(folded[0], excess_db=event.excess_db, label=event.label, rows=event.rows), event]
        train.heard.append(click)
        if event.start != train.start and not folded:
            return [event]
        assert train.start is not None
        loudest = max(event, train.end or event, key=lambda one: one.peak_dbfs)
        train.end = replace(loudest, start=train.start, end=event.end, within=None)
        return []


def _is_click(event: EventStart) -> bool:
    levels, background = layout.decode(event.rows), 10 ** (event.background_db / 10)
    peak, mean = (
        (np.maximum(10 ** (levels[:, part] / 10) - background, 0) @ _A_WEIGHTS).sum()
        for part in (layout.PEAK, layout.POWER)
    )
    return bool(peak > mean * 10 ** (CLICK_DB / 10))
