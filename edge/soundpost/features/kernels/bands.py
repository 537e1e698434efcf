"""Mel bands and tonality from power spectra, and the columns that sum them up over a second."""

import numpy as np

from soundpost.features import layout
from soundpost.features.kernels.fixed import COUNTS_PER_DB, decibels, deviation, divide, q15, reference, times_q15
from soundpost.features.kernels.spectrum import BATCH, FULL_SCALE_POWER
from soundpost.features.layout import BANDS, FRAMES
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import load, scratch, store, total, unzip, widen, zeros

TENTH = FRAMES // 10
"""Frames in a tenth of a second."""
RUN = 8
"""Frames of a band that are summed up at a time."""
RANGES = len(layout.TONALITY_BINS) - 1

_EDGES = layout.BAND_EDGES_HZ * layout.FFT_SIZE / layout.RATE
_FIRST_BIN = np.ceil(_EDGES).astype(np.int32)
_SLOPE = np.rint(2**23 / np.diff(_EDGES)).astype(np.int64)
"""Q23: how much a triangle rises from bin to bin, between two edges."""
_START = q15((_FIRST_BIN - _EDGES)[:-1] / np.diff(_EDGES))
"""Its height at the first of those bins."""

_RANGE_BINS = np.array(layout.TONALITY_BINS)
_LOWEST, _HIGHEST = layout.TONALITY_BINS[0], layout.TONALITY_BINS[-1]
_TENTHS = BATCH // TENTH
_TENTHS_SIZE = _HIGHEST * _TENTHS
_FRAME_ZERO = reference(FULL_SCALE_POWER)
_TENTH_ZERO = reference(FULL_SCALE_POWER * TENTH)
_SECOND_ZERO = reference(FULL_SCALE_POWER * FRAMES)
_RANGE_ZERO = np.array([reference(FULL_SCALE_POWER * TENTH * bins) for bins in np.diff(_RANGE_BINS)])

_MFCC, _MFCCS = layout.MFCC.start, layout.MFCC.stop - layout.MFCC.start
_SPREAD, _SPREADS = layout.MFCC_SPREAD.start, layout.MFCC_SPREAD.stop - layout.MFCC_SPREAD.start
_FLUX, _GROUPS = layout.FLUX.start, layout.FLUX.stop - layout.FLUX.start
_POWER, _PEAK, _FLOOR, _TONALITY = layout.POWER.start, layout.PEAK.start, layout.FLOOR.start, layout.TONALITY.start

_BASIS = np.sqrt(2 / BANDS) * np.cos(np.pi / BANDS * np.outer(np.arange(_MFCCS), np.arange(BANDS) + 0.5))
_BASIS[0] /= np.sqrt(2)
_DCT = q15(_BASIS)
_MIDDLE = -62 * COUNTS_PER_DB
"""Levels lie within 72 dB of this, so the DCT's Q22 sums stay under 72·√32·2^22 < 2^31."""
_MIDDLE_MFCC = round(_MIDDLE * BANDS**0.5 * FRAMES)
_LEVELS_SIZE = BANDS * FRAMES + 1
_STEPS = np.array([-1] * (FRAMES - 1) + [0], np.int32)
"""Masks the step after the last frame."""


@kernel
def add_bands(power: Memory, bands: Memory) -> None:
    """From (BINS, BATCH) into BATCH columns of (BANDS, FRAMES), both int64.

    A triangle's side is linear, so two running sums stand for a product a bin. A side spans under 32 bins, which keeps
    `moment` under 2^61.
    """
    rising = zeros(np.int64, BATCH)
    for side in range(BANDS + 1):
        plain = moment = zeros(np.int64, BATCH)
        for k in range(_FIRST_BIN[side + 1] - 1, _FIRST_BIN[side] - 1, -1):
            moment += plain
            plain += load(power, k * BATCH, BATCH)
        slope = _SLOPE[side]
        below = rising
        rising = times_q15(plain, _START[side]) + (moment >> 23) * slope + (((moment & 0x7FFFFF) * slope) >> 23)
        if side:
            store(bands, (side - 1) * FRAMES, max(below + plain - rising, 0))


