"""A signature against a norm, whose `terms` are its mean, spread, change and the direction of that: (4, SIZE)."""

import math

import numpy as np

from soundpost.background.signature import COUNTED, FALL, GAIN_DB, LEVELS, POWER, RECURRING, SIZE, STRENGTHS
from soundpost.features.layout import BANDS
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import largest, load, offset, scratch, store, total, where, zeros

TERMS = 4 * SIZE
_POWER, _LEVELS, _RECURRING = POWER.start, LEVELS.stop, RECURRING.start


@kernel
def remove_gain(change: Memory) -> None:
    """The gain is the median change of the bands' power."""
    powers, lower = load(change, _POWER, BANDS), zeros(np.int32, BANDS)
    for band in range(BANDS):
        lower -= powers > change[_POWER + band]
    gain = min(max(largest(where(lower > BANDS // 2, -GAIN_DB, powers)), -GAIN_DB), GAIN_DB)
    for n in range(0, _LEVELS, BANDS):
        store(change, n, load(change, n, BANDS) - gain)


@kernel
def write_deviations(terms: Memory, signature: Memory, z: Memory) -> None:
    mean, spread, change, direction = terms, offset(terms, SIZE), offset(terms, 2 * SIZE), offset(terms, 3 * SIZE)
    for n in range(SIZE):
        z[n] = signature[n] - mean[n]
    remove_gain(z)
    stronger = 0.0
    for n in range(SIZE):
        stronger += z[n] * direction[n]
    allowed = np.float32(min(max(1 + stronger, STRENGTHS[0]), STRENGTHS[1]) - 1)
    for n in range(SIZE):
        z[n] = (z[n] - allowed * change[n]) / spread[n]


@kernel
def _rms_of_largest(z: Memory, first: int, last: int, kept: Memory) -> float:
    """Of these columns and those that were `kept` before, largest first."""
    for n in range(first, last):
        size = max(z[n], z[n] * FALL[n])
        if size > kept[COUNTED - 1]:
            for rank in range(COUNTED):
                kept[rank], size = max(kept[rank], size), min(kept[rank], size)
    sizes = load(kept, 0, COUNTED)
    return math.sqrt(total(sizes * sizes) / COUNTED)


@kernel
def write_surprise(z: Memory, surprise: Memory) -> None:
    kept = scratch(np.float32, COUNTED)
    store(kept, 0, zeros(np.float32, COUNTED))
    _rms_of_largest(z, 0, _RECURRING, kept)
    surprise[0] = _rms_of_largest(z, _LEVELS, SIZE, kept)
    surprise[1] = _rms_of_largest(z, _RECURRING, _LEVELS, kept)
