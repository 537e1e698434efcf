"""One channel of int16 at any rate, to 16 kHz. Our own kernel takes a microphone's usual rates, and soxr the rest."""

from functools import cache
from math import gcd
from typing import Final

import numpy as np

from soundpost.arrays import Samples
from soundpost.audio.kernels.layout import GROUP, KERNEL_RATES, MODULE, PERIODS_PER_S, TOGETHER
from soundpost.audio.mixing import as_floats, quantised
from soundpost.features.layout import RATE
from soundpost.native.library import load
from soundpost.native.memory import aligned_zeros

_CUTOFF_HZ, _REACH_S, _KAISER_BETA = 7_750, 0.0015, 6.5
"""Flat to 7 kHz. What would fold back under 7.5 kHz is over 60 dB down."""
_PERIOD: Final = RATE // PERIODS_PER_S


class Resampler:
    """The output does not depend on the blocks, keeps time with the input, and is whole once `finish` has given the
    rest. The first and last sample are held beyond the ends: against zeros, a DC offset would click."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._filter = None if rate == RATE else _Decimator(rate) if rate in KERNEL_RATES else _Soxr(rate)
        self._taken = self._given = self._last = 0

    def update(self, mono: Samples) -> Samples:
        if self._filter is None or not len(mono):
            return mono
        lead = [] if self._taken else [np.full(self._filter.lead, mono[0])]
        self._taken, self._last = self._taken + len(mono), mono[-1]
        samples = self._filter.update([*lead, mono])
        self._given += len(samples)
        return samples

    def finish(self) -> Samples:
        if self._filter is None or not self._taken:
            return np.empty(0, np.int16)
        samples = self._filter.finish(np.full(self._rate // 8, self._last, np.int16))
        return samples[: self._taken * RATE // self._rate - self._given]


class _Decimator:
    def __init__(self, rate: int) -> None:
        self.lead, taps = _taps(rate)
        self._period, self._width = rate // PERIODS_PER_S, 2 * taps.shape[1]
        self._decimate = load(MODULE)["decimate"].bind(taps, self._width, self._period)
        self._held = np.empty(0, np.int16)

    def update(self, pieces: list[Samples]) -> Samples:
        mono = np.concatenate([self._held, *pieces])
        periods = max(len(mono) - self._width, 0) // (TOGETHER * self._period) * TOGETHER
        samples = np.empty(periods * _PERIOD, np.int16)
        self._decimate(mono, periods, samples)
        self._held = mono[periods * self._period :].copy()
        return samples

    def finish(self, tail: Samples) -> Samples:
        return self.update([tail])


@cache
def _taps(rate: int) -> tuple[int, Samples]:
    """How many samples the filter reaches back, and a windowed sinc for each output of a period, for `decimate`."""
    period, reach = rate // PERIODS_PER_S, int(_REACH_S * rate)
    outputs = np.arange(_PERIOD).reshape(-1, GROUP, 1)
    width = (2 * reach + (GROUP - 1) * period // _PERIOD + 5) // 4 * 4
    inputs = outputs[:, :1] * period // _PERIOD - reach + np.arange(width)
    apart_s = inputs / rate - outputs / RATE
    inside = np.maximum(1 - (apart_s * rate / reach) ** 2, 0)
    taps = np.sinc(2 * _CUTOFF_HZ * apart_s) * np.i0(_KAISER_BETA * np.sqrt(inside)) * (inside > 1e-9)
    rounded = np.rint(taps / taps.sum(axis=2, keepdims=True) * 2**15).astype(np.int16)
    for output in rounded.reshape(-1, width):  # Its taps add up to exactly 1, so a constant stays as it is.
        output[output.argmax()] += 2**15 - output.sum()
    paired = aligned_zeros((len(outputs), width // 2, GROUP, 2), np.int16)
    paired[:] = rounded.reshape(len(outputs), GROUP, -1, 2).transpose(0, 2, 1, 3)
    return reach, paired


class _Soxr:
    def __init__(self, rate: int) -> None:
        import soxr

        # In floats, because soxr dithers its int16 output.
        self._stream = soxr.ResampleStream(rate, RATE, 1, dtype="float32", quality="HQ")
        parts = gcd(rate, 50)  # A lead of 20 ms or more that is a whole number of samples at both rates.
        self.lead, self._unwanted = rate // parts, RATE // parts

    def update(self, pieces: list[Samples], *, last: bool = False) -> Samples:
        samples = quantised(self._stream.resample_chunk(as_floats(np.concatenate(pieces)), last=last))
        unwanted, self._unwanted = self._unwanted, max(self._unwanted - len(samples), 0)
        return samples[unwanted:]

    def finish(self, tail: Samples) -> Samples:
        return self.update([tail], last=True)
