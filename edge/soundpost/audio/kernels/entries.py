"""What audio/mixing.py, audio/resampling.py and audio/dropouts.py call."""

from typing import Annotated

import numpy as np

from soundpost.audio.kernels.garbage import replace_garbage
from soundpost.audio.kernels.health import channel_mark, flat_mark
from soundpost.audio.kernels.layout import GROUP, KERNEL_RATES, MIXER, MOST_CHANNELS, PERIODS_PER_S, TOGETHER
from soundpost.audio.kernels.mixing import add_up, judge, split
from soundpost.audio.kernels.startup import start_of
from soundpost.features.layout import RATE
from soundpost.native.kernel import Float32s, Int16s, Memory, entry, kernel
from soundpost.native.lanes import LANES, Vector, add_products, load, offset, scratch, store, zeros

_PERIOD = RATE // PERIODS_PER_S
_LOW, _MIDDLE, _HIGH = (rate // PERIODS_PER_S for rate in KERNEL_RATES)
_RUN = 4 * MOST_CHANNELS
_PAIRS = 2 * GROUP
_TOGETHER = TOGETHER * LANES // 16
"""As many as the registers hold."""
_SUMS_SIZE = _TOGETHER * GROUP


@kernel
def _fixed(value: np.float32) -> np.int32:
    """Q23. What passes full scale clips. Scaling by a power of two is exact on any machine."""
    return np.int32(min(max(value * np.float32(2**23), np.float32(-(2**23))), np.float32(2**23 - 256)))


@entry()
def quantise(values: Float32s, count: int, samples: Int16s) -> None:
    for n in range(count):
        samples[n] = (_fixed(values[n]) + 128) >> 8


@entry()
def amplify(
    offsets: Annotated[Memory, np.int64], values: Float32s, size: int, channels: int, factor: float, louder: Float32s
) -> None:
    """A chunk, less each channel's running mean. `offsets` has those in Q31, and at its end whether it has any yet."""
    sums, less = scratch(np.int64, _RUN), scratch(np.float32, _RUN)
    frames, count = _RUN // channels, size * channels
    run, runs = frames * channels, -(-size // frames)
    for n in range(run):
        sums[n] = 0
    for done in range(runs):
        part = offset(values, done * run)
        for n in range(min(run, count - done * run)):
            sums[n] += _fixed(part[n])
    for channel in range(channels):
        summed = 0
        for frame in range(frames):
            summed += sums[frame * channels + channel]
        mean = summed // size << 8
        offsets[channel] += (mean - offsets[channel]) // (64 if offsets[MOST_CHANNELS] else 1)
        for frame in range(frames):
            less[frame * channels + channel] = offsets[channel] / 2**31
    for done in range(runs):
        part, out = offset(values, done * run), offset(louder, done * run)
        for n in range(min(run, count - done * run)):
            out[n] = (part[n] - less[n]) * factor
    offsets[MOST_CHANNELS] = True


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
    """`chunks` of `size` interleaved frames each. `planar` is room for one. With one channel, `mono` is `frames`."""
    for chunk in range(chunks):
        mixed = offset(mono, chunk * size)
        if channels == 1:
            mark = channel_mark(mixed, size)
        else:
            source = offset(frames, chunk * size * channels)
            split(source, size, channels, planar)
            mended = replace_garbage(mixer, planar, size, channels)
            mark = judge(mixer, planar, size, channels)
            add_up(mixer, source, planar, size, channels, mended, mixed)
        marks[chunk] = mark | flat_mark(mixed, size)


@entry()
def judge_start(samples: Int16s, first: int, fade_db: float) -> int:
    return start_of(samples, first, fade_db)


@kernel
def _filter(taps: Memory, window: Memory, first: int, width: int, period: int, sums: Memory) -> None:
    for n in range(_TOGETHER):
        store(sums, n * GROUP, zeros(np.int32, GROUP))
    for at in range(first, width, 4):
        pairs = load(taps, at * GROUP, _PAIRS)
        for n in range(_TOGETHER):  # LLVM unrolls this, and keeps the sums in registers.
            store(sums, n * GROUP, add_products(load(sums, n * GROUP, GROUP), pairs, window, at + n * period))


@kernel
def _sample(even: Vector, odd: Vector) -> Vector:
    return min(max(((even >> 1) + (odd >> 1) + 2**13) >> 14, -(2**15)), 2**15 - 1)


@kernel
def _decimate(taps: Memory, width: int, period: int, mono: Memory, periods: int, samples: Memory) -> None:
    """Each group of a period's output is a matrix of Q15 `taps`, (group, pair, GROUP, 2), times `width` inputs.

    A period is `period` samples of `mono`. Even and odd pairs are summed apart: the magnitudes of either's taps add up
    to less than 2, so the sum stays under 2^31.
    """
    even, odd = scratch(np.int32, _SUMS_SIZE), scratch(np.int32, _SUMS_SIZE)
    for first in range(0, periods, _TOGETHER):
        for group in range(_PERIOD // GROUP):
            window = offset(mono, first * period + group * GROUP * period // _PERIOD)
            matrix = offset(taps, group * width * GROUP)
            _filter(matrix, window, 0, width, period, even)
            _filter(matrix, window, 2, width, period, odd)
            for n in range(_TOGETHER):
                sample = _sample(load(even, n * GROUP, GROUP), load(odd, n * GROUP, GROUP))
                store(samples, (first + n) * _PERIOD + group * GROUP, sample)


@entry()
def decimate(taps: Int16s, width: int, period: int, mono: Int16s, periods: int, samples: Int16s) -> None:
    """Each rate gets its own copy of the loop, in which the periods' addresses are constants."""
    if period == _LOW:
        _decimate(taps, width, _LOW, mono, periods, samples)
    elif period == _MIDDLE:
        _decimate(taps, width, _MIDDLE, mono, periods, samples)
    else:
        _decimate(taps, width, _HIGH, mono, periods, samples)
