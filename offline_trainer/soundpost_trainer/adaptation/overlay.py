"""What taught sounds would be like over another background, reckoned from rows since no audio is kept."""

import numpy as np
from scipy import fft

from soundpost.arrays import Floats, Rows
from soundpost.features import layout

AUDIBLE_DB = 2.0
_TONALITY_BANDS = np.searchsorted(layout.BAND_CENTRES_HZ * layout.FFT_SIZE / layout.RATE, layout.TONALITY_BINS[:-1])


def overlay(sounds: Rows, background: Rows) -> Rows:
    """Each sound that is louder than the background, over one of its seconds.

    Levels add as powers. The other columns are shared out by which of the two is louder where they are measured.
    """
    usual = np.median(background[:, layout.LEVEL]) + AUDIBLE_DB / layout.STEP[layout.LEVEL]
    a = layout.decode(sounds[sounds[:, layout.LEVEL] > usual])
    b = layout.decode(background[np.linspace(0, len(background) - 1, len(a)).astype(int)])
    mixed = _added(a, b)
    levels = [fft.idct(x[:, layout.MFCC], n=layout.BANDS, norm="ortho") for x in (a, b)]
    mixed[:, layout.MFCC] = fft.dct(_added(*levels), norm="ortho")[:, layout.MFCC]
    share = 10 ** ((a - mixed)[:, layout.POWER] / 10)
    later = slice(layout.WIDTHS[1], None)
    for columns, firsts in (
        (layout.MFCC_SPREAD, [0]),
        (layout.PURSUIT, [0]),
        (layout.FLUX, [0, 8, 16, 24]),
        (layout.TONALITY, _TONALITY_BANDS),
        (later, [0]),
    ):
        weight = np.add.reduceat(share, firsts, axis=1) / np.diff(firsts, append=layout.BANDS)
        mixed[:, columns] = weight * a[:, columns] + (1 - weight) * b[:, columns]
    mixed[:, later] *= (a[:, later] != 0) & (b[:, later] != 0)  # What one of the two did not measure stays unmeasured.
    rows: Rows = np.rint(mixed / layout.STEP).clip(-32768, 32767).astype(np.int16)
    return rows


def _added(a_db: Floats, b_db: Floats) -> Floats:
    per_db = np.log(10) / 10
    total: Floats = np.logaddexp(a_db * per_db, b_db * per_db) / per_db
    return total
