"""A whole stream by clock time, however long, in a fixed amount of memory."""

from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Floats
from soundpost.batch.recorders import gap_s
from soundpost.batch.timeline import Part
from soundpost.features import layout
from soundpost.features.rows import is_silent
from soundpost.results import Drift, EventEnd, Result, Second

_COLUMNS = 1_200


class Overview:
    """Each column covers `column_s` seconds from `began`. When they run out, that doubles.

    A file with no clock time is placed right after the one before it.
    """

    def __init__(self) -> None:
        self.title = ""
        self.began: datetime | None = None
        self.column_s = 1
        self.length_s = 0.0
        self.drifts: list[tuple[float, str]] = []
        self.states: dict[str, str] = {}
        """The words for each, by id, in the order in which they came."""
        self._sums = np.zeros((_COLUMNS, layout.BANDS), np.int64)
        self._heard, self._events, self._states = np.zeros((3, _COLUMNS), np.int64)
        self._offsets_s: dict[int, float] = {}  # From the pipeline's time to ours, by the first second of each file.

    def update(self, part: Part, result: Result) -> None:
        if part.first not in self._offsets_s:
            if not self._offsets_s:
                self.title, self.began = str(part.source.path.parent), part.started
            start_s = gap_s(self.began, 0, part.started)
            self._offsets_s[part.first] = (self.length_s if start_s is None else start_s) - part.first
        offset_s = self._offsets_s[part.first]
        if isinstance(result, Second):
            column = self._column(result.t + offset_s)
            if not is_silent(result.row):
                self._sums[column] += result.row[layout.POWER]
                self._heard[column] += 1
            if state := result.state:
                self.states.setdefault(state.id, state.name or f"state {state.id}")
                self._states[column] = 1 + list(self.states).index(state.id)
        elif isinstance(result, EventEnd):
            self._events[self._column(result.start + offset_s)] += 1
        elif isinstance(result, Drift):
            self.drifts.append((result.t + offset_s, result.label or result.change))

    def _column(self, t: float) -> int:
        self.length_s = max(self.length_s, t + 1)
        while self.length_s > _COLUMNS * self.column_s:
            self.column_s *= 2
            for values in self._sums, self._heard, self._events, self._states:
                join = np.maximum if values is self._states else np.add
                values[: _COLUMNS // 2] = join(values[0::2], values[1::2])
                values[_COLUMNS // 2 :] = 0
        return max(int(t // self.column_s), 0)

    def columns(self) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
        """Each column's band levels in dBFS or NaN, its state from 1 or 0, and how many events start in it.

        A recorder that listens on a schedule has each recording stand for the time until its next.
        """
        count = int(np.ceil(self.length_s / self.column_s))
        places, heard = np.arange(count), self._heard[:count] > 0
        steps = np.diff(places[heard])
        usual = np.median(steps[steps > 1]) if np.count_nonzero(steps > 1) >= 3 else 0
        latest = np.maximum.accumulate(np.where(heard, places, 0))
        source = np.where(places - latest <= 1.25 * usual, latest, places)
        with np.errstate(invalid="ignore"):
            levels_db = self._sums[source] * layout.STEP[layout.POWER] / self._heard[source, None]
        return levels_db, self._states[source], self._events[:count]
