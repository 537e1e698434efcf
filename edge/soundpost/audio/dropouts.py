"""Mends a stream's short silences and a sound card's start-up, so that neither is an event."""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Flags, Samples
from soundpost.audio.kernels.layout import CLIPPING, FLAT, FLAT_SWING
from soundpost.audio.second import AudioSecond, Piece
from soundpost.features.layout import RATE

_FRAME: Final = 80
_FRAMES: Final = RATE // _FRAME
_MARGIN: Final = 3
"""Frames beside a drop-out that go with it: its edge, and the resampler's ringing."""
_MOST_PATCHY_S: Final = 4
"""Audio that is mostly flat for longer is a very quiet place, and mending would make a sound echo on in it."""
_MOST_FADE_S: Final = 3
_THUMP_PEAK_FRAMES, _THUMP_FRAMES, _THUMP_RATIO = 6, 120, 3


class Mender:
    """Fills a drop-out with the same part of the second before."""

    def __init__(self) -> None:
        self.previous: Samples | None = None
        self._ends_in_fill = False
        self._patchy_s = self._faded_in_s = 0

    @property
    def is_idle(self) -> bool:
        """A second without marks would pass as it is."""
        return self.previous is not None and not (self._ends_in_fill or self._patchy_s)

    def update(self, second: AudioSecond) -> Piece:
        samples, flat = second.samples, np.zeros(_FRAMES, bool)
        if second.share(FLAT) or self.previous is None:
            frames = samples.reshape(_FRAMES, _FRAME).astype(np.int32)
            swings = np.ptp(frames, axis=1)
            flat = (swings <= FLAT_SWING) & bool(second.share(FLAT) and not second.share(CLIPPING))
            if self.previous is None:
                if flat[: _FRAMES // 2].all() and (flat.all() or not flat[-1]):  # The audio has hardly begun.
                    return 1
                if self._faded_in_s < _MOST_FADE_S and _fades_in(frames):
                    self._faded_in_s += 1
                    return 1
                treble = np.abs(np.diff(frames)).sum(axis=1)
                flat |= _thump(swings, flat) | _thump(treble, flat)
        self._patchy_s = self._patchy_s + 1 if flat.mean() > 0.5 else 0
        flat[0] |= self._ends_in_fill
        lost = np.convolve(flat, np.ones(2 * _MARGIN + 1), "same") > 0
        self._ends_in_fill = bool(lost[-1]) and self._patchy_s <= _MOST_PATCHY_S
        if lost.any() and self._patchy_s <= _MOST_PATCHY_S:
            samples = _mirrored(samples, lost) if self.previous is None else _filled(samples, lost, self.previous)
        self.previous = samples
        return samples


def _fades_in(frames: NDArray[np.int32]) -> bool:
    """As a card does that unmutes slowly: a background learned from that would make the real one an event."""
    rises = np.diff(20 * np.log10(frames.std(axis=1).reshape(5, -1).mean(axis=1) + 0.1))
    return bool(rises.min() > 0.5 and rises.sum() > 6)


def _thump(swings: Samples, flat: Flags) -> Flags:
    """The frames of a pop with which audio begins: loudest at once, and soon far over by the end of the second."""
    first = int(flat.argmin())
    settled = first + (_FRAMES - first) * _THUMP_FRAMES // _FRAMES
    at_once, over = swings.argmax() < first + _THUMP_PEAK_FRAMES, swings.max() > _THUMP_RATIO * swings[settled:].max()
    return np.arange(_FRAMES) < (settled if at_once and over and not flat[-1] else 0)


def _filled(samples: Samples, lost: Flags, previous: Samples) -> Samples:
    fill = previous.astype(np.float32)
    # Where the fill begins with the second, it must go on from the last sample and its slope.
    onward, ramp = 2 * fill[-1] - fill[-2 : -_FRAME - 2 : -1], np.linspace(0, 1, _FRAME)
    fill[:_FRAME] = onward + ramp * (fill[:_FRAME] - onward)
    share = np.interp(np.arange(RATE), np.arange(_FRAME // 2, RATE, _FRAME), lost)
    mended: Samples = np.rint(samples + share * (fill - samples)).clip(-(2**15), 2**15 - 1).astype(np.int16)
    return mended


def _mirrored(samples: Samples, lost: Flags) -> Samples:
    """With no second before it, the longest good part is reflected over the rest."""
    edges = np.flatnonzero(np.diff(np.r_[True, lost, True])).reshape(-1, 2) * _FRAME
    if not len(edges):
        return samples
    start, end = edges[np.argmax(edges[:, 1] - edges[:, 0])]
    return np.pad(samples[start:end], (start, RATE - end), "reflect")
