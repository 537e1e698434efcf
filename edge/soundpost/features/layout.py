"""What a feature row holds. A row is int16; `decode` gives it in the units named here."""

from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows

VERSION: Final = 2
"""Rises when the row gains columns at its end. A column that exists never changes."""

RATE: Final = 16_000
FRAME: Final = 480
"""30 ms. A second's first frame begins 80 samples before that second, so a row needs no later audio."""
HOP: Final = 400
FRAMES: Final = RATE // HOP
FFT_SIZE: Final = 512
BANDS: Final = 32
GROUP: Final = 4
"""Bands in each group of CREST and ONSET."""
LOW_HZ: Final = 50.0
HIGH_HZ: Final = 7_600.0
SILENCE_DB: Final = -130.0
"""No level reads lower, not even digital silence. Levels are dBFS: a full-scale sine reads 0."""

MFCC: Final = slice(0, 13)
"""Mean over the frames of the orthonormal DCT-II of the band levels, dB."""
MFCC_SPREAD: Final = slice(13, 21)
"""Standard deviation over the frames of the first eight MFCCs, dB."""
PURSUIT: Final = slice(21, 25)
"""Mean and standard deviation of the chosen atoms' frequency index (0 to 34), then of their scale index (0 to 7)."""
FLUX: Final = slice(25, 29)
"""Mean absolute step of the band levels from frame to frame within the second, in four groups of eight bands, dB."""
POWER: Final = slice(29, 61)
"""Level of each band's mean power."""
PEAK: Final = slice(61, 93)
"""Level of each band in its loudest tenth of the second."""
FLOOR: Final = slice(93, 125)
"""Level of each band in its quietest tenth of the second."""
TONALITY: Final = slice(125, 133)
"""For each range of TONALITY_BINS: the level of the bins' mean power less the mean of their levels, dB.

The spectra are those of the second's ten tenths, and the ten results are averaged. Noise reads about 0.6.
"""
LEVEL: Final = 133
"""A-weighted level of the second."""
CREST: Final = slice(134, 143)
"""How far the loudest 50 ms stand over the second's mean power, dB: in each group of bands, then in all, A-weighted.

Here and in ONSET a measured value is at least one count. A row of version 1 has 0.
"""
ONSET: Final = slice(143, 152)
"""The largest rise from 50 ms to the next 50 ms within the second, dB, in the same groups."""
WIDTHS: Final = {1: 134, 2: 152}
"""Of each version."""
WIDTH: Final = WIDTHS[VERSION]

TONALITY_BINS: Final = (4, 16, 32, 48, 72, 104, 144, 192, 240)

STEP: Final = np.full(WIDTH, 1 / 128, np.float32)
"""What one count of each column is worth."""
STEP[MFCC] = 1 / 32  # The first reaches SILENCE_DB * sqrt(BANDS) = -735.


def _mel_edges_hz() -> Floats:
    low, high = np.log10(1 + np.array([LOW_HZ, HIGH_HZ]) / 700)
    edges: Floats = 700 * (np.logspace(low, high, BANDS + 2) - 1)
    return edges


BAND_EDGES_HZ: Final = _mel_edges_hz()
"""Band n is a triangle of height 1 on the HTK mel scale, from edge n over edge n + 1 to edge n + 2."""
BAND_CENTRES_HZ: Final = BAND_EDGES_HZ[1:-1]


def _a_weighting_db(hz: Floats) -> Floats:
    """IEC 61672."""
    f = hz**2
    gain = 12194**2 * f**2 / ((f + 20.6**2) * np.sqrt((f + 107.7**2) * (f + 737.9**2)) * (f + 12194**2))
    weighting: Floats = 20 * np.log10(gain) + 2
    return weighting


BAND_WEIGHTING_DB: Final = _a_weighting_db(BAND_CENTRES_HZ)


def decode(rows: Rows) -> Floats:
    values: Floats = rows * STEP
    return values


def loudest_bands_db(rows: Rows) -> Floats:
    """The level of each band, in the second in which it is loudest."""
    levels: Floats = np.maximum.reduce(rows[:, POWER]) * STEP[POWER]
    return levels
