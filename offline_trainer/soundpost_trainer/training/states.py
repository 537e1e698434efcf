"""Finds a place's states in its recordings, and how long each usually lasts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Final, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from soundpost.arrays import Flags, Floats, Rows
from soundpost.background.signature import GAIN_DB, windows_of
from soundpost.background.states import MOST_STATES, Durations, TrainedState, state_of
from soundpost.drift.durations import KEPT, usual_limits
from soundpost.drift.watch import calibrate
from soundpost.features import layout
from soundpost.features.rows import is_silent
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, Recording

STRETCH_S: Final = 10
ALIKE_DB: Final = 3.0
"""The RMS difference between spectra of one state, beyond the gain that they have in common."""
LASTING: Final = 7
"""Stretches in a row: about what a sensor needs to call a change a drift. Anything shorter may be an event."""
RUN_S: Final = 120
_EDGE_S = 7
"""A stretch goes by its median, so this much of it may be the next state, or the way there."""
_MOST_SEEDS = 1500

Labels = NDArray[np.intp]


class StateRun(NamedTuple):
    """Consecutive seconds of one state, counted among a recording's usable ones."""

    recording: int
    start: int
    stop: int
    state: int


class Segmentation(NamedTuple):
    runs: list[StateRun]
    durations: list[Durations]
    visits: list[int]


def usable(recording: Recording) -> Flags:
    """The seconds that may be background."""
    flags: Flags = (recording.kinds != FOREGROUND) & ~is_silent(recording.rows)
    return flags


def segment(recordings: Iterable[Recording]) -> Segmentation:
    """Keeps one spectrum for each stretch, so that days of audio need little memory."""
    spectra, lengths, pieces, labelled, taught = [], [], list[int](), [], []
    for recording in recordings:
        kept = usable(recording)
        power = layout.decode(recording.rows)[:, layout.POWER]
        spectra.append(_stretches(power[kept]))
        lengths.append(int(kept.sum()))
        pieces.append((pieces[-1] if pieces else 0) + (not recording.follows))
        labelled.append(bool((recording.kinds == BACKGROUND).any()))
        taught.append(_stretches(power[recording.kinds == FOREGROUND]))
    counts = list(map(len, spectra))
    if not sum(counts):
        return Segmentation([], [], [])
    piece = np.repeat(pieces, counts)
    labels = _cluster(np.vstack(spectra), piece, np.repeat(labelled, counts), np.vstack(taught))
    runs = [
        run
        for n, (own, length) in enumerate(zip(np.split(labels, np.cumsum(counts)[:-1]), lengths, strict=True))
        for run in _runs(n, own, length)
    ]
    members = [labels == state for state in range(labels.max() + 1)]
    return Segmentation(runs, [_durations(own, piece) for own in members], [len(_spans(own)) for own in members])


def fit_state(rows: Rows, clean: Rows) -> TrainedState:
    """From a state's seconds in time order, and those of them that hold no event."""
    state = state_of(rows, clean)
    return replace(state, calibration=calibrate(state.norm.surprise(windows_of(rows).signature)))


def _stretches(power: Floats) -> Floats:
    """The median of each band. Seconds left over count only if they are all there is."""
    count = len(power) // STRETCH_S
    if not count:
        return np.median(power, axis=0, keepdims=True) if len(power) else power
    medians: Floats = np.median(power[: count * STRETCH_S].reshape(count, STRETCH_S, -1), axis=1)
    return medians


def _apart(a: Floats, b: Floats) -> Floats:
    """Between each of (n, BANDS) and each of (m, BANDS)."""
    squares = ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T) / layout.BANDS
    gain = a.mean(axis=1)[:, None] - b.mean(axis=1)
    apart: Floats = np.sqrt(np.maximum(squares - gain**2, 0) + np.maximum(np.abs(gain) - GAIN_DB, 0) ** 2)
    return apart