@kernel
def add_tonality(power: Memory, start: int, tonality: Memory) -> None:
    """Adds that of each tenth of (BINS, BATCH) from frame `start` on to `tonality`, Q7 dB times the range's bins."""
    tenths, levels = scratch(np.int64, _TENTHS_SIZE), scratch(np.int64, _TENTHS_SIZE)
    for k in range(_LOWEST, _HIGHEST):
        even, odd = unzip(load(power, k * BATCH, BATCH))
        even, odd = unzip(even + odd)
        store(tenths, k * _TENTHS, even + odd)
    for n in range(_LOWEST * _TENTHS, _TENTHS_SIZE):
        levels[n] = decibels(tenths[n], _TENTH_ZERO)
    for part in range(RANGES):
        first, last = _RANGE_BINS[part], _RANGE_BINS[part + 1]
        powers = summed = zeros(np.int64, _TENTHS)
        for k in range(first, last):
            powers, summed = powers + load(tenths, k * _TENTHS, _TENTHS), summed + load(levels, k * _TENTHS, _TENTHS)
        store(tenths, 0, powers)
        store(levels, 0, summed)
        for n in range(start // TENTH, _TENTHS):
            tonality[part] += decibels(tenths[n], _RANGE_ZERO[part]) * (last - first) - levels[n]


@kernel
def write_tonality(tonality: Memory, row: Memory) -> None:
    for part in range(RANGES):
        row[_TONALITY + part] = max(divide(tonality[part], 10 * (_RANGE_BINS[part + 1] - _RANGE_BINS[part])), 0)


@kernel
def write_levels(bands: Memory, row: Memory) -> None:
    """POWER, PEAK and FLOOR. A second's 40 frames add up to under 2^61."""
    for band in range(BANDS):
        second, loudest, quietest = 0, 0, 1 << 62
        for frame in range(0, FRAMES, TENTH):
            tenth = total(load(bands, band * FRAMES + frame, TENTH))
            second, loudest, quietest = second + tenth, max(loudest, tenth), min(quietest, tenth)
        row[_POWER + band] = decibels(second, _SECOND_ZERO)
        row[_PEAK + band] = decibels(loudest, _TENTH_ZERO)
        row[_FLOOR + band] = decibels(quietest, _TENTH_ZERO)


@kernel
def write_cepstra(bands: Memory, row: Memory) -> None:
    """MFCC, MFCC_SPREAD and FLUX."""
    levels = scratch(np.int32, _LEVELS_SIZE)
    for n in range(BANDS * FRAMES):
        levels[n] = decibels(bands[n], _FRAME_ZERO) - _MIDDLE
    levels[BANDS * FRAMES] = 0

    for order in range(_MFCCS):
        plain = squares = 0
        for frame in range(0, FRAMES, RUN):
            sums = zeros(np.int32, RUN)
            for band in range(BANDS):
                sums += load(levels, band * FRAMES + frame, RUN) * _DCT[order * BANDS + band]
            cepstrum = widen((sums + 0x4000) >> 15)
            plain, squares = plain + total(cepstrum), squares + total(cepstrum * cepstrum)
        row[_MFCC + order] = divide(plain + (0 if order else _MIDDLE_MFCC), 4 * FRAMES)  # From Q7 to Q5.
        if order < _SPREADS:  # Only a jump from full scale to digital silence in every band reaches the limit.
            row[_SPREAD + order] = min(deviation(FRAMES, plain, squares, 1), 0x7FFF)

    size = BANDS // _GROUPS
    for group in range(_GROUPS):
        steps = zeros(np.int32, RUN)
        for band in range(group * size, (group + 1) * size):
            for frame in range(0, FRAMES, RUN):
                step = load(levels, band * FRAMES + frame + 1, RUN) - load(levels, band * FRAMES + frame, RUN)
                steps += max(step, 0 - step) & load(_STEPS, frame, RUN)
        row[_FLUX + group] = divide(total(steps), size * (FRAMES - 1))
