"""The last minutes of a stream, and what lasted through them."""

from typing import Final

import numpy as np
from msgspec import Struct, field

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import profile_of
from soundpost.drift import signature
from soundpost.features import layout

KEPT_S: Final = 440
BLOCK_S: Final = 30
STEP_S: Final = 10
QUICK_BLOCKS: Final = 15
"""170 s. Even a run of long events leaves a few seconds of background in one of them."""
BLOCKS: Final = 22
"""240 s."""
CLEAR_RISE: Final = 1.25


class Recent(Struct):
    """The latest rows, and a signature of the latest 30 s for every tenth of them."""

    heard: int = 0
    ring: Rows = field(default_factory=lambda: np.zeros((KEPT_S, layout.WIDTH), np.int16))
    blocks: Floats = field(default_factory=lambda: np.zeros((0, signature.SIZE), np.float32))

    def update(self, row: Rows) -> bool:
        """Whether this row completes a block."""
        self.ring[self.heard % KEPT_S] = row
        self.heard += 1
        if self.heard < BLOCK_S or self.heard % STEP_S:
            return False
        block = signature.signature_of(profile_of(layout.decode(self.rows(BLOCK_S))))
        self.blocks = np.concatenate([self.blocks[1 - BLOCKS :], block[None]])
        return True

    def rows(self, seconds: int) -> Rows:
        """The latest ones, as far as they are kept."""
        return self.ring.take(np.arange(self.heard - min(seconds, self.heard, KEPT_S), self.heard), axis=0, mode="wrap")

    def change(self, base: Floats) -> float:
        """The size of the change from `base` that has lasted. A clear rise need not last as long as the rest."""
        lowest = self.blocks[-QUICK_BLOCKS:].min(axis=0)
        if len(self.blocks) < BLOCKS:
            return float(signature.rise(lowest, base) / CLEAR_RISE)
        low, high = self._bounds()
        quick, slow = signature.rise(np.array([lowest, low]), base)
        return float(max(quick / CLEAR_RISE, slow, signature.fall(high, base)))

    def unlike(self, known: Floats) -> bool:
        """Whether the background has lastingly resembled none of these."""
        return len(self.blocks) == BLOCKS and not signature.resembles(*self._bounds(), known).any()

    def _bounds(self) -> tuple[Floats, Floats]:
        """What nine blocks in ten stay above, and three in four below: events only add sound, and fill some."""
        ordered = np.sort(self.blocks, axis=0)
        return ordered[BLOCKS // 10], ordered[BLOCKS * 3 // 4]

    @property
    def usual(self) -> Floats:
        return typical(self.blocks[-QUICK_BLOCKS:])


def typical(blocks: Floats) -> Floats:
    """One signature for several blocks. Events unsettle many blocks, so its texture is that of the calmer ones."""
    ordered = np.sort(blocks, axis=0)
    middle: Floats = ordered[(len(blocks) - 1) // 2].copy()
    middle[signature.TEXTURE] = ordered[len(blocks) // 3, signature.TEXTURE]
    return middle
