"""Remembered seconds: their quantiles, and the nearest of them to a new second. All in int16."""

import math

import numpy as np

from soundpost.detection.inputs import COUNTS, QUANTILES, SECOND, SHARES
from soundpost.detection.records import COLUMN_LANES, HISTORY_S, MOST_BACKGROUND_S, OUTLINE, STRETCH_S
from soundpost.features import layout
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import LANES, load, offset, scratch, smallest, store, where, zeros

_MOST = 2**15 - 1
_POWER = layout.POWER.start
_ORDERED = (HISTORY_S + 1) * COLUMN_LANES
_STRETCHES = MOST_BACKGROUND_S // STRETCH_S
_RUN = 4 * LANES
"""Seconds that are compared at a time."""
_CAP = 63
"""A band that differs by more than 16 dB counts no more. A quarter of its square, 32 times, fits in int16."""


@kernel
def copy(source: Memory, at: int, target: Memory, to: int) -> None:
    for n in range(0, SECOND, COLUMN_LANES):
        store(target, to + n, load(source, at + n, COLUMN_LANES))


@kernel
def write_outline(second: Memory, less: int, outline: Memory, stride: int) -> None:
    """PEAK follows POWER in a row."""
    for n in range(OUTLINE):
        outline[n * stride] = (max(second[_POWER + 2 * n], second[_POWER + 2 * n + 1]) - less) >> 5


@kernel
def remember(state: Memory, second: Memory) -> None:
    """Puts `second` in the place of the oldest, and writes the quantiles.

    Every column is kept in order. Taking one value out and putting one in is then the same few steps for each place
    of each column, with no search and no branch.
    """
    slot, seconds = state.learned % HISTORY_S, min(state.learned + 1, HISTORY_S)
    for column in range(0, SECOND, COLUMN_LANES):
        ordered = offset(state.ordered, column // COLUMN_LANES * _ORDERED)
        new, old = load(second, column, COLUMN_LANES), load(state.history, slot * SECOND + column, COLUMN_LANES)
        top = zeros(np.int16, COLUMN_LANES) + _MOST
        store(ordered, seconds * COLUMN_LANES, top)
        if state.learned < HISTORY_S:
            old = top
            store(ordered, slot * COLUMN_LANES, top)
        below, here = -1 - top, load(ordered, 0, COLUMN_LANES)
        for n in range(seconds):
            above = load(ordered, (n + 1) * COLUMN_LANES, COLUMN_LANES)
            left = where(here < old, here, above)
            store(ordered, n * COLUMN_LANES, max(min(left, new), below))
            below, here = left, above
        for rank in range(len(SHARES)):
            place = int(SHARES[rank] * seconds) * COLUMN_LANES
            store(state.values, QUANTILES + rank * SECOND + column, load(ordered, place, COLUMN_LANES))
    copy(second, 0, state.history, slot * SECOND)
    write_outline(second, 0, offset(state.outlines, slot), HISTORY_S)
    state.learned += 1


@kernel
def as_value(squares: int) -> int:
    """Eight times the root of an outline's RMS distance in dB, so that near and far both have some resolution."""
    return int(8 * COUNTS * math.sqrt(math.sqrt(squares / (4 * OUTLINE))))


@kernel
def bare_squares(outline: Memory, floor: Memory) -> int:
    squares = 0
    for n in range(OUTLINE):
        squares += min(max(outline[n] - floor[n], 0), _CAP) ** 2 >> 2
    return squares


@kernel
def search(outline: Memory, floor: Memory, outlines: Memory, room: int, count: int, found: Memory) -> None:
    """Among `count` > 0 outlines, laid out as (OUTLINE, room). What lies under `floor` is alike in all of them.

    Writes the nearest second, the nearest in another stretch, their two distances, and the distances in the stretches
    a third and a half down the order. What a remembered second has and this one lacks counts half, since this one may
    hold only a part of that sound.
    """
    squares, order = scratch(np.int16, MOST_BACKGROUND_S), scratch(np.int32, _STRETCHES)
    stretches = (count + STRETCH_S - 1) // STRETCH_S
    for first in range(0, count, _RUN):  # The last run may read on into the next band, or the record's next field.
        sums = zeros(np.int16, _RUN)
        for n in range(OUTLINE):
            over = max(outline[n], floor[n]) - max(load(outlines, n * room + first, _RUN), floor[n])
            apart = min(max(over, (0 - over) >> 1), _CAP)
            sums += (apart * apart) >> 2
        store(squares, first, sums)
    for n in range(count, stretches * STRETCH_S):
        squares[n] = _MOST

    for stretch in range(stretches):  # An insertion sort, of keys whose low bits name the stretch.
        key, place = smallest(load(squares, stretch * STRETCH_S, STRETCH_S)) << 8 | stretch, stretch
        while place and order[place - 1] > key:
            order[place] = order[place - 1]
            place -= 1
        order[place] = key
    for n in range(2):
        key = order[min(n, stretches - 1)]
        second = (key & 0xFF) * STRETCH_S
        while squares[second] != key >> 8:
            second += 1
        found[n], found[2 + n] = second, as_value(key >> 8)
    found[4], found[5] = as_value(order[stretches // 3] >> 8), as_value(order[stretches // 2] >> 8)
