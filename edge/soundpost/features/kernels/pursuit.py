"""Matching pursuit: one projection on the dictionary, then Gram-matrix updates.

An atom is even about its centre, so the projection folds the window there and needs half the products. It also skips
each atom's tail of zeros.
"""

import numpy as np
from numpy.typing import NDArray

from soundpost.features import dictionary, layout
from soundpost.features.dictionary import ATOMS, FREQUENCIES, PICKS, WINDOW
from soundpost.features.kernels.fixed import COUNTS_PER_DB, deviation, divide
from soundpost.features.kernels.spectrum import centred
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import (
    LANES,
    Vector,
    add_products,
    bit_length,
    largest,
    load,
    offset,
    prefetch,
    reverse,
    scratch,
    store,
    total,
    widen,
    zeros,
)

TOGETHER = 5 * LANES // 8
"""Windows that `_project` takes at a time, so that each part of the dictionary is loaded once for all of them."""

_TURNS = 5
"""Windows whose products fit in the first cache."""
_GROUP = 16
"""Atoms that are projected at a time."""
_PAIRS = 2 * _GROUP
_CENTRES = np.array(dictionary.CENTRES)
_SCALES = len(dictionary.SCALES)
_PER_CENTRE = _SCALES * FREQUENCIES
FOLDED = len(_CENTRES) * WINDOW
_PADDED_SIZE, _PRODUCTS_SIZE = 3 * WINDOW, TOGETHER * ATOMS
_SUMS_SIZE = TOGETHER * _GROUP
_COLUMN = layout.PURSUIT.start
_RUN = 10 * _GROUP
_RANK_MASK = 2 ** ATOMS.bit_length() - 1
_RANKS = _RANK_MASK - np.arange(_RUN, dtype=np.int32)


def _half_atoms() -> tuple[NDArray[np.int16], NDArray[np.int32]]:
    """The longer half of each atom as (pair of samples, atom, 2) for each group; and each group's start and length.

    Groups are counted back from the widest atom of a centre, and the last one overlaps its neighbour.
    """
    atoms = dictionary.gabor_dictionary()
    halves, groups = [], []
    for number, centre in enumerate(dictionary.CENTRES):
        for end in range(_PER_CENTRE, 0, -_GROUP):
            first = number * _PER_CENTRE + max(end - _GROUP, 0)
            group = atoms[first : first + _GROUP]
            half = group[:, centre:] if 2 * centre < WINDOW else group[:, centre::-1]
            length = (np.flatnonzero(half.any(axis=0))[-1] + 2) // 2 * 2
            half = np.pad(half, ((0, 0), (0, 1)))[:, :length]
            halves.append(half.reshape(_GROUP, -1, 2).transpose(1, 0, 2).ravel())
            groups.append((first, length))
    return np.concatenate(halves), np.array(groups, np.int32)


_HALVES, _GROUPS = _half_atoms()


