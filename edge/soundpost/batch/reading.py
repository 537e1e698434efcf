"""A recording as feature rows, with what went wrong as data, so that it can come back from a worker."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeAlias

from soundpost.arrays import Rows
from soundpost.audio.files import find_audio, open_audio
from soundpost.audio.input import AudioInput
from soundpost.batch.clock import start_time
from soundpost.batch.progress import Progress
from soundpost.batch.rows import Break, Listen, Padding, RowMaker
from soundpost.batch.spectrogram import Spectrogram
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE

AnyPath: TypeAlias = str | os.PathLike[str]

_LONG_S = 120
"""A shorter file gains nothing from threads."""


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    """As the user gave it."""
    path: Path
    """Absolute, for workers elsewhere."""

    @classmethod
    def of(cls, name: str | Path) -> "Source":
        path = name if isinstance(name, Path) else Path("/dev/stdin" if name == "-" else name)
        return cls(str(name), path.absolute())

    def open(self) -> AbstractContextManager[AudioInput]:
        """Whatever goes wrong while it is read, such as a card's I/O error, raises SoundpostError."""
        return _opened(self)


@contextmanager
def _opened(source: Source) -> Iterator[AudioInput]:
    try:
        with open_audio(source.path, source.name) as audio:
            yield audio
    except OSError as error:
        raise SoundpostError(f"{source.name}: {error.strerror or error}") from error


class Opened(NamedTuple):
    source: Source
    started: datetime | None
    duration_s: float | None


@dataclass(slots=True)
class Closed:
    source: Source
    duration_s: float = 0.0
    """Of what was read."""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    spectrogram: Spectrogram | None = None

    def report(self, progress: Progress) -> None:
        for warning in self.warnings:
            progress.warn(f"{self.source.name}: {warning}")
        if self.error:
            progress.error(self.error)


Piece: TypeAlias = Opened | Rows | Break | Padding | Closed


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def find_sources(names: Iterable[str | Path], progress: Progress) -> list[Source]:
    """Files as they are named, and the audio in folders."""
    found: list[Source] = []
    for name in names:
        try:
            found += map(Source.of, find_audio([Path(name)]) if Path(name).is_dir() else [name])
        except SoundpostError as error:
            progress.error(str(error))
    return found


def read_rows(
    source: Source, *, spectrogram: bool = False, listener: Listen | None = None, threads: int = 1, pad: bool = False
) -> Iterator[Piece]:
    """`Opened` if it opens, then its rows, and always `Closed`. `listener` hears the audio before its rows.

    With `pad`, a last, partial second gets a row too. That suits detecting, but nothing should be trained on it.
    """
    closed, maker = Closed(source, spectrogram=Spectrogram() if spectrogram else None), None
    listeners = filter(None, [listener, closed.spectrogram.update if closed.spectrogram else None])
    try:
        with source.open() as audio:
            yield Opened(source, start_time(source.path, audio.metadata), audio.duration_s)
            closed.warnings = audio.warnings
            maker = RowMaker(audio.rate, *listeners, threads=threads if (audio.duration_s or 0) > _LONG_S else 1)
            for block in audio.checked():
                yield from maker.update(block)
    except SoundpostError as error:
        closed.error = str(error)
    if maker:
        yield from maker.finish(pad=pad)
        closed.duration_s = maker.samples / RATE
        if maker.clipped:
            closed.warnings.append(f"it clips without a break, so {maker.skipped_s:,} s of it were not judged")
        elif maker.skipped_s and maker.skipped_s >= int(closed.duration_s):
            closed.warnings.append("it is silent")
        elif maker.skipped_s and not audio.may_be_triggered:
            closed.warnings.append(
                f"{maker.skipped_s:,} s of it are silent or stuck on one value, or a fade-in, and were not judged"
            )
    if closed.duration_s < 1 and not closed.error:
        closed.warnings.append("it is too short to judge: under one second")
    yield closed


def tracked(pieces: Iterable[Piece], progress: Progress) -> Iterator[Piece]:
    """Moves the progress bar as the pieces pass."""
    seconds, duration_s = 0, None
    for piece in pieces:
        if isinstance(piece, Opened):
            seconds, duration_s = 0, piece.duration_s
        elif isinstance(piece, Closed):
            progress.next_file()
        elif duration_s and not isinstance(piece, Break | Padding):
            seconds += len(piece)
            progress.within_file(seconds / duration_s)
        yield piece
