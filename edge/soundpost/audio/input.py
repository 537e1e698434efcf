"""What an open file or stream gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Samples
from soundpost.audio.convert import Converter
from soundpost.audio.kernels.layout import MOST_CHANNELS
from soundpost.errors import SoundpostError

LOWEST_RATE, HIGHEST_RATE = 4_000, 768_000
BLOCK_VALUES = 1 << 17
"""About as many as a block holds over all its channels."""
MEDIA_EXTRA = "the [media] extra. In Soundpost's source folder, run: pip install '.[media]'"
_LARGEST_VALUE = 2.0**32


def block_frames(rate: int, channels: int) -> int:
    """Whole seconds, or else quarters of one, which the mixer takes without a copy."""
    most = max(4 * BLOCK_VALUES // channels, 1)
    unit = next(unit for unit in (rate, rate // 4, 1) if 0 < unit <= most)
    return min(most // unit * unit, 16 * rate)


class UnknownFormatError(SoundpostError):
    """A decoder does not know the file's format. Another may."""


@dataclass
class AudioInput:
    """It can be read once, through either `checked` or `samples`."""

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
    may_be_triggered: bool = False
    """Then its silences are no fault."""

    def __post_init__(self) -> None:
        self._frames = 0
        if not LOWEST_RATE <= self.rate <= HIGHEST_RATE:
            raise SoundpostError(
                f"{self.name}: its sample rate of {self.rate:,} Hz is outside {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz"
            )
        if not 1 <= self.channels <= MOST_CHANNELS:
            raise SoundpostError(f"{self.name}: it has {self.channels:,} channels, and the limit is {MOST_CHANNELS}")

    def checked(self) -> Iterator[NDArray[Any]]:
        """The stored blocks, with floats as finite float32."""
        return map(self.check, self.stored)

    def samples(self) -> Iterator[Samples]:
        """The audio as the features take it, whatever its health. A block may be read-only."""
        converter = Converter(self.rate)
        yield from map(converter.update, self.checked())
        yield converter.finish()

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
