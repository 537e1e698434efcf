"""Finds the events and drift in many recordings. It may run in a worker, so it saves nothing."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, get_args

from soundpost.batch.detections import Detected, DetectedDrift, DetectedEvent, describe
from soundpost.batch.jobs import Workers
from soundpost.batch.overview import Overview
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Closed, Opened, Piece, Source, read_rows, tracked
from soundpost.batch.reports import Change, Span, audacity_labels
from soundpost.batch.spectrogram import Scores
from soundpost.batch.timeline import Part, Settled, Timeline
from soundpost.detection.detector import MethodName
from soundpost.errors import SoundpostError
from soundpost.model.model import Model
from soundpost.native.library import load_all
from soundpost.pipeline import Pipeline
from soundpost.results import Second

if TYPE_CHECKING:
    from soundpost.batch.tagging import StreamTagger
    from soundpost.tagger.settings import TaggerConfig

_METHODS = get_args(MethodName)
_SHORT_S = 10
_READ_AHEAD = 128
_ENOUGH_STREAMS = 4
"""Workers that only make one pipeline's rows cannot keep more cores than this busy."""


class Finished(NamedTuple):
    """It follows all that was found in a file."""

    closed: Closed
    labels: bytes | None = None
    plot: bytes | None = None


Item: TypeAlias = Detected | Finished | Overview


@dataclass(frozen=True)
class Search:
    model: Model | None
    method: MethodName
    sensitivity: float
    seconds: bool = False
    labels: bool = False
    plot_format: str | None = None
    """For a picture of each file."""
    overview: bool = False
    """Whether an Overview follows each stream."""
    tagger: "TaggerConfig | None" = None

    def run(
        self, streams: Sequence[Sequence[Source]], workers: Workers, progress: Progress
    ) -> Generator[Item, None, None]:
        """Each stream has a pipeline of its own. The workers change nothing in what it gives, nor in the order."""
        sources = [source for stream in streams for source in stream]
        load_all()  # On a first run they compile side by side, and workers then inherit them.
        self.pipeline()  # A model that does not suit the method is refused before any work.
        with progress.over(len(sources)):
            if self._gives_workers_streams(streams, workers):
                with closing(workers.chain(self._of_sources, streams)) as items:
                    for item in items:
                        if isinstance(item, Finished):
                            progress.next_file()
                        yield item
            elif self.tagger:  # It needs the audio beside the pipeline.
                for stream in streams:
                    yield from self._of_sources(stream, progress)
            else:
                threads = 1 if workers.share(len(sources)) else workers.cores
                read = partial(read_rows, pad=True, spectrogram=bool(self.plot_format), threads=threads)
                with closing(workers.chain(read, sources)) as made:
                    pieces = tracked(made if self.plot_format else _read_ahead(made), progress)
                    for stream in streams:
                        yield from self._of_pieces(_next_files(pieces, len(stream)), alone=len(stream) == 1)

    def pipeline(self) -> Pipeline:
        if self.method not in _METHODS:
            raise SoundpostError(f"the method must be one of {', '.join(_METHODS)}, not {self.method!r}")
        return Pipeline(self.model, method=self.method, sensitivity=self.sensitivity)

    def _gives_workers_streams(self, streams: Sequence[Sequence[Source]], workers: Workers) -> bool:
        """Whether each worker runs whole pipelines. Otherwise they only make the rows, for a pipeline here."""
        if not workers.share(len(streams)):
            return False
        files = list(map(len, streams))
        if max(files) == 1 or self.tagger:
            return True
        # A stream's output comes back whole, and the longest stream sets the pace.
        bulky = self.seconds or self.plot_format
        return not bulky and sum(files) / max(files) >= 0.75 * min(workers.cores, _ENOUGH_STREAMS) > 1

    def _of_sources(self, sources: Sequence[Source], progress: Progress | None = None) -> Iterator[Item]:
        tagger = None
        if self.tagger:
            from soundpost.batch.tagging import StreamTagger

            tagger = StreamTagger(self.tagger, self.model.sounds if self.model else None)
        read = partial(read_rows, pad=True, spectrogram=bool(self.plot_format))
        pieces = (piece for source in sources for piece in (tagger.read(read, source) if tagger else read(source)))
        return self._of_pieces(
            tracked(pieces, progress) if progress else pieces, alone=len(sources) == 1, tagger=tagger
        )

    def _of_pieces(
        self, pieces: Iterable[Piece], *, alone: bool, tagger: "StreamTagger | None" = None
    ) -> Iterator[Item]:
        events: list[Span] = []  # In the pipeline's time.
        drifts: dict[Part, list[Change]] = defaultdict(list)
        scores: dict[Part, Scores] = defaultdict(Scores)
        overview = Overview() if self.overview else None
        seconds = bool(self.seconds or self.plot_format or overview or tagger)
        for item in Timeline(self.pipeline(), seconds=seconds).follow(pieces):
            part = item.part
            if isinstance(item, Settled):
                closed, last = item.closed, part.first + part.seconds
                if alone and not closed.error and 1 <= closed.duration_s < _SHORT_S:
                    closed.warnings.append(f"it is short: {closed.duration_s:.1f} s shows little of the background")
                if tagger:
                    yield from tagger.end_file(part, closed)
                own = [(max(a - part.first, 0), min(b, last) - part.first, name) for a, b, name in events if a < last]
                events = [event for event in events if event[1] > last]
                yield self._finish(closed, own, drifts.pop(part, []), scores.pop(part, None))
                continue
            item, tags = tagger.tag(item) if tagger else (item, None)
            if overview:
                overview.update(part, item.result)
            if isinstance(item.result, Second):
                if self.plot_format:
                    scores[part].add(item.result.score)
                if not self.seconds:
                    continue
            if found := describe(item, tags):
                if isinstance(found, DetectedEvent) and (self.labels or self.plot_format):
                    events.append((part.first + found.start, part.first + found.end, found.name))
                elif isinstance(found, DetectedDrift):
                    drifts[part].append((found.t, found.change))
                yield found
        if overview:
            yield overview

    def _finish(self, closed: Closed, events: list[Span], drifts: list[Change], scores: Scores | None) -> Finished:
        labels = plot = None
        if self.labels and not closed.error:
            labels = audacity_labels(events, drifts).encode()
        if self.plot_format and closed.spectrogram and scores and not closed.error:
            from soundpost.batch.plot import draw_recording

            plot = draw_recording(closed.source.name, closed.spectrogram, scores, events, drifts, self.plot_format)
        return Finished(replace(closed, spectrogram=None) if closed.spectrogram else closed, labels, plot)


def _read_ahead(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """So that the features and the detector do not keep evicting each other from the CPU's caches."""
    held: list[Piece] = []
    live = False
    for piece in pieces:
        held.append(piece)
        if isinstance(piece, Opened):
            live = piece.duration_s is None  # A pipe's results should not wait for later audio.
        if live or len(held) >= _READ_AHEAD:
            yield from held
            held = []
    yield from held


def _next_files(pieces: Iterator[Piece], files: int) -> Iterator[Piece]:
    while files:
        piece = next(pieces)
        files -= isinstance(piece, Closed)
        yield piece
