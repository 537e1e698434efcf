"""The unit in which audio is checked and mended."""

from typing import Literal, NamedTuple, TypeAlias

from soundpost.arrays import Samples
from soundpost.audio.kernels.layout import DEAD, STUCK

Defect: TypeAlias = Literal["dead", "stuck", "clipping"]
Piece: TypeAlias = Samples | int
"""Audio, or the whole seconds of a gap. A gap of 0 only says that the audio has broken off."""


class AudioSecond(NamedTuple):
    samples: Samples
    marks: bytes
    """Of its chunks."""

    def share(self, marks: int) -> float:
        """Of its chunks that have any of these marks."""
        if not any(self.marks):
            return 0.0
        return sum(bool(mark & marks) for mark in self.marks) / len(self.marks)

    @property
    def is_silent(self) -> bool:
        return self.share(DEAD | STUCK) == 1
