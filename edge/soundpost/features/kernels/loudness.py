"""The A-weighted level of a second, by a filter made of shifts.

At 16 kHz, the four high-pass poles of IEC 61672 (737.9, 107.7 and twice 20.6 Hz) lie very near 1 - 1/4, 1 - 21/512 and
1 - 1/128. The two poles at 12.2 kHz are beyond this rate, and one zero stands for them.
"""

import numpy as np

from soundpost.features.kernels.fixed import decibels, reference
from soundpost.features.layout import HOP, RATE
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import as_pairs, gather, total, widen, zeros

_PARTS = 8
_PART = RATE // _PARTS

_DELAY = np.exp(-2j * np.pi * 1000 / RATE)
_GAIN = abs((1 + _DELAY / 8) * np.prod((1 - _DELAY) / (1 - (1 - np.array([128, 21, 4, 4]) / 512) * _DELAY)))
_ZERO = reference(RATE * (2**22 * _GAIN) ** 2 / 2)


@kernel
def a_weighted_level(samples: Memory) -> int:
    """Q7 dBFS. Each lane filters an eighth of the second, after settling on the HOP samples before it.

    Values are Q11 and each high-pass at most doubles a peak, so none reaches 2^31. The filter's gain is under 1.3, so
    the Q7 squares add up to under 2^59.
    """
    low1 = widen(gather(samples, -HOP, _PART, _PARTS)) << 11
    low2 = low3 = low4 = previous = zeros(np.int32, _PARTS)
    energy = zeros(np.int64, _PARTS)
    for n in range(-HOP // 2, _PART // 2):
        pair = gather(as_pairs(samples), n, _PART // 2, _PARTS)
        for sample in (pair << 16) >> 5, (pair >> 16) << 11:
            value = sample - low1
            low1 += value >> 2
            value -= low2
            low2 += (value >> 5) + (value >> 7) + (value >> 9)
            value -= low3
            low3 += value >> 7
            value -= low4
            low4 += (value + 64) >> 7
            if n >= 0:
                weighted = widen((value + (previous >> 3)) >> 4)
                energy += weighted * weighted
            previous = value
    return decibels(total(energy), _ZERO)
