"""What the network sees: a second set against the running background, and against what the model knows.

Only differences reach it, never a level, so that what it learned carries over to other places and gains. The kernel
gathers everything that it knows of a second into one int16 array, the values, and each input is the difference of two.
"""

from enum import IntEnum
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Floats
from soundpost.background.profile import QUANTILE_SHARES
from soundpost.features import layout

COUNTS: Final = 128
"""In a decibel, or in one unit of any other value."""


class Rank(IntEnum):
    """The running background's quantiles: a profile's, and one more."""

    LOWEST = 0
    LOW = 1
    MIDDLE = 2
    HIGH = 3
    HIGHEST = 4
    TOP = 5


SHARES: Final = np.append(QUANTILE_SHARES, 0.99)

# A second is its row and then these. The running background remembers all of it.
BURST: Final = layout.WIDTH
"""The A-weighted level of its loudest 50 ms."""
ODDS: Final = BURST + 1
"""Of P_fg against P_bg."""
FIT: Final = BURST + 2
"""Its log-likelihood under P_bg, over what is usual for the site."""
NOVELTY: Final = BURST + 3
"""How far it is from the nearest second of the running background."""
SITE_NOVELTY: Final = BURST + 4
"""From the nearest of the site's background seconds."""
UNLIKE_TAUGHT: Final = BURST + 5
"""From the nearest of the site's foreground seconds, at the same level."""
SECOND: Final = 160

# The values begin with the second itself. Each of these is as long.
PREVIOUS, SMOOTH, NEAREST, NEXT_NEAREST, SITE_NEAREST, KNOWN_MIDDLE, KNOWN_HIGHEST, QUANTILES = range(
    SECOND, 9 * SECOND, SECOND
)
# Then single numbers. Each RECURRENCE is the distance to the nearest second in the second nearest stretch of a memory,
# in the stretch a third down the order, and in the one half way: a sound must be usual to be near in so many.
BARE, AGE, WITHIN, HAS_TAUGHT, ZERO = range(QUANTILES + len(Rank) * SECOND, QUANTILES + len(Rank) * SECOND + 5)
RECURRENCE, SITE_RECURRENCE, VALUES = ZERO + 1, ZERO + 4, ZERO + 7

Places = NDArray[np.intp] | int


def quantile(rank: int, of: Places) -> Places:
    return QUANTILES + rank * SECOND + of


class _Input(NamedTuple):
    """(value - less + offset) / unit."""

    value: Places
    less: Places = ZERO
    offset: Floats | float = 0.0
    unit: float = 3.0


def _against(value: Places, *ranks: Rank, unit: float = 3.0) -> list[_Input]:
    return [_Input(value, quantile(rank, value), unit=unit) for rank in ranks]


