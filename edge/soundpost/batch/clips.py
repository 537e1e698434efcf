"""A whole recording as what scenes are judged by: its feature rows and, with a tagger, that model's scores."""

from collections.abc import Generator, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from soundpost.arrays import Floats, Rows, Samples
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Closed, Source
from soundpost.errors import SoundpostError
from soundpost.features.extractor import FeatureExtractor, extract
from soundpost.features.layout import RATE, WIDTH
from soundpost.features.rows import is_silent
from soundpost.scenes.mixtures import SEGMENT_S
from soundpost.tagger.model import TaggerModel

_LOUDEST_SILENCE = 2


class Clip(NamedTuple):
    closed: Closed
    rows: Rows
    """Without digital silence, so there may be none."""
    tags: Floats | None
    """The tagger's mean scores in each SEGMENT_S: (segments, classes)."""


def read_clips(
    sources: Sequence[Source], workers: Workers, progress: Progress, *, tagger: Path | None = None
) -> Generator[Clip, None, None]:
    """One for each source, in order. Its warnings and error have been reported."""
    try:
        with progress.over(len(sources)):
            for clip in workers.chain(partial(_read, tagger=tagger and tagger.absolute()), sources):
                clip.closed.report(progress)
                progress.next_file()
                yield clip
    finally:
        _loaded.cache_clear()


_loaded = lru_cache(maxsize=1)(TaggerModel)


def _read(source: Source, *, tagger: Path | None) -> Iterator[Clip]:
    model = _loaded(tagger) if tagger else None
    closed, extractor = Closed(source), FeatureExtractor()
    blocks, tags = [np.empty((0, WIDTH), np.int16)], []
    try:
        with source.open() as audio:
            closed.warnings = audio.warnings
            for samples in _segments(audio.samples()):
                closed.duration_s += len(samples) / RATE
                # A sound of under a second is repeated to fill one.
                rows = extract(np.resize(samples, RATE)) if closed.duration_s < 1 else extractor.update(samples)
                if len(rows := rows[~is_silent(rows)]) and int(samples.max()) - int(samples.min()) > _LOUDEST_SILENCE:
                    blocks.append(rows)
                    tags += [model.scores(samples).mean(axis=0)] if model else []
    except SoundpostError as error:
        closed.error = str(error)
    if not closed.error and len(blocks) == 1:
        closed.warnings.append("it is silent")
    yield Clip(closed, np.concatenate(blocks[:1] if closed.error else blocks), np.array(tags) if tags else None)


def _segments(blocks: Iterator[Samples]) -> Iterator[Samples]:
    held = np.empty(0, np.int16)
    for block in blocks:
        *whole, held = np.split(both := np.concatenate([held, block]), range(0, len(both) + 1, SEGMENT_S * RATE)[1:])
        yield from whole
    if len(held):
        yield held
