"""Tags the events of recordings, as a sensor would."""

import atexit
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from soundpost.arrays import Samples
from soundpost.batch.lines import Line
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Piece, Source, read_rows
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.results import EventEnd, Result
from soundpost.tagger.events import EventTagger
from soundpost.tagger.process import Scores, TaggerProcess
from soundpost.tagger.settings import TaggerConfig


def working_tagger(
    model: Path | None, labels: Path | None, rate_hz: int | None, progress: Progress
) -> TaggerConfig | None:
    """A broken one is reported, and detection goes on without it."""
    if model is None:
        if labels or rate_hz:
            raise SoundpostError("--tagger-labels and --tagger-rate need --tagger")
        return None
    config = TaggerConfig(model=model.absolute(), labels=labels and labels.absolute(), rate_hz=rate_hz)
    try:
        with closing(TaggerProcess(config)) as trial:
            trial.scores(np.zeros(RATE, np.int16))
    except SoundpostError as error:
        progress.error(f"{error}. Events get no tags")
        return None
    return config


@cache
def _process(config: TaggerConfig) -> TaggerProcess:
    """One for all the files that this process reads."""
    process = TaggerProcess(config)
    atexit.register(process.close)
    return process


class StreamTagger:
    """For the files of one pipeline, in order."""

    def __init__(self, config: TaggerConfig) -> None:
        self._process = _process(config)
        self._events = EventTagger(self._score, min_score=config.min_score)
        self._seconds = 0
        self._warnings: set[str] = set()

    def read(self, source: Source, *, spectrogram: bool) -> Iterator[Piece]:
        heard = self._seconds * RATE

        def hear(samples: Samples) -> None:
            nonlocal heard
            self._events.hear(heard / RATE, samples)
            heard += len(samples)

        for piece in read_rows(source, spectrogram=spectrogram, listener=hear):
            self._seconds += len(piece) if isinstance(piece, np.ndarray) else 0
            yield piece

    def update(self, result: Result) -> Line:
        """What the result's line gains."""
        tagged = self._events.update(result)
        if tagged and isinstance(result, EventEnd):
            return {"tags": [{"label": label, "score": score} for label, score in tagged.tags]}
        return {}

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = sorted(self._warnings), set()
        return warnings

    def _score(self, samples: Samples) -> Scores:
        try:
            return self._process.scores(samples)
        except SoundpostError as error:
            self._warnings.add(f"some events have no tags: {error}")
            raise
