"""What audio/mixing.py and audio/resampling.py call."""

from typing import Annotated

import numpy as np

from soundpost.audio.kernels.health import channel_mark, flat_mark
from soundpost.audio.kernels.layout import GROUP, MIXER, PERIODS_PER_S, TOGETHER
from soundpost.audio.kernels.mixing import add_up, judge, split
from soundpost.features.layout import RATE
from soundpost.native.kernel import Float32s, Int16s, Memory, entry, kernel
from soundpost.native.lanes import Vector, add_products, load, offset, store, zeros

_PERIOD = RATE // PERIODS_PER_S
_PAIRS = 2 * GROUP


@entry()
def quantise(values: Float32s, count: int, samples: Int16s) -> None:
    """Full scale is 1, and what passes it clips. Scaling by a power of two is exact on any machine."""
    for n in range(count):
        scaled = min(max(values[n] * np.float32(2**23), np.float32(-(2**23))), np.float32(2**23 - 256))
        samples[n] = (np.int32(scaled) + 128) >> 8


@entry()
def mix(
    mixer: Annotated[Memory, MIXER],
    planar: Int16s,
    size: int,
    channels: int,
    frames: Int16s,
    chunks: int,
    mono: Int16s,
    marks: Annotated[Memory, np.uint8],
) -> None:
    """`chunks` of `size` interleaved frames each. `planar` is room for one."""
    for chunk in range(chunks):
        mixed = offset(mono, chunk * size)
        split(offset(frames, chunk * size * channels), size, channels, mixed if channels == 1 else planar)
        if channels == 1:
            mark = channel_mark(mixed, size)
        else:
            mark = judge(mixer, planar, size, channels)
            add_up(mixer, planar, size, channels, mixed)
        marks[chunk] = mark | flat_mark(mixed, size)


@kernel
def _filter(taps: Memory, window: Memory, first: int, width: int, period: int) -> tuple[Vector, ...]:
    a = b = c = d = e = zeros(np.int32, GROUP)
    for n in range(first, width, 4):
        pairs = load(taps, n * GROUP, _PAIRS)
        a = add_products(a, pairs, window, n)
        b = add_products(b, pairs, window, n + period)
        c = add_products(c, pairs, window, n + 2 * period)
        d = add_products(d, pairs, window, n + 3 * period)
        e = add_products(e, pairs, window, n + 4 * period)
    return a, b, c, d, e


@kernel
def _sample(even: Vector, odd: Vector) -> Vector:
    return min(max(((even >> 1) + (odd >> 1) + 2**13) >> 14, -(2**15)), 2**15 - 1)


@entry()
def decimate(taps: Int16s, width: int, period: int, mono: Int16s, periods: int, samples: Int16s) -> None:
    """Each group of a period's output is a matrix of Q15 `taps`, (group, pair, GROUP, 2), times `width` inputs.

    A period is `period` samples of `mono`. Even and odd pairs are summed apart: the magnitudes of either's taps add up
    to less than 2, so the sum stays under 2^31.
    """
    for first in range(0, periods, TOGETHER):
        for group in range(_PERIOD // GROUP):
            window = offset(mono, first * period + group * GROUP * period // _PERIOD)
            matrix = offset(taps, group * width * GROUP)
            even, odd = _filter(matrix, window, 0, width, period), _filter(matrix, window, 2, width, period)
            for n in range(TOGETHER):
                store(samples, (first + n) * _PERIOD + group * GROUP, _sample(even[n], odd[n]))
