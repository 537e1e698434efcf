"""What scene mixtures see of a feature row. None of it depends on the microphone's gain."""

from typing import Final

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats, Rows
from soundpost.features import layout

_RANGE_DB = 70
"""Bands further below the loudest hold only a codec's or a converter's noise."""
_COSINES = np.cos(np.pi * (np.arange(layout.BANDS)[:, None] + 0.5) * np.arange(20) / layout.BANDS) / 4


def describe(rows: Rows) -> Floats:
    """(n, WIDTH) gives (n, DESCRIPTION). Spreads are taken as logarithms, which makes them more nearly Gaussian."""
    x = layout.decode(rows).astype(np.float64)
    least = x[:, layout.POWER].max(axis=1, keepdims=True) - _RANGE_DB
    power, peak, floor = (np.maximum(x[:, part], least) for part in (layout.POWER, layout.PEAK, layout.FLOOR))
    return np.hstack(
        [
            power @ _COSINES[:, 1:],
            floor @ _COSINES[:, 1:],
            x[:, layout.MFCC][:, 1:],
            _log(peak - power) @ _COSINES[:, :6],
            _log(power - floor) @ _COSINES[:, :8],
            x[:, layout.PURSUIT],
            *(_log(x[:, part]) for part in (layout.MFCC_SPREAD, layout.FLUX, layout.TONALITY)),
        ]
    )


def _log(spread_db: Floats) -> Floats:
    return np.log(np.maximum(spread_db, 0) + 0.3)


_FLAT = describe(np.zeros((1, layout.WIDTH), np.int16))
DESCRIPTION: Final = _FLAT.shape[1]


def colouring(depth_db: float) -> Floats:
    """The covariance that smooth differences between microphones and rooms add to a description."""
    curves = (_COSINES[:, 1:] * depth_db / np.arange(1, _COSINES.shape[1])).T
    shifts = np.zeros((len(curves), layout.WIDTH))
    for part in layout.POWER, layout.PEAK, layout.FLOOR:
        shifts[:, part] = curves
    shifts[:, layout.MFCC] = (curves @ _COSINES)[:, layout.MFCC]
    moves = describe(np.rint(shifts / layout.STEP).astype(np.int16)) - _FLAT
    covariance: Floats = moves.T @ moves
    return covariance


class Linear(Struct, frozen=True, eq=False):
    matrix: Floats  # (inputs, outputs)
    offset: Floats  # (outputs,)

    def __post_init__(self) -> None:
        if self.matrix.ndim != 2 or self.offset.shape != self.matrix.shape[1:]:
            raise ValueError("a linear map's matrix and offset differ in shape")

    def apply(self, x: Floats) -> Floats:
        y: Floats = x @ self.matrix + self.offset
        return y
