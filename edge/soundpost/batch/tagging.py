"""Tags recordings, as a sensor would."""

import atexit
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from soundpost.arrays import Samples
from soundpost.batch.detections import DetectedTags, Tag
from soundpost.batch.reading import Closed, Piece, Source
from soundpost.batch.timeline import FileResult, Part
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.sounds.examples import Sounds
from soundpost.tagger.events import EventTagger, Stretch, renamed
from soundpost.tagger.process import Scores, TaggerProcess
from soundpost.tagger.settings import TaggerConfig


@cache
def _process(config: TaggerConfig) -> TaggerProcess:
    """One for all the files that this process reads."""
    process = TaggerProcess(config)
    atexit.register(process.close)
    return process


class StreamTagger:
    """For the files of one pipeline, in order."""

    def __init__(self, config: TaggerConfig, sounds: Sounds | None = None) -> None:
        self._sounds = sounds
        self._process, self._always = _process(config), config.mode == "always"
        self._events = EventTagger(self._score, min_score=config.min_score, always=self._always)
        self._seconds = 0
        self._stretches: list[Stretch] = []
        self._warnings: set[str] = set()

    def read(self, read_rows: Callable[..., Iterator[Piece]], source: Source) -> Iterator[Piece]:
        heard = self._seconds * RATE

        def hear(samples: Samples) -> None:
            nonlocal heard
            self._events.hear(heard / RATE, samples)
            heard += len(samples)

        for piece in read_rows(source, listener=hear):
            self._seconds += len(piece) if isinstance(piece, np.ndarray) else 0
            yield piece

    def tag(self, found: FileResult) -> tuple[FileResult, tuple[Tag, ...] | None]:
        """An event with the label that the tagger helps to give it, and its tags."""
        tagged = self._events.update(found.result)
        self._take_stretches()
        result = renamed(found.result, tagged, self._sounds, self._process.fingerprint)
        return found._replace(result=result), tagged and tuple(Tag(*tag) for tag in tagged.tags)

    def end_file(self, part: Part, closed: Closed) -> list[DetectedTags]:
        """What it heard in the whole file, if it always listens. Its own failures join the file's warnings."""
        last = part.first + part.seconds
        if last == self._seconds:
            self._events.finish()
            self._take_stretches()
        closed.warnings += sorted(self._warnings)
        self._warnings.clear()
        own = sorted(
            (start - part.first, end - part.first, tags) for start, end, tags in self._stretches if start < last
        )
        self._stretches = [stretch for stretch in self._stretches if stretch.start >= last]
        return [
            DetectedTags(part.source.name, start, end, tuple(Tag(*tag) for tag in tags), part.clock(start))
            for start, end, tags in own
        ]

    def _take_stretches(self) -> None:
        self._stretches += [stretch for stretch in self._events.take_stretches() if self._always and stretch.tags]

    def _score(self, samples: Samples) -> Scores:
        try:
            return self._process.scores(samples)
        except SoundpostError as error:
            self._warnings.add(f"some events have no tags: {error}")
            raise