def _cluster(spectra: Floats, piece: Labels, labelled: Flags, taught: Floats) -> Labels:
    """Each stretch's state, or -1 on the way between two. The commonest spectrum first, then the commonest left."""
    spectra = spectra.astype(np.float64)
    seeds = spectra[:: len(spectra) // _MOST_SEEDS + 1]
    near, open_seeds = _apart(seeds, seeds) <= ALIKE_DB, np.ones(len(seeds), bool)
    labels, count = np.full(len(spectra), -1), 0
    while open_seeds.any() and count < MOST_STATES:
        seed = np.where(open_seeds, near[:, open_seeds].sum(axis=1), 0).argmax()
        centre = np.median(seeds[near[seed] & open_seeds], axis=0, keepdims=True)
        open_seeds &= ~near[seed]
        members = (_apart(spectra, centre)[:, 0] <= ALIKE_DB) & (labels < 0)
        # A sound that a person has labelled is no background, however long it goes on elsewhere.
        is_taught = (_apart(taught, centre) <= ALIKE_DB).sum() > (members & labelled).sum()
        if members.any() and (not count or (_lasts(members, piece) and not is_taught)):
            labels[members], count = count, count + 1
    return _smoothed(labels) if count > 1 else np.zeros_like(labels)


def _lasts(members: Flags, piece: Labels) -> bool:
    """It stays, or fills several recordings too short to show that, or cycles regularly."""
    whole = np.bincount(piece, members) == np.maximum(np.bincount(piece), 1)
    times = _durations(members, piece)
    return (
        max(stop - start for start, stop in _spans(members)) >= LASTING
        or (whole.sum() > 1 and members.sum() >= LASTING)
        or None not in usual_limits(times.stays_s, times.absences_s)
    )


def _smoothed(labels: Labels) -> Labels:
    """What lies within a state and is too brief to be another belongs to it: an event, or a gust."""
    labels = labels.copy()
    for _ in range(2):
        runs = [(label, len(list(run))) for label, run in groupby(labels.tolist())]
        ends = np.cumsum([length for _, length in runs])
        for n in range(1, len(runs) - 1):
            label, length = runs[n]
            if runs[n - 1][0] == runs[n + 1][0] >= 0 and length < (LASTING if label < 0 else 2):
                labels[ends[n] - length : ends[n]] = runs[n - 1][0]
    return labels


def _spans(members: Flags) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _durations(members: Flags, piece: Labels) -> Durations:
    """Only of stays and absences that were recorded from start to end."""
    stays, absences = (
        [
            (stop - start) * STRETCH_S
            for start, stop in _spans(flags)
            if start > 0 and stop < len(piece) and piece[start - 1] == piece[stop]
        ]
        for flags in (members, ~members)
    )
    return Durations(tuple(stays[-KEPT:]), tuple(absences[-KEPT:]))


def _runs(recording: int, labels: Labels, seconds: int) -> Iterator[StateRun]:
    for state in np.unique(labels[labels >= 0]).tolist():
        for first, last in _spans(labels == state):
            start = first * STRETCH_S + _EDGE_S * (first > 0)
            stop = seconds if last == len(labels) else last * STRETCH_S - _EDGE_S
            edges = (
                np.linspace(start, stop, -(-(stop - start) // RUN_S) + 1).astype(int).tolist() if stop > start else []
            )
            yield from (StateRun(recording, a, b, state) for a, b in pairwise(edges))


def sample(runs: Sequence[StateRun], most_s: int) -> list[StateRun]:
    """Evenly through time, and at least some minutes of every state."""
    share = most_s / max(sum(run.stop - run.start for run in runs), 1)
    kept = []
    for state in {run.state for run in runs}:
        own = [run for run in runs if run.state == state]
        own_share = min(max(share, 5 * RUN_S / sum(run.stop - run.start for run in own)), 1)
        kept += [own[n] for n in np.linspace(0, len(own) - 1, int(np.ceil(own_share * len(own)))).astype(int)]
    return sorted(kept)
