"""The background in force, which KD3 compares the latest window with."""

import math
from typing import Final

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats, Rows
from soundpost.drift.kd3 import total_variation
from soundpost.drift.recent import QUICK_BLOCKS, typical
from soundpost.gmm.mixture import maximise
from soundpost.gmm.vectors import VARIANCE_FLOOR, Normalisation
from soundpost.model.site import Site

MOST_BLOCKS: Final = 90
"""A quarter of an hour, so that the sway of a few minutes averages out."""
WINDOW_S: Final = 120


class Reference(Struct):
    blocks: Floats
    rows: Rows
    signature: Floats

    @classmethod
    def of(cls, blocks: Floats, rows: Rows) -> "Reference":
        return cls(blocks, rows[-WINDOW_S:], typical(blocks))

    @property
    def complete(self) -> bool:
        return len(self.blocks) >= MOST_BLOCKS

    @property
    def margin(self) -> float:
        """How large a change must be. A young reference may have caught a lull or a swell."""
        return max(1.0, math.sqrt(QUICK_BLOCKS / len(self.blocks)))

    def add(self, block: Floats) -> None:
        self.blocks = np.concatenate([self.blocks[1 - MOST_BLOCKS :], block[None]])
        self.signature = typical(self.blocks)

    def distance(self, window: Rows, site: Site | None) -> float:
        """KD3's distance between the log-likelihoods of the reference and of the window.

        Two backgrounds can be equally likely under P_bg and still differ, so a Gaussian of the reference alone
        is asked too. Neither adapts while the reference stands, so neither can hide a drift.
        """
        normalisation = site.normalisation if site else Normalisation.of(self.rows)
        before, after = normalisation.vectors(self.rows), normalisation.vectors(window)
        calm = before[before[:, 0] <= np.quantile(before[:, 0], 0.7)]
        mixtures = [maximise(calm, np.ones((len(calm), 1)), variance_floor=VARIANCE_FLOOR)]
        mixtures += [site.classes.background] if site else []
        distances = []
        for mixture in mixtures:
            a, b = mixture.log_likelihood(before), mixture.log_likelihood(after)
            # Compressed, or the far tail of one loud event would flatten both densities.
            a, b = (np.arcsinh((x - np.median(a)) / 10) for x in (a, b))
            distances.append(total_variation(a, b))
        return max(distances)
