"""AudioMoth's triggered recordings, named `...T.WAV`, which hold each quiet stretch as a count.

A count is a 512-byte block, aligned in the file: its 32 bits as samples of 1 or -1, lowest first, and then zeros. It
stands for that many blocks of silence.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np
from numpy.typing import NDArray

from soundpost.audio.input import BLOCK_VALUES
from soundpost.errors import SoundpostError

BLOCK_BYTES: Final = 512
_BLOCK, _BITS = BLOCK_BYTES // 2, 32
_LONGEST_S = 7 * 86_400


def expand(pieces: Iterator[NDArray[np.int16]], rate: int, name: str) -> Iterator[NDArray[np.int16]]:
    """Each piece, of shape (n, 1), begins on a block of the file, or is shorter than a block."""
    skipped = 0
    for piece in pieces:
        blocks = piece[: len(piece) - len(piece) % _BLOCK].reshape(-1, _BLOCK)
        likely = np.flatnonzero((np.abs(blocks[:, :_BITS]) == 1).all(axis=1))
        done = 0
        for n in likely[~blocks[likely, _BITS:].any(axis=1)].tolist():
            count = _BLOCK * int.from_bytes(np.packbits(blocks[n, :_BITS] > 0, bitorder="little").tobytes(), "little")
            if (skipped := skipped + count) > _LONGEST_S * rate:
                raise SoundpostError(f"{name}: damaged: its quiet stretches add up to more than a week")
            yield piece[done : n * _BLOCK]
            for filled in range(0, count, BLOCK_VALUES):
                yield np.zeros((min(BLOCK_VALUES, count - filled), 1), np.int16)
            done = (n + bool(count)) * _BLOCK
        yield piece[done:]
