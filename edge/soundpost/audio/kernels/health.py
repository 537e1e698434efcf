"""Marks a chunk that no working microphone in a room would give."""

import numpy as np

from soundpost.audio.kernels.layout import CLIPPING, DEAD, FLAT, FLAT_SWING, STUCK
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import largest, load, offset, smallest, total, widen, zeros

_LEAST_SWING = 5
"""From peak to peak, noise of about -93 dBFS. The features take 16 bits, so they could hear nothing in less."""
RAIL = round(0.97 * 2**15)
_FRAMES = 50
"""Of 5 ms, in a chunk."""


@kernel
def extremes(samples: Memory, size: int, lanes: int) -> tuple[int, int]:
    """`lanes` is a constant, and no more than `size`."""
    low = high = load(samples, size - lanes, lanes)
    for n in range(0, size - lanes, lanes):
        values = load(samples, n, lanes)
        low, high = min(low, values), max(high, values)
    return smallest(low), largest(high)


@kernel
def _clips(samples: Memory, size: int) -> bool:
    """More than one sample in a hundred is at a rail."""
    counts = zeros(np.int32, 16)
    for n in range(0, size - 15, 16):
        values = widen(load(samples, n, 16))
        counts -= (values > RAIL) | (values < -RAIL)
    return bool(100 * total(counts) > size)


@kernel
def _flickers(samples: Memory, size: int, low: int, high: int) -> bool:
    """At most three values in all: a bit that flickers, however far it has been shifted up."""
    middle = low
    for n in range(size):
        if low < samples[n] < high and samples[n] != middle:
            if middle != low:
                return False
            middle = samples[n]
    return True


@kernel
def channel_mark(samples: Memory, size: int) -> int:
    low, high = extremes(samples, size, 32)
    peak = max(high, -low)
    if high - low < _LEAST_SWING:
        return DEAD if peak < 2 * _LEAST_SWING else STUCK
    if peak > RAIL and _clips(samples, size):
        return CLIPPING
    return STUCK if _flickers(samples, size, low, high) else 0


@kernel
def flat_mark(mono: Memory, size: int) -> int:
    frame = size // _FRAMES
    for n in range(size // frame):
        start = n * frame
        if abs(mono[start] - mono[start + frame // 2]) <= FLAT_SWING:  # Seldom so, and far cheaper to see.
            low, high = extremes(offset(mono, start), frame, 16)
            if high - low <= FLAT_SWING:
                return FLAT
    return 0
