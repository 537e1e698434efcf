"""Tells a sound that overloads the microphone from a microphone that clips by itself."""

from typing import Final, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from soundpost.arrays import Samples
from soundpost.audio.kernels.layout import CLIPPING
from soundpost.audio.second import AudioSecond

_PATIENCE_S: Final = {"white": 10, "noisy": 30, "tonal": 600}
"""How long each kind may clip without a clean second, before it is a fault. Sirens and alarms are tonal."""
_FROM_START_S: Final = 10
"""For noise, from a microphone that has never given a clean second."""
_FRAME, _LOWEST_BIN, _HIGHEST_BIN = 500, 10, 220


class Clipping:
    """Audio that clips goes on at once, also during a fault, unless it is white noise: no place sounds like that, and
    a broken connection does. That is held back, and dropped if it proves to be a fault."""

    def __init__(self) -> None:
        self.is_faulty = False
        self.held: list[AudioSecond] = []
        self._suspicion = 0.0
        self._was_clean = False

    def pass_by(self) -> None:
        """A second that does not clip, while nothing is held."""
        self._suspicion, self._was_clean, self.is_faulty = 0.0, True, False

    def update(self, second: AudioSecond) -> tuple[int, list[AudioSecond]]:
        """The seconds to drop, and then those to go on with."""
        if not (share := second.share(CLIPPING)):
            self.pass_by()
            return 0, [*self.finish(), second]
        kind = _texture(second.samples)
        patience_s = _FROM_START_S if kind == "noisy" and not self._was_clean else _PATIENCE_S[kind]
        self._suspicion += (share > 0.5) / patience_s
        self.is_faulty = self._suspicion > 0.999
        if kind != "white":
            return 0, [*self.finish(), second]
        self.held.append(second)
        if self.is_faulty:
            return len(self.finish()), []
        return 0, self.finish() if len(self.held) > _PATIENCE_S["white"] + 1 else []

    def finish(self) -> list[AudioSecond]:
        held, self.held = self.held, []
        return held


def _texture(samples: Samples) -> Literal["white", "noisy", "tonal"]:
    frames = samples.reshape(-1, _FRAME) * np.hanning(_FRAME)
    power = np.abs(np.fft.rfft(frames)[:, _LOWEST_BIN:_HIGHEST_BIN]) ** 2
    bands = power.reshape(len(power), 6, -1).mean(axis=(0, 2))
    around = np.median(sliding_window_view(np.pad(power[::4], ((0, 0), (10, 10)), "reflect"), 21, axis=1), axis=2)
    if power[::4][power[::4] > 10 * around].sum() > power[::4].sum() / 2:
        return "tonal"
    return "white" if bands.max() < 1.6 * bands.min() else "noisy"
