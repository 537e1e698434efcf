"""Fixed-point arithmetic that the kernels share."""

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Floats
from soundpost.features.layout import SILENCE_DB
from soundpost.native.kernel import kernel
from soundpost.native.lanes import Vector, bit_length

COUNTS_PER_DB = 128
"""Levels are Q7 decibels, as in a row."""
SILENCE = round(SILENCE_DB * COUNTS_PER_DB)

_MANTISSA_BITS = 10


def q15(values: Floats) -> NDArray[np.int32]:
    table: NDArray[np.int32] = np.rint(values * 2**15).astype(np.int32).ravel()
    return table


def reference(power: float) -> int:
    """The `zero` with which `decibels` reads 0 for this power."""
    return round(float(10 * np.log10(power) * 2**15))


_OCTAVE = round(10 * np.log10(2.0) * 2**27)
"""Q27 dB, so fine that its multiples round to Q15 as the true ones do."""
_MANTISSAS = q15(10 * np.log10(1 + (np.arange(2**_MANTISSA_BITS) + 0.5) / 2**_MANTISSA_BITS))


@kernel
def decibels(power: int, zero: int) -> int:
    """Q7 dB over `zero`, and never under SILENCE. The table errs by 0.0022 dB at most."""
    power |= 1
    octave = bit_length(power) - 1
    mantissa = ((power << (63 - octave)) >> (63 - _MANTISSA_BITS)) & (2**_MANTISSA_BITS - 1)
    level: int = (((octave * _OCTAVE + 2**11) >> 12) + _MANTISSAS[mantissa] - zero + 128) >> 8
    return max(level, SILENCE)


@kernel
def times_q15(value: Vector, factor: Vector) -> Vector:
    """value × factor / 2¹⁵, rounded. Taking the low 15 bits apart keeps both products within the lanes' width."""
    return (value >> 15) * factor + (((value & 0x7FFF) * factor + 0x4000) >> 15)


@kernel
def divide(numerator: int, denominator: int) -> int:
    """To the nearest."""
    return (numerator + denominator // 2) // denominator


@kernel
def deviation(count: int, total: int, squares: int, scale: int) -> int:
    """`scale` times the standard deviation of `count` numbers, from their sum and the sum of their squares."""
    square = (count * squares - total * total) * scale * scale
    root = 0
    for bit in range(bit_length(square) // 2, -1, -1):
        trial = root | (1 << bit)
        root = trial if trial * trial <= square else root
    return divide(root, count)
