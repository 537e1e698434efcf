"""The WAV and RF64 layout. libsndfile believes a header's sizes, which a pipe or a flat battery leaves wrong."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from soundpost.errors import SoundpostError

SIGNATURES = (b"RIFF", b"RF64", b"BW64")
MAX_METADATA_BYTES = 64 << 20
MOST_DESCRIBING_BYTES = 1 << 16
_BROADCAST_TIME = slice(320, 338)
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE


@dataclass(frozen=True)
class Encoding:
    tag: int
    channels: int
    rate: int
    sample_bytes: int

    @property
    def frame_bytes(self) -> int:
        return self.channels * self.sample_bytes

    @property
    def is_float(self) -> bool:
        return self.tag == _FLOAT

    @property
    def is_plain(self) -> bool:
        """Whether `decode` can read it."""
        return self.sample_bytes in {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}.get(self.tag, ())

    def decode(self, pieces: Iterator[bytes]) -> Iterator[NDArray[Any]]:
        """Blocks of shape (n, channels) from bytes cut anywhere. A last, partial frame is dropped."""
        rest = b""
        for piece in pieces:
            data = rest + piece
            whole = len(data) - len(data) % self.frame_bytes
            rest = data[whole:]
            if whole:
                yield self._values(data[:whole]).reshape(-1, self.channels)

    def _values(self, data: bytes) -> NDArray[Any]:
        if self.sample_bytes == 1:
            return (np.frombuffer(data, np.uint8) ^ 0x80).view(np.int8)
        if self.sample_bytes == 3:  # Each is read with the byte before it, which is then cleared.
            words: NDArray[np.int32] = np.ndarray(len(data) // 3, "<i4", b"\0" + data, strides=3)
            return words & np.int32(~0xFF)
        return np.frombuffer(data, f"<{'f' if self.is_float else 'i'}{self.sample_bytes}")


@dataclass(frozen=True)
class Header:
    """Its sizes are the writer's claims."""

    encoding: Encoding
    data_start: int
    data_bytes: int
    total_bytes: int
    metadata: bytes
    """The chunks in which recorders describe a recording."""

    @property
    def is_open_ended(self) -> bool:
        """Writers that cannot know the length put 0, or a size near 2 or 4 GB."""
        return self.data_bytes == 0 or any(0 <= limit - self.data_bytes <= 1 << 16 for limit in (1 << 31, 1 << 32))


def is_wav(start: bytes) -> bool:
    return start[:4] in SIGNATURES and start[8:12] == b"WAVE"


def is_chunk_name(name: bytes) -> bool:
    return len(name) == 4 and all(0x20 <= byte < 0x7F for byte in name)


def read_fully(file: IO[bytes], size: int) -> bytes:
    """Fewer than `size` bytes only at the end. An unbuffered pipe may give fewer at any time."""
    data = bytearray()
    while len(data) < size and (piece := file.read(size - len(data))):
        data += piece
    return bytes(data)


def read_header(file: IO[bytes], start: bytes, name: str) -> Header:
    """Reads from the end of the first 12 bytes, `start`, to the first sample. It never seeks."""

    def take(size: int) -> bytes:
        data = read_fully(file, size)
        if len(data) < size:
            raise SoundpostError(f"{name}: cut short inside its WAV header, before any audio")
        return data

    total_bytes = int.from_bytes(start[4:8], "little") + 8
    position, encoding, long_size, metadata = 12, None, None, b""
    while True:
        chunk, size = struct.unpack("<4sI", take(8))
        position += 8
        if chunk == b"data":
            if encoding is None:
                raise SoundpostError(f"{name}: damaged WAV header: no format comes before the audio")
            return Header(encoding, position, size if long_size is None else long_size, total_bytes, metadata)
        if not is_chunk_name(chunk) or position + size > MAX_METADATA_BYTES:
            raise SoundpostError(f"{name}: damaged WAV header at byte {position - 8}")
        body = take(size + size % 2)
        position += len(body)
        if chunk == b"fmt " and size >= 16:
            encoding = _encoding(body, name)
        elif chunk == b"ds64" and size >= 16:
            total_bytes, long_size = struct.unpack_from("<QQ", body)
            total_bytes += 8
        elif len(metadata) < MOST_DESCRIBING_BYTES:
            metadata += describing(chunk, body)


def describing(chunk: bytes, body: bytes) -> bytes:
    """The chunk's name and text, if it is one that describes the recording."""
    if chunk == b"bext":
        return b"\nOrigination=" + body[_BROADCAST_TIME]
    return b"\n" + chunk + b"\n" + body[:MOST_DESCRIBING_BYTES] if chunk in (b"LIST", b"guan", b"wamd") else b""


def _encoding(body: bytes, name: str) -> Encoding:
    tag, channels, rate, _, frame_bytes, bits = struct.unpack_from("<HHIIHH", body)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(body[24:26], "little")
    if not channels or not rate:
        raise SoundpostError(f"{name}: damaged WAV header: {channels} channels at {rate} Hz")
    sample_bytes = (bits + 7) // 8
    if tag == _PCM and bits == 24 and frame_bytes == 4 * channels:
        raise SoundpostError(
            f"{name}: 24-bit samples padded to 4 bytes, which writers align in two ways. "
            "With arecord, use -f S24_3LE or -f S32_LE instead of S24_LE"
        )
    return Encoding(tag, channels, rate, sample_bytes)


def chunks(file: IO[bytes], position: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and size of each chunk from `position`, for as long as they are whole."""
    while position + 8 <= end:
        file.seek(position)
        start = file.read(9)
        if start[0] == 0:  # The pad after a chunk of odd size, which some writers leave out.
            start, position = start[1:], position + 1
        size = int.from_bytes(start[4:8], "little")
        if not is_chunk_name(start[:4]) or position + 8 + size > end:
            return
        yield start[:4], position + 8, size
        position += 8 + size
