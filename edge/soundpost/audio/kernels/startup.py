"""Tells how a sound card starts up, from the first second that it gives, in frames of FRAME samples."""

import math

import numpy as np

from soundpost.audio.kernels.layout import FADES_IN, FRAME, FRAMES
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import convert, largest, load, offset, scratch, smallest, total, widen, zeros

_FIFTH = FRAMES // 5
_PEAK_FRAMES, _THUMP_FRAMES, _THUMP_RATIO = 6, 120, 3


@kernel
def _measure(samples: Memory, swings: Memory, levels: Memory, treble: Memory) -> None:
    for frame in range(FRAMES):
        first = offset(samples, frame * FRAME)
        low = high = load(first, 0, 16)
        sums = squares = zeros(np.float32, 16)
        steps = zeros(np.int32, 16)
        for n in range(0, FRAME, 16):
            block = load(first, n, 16)
            low, high, values = min(low, block), max(high, block), convert(widen(block) - first[0], np.float32)
            sums, squares = sums + values, squares + values * values
            at = min(n, FRAME - 17)
            step = widen(load(first, at + 1, 16)) - widen(load(first, at, 16))
            steps += max(step, 0 - step)
        swings[frame], treble[frame] = largest(high) - smallest(low), total(steps)
        levels[frame] = math.sqrt(max(total(squares) / FRAME - (total(sums) / FRAME) ** 2, 0.0))


@kernel
def _rise_db(levels: Memory, before: int, after: int) -> float:
    """From one fifth of the second to another."""
    low, high = total(load(levels, before * _FIFTH, _FIFTH)), total(load(levels, after * _FIFTH, _FIFTH))
    return 20 * math.log10((high / _FIFTH + 0.1) / (low / _FIFTH + 0.1))


@kernel
def _fades_in(levels: Memory, treble: Memory, least_db: float) -> bool:
    """A gain that is turned up lifts all pitches, from the first moment. A sound that comes seldom does both."""
    for fifth in range(4):
        if _rise_db(levels, fifth, fifth + 1) <= 0.5:
            return False
    rise_db = _rise_db(levels, 0, 4)
    return rise_db > least_db and _rise_db(levels, 0, 1) > rise_db / 8 and _rise_db(treble, 0, 4) > rise_db * 2 / 3


@kernel
def _thump(sizes: Memory, first: int) -> int:
    """Where a pop is over with which audio begins: loudest at once, and far over the end of the second."""
    settled, loudest, after = first + (FRAMES - first) * _THUMP_FRAMES // FRAMES, 0, 0.0
    for frame in range(FRAMES):
        loudest = frame if sizes[frame] > sizes[loudest] else loudest
        after = max(after, sizes[frame] if frame >= settled else 0.0)
    return settled if loudest < first + _PEAK_FRAMES and sizes[loudest] > _THUMP_RATIO * after else 0


@kernel
def start_of(samples: Memory, first: int, fade_db: float) -> int:
    """FADES_IN if it does so by `fade_db`, or else how many frames a thump spoils. Sound begins in frame `first`."""
    swings, levels, treble = scratch(np.float32, FRAMES), scratch(np.float32, FRAMES), scratch(np.float32, FRAMES)
    _measure(samples, swings, levels, treble)
    if _fades_in(levels, treble, fade_db):
        return FADES_IN
    return max(_thump(swings, first), _thump(treble, first))
