"""How far two backgrounds lie apart, where 1 is the least change worth an alert.

A signature holds what a background is like between its events, so that events hardly move it.
"""

from typing import Final

import numpy as np

from soundpost.arrays import Flags, Floats
from soundpost.background.profile import Q
from soundpost.features import layout

_B = layout.BANDS
FLOOR, POWER, LEVELS, _SPREAD = slice(0, _B), slice(_B, 2 * _B), slice(0, 2 * _B), slice(2 * _B, 3 * _B)
TEXTURE: Final = slice(3 * _B, 3 * _B + 2)
"""How much the level moves from second to second, and within a second, in units of a change worth an alert."""
SIZE: Final = TEXTURE.stop

LOUDER_DB: Final = 3.0
SWAY_DB: Final = 1.5
"""Allowed on top for a rise of all bands together, since wind and distance sway a whole background."""
QUIETER_DB: Final = 3.8


def signature_of(profile: Floats) -> Floats:
    """Of one profile, or of several."""
    lowest, middle = profile[..., Q.LOWEST, :], profile[..., Q.MIDDLE, :]
    spread = middle - lowest
    between = np.log(spread[..., layout.LEVEL] + 0.5) / np.log(2.2)
    within = (middle[..., layout.PEAK] - middle[..., layout.FLOOR]).mean(axis=-1) / 3
    parts = lowest[..., layout.FLOOR], lowest[..., layout.POWER], spread[..., layout.FLOOR]
    return np.concatenate([*parts, between[..., None], within[..., None]], axis=-1, dtype=np.float32)


def rise(signature: Floats, base: Floats) -> Floats:
    """How much louder or less steady it is than `base`. Either may be several."""
    change = np.maximum(signature - base, 0)
    bands = _in_pairs(change)
    sway = np.minimum(np.partition(bands, _B // 5)[..., _B // 5, None], SWAY_DB)
    size: Floats = np.maximum(_norm(np.maximum(bands - sway, 0)) / LOUDER_DB, change[..., TEXTURE].max(axis=-1))
    return size


def fall(signature: Floats, base: Floats) -> Floats:
    """How much quieter it is. A restless background has deeper lulls, so it must fall further."""
    bands = _in_pairs(np.maximum(base - signature, 0))
    return _norm(bands / (1 + 0.15 * base[..., None, _SPREAD])) / QUIETER_DB


def apart(signature: Floats, base: Floats) -> Floats:
    return np.maximum(rise(signature, base), fall(signature, base))


def resembles(low: Floats, high: Floats, base: Floats) -> Flags:
    """Whether a background that stayed between `low` and `high` could be `base`, as heard on another day.

    Training audio is a glimpse of a place, so this forgives far more than `apart` does, and a lull most of all.
    """
    return (rise(low, base) < 2.0) & (fall(high, base) < 2.5)


def _in_pairs(change: Floats) -> Floats:
    return change[..., LEVELS].reshape(*change.shape[:-1], 2, _B)


def _norm(bands: Floats) -> Floats:
    """The larger of floor and power. The fourth power lets a hum in two bands count like a smaller rise in all."""
    squares = bands * bands
    norm: Floats = (np.vecdot(squares, squares).max(axis=-1) / _B) ** 0.25
    return norm
