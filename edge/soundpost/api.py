"""Soundpost from Python. `import soundpost` offers all of it."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soundpost.arrays import Floats
from soundpost.audio.floats import within_full_scale
from soundpost.audio.input import AudioInput, block_frames
from soundpost.audio.kernels.layout import MOST_CHANNELS
from soundpost.background.norm import in_db
from soundpost.batch.detections import Detected, DetectedDrift, DetectedEvent, DetectedSecond, describe
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import QuietProgress
from soundpost.batch.reading import AnyPath, Closed, Opened, Piece, Source, as_paths, find_sources
from soundpost.batch.recorders import as_streams
from soundpost.batch.rows import Break, RowMaker
from soundpost.batch.search import Finished, Search
from soundpost.batch.timeline import FileResult, Settled, Timeline
from soundpost.detection.detector import MethodName
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.blocks import blocks_of, rows_of
from soundpost.features.extractor import FeatureExtractor
from soundpost.features.layout import RATE
from soundpost.features.rows import is_silent
from soundpost.gmm.vectors import NEUTRAL
from soundpost.model import file as model_file
from soundpost.model.model import Model

_ARRAY = "samples"
"""What results and messages call audio that came from no file."""
_MOST_FLOAT = 64
"""Beyond this, floats are integer samples that were not scaled."""
_NOT_HEARD = (
    "the first samples are silent, stuck or clipped, and are not analysed. Check their scale: floats have full scale "
    "at 1, and integers fill their type, so 16-bit audio must be int16 and not int32"
)
_SAMPLES = Source(_ARRAY, Path(_ARRAY))


@dataclass(frozen=True)
class Detections:
    """What `detect` found, in the order in which the command prints it."""

    events: list[DetectedEvent] = field(default_factory=list)
    drifts: list[DetectedDrift] = field(default_factory=list)
    seconds: list[DetectedSecond] = field(default_factory=list)
    """Empty unless they were asked for."""
    errors: list[str] = field(default_factory=list)
    """Why some of several files could not be read."""


@dataclass(frozen=True)
class Extracted:
    """What the sensor computes from some audio, as floats."""

    rows: Floats
    """One for each whole second, shape (seconds, 152). `soundpost.features.layout` names the columns."""
    vectors: Floats
    """What the papers' mixtures see of each row, shape (seconds, 45), in about unit variance."""
    blocks: Floats
    """One for each ten seconds, for a `Norm`: shape (n, 704), in dB. `soundpost.features.blocks` names the columns."""


def extract(samples: ArrayLike, rate: float = RATE) -> Extracted:
    """The features of an array, which is given as for `detect`."""
    with _Array(_ARRAY, Path(_ARRAY), _frames(samples), _whole(rate)).open() as audio:
        extractor = FeatureExtractor()
        features = np.vstack([extractor.features(block) for block in audio.samples()])
    rows = rows_of(features)
    return Extracted(layout.decode(rows), NEUTRAL.vectors(rows), in_db(blocks_of(features)))


def load_model(path: AnyPath) -> Model:
    return model_file.load(Path(path))


def save_model(model: Model, path: AnyPath) -> None:
    model_file.save(model, Path(path))


def detect(
    audio: AnyPath | Iterable[AnyPath] | NDArray[Any],
    rate: float = RATE,
    *,
    model: Model | AnyPath | None = None,
    sensitivity: float = 0.5,
    method: MethodName = "default",
    continuous: bool = False,
    seconds: bool = False,
    tagger: AnyPath | None = None,
    jobs: int = 1,
) -> Detections:
    """Finds events and drift, as `soundpost detect` does, in files, folders or an array.

    An array has the shape (n,) or (n, channels) and `rate` samples a second: floats with full scale at 1, or integers
    that fill their type. If nothing can be read, it raises SoundpostError. What else is wrong comes as a warning.
    """
    progress, found, read = QuietProgress(), Detections(), 0
    if isinstance(audio, np.ndarray):
        sources: list[Source] = [_Array(_ARRAY, Path(_ARRAY), _frames(audio), _whole(rate))]
    else:
        sources = find_sources(_paths(audio), progress)
    tagging = None
    if tagger is not None:
        from soundpost.tagger.process import try_tagger
        from soundpost.tagger.settings import TaggerConfig
        from soundpost.tagger.yamnet import tagger_path

        try_tagger(tagging := TaggerConfig(model=tagger_path(Path(tagger)).absolute()))
    search = Search(_loaded(model), method, sensitivity, seconds, tagger=tagging)
    streams = as_streams(sources, continuous=continuous)
    with closing(search.run(streams, Workers(jobs), progress)) as items:
        for item in items:
            match item:
                case DetectedEvent():
                    found.events.append(item)
                case DetectedDrift():
                    found.drifts.append(item)
                case DetectedSecond():
                    found.seconds.append(item)
                case Finished():
                    item.closed.report(progress)
                    read += not item.closed.error
    if progress.causes and not read:
        raise SoundpostError("\n".join(progress.causes))
    for cause in progress.causes:
        found.errors.append(cause)
        warnings.warn(cause, stacklevel=2)
    return found


