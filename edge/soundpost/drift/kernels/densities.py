"""Gaussian kernel densities on a grid, and the total variation between two."""

import math
from typing import Annotated

import numpy as np

from soundpost.native.kernel import Memory, entry, kernel
from soundpost.native.lanes import LANES, Vector, convert, load, reinterpret, scratch, store, total, zeros

Float64s = Annotated[Memory, np.float64]

_GRID = 96
_POINTS = np.linspace(0, 1, _GRID, dtype=np.float32)


@kernel
def _halved(times: Vector) -> Vector:
    """2 to the power of -`times`, from 0 to 126 times. A Taylor series gives the fraction's, to six digits."""
    whole = convert(times + 0.5, np.int32)
    x = (convert(whole, np.float32) - times) * math.log(2)
    series = ((((x * (1 / 120) + 1 / 24) * x + 1 / 6) * x + 0.5) * x + 1.0) * x + 1.0
    return series * reinterpret((127 - whole) << 23, np.float32)


@kernel
def _bandwidth(x: Memory, count: int) -> float:
    """Scott's rule."""
    mean = squares = 0.0
    for n in range(count):
        mean += x[n] / count
    for n in range(count):
        squares += (x[n] - mean) ** 2
    width: float = math.sqrt(squares / count) * count**-0.2
    return width


@kernel
def _write_masses(x: Memory, count: int, width: float, first: float, span: float, masses: Memory) -> None:
    for at in range(0, _GRID, LANES):
        grid, density = load(_POINTS, at, LANES) * (span / width), zeros(np.float32, LANES)
        for n in range(count):
            z = grid - (x[n] - first) / width
            density += _halved(min(z * z * (0.5 / math.log(2)), 60.0))
        store(masses, at, density)
    store(masses, 0, load(masses, 0, _GRID) / total(load(masses, 0, _GRID)))


@entry()
def total_variation(a: Float64s, a_count: int, b: Float64s, b_count: int, least_bandwidth: float) -> float:
    low = high = a[0]
    for x, count in (a, a_count), (b, b_count):
        for n in range(count):
            low, high = min(low, x[n]), max(high, x[n])
    if low == high:
        return 0.0
    least = max(least_bandwidth, (high - low) / _GRID)  # A narrower kernel would fall between the grid's points.
    a_width, b_width = max(_bandwidth(a, a_count), least), max(_bandwidth(b, b_count), least)
    margin = 3 * max(a_width, b_width)
    a_masses, b_masses = scratch(np.float32, _GRID), scratch(np.float32, _GRID)
    _write_masses(a, a_count, a_width, low - margin, high - low + 2 * margin, a_masses)
    _write_masses(b, b_count, b_width, low - margin, high - low + 2 * margin, b_masses)
    apart = load(a_masses, 0, _GRID) - load(b_masses, 0, _GRID)
    distance: float = min(total(max(apart, 0.0 - apart)) / 2, 1.0)
    return distance
