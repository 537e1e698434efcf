"""Power spectra by an int32 FFT. Each lane holds another frame, so the butterflies need no shuffles."""

import numpy as np

from soundpost.features.kernels.fixed import q15, times_q15
from soundpost.features.layout import FFT_SIZE, FRAME
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import (
    LANES,
    Vector,
    bit_length,
    largest,
    load,
    offset,
    scratch,
    smallest,
    store,
    total,
    transpose,
    widen,
    zeros,
)

BATCH = LANES
"""Frames at a time."""
BINS = FFT_SIZE // 2
CENTRED_BITS = 21
"""A centred frame is scaled to at most this many bits, by its own block exponent."""

_HANN = np.sin(np.pi * np.arange(FRAME) / FRAME) ** 2
_WINDOW = q15(_HANN)
_COS = q15(np.cos(2 * np.pi * np.arange(FFT_SIZE) / FFT_SIZE))
_SIN = q15(np.sin(2 * np.pi * np.arange(FFT_SIZE) / FFT_SIZE))
_PLACE = np.arange(BINS, dtype=np.int32).reshape(4, 4, 4, 4).T.ravel()
"""Where the FFT leaves each bin: its base-4 digits, reversed."""
_POINT = 2 * BATCH
"""A complex point is BATCH real parts, then BATCH imaginary ones."""
_BATCH_SIZE = BATCH * FFT_SIZE

FULL_SCALE_POWER = 2.0**8 * 2**28 * FFT_SIZE * float(np.sum(_HANN**2))
"""What a full-scale sine's bins add up to: 2^52.5. No frame's add up to more than 8 times that."""


@kernel
def centre(samples: Memory, centred: Memory) -> int:
    """Removes a frame's mean, and scales it by 2^(14 - exponent) to CENTRED_BITS. Returns the block exponent."""
    low = high = load(samples, 0, 16)
    sums = zeros(np.int32, 16)
    for n in range(0, FRAME, 16):
        block = load(samples, n, 16)
        low, high = min(low, block), max(high, block)
        sums += widen(block)
    mean = (total(sums) << 14) // FRAME
    peak = max((largest(high) << 14) - mean, mean - (smallest(low) << 14))  # Under 2^30.
    exponent: int = max(bit_length(peak) - CENTRED_BITS, 0)
    for n in range(0, FRAME, 16):
        store(centred, n, ((widen(load(samples, n, 16)) << 14) - mean) >> exponent)
    return exponent


@kernel
def _rotate(real: Vector, imaginary: Vector, turn: int) -> tuple[Vector, Vector]:
    """Times exp(-2πi·turn/FFT_SIZE), split as in `times_q15`. The low products add up to under 2^30.5."""
    cos, sin = _COS[np.uint64(turn)], _SIN[np.uint64(turn)]
    real_high, real_low = real >> 15, real & 0x7FFF
    imaginary_high, imaginary_low = imaginary >> 15, imaginary & 0x7FFF
    return (
        real_high * cos + imaginary_high * sin + ((real_low * cos + imaginary_low * sin + 0x4000) >> 15),
        imaginary_high * cos - real_high * sin + ((imaginary_low * cos - real_low * sin + 0x4000) >> 15),
    )


@kernel
def _get(points: Memory, n: int) -> tuple[Vector, Vector]:
    return load(points, n * _POINT, BATCH), load(points, n * _POINT + BATCH, BATCH)


@kernel
def _put(points: Memory, n: int, real: Vector, imaginary: Vector, turn: int) -> None:
    if turn:
        real, imaginary = _rotate(real, imaginary, turn)
    store(points, n * _POINT, real)
    store(points, n * _POINT + BATCH, imaginary)


@kernel
def _fft(points: Memory) -> None:
    """BINS complex points in place, radix 4, unscaled. No point exceeds the window's sum, 240, times 2^21."""
    for stage in range(4):
        quarter = (BINS // 4) >> (2 * stage)
        for step in range(quarter):
            turn = step * 2 << (2 * stage)
            for group in range(1 << (2 * stage)):
                n = group * 4 * quarter + step
                ar, ai = _get(points, n)
                br, bi = _get(points, n + quarter)
                cr, ci = _get(points, n + 2 * quarter)
                dr, di = _get(points, n + 3 * quarter)
                ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
                br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
                _put(points, n, ar + br, ai + bi, 0)
                _put(points, n + quarter, cr + di, ci - dr, turn)
                _put(points, n + 2 * quarter, ar - br, ai - bi, 2 * turn)
                _put(points, n + 3 * quarter, cr - di, ci + dr, 3 * turn)


@kernel
def _power(real: Vector, imaginary: Vector, shift: Vector) -> Vector:
    real, imaginary = widen(real), widen(imaginary)
    return (real * real + imaginary * imaginary) >> shift


@kernel
def power_spectra(centred: Memory, exponents: Memory, power: Memory) -> None:
    """From int32 (BATCH, FRAME) to int64 (BINS, BATCH), Q8, on one scale again. Bin 0 is not written."""
    points = scratch(np.int32, _BATCH_SIZE)
    for first in range(0, FRAME, BATCH):  # Even samples become real parts, and odd ones imaginary.
        transpose(offset(centred, first), FRAME, offset(points, first * BATCH), BATCH, BATCH)
        for n in range(first, first + BATCH):
            store(points, n * BATCH, times_q15(load(points, n * BATCH, BATCH), _WINDOW[np.uint64(n)]))
    for n in range(FRAME, FFT_SIZE):
        store(points, n * BATCH, zeros(np.int32, BATCH))
    _fft(points)

    shift = 22 - load(exponents, 0, BATCH) * 2
    for k in range(1, BINS // 2 + 1):  # Parts the even samples' spectrum from the odd ones', each doubled: under 2^30.
        ar, ai = _get(points, _PLACE[k])
        br, bi = _get(points, _PLACE[BINS - k])
        even_r, even_i = ar + br, ai - bi
        odd_r, odd_i = _rotate(ai + bi, br - ar, k)
        store(power, k * BATCH, _power(even_r + odd_r, even_i + odd_i, shift))
        store(power, (BINS - k) * BATCH, _power(even_r - odd_r, even_i - odd_i, shift))
