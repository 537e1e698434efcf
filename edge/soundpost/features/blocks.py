"""A block: ten seconds of one state, described finely enough to show a fault. It is int16, in 1/128 dB.

The extractor's `features` are a second's row and then its fine views. Only rows and blocks are ever stored.
"""

from typing import Final

import numpy as np

from soundpost.arrays import Blocks, Features, Rows
from soundpost.features import layout
from soundpost.native.library import load

VERSION: Final = 1
BLOCK_S: Final = 10
STEP_DB: Final = 1 / 128
BINS: Final = 240
"""The FFT's bins from the first on: 31 Hz to 7.5 kHz."""
GROUPS: Final = layout.BANDS // layout.GROUP
RATES: Final = layout.FRAMES // 2
"""Envelopes are analysed at 1 Hz, 2 Hz and so on, up to this."""
QUIET_RANKS: Final = range(1, 4)
"""A steady level is the mean of these among the ten seconds, quietest first. Brief events don't reach them, and the
very quietest may be a drop-out."""

LEVELS: Final = slice(0, layout.BANDS)
"""The steady level of each band."""
PEAKS: Final = slice(LEVELS.stop, 2 * layout.BANDS)
"""The mean power of each band in the seconds' loudest tenths."""
SPECTRUM: Final = slice(PEAKS.stop, PEAKS.stop + BINS)
"""The steady level of each bin. It shows tones, hiss and wear."""
STRIKES: Final = slice(SPECTRUM.stop, SPECTRUM.stop + BINS)
"""The mean power of each bin in the seconds' most striking frames. It shows knocks, and the timbre of clicks."""
RHYTHM: Final = slice(STRIKES.stop, STRIKES.stop + RATES * GROUPS)
"""The mean power of the level's swing, in dB², for each rate and within it each group of bands. It shows wobble."""
WIDTH: Final = RHYTHM.stop
FINE: Final = slice(SPECTRUM.start, WIDTH)
"""The views that rows alone cannot give."""

FINE_SHIFT: Final = layout.WIDTH - FINE.start
"""How much further along a fine view lies in a second's features than in a block."""
FEATURES_WIDTH: Final = WIDTH + FINE_SHIFT
BIN_HZ: Final = np.arange(1, BINS + 1) * layout.RATE / layout.FFT_SIZE
KERNELS: Final = "soundpost.features.kernels.block"


def blocks_of(features: Features) -> Blocks:
    """One for each whole ten seconds of (seconds, FEATURES_WIDTH). Too few seconds for one are repeated."""
    if 0 < len(features) < BLOCK_S:
        features = features.take(np.arange(BLOCK_S), axis=0, mode="wrap")
    blocks = np.empty((len(features) // BLOCK_S, WIDTH), np.int16)
    features = np.ascontiguousarray(features).reshape(len(features), FEATURES_WIDTH)
    load(KERNELS)["write_blocks"](features, len(blocks), blocks)
    return blocks


def with_empty_views(rows: Rows) -> Features:
    """For rows that an earlier release stored. A norm made of them knows that it lacks the FINE views."""
    return np.pad(rows, ((0, 0), (0, FEATURES_WIDTH - layout.WIDTH)))


def rows_of(features: Features) -> Rows:
    return features[..., : layout.WIDTH].copy()
