"""What is seen of a second's own sound, over its background. Levels are decibels."""

import math

import numpy as np

from soundpost.features import layout
from soundpost.features.layout import BANDS, STEP
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import largest, load, offset, scratch, store, total, zeros
from soundpost.sounds.kernels.layout import TEXTURES, TONALITY_RANGES

_POWER, _PEAK, _FLOOR = layout.POWER.start, layout.PEAK.start, layout.FLOOR.start
_TONALITY, _FLUX, _SPREAD, _PURSUIT = (
    part.start for part in (layout.TONALITY, layout.FLUX, layout.MFCC_SPREAD, layout.PURSUIT)
)
_PURSUIT_MIDDLE, _PURSUIT_UNIT = np.array([12, 5, 5, 1]), np.array([6, 3, 1.5, 0.6])
_PLAIN_WEIGHT = 0.2
_NEPERS = math.log(10) / 10
"""In a decibel of power."""


@kernel
def _value(row: Memory, column: int) -> float:
    value: float = row[column] * STEP[column]
    return value


@kernel
def _excess(row: Memory, background: Memory, band: int) -> float:
    excess: float = min(max(_value(row, _POWER + band) - background[band], 0.0), 150.0)
    return excess


@kernel
def excess_db(row: Memory, background: Memory) -> float:
    """The power that it adds to the background, relative to that, in the mean over the bands."""
    above = 0.0
    for band in range(BANDS):
        above += math.exp(_excess(row, background, band) * _NEPERS) - 1
    return math.log(above / BANDS + 0.01) / _NEPERS


@kernel
def describe(row: Memory, background: Memory, inputs: Memory, plain: Memory) -> None:
    """Writes the network's inputs, each scaled to about ±1, and the plain half of the vector."""
    tonality = offset(inputs, 5 * BANDS)
    flux, spread, pursuit, texture = (
        offset(tonality, 8),
        offset(tonality, 12),
        offset(tonality, 20),
        offset(tonality, 24),
    )
    for n in range(8):
        tonality[n] = 1.5 * math.log(max(_value(row, _TONALITY + n), 0.2))
        spread[n] = 1.5 * math.log(1 + abs(_value(row, _SPREAD + n))) - 2.5
    for n in range(4):
        flux[n] = 3 * math.log(max(_value(row, _FLUX + n), 0.2)) - 3
        pursuit[n] = (_value(row, _PURSUIT + n) - _PURSUIT_MIDDLE[n]) / _PURSUIT_UNIT[n]

    own, weights = scratch(np.float32, BANDS), 0.0
    store(texture, 0, zeros(np.float32, 6))
    for band in range(BANDS):
        power, floor = _value(row, _POWER + band), _value(row, _FLOOR + band)
        excess, crest = _excess(row, background, band), _value(row, _PEAK + band) - power
        depth = math.log(1 + max(power - floor, 0.0))
        # Where the background hides the sound, all that is known is that it lies some way under it.
        own[band] = background[band] + math.log(max(math.exp(excess * _NEPERS) - 1.3, 0.25)) / _NEPERS
        inputs[BANDS + band] = 2 * math.tanh(excess / 6) - 1
        inputs[2 * BANDS + band] = crest / 3 - 1
        inputs[3 * BANDS + band] = depth - 1.8
        inputs[4 * BANDS + band] = math.tanh((floor - background[band]) / 8)
        weight = max(excess, 0.1) ** 2  # Texture counts where the sound stands out.
        weights += weight
        texture[0] += weight * (crest / 1.5 - 3)
        texture[1] += weight * (2 * depth - 4)
        texture[2] += weight * tonality[TONALITY_RANGES[band]] * 4 / 3
        texture[3] += weight * flux[band // 8] * 5 / 3
        texture[4] += weight * (band / 5 - 3)
        texture[5] += weight * (2 * math.log(1 + excess) - 4)
    store(texture, 0, load(texture, 0, 6) / weights)

    under = load(own, 0, BANDS) - largest(load(own, 0, BANDS))
    store(inputs, 0, max(under, -40.0) / 15.0 + 1.0)
    shape = max(under, -25.0)
    store(plain, 0, (shape - total(shape) / BANDS) * (_PLAIN_WEIGHT / 18))
    store(plain, BANDS, load(texture, 0, TEXTURES) * _PLAIN_WEIGHT)
