"""A source's own blocks to one channel of int16, with a mark of each chunk's health. kernels/mixing.py says how."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Floats, Samples
from soundpost.audio.kernels.layout import CHUNKS_PER_S, MIXER, MODULE, MOST_CHANNELS, SHORTEST_CHUNK
from soundpost.errors import SoundpostError
from soundpost.native.library import load
from soundpost.native.memory import aligned_zeros

Frames: TypeAlias = NDArray[Any]
"""Shape (n, channels): signed integers that fill their type, or finite floats with full scale at 1."""
_NOTHING = np.empty(0, np.int16)


def as_floats(frames: Frames) -> Floats:
    if frames.dtype.kind != "i":
        return frames.astype(np.float32, copy=False)
    floats: Floats = np.multiply(frames, np.float32(2.0 ** (1 - 8 * frames.itemsize)), dtype=np.float32)
    return floats


def quantised(frames: Frames) -> Samples:
    if frames.dtype == np.int16:
        return np.ascontiguousarray(frames)
    samples = np.empty(frames.shape, np.int16)
    load(MODULE)["quantise"](np.ascontiguousarray(as_floats(frames)), frames.size, samples)
    return samples


class Gain:
    """Picks the channel, if one is named, and amplifies. A DC offset goes first, or it would use up the range."""

    def __init__(self, *, channel: int | None = None, gain_db: float = 0.0) -> None:
        self._channel = channel
        self._factor = 10 ** (gain_db / 20)
        self._offsets = np.zeros(MOST_CHANNELS + 1, np.int64)

    def update(self, chunks: Frames, size: int | None = None) -> Frames:
        """Whole chunks of `size` frames, or else one."""
        if self._channel is not None:
            if self._channel >= chunks.shape[1]:
                raise SoundpostError(
                    f"`microphone.channel` is {self._channel}, but the input has {chunks.shape[1]}, counted from 0"
                )
            chunks = chunks[:, self._channel, None]
        if (channels := chunks.shape[1]) > MOST_CHANNELS:
            raise SoundpostError(f"the input has {channels} channels, and the limit is {MOST_CHANNELS}")
        if self._factor <= 1:
            return chunks if self._factor == 1 else as_floats(chunks) * self._factor
        values, louder = np.ascontiguousarray(as_floats(chunks)), np.empty(chunks.shape, np.float32)
        size = size or max(len(chunks), 1)
        for start in range(0, len(chunks) - size + 1, size):
            load(MODULE)["amplify"](self._offsets, values[start:], size, channels, self._factor, louder[start:])
        return louder


class Mixer:
    """It works on fixed chunks, so its output does not depend on the blocks that it is given."""

    def __init__(self, rate: int, gain: Gain | None = None) -> None:
        self.chunk_size = rate // CHUNKS_PER_S
        if self.chunk_size < SHORTEST_CHUNK:
            raise ValueError(f"a chunk needs {SHORTEST_CHUNK} frames, not {self.chunk_size}")
        self._gain = gain or Gain()
        self._state: tuple[NDArray[np.void], Samples] | None = None
        self._rest: list[Frames] = []

    def update(self, block: Frames) -> tuple[Samples, bytes]:
        """The chunks that this block completes, and their marks."""
        size, parts = self.chunk_size, []
        if self._rest:
            lacking = size - sum(map(len, self._rest))
            self._rest.append(block[:lacking].copy())  # The caller may fill its block again.
            if len(block) < lacking:
                return _NOTHING, b""
            parts, block = [np.concatenate(self._rest)], block[lacking:]
        whole = len(block) // size * size
        parts += [block[:whole]] if whole else []
        self._rest = [block[whole:].copy()] if whole < len(block) else []
        return self._mix(parts)

    def finish(self) -> tuple[Samples, bytes]:
        """The last, partial chunk is judged with its mirror image, which is like it in every way."""
        if not self._rest:
            return _NOTHING, b""
        rest, self._rest = np.concatenate(self._rest), []
        mono, marks = self._mix([np.pad(rest, ((0, self.chunk_size - len(rest)), (0, 0)), "symmetric")])
        return mono[: len(rest)], marks

    def _mix(self, parts: list[Frames]) -> tuple[Samples, bytes]:
        size, mix, monos, marks = self.chunk_size, load(MODULE)["mix"], [], b""
        for part in parts:
            frames = quantised(self._gain.update(part, size))
            count, channels = frames.shape
            if self._state is None:
                self._state = np.zeros((), MIXER), aligned_zeros((size * channels,), np.int16)
            if channels > 1:
                mono = np.empty(count, np.int16)
            else:  # The caller may fill its block again, unless that is bytes.
                mono = frames[:, 0] if isinstance(_owner(frames), bytes) else frames[:, 0].copy()
            new = np.empty(count // size, np.uint8)
            mix(*self._state, size, channels, frames, len(new), mono, new)
            monos.append(mono)
            marks += new.tobytes()
        return monos[0] if len(monos) == 1 else np.concatenate([_NOTHING, *monos]), marks


def _owner(array: Any) -> object:
    while isinstance(array, np.ndarray) and array.base is not None:
        array = array.base
    return array
