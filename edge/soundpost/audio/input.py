"""What an open file or stream gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Floats, Samples
from soundpost.audio.convert import Converter
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE

LOWEST_RATE, HIGHEST_RATE = 4_000, 768_000
MAX_CHANNELS = 256
BLOCK_VALUES = 1 << 17
"""The most that a block holds over all its channels, whatever the rate."""
MEDIA_EXTRA = "the [media] extra. In Soundpost's source folder, run: pip install '.[media]'"
_LARGEST_VALUE = 2.0**32


class UnknownFormatError(SoundpostError):
    """A decoder does not know the file's format. Another may."""


@dataclass
class AudioInput:
    """It can be read once, through `checked`, `blocks` or `samples`."""

    name: str
    rate: int
    channels: int
    duration_s: float | None
    stored: Iterator[NDArray[Any]]
    """Blocks of shape (n, channels): signed integers that fill their type, or floats with full scale at 1."""
    warnings: list[str] = field(default_factory=list)
    """What was wrong with the input without stopping it. Complete once it has been read."""
    metadata: bytes = b""
    """What the recorder wrote beside the audio, as it wrote it."""

    def __post_init__(self) -> None:
        self._frames = 0
        if not LOWEST_RATE <= self.rate <= HIGHEST_RATE:
            raise SoundpostError(
                f"{self.name}: its sample rate of {self.rate:,} Hz is outside {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz"
            )
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise SoundpostError(f"{self.name}: it has {self.channels:,} channels, and the limit is {MAX_CHANNELS}")

    def checked(self) -> Iterator[NDArray[Any]]:
        """The stored blocks, with floats as finite float32."""
        return map(self.check, self.stored)

    def blocks(self) -> Iterator[Floats]:
        """Finite float32 blocks of shape (n, channels), with full scale at 1."""
        return map(self.as_floats, self.stored)

    def samples(self) -> Iterator[Samples]:
        """The audio as the features take it. A block may be read-only."""
        first = next(self.stored, None)
        if first is None:
            return
        stored = chain([first], self.stored)
        if self.rate == RATE and self.channels == 1 and first.dtype == np.int16:
            yield from (block[:, 0] for block in stored)
            return
        converter = Converter(self.rate, self.channels)
        yield from map(converter.update, map(self.as_floats, stored))
        yield converter.finish()

    def as_floats(self, block: NDArray[Any]) -> Floats:
        block = self.check(block)
        if block.dtype.kind == "i":
            block = np.multiply(block, np.float32(2.0 ** (1 - 8 * block.itemsize)), dtype=np.float32)
        return block

    def check(self, block: NDArray[Any]) -> NDArray[Any]:
        """The next block, with floats as finite float32."""
        if block.dtype.kind == "f":
            usable = np.abs(block) <= _LARGEST_VALUE
            if not usable.all():
                at_s = (self._frames + int(usable.all(axis=1).argmin())) / self.rate
                raise SoundpostError(
                    f"{self.name}: damaged at {at_s:.2f} s, where a sample is NaN, infinite or absurdly large"
                )
            block = block.astype(np.float32, copy=False)
        self._frames += len(block)
        return block
