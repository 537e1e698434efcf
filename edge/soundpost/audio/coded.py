"""FLAC, Ogg, MP3 and the rest of what libsndfile decodes, with guards where it would stop early without a word."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import soundfile
from numpy.typing import NDArray

from soundpost.audio.floats import within_full_scale
from soundpost.audio.input import AudioInput, UnknownFormatError, block_frames
from soundpost.errors import SoundpostError

_JOINED = "more audio is joined to its end, and only the first part was read. Convert it to one WAV or FLAC file"
_UNKNOWN_FRAMES = 1 << 62
_LONGEST_OGG_PAGE = 65_307
_OGG_LAST_PAGE = 4
_LONGEST_MP3_TAIL = 4096


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read if it can. That garbles MP3, and fails on FLAC of unknown length."""

    def seekable(self) -> bool:
        return False


@contextmanager
def open_coded(file: IO[bytes], path: Path, name: str, metadata: bytes) -> Iterator[AudioInput]:
    with ExitStack() as stack:
        sound, pipe = stack.enter_context(_open(path, name)), None
        if sound.format == "MP3" and os.name == "posix":
            # In a file with no length tag, libsndfile guesses the length from the first frame and stops there.
            piped = stack.enter_context(_piped(file))
            with suppress(soundfile.SoundFileError):
                sound, pipe = stack.enter_context(_Sequential(os.dup(piped.fileno()))), piped
        duration_s = sound.frames / sound.samplerate if sound.frames < _UNKNOWN_FRAMES else None
        warnings: list[str] = []

        def stored() -> Iterator[NDArray[Any]]:
            blocks = _blocks(sound, name, warnings, pipe)
            if sound.subtype in ("FLOAT", "DOUBLE"):
                survey = _blocks(stack.enter_context(_open(path, name)), name, [])
                blocks = within_full_scale(survey, blocks, warnings)
            yield from blocks
            if sound.format == "OGG":
                _check_ogg_end(file, name, warnings)
            if pipe and _holds_more(pipe):
                raise SoundpostError(f"{name}: {_JOINED}")

        yield AudioInput(name, sound.samplerate, sound.channels, duration_s, stored(), warnings, metadata)


def _open(path: Path, name: str) -> _Sequential:
    try:
        return _Sequential(os.fsencode(path) if os.name == "posix" else path)
    except (soundfile.SoundFileError, TypeError) as error:  # TypeError: soundfile wants a rate for a .raw file.
        raise UnknownFormatError(f"{name}: {error}") from error


def _blocks(
    sound: _Sequential, name: str, warnings: list[str], pipe: IO[bytes] | None = None
) -> Iterator[NDArray[Any]]:
    frames, rate = 0, sound.samplerate
    # A block with a fault in it is lost whole, and many an MP3 ends inside a frame.
    size = min(block_frames(rate, sound.channels), rate // 4 if pipe else 4 * rate)
    try:
        while len(block := sound.read(size, "int16" if sound.subtype == "PCM_16" else "float32", always_2d=True)):
            frames += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        if not (frames and pipe and not pipe.read(1)):
            raise SoundpostError(f"{name}: damaged or cut short soon after {frames / rate:.0f} s") from error
        warnings.append(f"cut short after {frames / rate:.1f} s")
        return
    if not frames:
        raise SoundpostError(f"{name}: empty: it has a header but no audio")
    if frames + rate / 2 < sound.frames < _UNKNOWN_FRAMES:
        warnings.append(f"cut short or damaged: it gave {frames / rate:.1f} s of {sound.frames / rate:.1f} s")


@contextmanager
def _piped(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """An MP3 file as a pipe, from after its ID3 tag."""
    file.seek(0)
    tag = file.read(10)
    file.seek(10 + sum(byte << 7 * n for n, byte in enumerate(tag[:5:-1])) if tag.startswith(b"ID3") else 0)
    reading, writing = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            shutil.copyfileobj(file, pipe)

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        with os.fdopen(reading, "rb") as pipe:
            yield pipe
    finally:
        feeder.join()


def _holds_more(pipe: IO[bytes]) -> bool:
    """Whether more than a closing tag follows the length that an MP3 declared."""
    rest = pipe.read(_LONGEST_MP3_TAIL)
    return len(rest) == _LONGEST_MP3_TAIL and any(rest) and b"APETAGEX" not in rest


def _check_ogg_end(file: IO[bytes], name: str, warnings: list[str]) -> None:
    """The last page should close the stream that the first one opened."""
    file.seek(14)
    serial = file.read(4)
    file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_OGG_PAGE, 0))
    _, found, page = file.read().rpartition(b"OggS\0")
    whole = bool(found) and len(page) >= 13
    if whole and page[9:13] != serial:
        raise SoundpostError(f"{name}: {_JOINED}")
    if not (whole and page[0] & _OGG_LAST_PAGE):
        warnings.append("cut short: its last page is missing")
