"""Tells a broken microphone from a quiet room or a loud sound, and keeps its audio from everything that learns."""

from typing import Final

import numpy as np

from soundpost.arrays import Samples
from soundpost.audio.clipping import Clipping
from soundpost.audio.kernels.layout import CHUNKS_PER_S, CLIPPING, DEAD, FLAT, SHORTEST_CHUNK, STUCK
from soundpost.audio.mixing import Frames, Mixer
from soundpost.audio.second import AudioSecond, Defect, Piece
from soundpost.audio.silence import Silences
from soundpost.features.layout import RATE

CAUSES: Final[dict[Defect, str]] = {
    "dead": "it gives only silence or a flicker of the lowest bits: check its wiring, channel and gain",
    "stuck": "it is stuck on one value or two: check its wiring and power",
    "clipping": "it has been clipping without a break: lower its gain",
}
_DEFECTS: Final[dict[int, Defect]] = {DEAD: "dead", STUCK: "stuck", CLIPPING: "clipping"}
_RECOVERY_S, _RELAPSE_RECOVERY_S, _SETTLED_S = 2, 60, 120
"""Healthy seconds that end a fault; that end one which came before the microphone had settled; and that settle it."""


def find_defect(chunk: Frames) -> Defect | None:
    """Of a fraction of a second, taken by itself. One live channel is enough."""
    if len(chunk) < SHORTEST_CHUNK:  # Such as one packet of a camera.
        chunk = np.resize(chunk, (SHORTEST_CHUNK, chunk.shape[1]))
    _, (mark,) = Mixer(len(chunk) * CHUNKS_PER_S).update(chunk)
    return _DEFECTS.get(mark & ~FLAT)


class HealthGate:
    """Takes whole seconds, and gives as many, as audio or as gaps. Only suspect ones wait."""

    def __init__(self) -> None:
        self.defect: Defect | None = None
        """The fault to report. It outlasts its cause, so that a loose wire is one fault and not a hundred."""
        self._clipping, self._silences = Clipping(), Silences()
        self._clean_s, self._recovery_s = _SETTLED_S, _RECOVERY_S

    @property
    def held_s(self) -> int:
        return len(self._clipping.held) + self._silences.held_s

    def update(self, samples: Samples, marks: list[bytes]) -> list[Piece]:
        """`marks` has those of each second."""
        pieces: list[Piece] = []
        last_marked = max(n for n, chunks in enumerate(marks) if any(chunks)) if any(b"".join(marks)) else -1
        for n, chunks in enumerate(marks):
            if n > last_marked and self._silences.is_idle and not self._clipping.held:
                self._clipping.pass_by()
                self._silences.pass_by(samples[n * RATE :])
                self._report(len(marks) - n)
                return [*pieces, samples[n * RATE :]]
            dropped, passed = self._clipping.update(AudioSecond(samples[n * RATE : (n + 1) * RATE], chunks))
            pieces += [*self._silences.finish(), dropped] if dropped else self._pass(passed)
            self._report(1)
        return pieces

    def finish(self) -> list[Piece]:
        """No more follows on from this audio, so what is not known to be a fault is let through."""
        return self._pass(self._clipping.finish()) + self._silences.finish()

    def _pass(self, seconds: list[AudioSecond]) -> list[Piece]:
        return [piece for second in seconds for piece in self._silences.update(second)]

    def _report(self, seconds: int) -> None:
        defect = "clipping" if self._clipping.is_faulty else self._silences.defect
        if defect and not self.defect:
            self.defect = defect
            self._recovery_s = _RECOVERY_S if self._clean_s >= _SETTLED_S else _RELAPSE_RECOVERY_S
        self._clean_s = 0 if defect else self._clean_s + seconds
        if self._clean_s >= self._recovery_s:
            self.defect = None
