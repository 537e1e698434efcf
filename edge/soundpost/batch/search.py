"""Finds the events and drift in many recordings. It may run in a worker, so it saves nothing."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from soundpost.batch.jobs import Workers
from soundpost.batch.lines import Change, Event, Line, audacity_labels, to_line
from soundpost.batch.plot import Scores, draw
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Closed, Piece, Source, read_rows, tracked
from soundpost.batch.tagging import StreamTagger
from soundpost.batch.timeline import Part, Settled, Timeline
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.results import Drift, EventEnd, Second
from soundpost.tagger.settings import TaggerConfig

_SHORT_S = 10


@dataclass(frozen=True)
class Finished:
    """It follows a file's last line."""

    closed: Closed
    labels: bytes | None = None
    plot: bytes | None = None


@dataclass(frozen=True)
class Search:
    model: Model | None
    method: Literal["default", "cm", "psm"]
    sensitivity: float
    seconds: bool = False
    labels: bool = False
    plot_format: str | None = None
    tagger: TaggerConfig | None = None

    def run(
        self, streams: Sequence[Sequence[Source]], workers: Workers, progress: Progress
    ) -> Generator[Line | Finished, None, None]:
        """Each stream has a pipeline of its own.

        Workers take whole files if all stand alone. Otherwise they make the rows, and the pipelines run here, in order.
        A tagger needs the audio beside the pipeline, so it leaves them no rows to make.
        """
        sources = [source for stream in streams for source in stream]
        self._pipeline()  # A model that does not suit the method is refused before any work.
        with progress.over(len(sources)):
            if len(sources) == len(streams) and workers.share(len(sources)):
                with closing(workers.chain(self._of_file, sources)) as items:
                    for item in items:
                        if isinstance(item, Finished):
                            progress.next_file()
                        yield item
                return
            if self.tagger:
                for stream in streams:
                    yield from self._of_sources(stream, progress)
                return
            with closing(workers.chain(partial(read_rows, spectrogram=bool(self.plot_format)), sources)) as read:
                pieces = tracked(read, progress)
                for stream in streams:
                    yield from self._of_stream(_next_files(pieces, len(stream)), alone=len(stream) == 1)

    def _pipeline(self) -> Pipeline:
        return Pipeline(self.model, method=self.method, sensitivity=self.sensitivity)

    def _of_file(self, source: Source) -> Iterator[Line | Finished]:
        return self._of_sources([source])

    def _of_sources(self, sources: Sequence[Source], progress: Progress | None = None) -> Iterator[Line | Finished]:
        tagger = StreamTagger(self.tagger) if self.tagger else None
        read = partial(tagger.read if tagger else read_rows, spectrogram=bool(self.plot_format))
        pieces = (piece for source in sources for piece in read(source))
        return self._of_stream(
            tracked(pieces, progress) if progress else pieces, alone=len(sources) == 1, tagger=tagger
        )

    def _of_stream(
        self, pieces: Iterable[Piece], *, alone: bool, tagger: StreamTagger | None = None
    ) -> Iterator[Line | Finished]:
        events: list[Event] = []
        drifts: dict[Part, list[Change]] = defaultdict(list)
        scores: dict[Part, Scores] = defaultdict(Scores)
        keep = self.labels or self.plot_format
        for item in Timeline(self._pipeline()).follow(pieces):
            part = item.part
            if isinstance(item, Settled):
                closed, last = item.closed, part.first + part.seconds
                if alone and not closed.error and 1 <= closed.duration_s < _SHORT_S:
                    closed.warnings.append(f"it is short: {closed.duration_s:.1f} s shows little of the background")
                if tagger:
                    closed.warnings += tagger.take_warnings()
                own = [(max(a - part.first, 0), min(b, last) - part.first, name) for a, b, name in events if a < last]
                events = [event for event in events if event[1] > last]
                yield self._finish(closed, own, drifts.pop(part, []), scores.pop(part, None))
                continue
            result = item.result
            tags = tagger.update(result) if tagger else {}
            if isinstance(result, Second):
                if self.plot_format:
                    scores[part].add(result.score)
                if not self.seconds:
                    continue
            elif keep and isinstance(result, EventEnd):
                events.append((result.start, result.end, result.label))
            elif keep and isinstance(result, Drift):
                drifts[part].append((result.t - part.first, result.change))
            if line := to_line(part, result, item.within):
                yield line | tags

    def _finish(
        self,
        closed: Closed,
        events: list[Event],
        drifts: list[Change],
        scores: Scores | None,
    ) -> Finished:
        labels = plot = None
        if self.labels and not closed.error:
            labels = audacity_labels(events, drifts).encode()
        if self.plot_format and closed.spectrogram and scores and not closed.error:
            plot = draw(closed.source.name, closed.spectrogram, scores, events, drifts, self.plot_format)
        return Finished(replace(closed, spectrogram=None), labels, plot)


def _next_files(pieces: Iterator[Piece], files: int) -> Iterator[Piece]:
    while files:
        piece = next(pieces)
        files -= isinstance(piece, Closed)
        yield piece
