"""Gathers similar events, so that a person can name or ignore many at once."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.sounds.embedding import distances, embed_events
from soundpost.sounds.examples import Summary
from soundpost.sounds.kernels.layout import TONALITY_RANGES

ALIKE: Final = 0.9
"""The mean distance up to which two groups are one. Two sounds in one group do more harm than one sound in two."""
MOST_EVENTS: Final = 5_000
_DESCRIBED, _TONE_BANDS = 20, 4
_TONAL_DB, _BURSTS_DB = 2.5, 15.0


def group_events(events: Sequence[Summary]) -> list[list[int]]:
    """Groups of indices into `events`: the largest group first, and in each its most typical event first."""
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to import, and few commands need it.

    check_events(events)
    if len(events) < 2:
        return [[0]] * len(events)
    vectors = embed_events(events)
    numbers = fcluster(linkage(vectors, "average"), ALIKE, "distance")
    groups = []
    for number in np.unique(numbers):
        members = np.flatnonzero(numbers == number)
        from_centre = distances(vectors[members], vectors[members].mean(axis=0, keepdims=True))[:, 0]
        groups.append(members[from_centre.argsort(kind="stable")].tolist())
    return sorted(groups, key=lambda group: (-len(group), min(group)))


def describe(events: Sequence[Summary], duration_s: float) -> str:
    """What a group sounds like, such as "brief tone at 2.1-2.6 kHz". The most typical events come first."""
    loudest = np.array([layout.decode(rows)[rows[:, layout.LEVEL].argmax()] for rows, _ in events[:_DESCRIBED]])
    background_db = np.array([event.background_db for event in events[:_DESCRIBED]])
    # The sound's own power, as an ear weighs it. Its excess would be largest wherever the background is quietest.
    added = np.maximum(10 ** (loudest[:, layout.POWER] / 10) - 10 ** (background_db / 10), 1e-15)
    added *= 10 ** (layout.BAND_WEIGHTING_DB / 10)
    shares = (added / added.sum(axis=1, keepdims=True)).mean(axis=0)
    low, high = np.searchsorted(np.cumsum(shares), [0.15, 0.85])
    tonality = np.median(loudest[:, layout.TONALITY][:, TONALITY_RANGES] @ shares)
    depth_db = np.median((loudest[:, layout.PEAK] - loudest[:, layout.FLOOR]) @ shares)
    length = "brief " if duration_s <= 2 else "long " if duration_s >= 10 else ""
    tonal, bursts = bool(tonality >= _TONAL_DB), bool(depth_db >= _BURSTS_DB)
    kind = (("noise", "bursts"), ("tone" if high - low <= _TONE_BANDS else "drone", "calls"))[tonal][bursts]
    scale, unit = (1000, "kHz") if layout.BAND_CENTRES_HZ[high] >= 1000 else (1, "Hz")
    ends = dict.fromkeys(f"{float(f'{hz:.2g}') / scale:g}" for hz in layout.BAND_CENTRES_HZ[[low, high]])
    return f"{length}{kind} at {'-'.join(ends)} {unit}"


def check_events(events: Sequence[Summary]) -> None:
    if len(events) > MOST_EVENTS:
        raise SoundpostError(f"{len(events):,} events are too many at once; the limit is {MOST_EVENTS:,}")
    for number, (rows, background_db) in enumerate(events, 1):
        whole = rows.shape[1:] == (layout.WIDTH,) and len(rows) and np.shape(background_db) == (layout.BANDS,)
        if not (whole and np.isfinite(background_db).all()):
            raise SoundpostError(f"event {number} has no summary of its sound, as happens when a sensor is interrupted")