def gram_matrix() -> NDArray[np.int16]:
    """Q15 products of every two atoms. Doubles hold these sums exactly, so every BLAS gives the same bits."""
    atoms = dictionary.gabor_dictionary().astype(np.float64)
    gram: NDArray[np.int16] = np.rint(atoms @ atoms.T / 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    return gram


@kernel
def fold(samples: Memory, mean: int, exponent: int, folded: Memory) -> None:
    """Centres a window, scales it to a norm from 2^13.5 to 2^14.5, and adds up samples equally far from each centre.

    By Cauchy-Schwarz, the sum of two samples then fits in int16, and a product with a Q15 atom stays under 2^30.
    """
    window, squares = scratch(np.int32, WINDOW), zeros(np.int64, 16)
    for n in range(0, WINDOW, 16):
        block = centred(widen(load(samples, n, 16)) << 14, mean, exponent)
        store(window, n, block)
        squares += widen(block) * widen(block)
    energy = total(squares)
    shift = bit_length(energy + (energy >> 8)) // 2 - 14  # The margin allows for rounding.
    up, down = max(-shift, 0), max(shift, 0)

    padded = scratch(np.int16, _PADDED_SIZE)
    for n in range(0, WINDOW, 16):
        store(padded, n, zeros(np.int16, 16))
        store(padded, WINDOW + n, ((load(window, n, 16) << up) + ((1 << down) >> 1)) >> down)
        store(padded, 2 * WINDOW + n, zeros(np.int16, 16))
    for number in range(len(_CENTRES)):
        centre = WINDOW + _CENTRES[number]
        for n in range(0, WINDOW, 16):
            store(
                folded, number * WINDOW + n, load(padded, centre + n, 16) + reverse(load(padded, centre - n - 15, 16))
            )
        folded[number * WINDOW] = padded[centre]


@kernel
def _project(folded: Memory, products: Memory) -> None:
    """From (TOGETHER, centre, WINDOW) to (TOGETHER, ATOMS)."""
    at, sums = 0, scratch(np.int32, _SUMS_SIZE)  # LLVM unrolls the windows, and keeps these in registers.
    for group in range(len(_GROUPS)):
        first, length = _GROUPS[group, 0], _GROUPS[group, 1]
        samples = offset(folded, first // _PER_CENTRE * WINDOW)
        for window in range(TOGETHER):
            store(sums, window * _GROUP, zeros(np.int32, _GROUP))
        for n in range(0, length, 2):
            atoms = load(_HALVES, at, _PAIRS)
            at += _PAIRS
            for window in range(TOGETHER):
                added = add_products(load(sums, window * _GROUP, _GROUP), atoms, samples, window * FOLDED + n)
                store(sums, window * _GROUP, added)
        for window in range(TOGETHER):
            store(products, window * ATOMS + first, load(sums, window * _GROUP, _GROUP))


@kernel
def _ranked(sizes: Vector, rank: Vector) -> Vector:
    """Magnitudes whose low bits name the atom, so that one maximum finds both. A tie goes to the earlier atom."""
    return (sizes & ~_RANK_MASK) | rank


@kernel
def _size(products: Vector) -> Vector:
    return max(products, 0 - products)


@kernel
def _best_run(products: Memory, gram: Memory, last: int, wanted: int, first: bool) -> int:
    """Where the run with the best atom begins, once the `last` is taken away. It fetches the row that is `wanted` next.

    A residual's norm only falls, so a weight fits in int16.
    """
    row, less = offset(gram, last * ATOMS), widen(zeros(np.int16, _GROUP) - ((products[last] + 0x4000) >> 15))
    best = zeros(np.int32, _GROUP)
    for run in range(0, ATOMS, _RUN):
        sizes = zeros(np.int32, _GROUP)
        for at in range(0, _RUN, _GROUP):
            left = load(products, run + at, _GROUP)
            if not first:
                if at % (2 * _GROUP) == 0:
                    prefetch(gram, wanted * ATOMS + run + at)
                left += widen(load(row, run + at, _GROUP)) * less
                store(products, run + at, left)
            sizes = max(sizes, _size(left))
        best = max(best, _ranked(sizes, _RANK_MASK - run))
    start: int = _RANK_MASK - (largest(best) & _RANK_MASK)
    return start


@kernel
def _best_within(products: Memory) -> int:
    best = zeros(np.int32, _GROUP)
    for at in range(0, _RUN, _GROUP):
        best = max(best, _ranked(_size(load(products, at, _GROUP)), load(_RANKS, at, _GROUP)))
    atom: int = _RANK_MASK - (largest(best) & _RANK_MASK)
    return atom


@kernel
def _pursue(products: Memory, gram: Memory, chosen: Memory) -> None:
    """For _TURNS windows. They take turns, so that none waits for its own last result."""
    for pick in range(PICKS):
        for window in range(_TURNS):
            own, at = offset(products, window * ATOMS), window * PICKS + pick
            if pick:
                wanted = chosen[min(window + 1, _TURNS - 1) * PICKS + pick - 1]
                chosen[at] = _best_run(own, gram, chosen[at - 1], wanted, False)
            else:
                chosen[at] = _best_run(own, gram, 0, 0, True)
        for window in range(_TURNS):
            at = window * PICKS + pick
            chosen[at] += _best_within(offset(products, window * ATOMS + chosen[at]))


@kernel
def choose_atoms(folded: Memory, gram: Memory, chosen: Memory) -> None:
    """Writes (TOGETHER, PICKS) atom numbers, for as many windows from `fold`."""
    products = scratch(np.int32, _PRODUCTS_SIZE)
    _project(folded, products)
    for window in range(0, TOGETHER, _TURNS):
        _pursue(offset(products, window * ATOMS), gram, offset(chosen, window * PICKS))


@kernel
def write_pursuit(chosen: Memory, row: Memory) -> None:
    count = layout.FRAMES * PICKS
    frequencies = frequency_squares = scales = scale_squares = 0
    for n in range(count):
        frequency, scale = chosen[n] % FREQUENCIES, chosen[n] // FREQUENCIES % _SCALES
        frequencies, frequency_squares = frequencies + frequency, frequency_squares + frequency * frequency
        scales, scale_squares = scales + scale, scale_squares + scale * scale
    row[_COLUMN] = divide(frequencies * COUNTS_PER_DB, count)
    row[_COLUMN + 1] = deviation(count, frequencies, frequency_squares, COUNTS_PER_DB)
    row[_COLUMN + 2] = divide(scales * COUNTS_PER_DB, count)
    row[_COLUMN + 3] = deviation(count, scales, scale_squares, COUNTS_PER_DB)
