"""Power spectra by an int32 FFT. Each lane holds another frame, so the butterflies need no shuffles."""

import numpy as np

from soundpost.features.kernels.fixed import q15, times_q15
from soundpost.features.layout import FFT_SIZE, FRAME, HOP
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import (
    LANES,
    Vector,
    add_products,
    as_pairs,
    bit_length,
    load,
    offset,
    reinterpret,
    scratch,
    store,
    transpose,
    unzip,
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
_ANGLES = 2 * np.pi * np.arange(FFT_SIZE) / FFT_SIZE
_TWIDDLES = q15(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), -np.sin(_ANGLES), np.cos(_ANGLES)])).astype(np.int16)
"""Those of a whole number of quarter turns do not fit, and are not used."""
_PLACE = np.arange(BINS, dtype=np.int32).reshape(4, 4, 4, 4).T.ravel()
"""Where the FFT leaves each bin: its base-4 digits, reversed."""
_POINT = 2 * BATCH
"""A complex point is BATCH real parts, then BATCH imaginary ones."""
_BATCH_SIZE = BATCH * FFT_SIZE
_PAIRS = FRAME // 2
PAIRS_SIZE = _PAIRS * BATCH
_ONES = np.ones(2, np.int16)

FULL_SCALE_POWER = 2.0**8 * 2**28 * FFT_SIZE * float(np.sum(_HANN**2))
"""What a full-scale sine's bins add up to: 2^52.5. No frame's add up to more than 8 times that."""


@kernel
def frame_start(frame: int, opening: bool) -> int:
    """Before an `opening` second nothing was heard. Made-up samples would click, so its first frame begins with it."""
    return 0 if opening and frame == 0 else (frame + 1) * HOP - FRAME


@kernel
def centred(samples: Vector, mean: Vector, exponent: Vector) -> Vector:
    """From Q14: less their frame's mean, and scaled by its block exponent to CENTRED_BITS."""
    return (samples - mean) >> exponent


@kernel
def take_frames(audio: Memory, first: int, opening: bool, pairs: Memory, means: Memory, exponents: Memory) -> None:
    """BATCH frames from the `first` on, as (pair of samples, frame), and each one's Q14 mean and block exponent."""
    source = offset(as_pairs(audio), frame_start(first, False) // 2)
    for n in range(0, _PAIRS, BATCH):
        transpose(offset(source, n), HOP // 2, offset(pairs, n * BATCH), BATCH, BATCH)
    if opening and first == 0:
        for n in range(_PAIRS):
            store(pairs, n * BATCH, load(as_pairs(audio), n, 1))

    low = high = reinterpret(load(pairs, 0, BATCH), np.int16)
    sums = zeros(np.int32, BATCH)
    for n in range(_PAIRS):
        both = reinterpret(load(pairs, n * BATCH, BATCH), np.int16)
        low, high, sums = min(low, both), max(high, both), add_products(sums, both, _ONES, 0)
    store(means, 0, sums)
    for frame in range(BATCH):
        means[frame] = (means[frame] << 14) // FRAME
    (a, b), (c, d), mean = unzip(low), unzip(high), load(means, 0, BATCH)
    store(exponents, 0, max((widen(max(c, d)) << 14) - mean, mean - (widen(min(a, b)) << 14)))  # Peaks, under 2^30.
    for frame in range(BATCH):
        exponents[frame] = max(bit_length(exponents[frame]) - CENTRED_BITS, 0)


@kernel
def _rotate(real: Vector, imaginary: Vector, turn: int) -> tuple[Vector, Vector]:
    """Times exp(-2πi·turn/FFT_SIZE), split as in `times_q15`. The low products add up to under 2^30.5."""
    if turn == FFT_SIZE // 4:
        return imaginary, 0 - real
    low = reinterpret((real & 0x7FFF) | ((imaginary & 0x7FFF) << 16), np.int16)
    high = reinterpret(((real >> 15) & 0xFFFF) | ((imaginary >> 15) << 16), np.int16)
    half, at = zeros(np.int32, BATCH) + 0x4000, 4 * turn
    return (
        add_products(add_products(half, low, _TWIDDLES, at) >> 15, high, _TWIDDLES, at),
        add_products(add_products(half, low, _TWIDDLES, at + 2) >> 15, high, _TWIDDLES, at + 2),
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
def power_spectra(pairs: Memory, means: Memory, exponents: Memory, power: Memory) -> None:
    """From what `take_frames` wrote to int64 (BINS, BATCH), Q8, on one scale again. Bin 0 is not written."""
    points, mean, exponent = scratch(np.int32, _BATCH_SIZE), load(means, 0, BATCH), load(exponents, 0, BATCH)
    for n in range(_PAIRS):  # Even samples become real parts, and odd ones imaginary.
        pair = load(pairs, n * BATCH, BATCH)
        even, odd = centred((pair << 16) >> 2, mean, exponent), centred((pair >> 16) << 14, mean, exponent)
        _put(points, n, times_q15(even, _WINDOW[2 * n]), times_q15(odd, _WINDOW[2 * n + 1]), 0)
    for n in range(FRAME, FFT_SIZE):
        store(points, n * BATCH, zeros(np.int32, BATCH))
    _fft(points)

    shift = 22 - widen(exponent) * 2
    for k in range(1, BINS // 2 + 1):  # Parts the even samples' spectrum from the odd ones', each doubled: under 2^30.
        ar, ai = _get(points, _PLACE[k])
        br, bi = _get(points, _PLACE[BINS - k])
        even_r, even_i = ar + br, ai - bi
        odd_r, odd_i = _rotate(ai + bi, br - ar, k)
        store(power, k * BATCH, _power(even_r + odd_r, even_i + odd_i, shift))
        store(power, (BINS - k) * BATCH, _power(even_r - odd_r, even_i - odd_i, shift))
