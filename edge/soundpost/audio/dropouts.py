"""Mends a stream's short silences and a sound card's start-up, so that neither is an event."""

import math
from collections import deque
from typing import Final

import numpy as np

from soundpost.arrays import Flags, Samples
from soundpost.audio.kernels.layout import CLIPPING, FADES_IN, FLAT, FLAT_SWING, FRAME, FRAMES, MODULE
from soundpost.audio.second import AudioSecond, Piece
from soundpost.features.layout import RATE
from soundpost.native.library import load

_MARGIN: Final = 3
"""Frames beside a drop-out that go with it: its edge, and the resampler's ringing."""
_MOST_PATCHY_S: Final = 4
"""Audio that is mostly flat for longer is a very quiet place, and mending would make a sound echo on in it."""
_RECALLED_S: Final = 9
"""A sound must fill over half of these to go on through a drop-out."""
_FADE_DB: Final = (12.0, 6.0, 6.0, math.inf)
"""The least rise within each second of a fade-in. Birds and voices often swell by 10 dB in a second."""


class DropoutFiller:
    """Fills a drop-out with the same part of a typical recent second. The latest could make a call echo on."""

    def __init__(self) -> None:
        self._recent: deque[Samples] = deque(maxlen=_RECALLED_S)
        self._ends_in_fill = False
        self._patchy_s = self._faded_in_s = 0

    @property
    def is_idle(self) -> bool:
        """A second without marks would pass as it is."""
        return bool(self._recent) and not (self._ends_in_fill or self._patchy_s)

    def pass_by(self, samples: Samples) -> None:
        """Whole seconds that needed no mending."""
        self._recent.extend(samples[-_RECALLED_S * RATE :].reshape(-1, RATE))

    def update(self, second: AudioSecond) -> Piece:
        samples, flat = second.samples, None
        if second.share(FLAT) and not second.share(CLIPPING):
            flat = np.ptp(samples.reshape(FRAMES, FRAME).astype(np.int32), axis=1) <= FLAT_SWING
        if not self._recent:
            first, ends_flat = (0, False) if flat is None else (int(flat.argmin()), flat[-1])
            if flat is not None and flat[: FRAMES // 2].all() and (flat.all() or not ends_flat):  # It has hardly begun.
                return 1
            spoiled = load(MODULE)["judge_start"](samples.reshape(RATE), first, _FADE_DB[self._faded_in_s])
            if spoiled == FADES_IN:  # A background learned from that would make the real one an event.
                self._faded_in_s += 1
                return 1
            if spoiled and not ends_flat:
                flat = (np.arange(FRAMES) < spoiled) | (False if flat is None else flat)
        if flat is None and not self._ends_in_fill:
            self._patchy_s = 0
        else:
            samples = self._mended(samples, np.zeros(FRAMES, bool) if flat is None else flat)
        self._recent.append(samples)
        return samples

    def _mended(self, samples: Samples, flat: Flags) -> Samples:
        self._patchy_s = self._patchy_s + 1 if flat.mean() > 0.5 else 0
        flat[0] |= self._ends_in_fill
        lost = np.convolve(flat, np.ones(2 * _MARGIN + 1), "same") > 0
        self._ends_in_fill = bool(lost[-1]) and self._patchy_s <= _MOST_PATCHY_S
        if not lost.any() or self._patchy_s > _MOST_PATCHY_S:
            return samples
        if not self._recent:
            return _mirrored(samples, lost)
        typical = sorted(self._recent, key=_loudness)[(len(self._recent) - 1) // 2]
        return _filled(samples, lost, typical, self._recent[-1])


def _loudness(samples: Samples) -> int:
    """Of its steps, so that rumble does not decide."""
    return int(np.square(np.diff(samples.astype(np.int64))).sum())


def _filled(samples: Samples, lost: Flags, source: Samples, previous: Samples) -> Samples:
    fill, before = source.astype(np.float32), previous[::-1][: FRAME + 1].astype(np.float32)
    # Where the fill begins with the second, it must go on from the last sample and its slope.
    onward, ramp = 2 * before[0] - before[1:], np.linspace(0, 1, FRAME)
    fill[:FRAME] = onward + ramp * (fill[:FRAME] - onward)
    share = np.interp(np.arange(RATE), np.arange(FRAME // 2, RATE, FRAME), lost)
    mended: Samples = np.rint(samples + share * (fill - samples)).clip(-(2**15), 2**15 - 1).astype(np.int16)
    return mended


def _mirrored(samples: Samples, lost: Flags) -> Samples:
    """With no second before it, the longest good part is reflected over the rest."""
    edges = np.flatnonzero(np.diff(np.r_[True, lost, True])).reshape(-1, 2) * FRAME
    if not len(edges):
        return samples
    start, end = edges[np.argmax(edges[:, 1] - edges[:, 0])]
    return np.pad(samples[start:end], (start, RATE - end), "reflect")
