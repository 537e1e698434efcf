"""What a second's briefest sounds are like: its loudest 50 ms and its steepest rise."""

import numpy as np

from soundpost.features import layout
from soundpost.features.kernels.bands import RUN
from soundpost.features.kernels.fixed import decibels, q15, reference, times_q15
from soundpost.features.kernels.spectrum import FULL_SCALE_POWER
from soundpost.features.layout import BANDS, FRAMES, GROUP
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import load, scratch, store, total, zeros

_GROUPS = BANDS // GROUP
_CREST, _ONSET = layout.CREST.start, layout.ONSET.start
_WEIGHTS = q15(10 ** (layout.BAND_WEIGHTING_DB / 10))
_PAIR_ZERO = reference(FULL_SCALE_POWER * 2)
_SECOND_ZERO = reference(FULL_SCALE_POWER * FRAMES)
_POWERS_SIZE = (_GROUPS + 1) * FRAMES


@kernel
def write_bursts(bands: Memory, row: Memory) -> None:
    """CREST and ONSET, from int64 (BANDS, FRAMES). That adds up to under 2^61, and no weight reaches 2."""
    powers, levels = scratch(np.int64, _POWERS_SIZE), scratch(np.int64, FRAMES)
    for frame in range(0, FRAMES, RUN):
        weighted = zeros(np.int64, RUN)
        for group in range(_GROUPS):
            plain = zeros(np.int64, RUN)
            for band in range(group * GROUP, (group + 1) * GROUP):
                power = load(bands, band * FRAMES + frame, RUN)
                plain += power
                weighted += times_q15(power, _WEIGHTS[band])
            store(powers, group * FRAMES + frame, plain)
        store(powers, _GROUPS * FRAMES + frame, weighted)

    for group in range(_GROUPS + 1):
        first = group * FRAMES
        mean = decibels(total(load(powers, first, FRAMES)), _SECOND_ZERO)
        crest = onset = 1
        for frame in range(FRAMES - 1):
            levels[frame] = decibels(powers[first + frame] + powers[first + frame + 1], _PAIR_ZERO)
            crest = max(crest, levels[frame] - mean)
        for frame in range(2, FRAMES - 1):
            onset = max(onset, levels[frame] - levels[frame - 2])
        row[_CREST + group], row[_ONSET + group] = crest, onset