class Listener:
    """Finds events and drift in audio that comes block by block. The blocks' sizes change nothing.

    `started` is the clock's time at the first sample. The other arguments are those of `detect`.
    """

    def __init__(
        self,
        rate: float = RATE,
        channels: int = 1,
        *,
        model: Model | AnyPath | None = None,
        sensitivity: float = 0.5,
        method: MethodName = "default",
        seconds: bool = False,
        started: datetime | None = None,
    ) -> None:
        rate = _whole(rate)
        self._input = AudioInput(_ARRAY, rate, channels, None, iter(()))
        self._maker: RowMaker | None = RowMaker(rate)
        self._seconds, self._has_heard = seconds, False
        self._timeline = Timeline(Search(_loaded(model), method, sensitivity).pipeline())
        self._follow([Opened(_SAMPLES, started, None)])

    def update(self, block: ArrayLike) -> list[Detected]:
        """What this block completes. An event is given a few seconds after it has ended."""
        frames = _frames(block, self._input.channels)
        if self._maker is None:
            raise SoundpostError("this Listener has finished. Make a new one")
        if frames.dtype.kind == "f" and (peak := np.abs(self._input.check(frames)).max(initial=0)) > _MOST_FLOAT:
            raise SoundpostError(f"float samples must have full scale at 1, and these reach {peak:g}. Divide them")
        # A copy, since a sound card's library fills the same buffer again.
        pieces = list(self._maker.update(frames.astype(np.float32 if frames.dtype.kind == "f" else frames.dtype)))
        if pieces and not self._has_heard:
            self._has_heard = True
            if isinstance(pieces[0], Break) or is_silent(pieces[0]).all():
                warnings.warn(_NOT_HEARD, stacklevel=2)
        return self._follow(pieces)

    def finish(self) -> list[Detected]:
        """The audio ends here, and so does any event that is going on."""
        maker, self._maker = self._maker, None
        if maker is None:
            return []
        last = [*maker.finish(pad=True)]
        closed = Closed(_SAMPLES, maker.samples / RATE)
        return self._follow([*last, closed]) + self._described(self._timeline.finish())

    def _follow(self, pieces: Iterable[Piece]) -> list[Detected]:
        return self._described(item for piece in pieces for item in self._timeline.update(piece))

    def _described(self, items: Iterable[FileResult | Settled]) -> list[Detected]:
        found = (describe(item) for item in items if isinstance(item, FileResult))
        return [one for one in found if one and (self._seconds or not isinstance(one, DetectedSecond))]


@dataclass(frozen=True, eq=False)
class _Array(Source):
    frames: NDArray[Any]
    rate: int

    def open(self) -> AbstractContextManager[AudioInput]:
        count, channels = self.frames.shape
        step = block_frames(self.rate, channels)

        def blocks() -> Iterator[NDArray[Any]]:
            return (np.ascontiguousarray(self.frames[first : first + step]) for first in range(0, count, step))

        notes: list[str] = []
        stored = within_full_scale(blocks(), blocks(), notes) if self.frames.dtype.kind == "f" else blocks()
        return nullcontext(AudioInput(self.name, self.rate, channels, count / max(self.rate, 1), stored, notes))


def _paths(audio: AnyPath | Iterable[AnyPath]) -> list[Path]:
    try:
        return as_paths(audio)
    except TypeError:
        raise SoundpostError(
            "`audio` must be a path, a list of paths or a numpy array, with the rate as the next argument. "
            f"This {type(audio).__name__} is none of them"
        ) from None


def _whole(rate: float) -> int:
    """Some libraries give a rate as a float."""
    if not (isinstance(rate, Real) and float(rate).is_integer()):
        raise SoundpostError(f"the rate must be a whole number of samples a second, not {rate!r}")
    return int(rate)


def _frames(samples: ArrayLike, channels: int | None = None) -> NDArray[Any]:
    frames = np.asarray(samples)
    if frames.dtype.kind != "f" and frames.dtype not in (np.int16, np.int32):
        raise SoundpostError(f"samples must be floats, int16 or int32, not {frames.dtype}")
    shaped = frames[:, None] if frames.ndim == 1 else frames
    if shaped.ndim != 2 or not 1 <= shaped.shape[1] <= MOST_CHANNELS or channels not in (None, shaped.shape[1]):
        wanted = {None: "(n,) or (n, channels)", 1: "(n,) or (n, 1)"}.get(channels, f"(n, {channels})")
        raise SoundpostError(f"samples must have the shape {wanted}, not {frames.shape}")
    return shaped


def _loaded(model: Model | AnyPath | None) -> Model | None:
    return model if model is None or isinstance(model, Model) else load_model(model)
