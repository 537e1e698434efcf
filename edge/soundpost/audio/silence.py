"""Tells three kinds of silence apart: a drop-out, a dead microphone, and a device that is silent between sounds.

Only what follows can tell the last two apart. After a dead spell the background comes back, and after a noise gate's
silence comes a sound. A camera that idles on two values is taken for a gate.
"""

from collections import deque
from typing import Final

import numpy as np

from soundpost.arrays import Samples
from soundpost.audio.dropouts import DropoutFiller
from soundpost.audio.kernels.layout import DEAD, STUCK
from soundpost.audio.second import AudioSecond, Defect, Piece
from soundpost.features.layout import RATE

_DROPOUT_S: Final = 2
"""Whole seconds of silence that are mended. One more is a fault."""
_HELD_SILENCE_S: Final = 30
"""Is kept back from the detector, to be the background of a gate's first sound."""
_HELD_SOUND_S: Final = 8
_GATE_PATIENCE_S: Final = (300, 86_400)
"""A gate's silence is a fault once it lasts four times as long as any before it, within these limits."""
_OPEN_S: Final = 600
"""After this long without silence, there is no gate."""
_LOUD, _FAINT = 2**15 * 10 ** (-35 / 20), 2**15 * 10 ** (-70 / 20)
_UNSTEADY: Final = 10 ** (10 / 20)
_FLOOR: Final = 5
"""Noise of -80 dBFS, in a gate's silence and under its sounds alike."""


class Silences:
    def __init__(self) -> None:
        self.defect: Defect | None = None
        self.is_gated = False
        self._filler = DropoutFiller()
        self._silence: deque[AudioSecond] = deque()
        self._returned: list[AudioSecond] = []
        """What has followed a long silence, until it proves to be a sound or the background."""
        self._silent_s = self._open_s = 0
        self._all_silent_s = self._all_open_s = self._returns = self._longest_s = self._floors = 0

    @property
    def held_s(self) -> int:
        return len(self._silence) + len(self._returned)

    @property
    def is_idle(self) -> bool:
        """Seconds without marks would pass as they are, so `pass_by` can stand in for `update`."""
        return not (self.is_gated or self.held_s or self._silent_s) and self._filler.is_idle

    def pass_by(self, samples: Samples) -> None:
        self._filler.pass_by(samples)
        self._count_open(len(samples) // RATE)

    def update(self, second: AudioSecond) -> list[Piece]:
        if self._returned or (self._silent_s > _DROPOUT_S and not (self.is_gated or second.is_silent)):
            self._returned.append(second)
            self.defect = None
            ended = len(self._returned) > _DROPOUT_S and all(s.is_silent for s in self._returned[-_DROPOUT_S - 1 :])
            outlasts = not second.is_silent and len(self._returned) > min(self._silent_s, _HELD_SOUND_S)
            return self._release(ended=ended) if ended or outlasts else []
        if second.is_silent:
            return self._silent(second)
        self._longest_s, self._silent_s, self.defect = max(self._longest_s, self._silent_s), 0, None
        self._count_open(1)
        if self.is_gated:
            return [self._over_floor(second)]
        return [self._filler.update(each) for each in (*self._take_silence(), second)]

    def finish(self) -> list[Piece]:
        """The audio ends or breaks off. What it has learned of a gate stays."""
        pieces: list[Piece] = []
        while self._returned:
            pieces += self._release(ended=self._returned[-1].is_silent)
        self._filler = DropoutFiller()
        self._silent_s = self._silent_s if self.defect else 0
        return [*pieces, len(self._take_silence())] if self._silence else pieces

    def _silent(self, second: AudioSecond) -> list[Piece]:
        self._silent_s, self._all_silent_s, self._open_s = self._silent_s + 1, self._all_silent_s + 1, 0
        least_s, most_s = _GATE_PATIENCE_S
        patience_s = min(max(4 * self._longest_s, least_s), most_s) if self.is_gated else _DROPOUT_S
        if self._silent_s > patience_s and not self.defect:
            self.defect = "stuck" if second.share(STUCK) > second.share(DEAD) else "dead"
        if self.is_gated:
            return [1 if self.defect else self._over_floor(second)]
        self._silence.append(second)
        if len(self._silence) > _HELD_SILENCE_S:
            self._silence.popleft()
            return [1]
        return [0] if self._silent_s == patience_s + 1 else []

    def _count_open(self, seconds: int) -> None:
        self._open_s, self._all_open_s = self._open_s + seconds, self._all_open_s + seconds
        if self._open_s >= _OPEN_S:
            self.is_gated, self._all_silent_s, self._all_open_s, self._returns, self._longest_s = False, 0, 0, 0, 0

    def _release(self, *, ended: bool) -> list[Piece]:
        returned, self._returned, self._filler = self._returned, [], DropoutFiller()
        self.is_gated = self._shows_gate(returned, ended=ended)
        silence = self._take_silence()
        pieces: list[Piece] = list(map(self._over_floor, silence)) if self.is_gated else [len(silence)]
        self._longest_s, self._silent_s, self._returns = self._silent_s, 0, self._returns + 1
        return pieces + [piece for second in returned for piece in self.update(second)]

    def _shows_gate(self, returned: list[AudioSecond], *, ended: bool) -> bool:
        """A sound is loud, or rises and dies away. A background that a loose wire lets through is steady.

        Audio that is hardly more than the silence shows a place too quiet for the device, which is a gate of a kind.
        """
        live = [
            chunk[: len(chunk) // 800 * 800]
            for samples, marks in returned
            for chunk, mark in zip(np.array_split(samples, len(marks)), marks, strict=True)
            if not mark & (DEAD | STUCK)
        ]
        if len(live) <= 2:
            return ended
        levels = np.concatenate(live[1:-1]).reshape(-1, 800).std(axis=1)  # The outer two hold some of the silence.
        if np.median(levels) < max(_FAINT, 2 * self._silence[-1].samples.std() if self._silence else 0):
            return True
        loud, unsteady = np.median(levels) > _LOUD, levels.max() > _UNSTEADY * levels.min()
        mostly_silent = self._silent_s > _HELD_SOUND_S and self._all_silent_s > 2 * self._all_open_s
        return bool((ended and (loud or unsteady)) or (mostly_silent and (loud or (unsteady and self._returns))))

    def _take_silence(self) -> list[AudioSecond]:
        silence = list(self._silence)
        self._silence.clear()
        return silence

    def _over_floor(self, second: AudioSecond) -> Samples:
        self._floors += 1
        floor = np.random.default_rng(self._floors).integers(-_FLOOR, _FLOOR + 1, RATE, np.int16)
        samples: Samples = second.samples.clip(_FLOOR - 2**15, 2**15 - 1 - _FLOOR) + floor
        return samples