def _inputs() -> list[tuple[list[_Input], list[_Input]]]:
    """Those of each band and those of the whole second: for any row, for rows with bursts, and with a site."""
    lowest, low, middle, high, highest, top = Rank
    index, level = np.arange(layout.WIDTH), layout.LEVEL
    power, peak, floor = index[layout.POWER], index[layout.PEAK], index[layout.FLOOR]
    bins = layout.BAND_CENTRES_HZ * layout.FFT_SIZE / layout.RATE
    tonality = index[layout.TONALITY][np.searchsorted(layout.TONALITY_BINS[1:-1], bins)]
    flux, spread = index[layout.FLUX].repeat(8), index[layout.MFCC_SPREAD]
    crest, onset = (index[part][:-1].repeat(layout.GROUP) for part in (layout.CREST, layout.ONSET))
    whole_crest, whole_onset = layout.CREST.stop - 1, layout.ONSET.stop - 1
    pursuit = list(zip(index[layout.PURSUIT], (2, 1, 0.5, 0.3), strict=True))

    def distance(value: Places) -> _Input:
        return _Input(value, offset=-11)

    plain_bands = [
        *_against(power, lowest, middle, high, highest),
        *_against(peak, middle, highest, top),
        *_against(floor, low, highest),
        *_against(tonality, middle, highest, unit=0.5),
        *_against(flux, middle, unit=0.5),
        _Input(peak, power, offset=-3),
        _Input(power, floor, offset=-3),
        _Input(power, PREVIOUS + power),
        _Input(SMOOTH + power, quantile(low, power)),
        _Input(power, quantile(middle, level), offset=layout.BAND_WEIGHTING_DB + 12, unit=6),
        _Input(ZERO, offset=np.linspace(-3, 3, layout.BANDS)),
        _Input(power, NEAREST + power, unit=2),
        _Input(peak, NEAREST + peak, unit=2),
        _Input(peak, NEXT_NEAREST + peak, unit=2),
    ]
    plain = [
        *_against(level, *Rank, unit=2),
        *(_Input(level, other + level, unit=2) for other in (NEAREST, NEXT_NEAREST, PREVIOUS)),
        *(_Input(c, quantile(middle, c), unit=unit) for c, unit in pursuit),
        *(_Input(c, NEAREST + c, unit=unit) for c, unit in pursuit[::2]),
        *(_Input(c, quantile(middle, c)) for c in spread[:4]),
        *(_Input(c, NEAREST + c) for c in spread[:2]),
        *map(distance, (BARE, NOVELTY, *range(RECURRENCE, RECURRENCE + 3))),
        *_against(NOVELTY, middle, highest, top, unit=2),
        _Input(AGE),
        _Input(WITHIN, unit=0.5),
    ]
    burst_bands = [_Input(crest, offset=-4), _Input(onset, offset=-7, unit=5), _Input(crest, NEAREST + crest, unit=2)]
    burst = [
        _Input(ZERO, offset=3),
        *_against(BURST, middle, high, highest, top, unit=2),
        _Input(BURST, quantile(middle, level), offset=-5),
        *(_Input(BURST, other + BURST, unit=2) for other in (NEAREST, NEXT_NEAREST)),
        _Input(whole_crest, offset=-3),
        _Input(whole_onset, offset=-5, unit=5),
        *_against(whole_onset, highest),
    ]
    site_bands = [
        _Input(power, KNOWN_MIDDLE + power),
        _Input(peak, KNOWN_HIGHEST + peak),
        _Input(power, SITE_NEAREST + power, unit=2),
        _Input(peak, SITE_NEAREST + peak, unit=2),
    ]
    site = [
        _Input(ZERO, offset=3),
        *(_Input(level, other + level) for other in (KNOWN_MIDDLE, KNOWN_HIGHEST, SITE_NEAREST)),
        _Input(ODDS, unit=12),
        *_against(ODDS, middle, highest, unit=12),
        _Input(FIT, unit=20),
        *_against(FIT, lowest, middle, unit=20),
        *map(distance, (SITE_NOVELTY, *range(SITE_RECURRENCE, SITE_RECURRENCE + 3), UNLIKE_TAUGHT)),
        *_against(SITE_NOVELTY, middle, highest, unit=2),
        *_against(UNLIKE_TAUGHT, low),
        _Input(HAS_TAUGHT, unit=1),
    ]
    return [(plain_bands, plain), (burst_bands, burst), (site_bands, site)]


def _table() -> tuple[int, NDArray[np.float64]]:
    """The inputs of a band; and every input's fields and group, band by band and then the rest."""
    groups = list(enumerate(_inputs()))
    bands = [[np.broadcast_to(field, layout.BANDS) for field in (*item, n)] for n, (some, _) in groups for item in some]
    whole = [(*item, n) for n, (_, some) in groups for item in some]
    whole += [(*_Input(ZERO), 0)] * (-len(whole) % 16)
    return len(bands), np.vstack([np.transpose(bands, (2, 0, 1)).reshape(-1, 5), np.array(whole)]).T


BAND_INPUTS, (_VALUE, _LESS, _OFFSET, _UNIT, _GROUP) = _table()
INPUTS: Final = len(_VALUE)
VALUE: Final = _VALUE.astype(np.uint16)
LESS: Final = _LESS.astype(np.uint16)
OFFSET: Final = (_OFFSET * COUNTS).astype(np.float32)
NEEDS_BURSTS: Final = _GROUP == 1
"""These are 0 while the row or the running background is of feature version 1."""
NEEDS_SITE: Final = _GROUP == 2
GAINS: Final = np.float32(~np.array([NEEDS_BURSTS | NEEDS_SITE, NEEDS_SITE, NEEDS_BURSTS, _GROUP < 0]) / _UNIT / COUNTS)
"""Row 1 is for rows with bursts, row 2 for a site, and row 3 for both."""
