"""Runs a pipeline over consecutive files, and gives each result back to the file that it came from."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from soundpost.batch.reading import Closed, Opened, Piece, Source
from soundpost.batch.recorders import SEAMLESS_S, gap_s
from soundpost.batch.rows import Break, Padding
from soundpost.pipeline import Pipeline
from soundpost.results import Drift, DriftEnd, EventEnd, EventStart, Evidence, Result, Second

_LATEST_ALERT_S = 120
"""Far longer than any event takes to be announced."""


@dataclass(eq=False)
class Part:
    """One file's place in a stream."""

    source: Source
    first: int
    """The pipeline's time at its start."""
    started: datetime | None = None
    seconds: int = 0
    """Its rows, of which the last may be for a partial second."""
    padded_from_s: float = math.inf
    """Where its audio ends, if that is within a second."""
    closed: Closed | None = None

    def clock(self, t: float) -> datetime | None:
        """The clock's time, `t` seconds into the file."""
        return self.started + timedelta(seconds=t) if self.started else None

    def event_id(self, start: float) -> str:
        """Of the event that starts in this file at that time of the pipeline."""
        return f"{self.source.name}@{start - self.first:.10g}"


class FileResult(NamedTuple):
    """A result, still in the pipeline's time. An event belongs to the file in which it starts."""

    part: Part
    result: Result
    within: str | None = None
    """The id of the longer event that an event sounds within, which may have begun in an earlier file."""


class Settled(NamedTuple):
    """No more results will come for this file."""

    part: Part
    closed: Closed


class Timeline:
    """The pipeline counts only recorded seconds: a recorder that listens for 1 minute in 10 is judged by those minutes.

    Across a gap, the background and the drift state carry over, but no event does.
    """

    def __init__(self, pipeline: Pipeline, *, seconds: bool = True) -> None:
        """Without `seconds`, it leaves out the verdict on each."""
        self._pipeline, self._seconds = pipeline, seconds
        self._parts: list[Part] = []  # Those not yet settled.
        self._latest: Part | None = None
        self._judged = 0  # Results are complete up to this time, but for the open events.
        self._open_events: dict[float, str | None] = {}  # By start: the id of the event that each is within.

    def follow(self, pieces: Iterable[Piece]) -> Iterator[FileResult | Settled]:
        """The pipeline is idle between any two items, so its model may be switched there."""
        for piece in pieces:
            yield from self.update(piece)
        yield from self.finish()

    def update(self, piece: Piece) -> Iterator[FileResult | Settled]:
        if isinstance(piece, Opened):
            yield from self._open(piece)
        elif isinstance(piece, Closed):
            if self._latest is None or self._latest.closed:
                self._add(piece.source, None)
            self._parts[-1].closed = piece
            if piece.error:
                yield from self._place(self._pipeline.skip(0))
        elif isinstance(piece, Padding):
            self._parts[-1].padded_from_s = piece.duration_s
        elif isinstance(piece, Break):
            yield from self._place(self._pipeline.skip(0))
        else:
            self._parts[-1].seconds += len(piece)
            yield from self._place(self._pipeline.update_features(piece))
        if len(self._parts) > 1:
            yield from self._settle()

    def finish(self) -> Iterator[FileResult | Settled]:
        yield from self._place(self._pipeline.finish())
        yield from (Settled(part, part.closed) for part in self._parts if part.closed)

    def _open(self, opened: Opened) -> Iterator[FileResult]:
        before, gap = self._latest, None
        if before and before.closed:
            gap = gap_s(before.started, before.closed.duration_s, opened.started)
        if gap is not None and abs(gap) > SEAMLESS_S:
            yield from self._place(self._pipeline.skip(0))
        self._add(opened.source, opened.started)

    def _add(self, source: Source, started: datetime | None) -> None:
        self._latest = Part(source, self._latest.first + self._latest.seconds if self._latest else 0, started)
        self._parts.append(self._latest)

    def _place(self, results: list[Result]) -> Iterator[FileResult]:
        for result in results:
            if type(result) is Second and not self._seconds:
                self._judged = result.t
                continue
            within = None
            match result:
                case Second():
                    t: float = result.t
                    self._judged = result.t
                case EventStart():
                    t, outer = result.start, result.within
                    within = self._open_events[t] = None if outer is None else self._part_at(outer).event_id(outer)
                case EventEnd():
                    t, within = result.start, self._open_events.pop(result.start)
                case Drift() | DriftEnd():
                    t = result.t
                case Evidence():
                    t = self._judged
            yield FileResult(self._part_at(t), result, within)

    def _part_at(self, t: float) -> Part:
        index = max(bisect_right(self._parts, t, key=lambda part: part.first) - 1, 0)
        while index and not self._parts[index].seconds:
            index -= 1
        return self._parts[index]

    def _settle(self) -> Iterator[Settled]:
        horizon = min([self._judged - _LATEST_ALERT_S, *self._open_events])
        while len(self._parts) > 1 and self._parts[1].first <= horizon:
            part = self._parts.pop(0)
            assert part.closed
            yield Settled(part, part.closed)
