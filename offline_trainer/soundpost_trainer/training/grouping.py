"""Gathers similar events, so that a person can name or ignore many at once."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.sounds.embedding import distances, embed_events
from soundpost.sounds.examples import Summary

ALIKE: Final = 0.9
"""The mean distance up to which two groups are one. Two sounds in one group do more harm than one sound in two."""
MOST_EVENTS: Final = 5_000


def group_events(events: Sequence[Summary]) -> list[list[int]]:
    """Groups of indices into `events`: the largest group first, and in each its most typical event first."""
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


def check_events(events: Sequence[Summary]) -> None:
    if len(events) > MOST_EVENTS:
        raise SoundpostError(f"{len(events):,} events are too many at once; the limit is {MOST_EVENTS:,}")
    for number, (rows, background_db) in enumerate(events, 1):
        whole = rows.shape[1:] == (layout.WIDTH,) and len(rows) and np.shape(background_db) == (layout.BANDS,)
        if not (whole and np.isfinite(background_db).all()):
            raise SoundpostError(f"event {number} has no summary of its sound, as happens when a sensor is interrupted")
