"""The part of a feature row that the foreground and background mixtures see."""

from typing import Final

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats, Rows
from soundpost.features import layout

VARIANCE_FLOOR: Final = 0.3
"""In normalised units. Minutes of audio understate how far a place varies, so no component may be sharper."""

_POWER_CEPSTRA = 8


def _projection() -> Floats:
    """MFCCs, their spread, the pursuit features, flux, tonality, and cepstra of the mean power."""
    columns = np.diag(layout.STEP.astype(np.float64))
    bands = np.arange(layout.BANDS)[:, None] + 0.5
    cosines = np.cos(np.pi * bands * np.arange(_POWER_CEPSTRA) / layout.BANDS) / np.sqrt(layout.BANDS / 2)
    parts = layout.MFCC, layout.MFCC_SPREAD, layout.PURSUIT, layout.FLUX, layout.TONALITY
    return np.hstack([*(columns[:, part] for part in parts), columns[:, layout.POWER] @ cosines])


_PROJECTION: Final = _projection()
DIMENSIONS: Final = _PROJECTION.shape[1]

# Under these, a steady hum would make the least wobble look enormous.
_LEAST_SCALE: Final = np.r_[12, 4, [2.0] * 11, [0.4] * 8, 1, 0.5, 0.2, 0.1, [0.2] * 4, [0.2] * 8, 16, 4, [2.0] * 6]


class Normalisation(Struct, frozen=True, eq=False):
    centre: Floats
    scale: Floats

    def __post_init__(self) -> None:
        if self.centre.shape != (DIMENSIONS,) or self.scale.shape != (DIMENSIONS,) or (self.scale <= 0).any():
            raise ValueError("the normalisation does not fit the features")

    @classmethod
    def of(cls, rows: Rows) -> "Normalisation":
        x = rows @ _PROJECTION
        return cls(x.mean(axis=0), np.maximum(x.std(axis=0), _LEAST_SCALE))

    def vectors(self, rows: Rows) -> Floats:
        """(n, WIDTH) gives (n, DIMENSIONS), and one row one vector."""
        x: Floats = (rows.astype(np.float64).dot(_PROJECTION) - self.centre) / self.scale
        return x


NEUTRAL: Final = Normalisation(np.zeros(DIMENSIONS), _LEAST_SCALE)
"""For a place of which nothing is known yet."""
