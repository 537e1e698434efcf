"""Finds a place's states in its recordings, fits their norms, and learns how long each usually lasts."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Final, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from soundpost.arrays import Blocks, Flags, Floats
from soundpost.background.norm import GAIN_DB, WINDOW, Norm, in_db
from soundpost.background.states import MOST_STATES, Calibration, Durations
from soundpost.drift.durations import KEPT, parts_of, usual_limits
from soundpost.drift.watch import calibrate
from soundpost.features.blocks import BLOCK_S, FINE, LEVELS, WIDTH
from soundpost.features.rows import is_silent, thin
from soundpost_trainer.datasets.recordings import FOREGROUND, Recording

SEED_DB: Final = 1.5
"""A state is first fitted to the blocks whose band levels lie this near to a common one: RMS, beyond a sway of gain."""
LASTING: Final = 7
"""Blocks in a row: about what a sensor needs to call a change a drift. Anything shorter may be an event."""
MOST_FITTED: Final = 720
"""Blocks of one state. Longer audio is sampled evenly."""
FOLDS: Final = 3
_MOST_SEEDS = 1500
_CHUNK = 1024

Labels = NDArray[np.intp]


class Segmentation(NamedTuple):
    states: list[Labels]
    """For each recording, the state of each block, or -1 at a switch and in a labelled sound."""
    durations: list[Durations]
    visits: list[int]


def block_of_second(recording: Recording) -> Labels:
    """Each second's block, or -1 if it is silent. Seconds left over count with the last block."""
    heard = ~is_silent(recording.rows)
    return np.where(heard, np.minimum((heard.cumsum() - 1) // BLOCK_S, len(recording.blocks) - 1), -1)


def segment(recordings: Iterable[Recording]) -> Segmentation:
    """Here and below, `piece` numbers each block's unbroken stretch of audio, which may span several recordings."""
    parts, pieces, taught = [np.zeros((0, WIDTH), np.int16)], [0], [np.zeros(0, bool)]
    for recording in recordings:
        parts.append(recording.blocks)
        pieces.append(pieces[-1] + (not recording.follows))
        owner, count = block_of_second(recording), len(recording.blocks)
        labelled = np.bincount(owner[owner >= 0], recording.kinds[owner >= 0] == FOREGROUND, count)
        taught.append(labelled > np.bincount(owner[owner >= 0], minlength=count) * 2 / 3)
    counts, is_taught = list(map(len, parts)), np.concatenate(taught)
    blocks, piece = np.vstack(parts), np.repeat(pieces, counts)
    if is_taught.all():
        return Segmentation([np.full(count, -1) for count in counts[1:]], [], [])
    labels, norms = _cluster(_steadied(blocks, piece), piece, is_taught)
    levels = np.array([norm.mean[LEVELS] for norm in norms])
    # Two machines that run together make a state of their own, in which both are still running.
    sounding = np.array([parts_of(n, levels) for n in range(len(norms))])[_filled(labels)]
    durations = [_durations(present, piece) for present in sounding.T]
    visits = [len(_spans(labels == n)) for n in range(len(norms))]
    switches = np.flatnonzero((np.diff(labels) != 0) & (np.diff(piece) == 0))
    pure = labels.copy()
    pure[np.r_[switches, switches + 1]] = -1
    pure = np.where(np.isin(labels, pure), pure, labels)  # A state of brief runs has no other blocks.
    return Segmentation(np.split(np.where(is_taught, -1, pure), np.cumsum(counts)[:-1])[1:], durations, visits)


def fit_norm(blocks: Blocks) -> tuple[Norm, Calibration]:
    """From a state's blocks in time order. KD3 is calibrated on stretches that the norm was fitted without."""
    levels = in_db(thin(blocks, MOST_FITTED, run=2 * LASTING))
    if len(levels) < FOLDS * WINDOW:
        return Norm.fit(levels), Calibration()
    surprises = []
    for held in np.array_split(np.arange(len(levels)), FOLDS):
        windows = sliding_window_view(levels[held], WINDOW, axis=0).swapaxes(1, 2)
        surprises.append(Norm.fit(np.delete(levels, held, axis=0)).surprise(windows))
    return Norm.fit(levels), calibrate(np.concatenate(surprises))


def _steadied(blocks: Blocks, piece: Labels) -> Blocks:
    """The median of each block and its two neighbours, which removes a brief event and keeps a switch."""
    steadied = blocks.copy()
    before, own, after = blocks[:-2], blocks[1:-1], blocks[2:]
    median = np.clip(own, np.minimum(before, after), np.maximum(before, after))
    np.copyto(steadied[1:-1], median, where=(piece[:-2] == piece[2:])[:, None])
    return steadied


def _cluster(blocks: Blocks, piece: Labels, is_taught: Flags) -> tuple[Labels, list[Norm]]:
    """The commonest sound becomes a state, and then the commonest that no state explains, if it lasts.

    Gives each block's state, and each state's norm. `left` marks the blocks that no state explains yet.
    """
    coarse, stride = in_db(blocks[:, : FINE.start]), len(blocks) // _MOST_SEEDS + 1
    near = _are_near(coarse[::stride], coarse[::stride])
    left, norms, distances = ~is_taught, list[Norm](), list[Floats]()
    while (left[::stride].any() or not norms) and len(norms) < MOST_STATES:
        seed = np.where(left[::stride], near[:, left[::stride]].sum(axis=1), 0).argmax() * stride
        alike = _are_near(coarse, coarse[seed, None])[:, 0]
        members = alike & left if left[seed] else left
        left = left & ~members
        # A sound that a person has labelled is no background, however long it goes on elsewhere.
        if norms and not (_lasts(members, piece) and (alike & is_taught).sum() < LASTING / 2):
            continue
        for _ in range(2):  # The first norm finds more of its state, and the second is fitted to those too.
            norm = Norm.fit(in_db(thin(blocks[members], MOST_FITTED)))
            distance = np.concatenate([norm.distance(in_db(part)) for part in _chunks(blocks)])
            members, left = members | (left & (distance < 1)), left & (distance >= 1)
        norms.append(norm)
        distances.append(distance)
    return _smoothed(np.argmin(distances, axis=0), np.min(distances, axis=0) < 1), norms


def _chunks(blocks: Blocks) -> Sequence[Blocks]:
    return [blocks[first : first + _CHUNK] for first in range(0, len(blocks), _CHUNK)]


def _are_near(a: Floats, b: Floats) -> Flags:
    """Whether each of `a`, (n, columns), lies within SEED_DB of each of `b`, (m, columns): shape (n, m)."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    squares = ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T) / a.shape[1]
    gain = np.abs(a.mean(axis=1)[:, None] - b.mean(axis=1))
    near: Flags = squares - gain**2 + np.maximum(gain - GAIN_DB, 0) ** 2 <= SEED_DB**2
    return near


def _lasts(members: Flags, piece: Labels) -> bool:
    """It stays, or fills several recordings too short to show that, or cycles regularly."""
    whole = np.bincount(piece, members) == np.maximum(np.bincount(piece), 1)
    times = _durations(members, piece)
    return (
        max(stop - start for start, stop in _spans(members)) >= LASTING
        or (whole.sum() > 1 and members.sum() >= LASTING)
        or None not in usual_limits(times.stays_s, times.absences_s)
    )


def _smoothed(nearest: Labels, explained: Flags) -> Labels:
    """What is too brief to be a state belongs to the one around it: an event, or a gust. Between two, it has none."""
    labels = np.where(explained, nearest, -1)
    for _ in range(2):
        runs = [(label, len(list(run))) for label, run in groupby(labels.tolist())]
        for n, end in enumerate(np.cumsum([length for _, length in runs]).tolist()):
            label, length = runs[n]
            around = {other for other, _ in runs[max(n - 1, 0) : n] + runs[n + 1 : n + 2]}
            if label < 0 and (length >= LASTING or not around):
                labels[end - length : end] = nearest[end - length : end]
            elif len(around) == 1 and around != {-1} and (label < 0 or (length == 1 and 0 < n < len(runs) - 1)):
                labels[end - length : end] = around.pop()
    return labels


def _filled(labels: Labels) -> Labels:
    """A block with no state counts with the one before it."""
    has_state = labels >= 0
    filled: Labels = labels[np.maximum.accumulate(np.where(has_state, np.arange(len(labels)), has_state.argmax()))]
    return filled


def _spans(members: Flags) -> list[tuple[int, int]]:
    """The start and stop of each run of true values."""
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _durations(members: Flags, piece: Labels) -> Durations:
    """Only of stays and absences that were recorded from start to end."""
    stays, absences = (
        [
            (stop - start) * BLOCK_S
            for start, stop in _spans(flags)
            if start > 0 and stop < len(piece) and piece[start - 1] == piece[stop]
        ]
        for flags in (members, ~members)
    )
    return Durations(tuple(stays[-KEPT:]), tuple(absences[-KEPT:]))
