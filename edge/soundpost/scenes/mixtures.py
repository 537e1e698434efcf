"""One mixture a scene (Id et al., 2020), behind a discriminant projection that they share."""

from functools import cached_property
from typing import Final

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats, Rows
from soundpost.gmm.mixture import Mixture
from soundpost.scenes.vectors import DESCRIPTION, Linear, describe

UNKNOWN: Final = "unknown"
SEGMENT_S: Final = 10
"""Seconds are judged against the others of a segment, and a longer recording is the mean of its segments."""
VARIANCE_FLOOR: Final = 1.0
"""The projection gives the average scene unit variance. A scene's few recordings understate its own."""


class Examples(Struct, frozen=True, eq=False):
    """Segments of one scene, kept for CMGMM and the gate."""

    rows: Rows
    lengths: tuple[int, ...]
    merged: int = 0
    """How many of the last ones came from merges rather than training."""

    def __post_init__(self) -> None:
        if self.rows.ndim != 2 or sum(self.lengths) != len(self.rows) or not 0 <= self.merged < len(self.lengths):
            raise ValueError("a scene's examples do not match their lengths")

    @classmethod
    def of(cls, segments: list[Rows], merged: int = 0) -> "Examples":
        return cls(np.concatenate(segments), tuple(map(len, segments)), merged)

    @property
    def segments(self) -> list[Rows]:
        return np.split(self.rows, np.cumsum(self.lengths)[:-1])


class TagWeights(Struct, frozen=True, eq=False):
    """What a tagger's scores say for each scene."""

    name: str
    sha256: str
    discriminant: Linear
    """From the square roots of its mean scores to a logit for each scene."""


class Scenes(Struct, frozen=True, dict=True, eq=False):
    projection: Linear
    mixtures: dict[str, Mixture]
    examples: dict[str, Examples]
    backgrounds: bool
    """Whether a segment's quiet seconds tell its scene best. They do for places, but not for sounds such as barks."""
    least_fits: Floats
    """For each scene, the log-likelihood under which a stretch of audio is not known to be of it."""
    tags: TagWeights | None = None

    def __post_init__(self) -> None:
        inputs, dimensions = self.projection.matrix.shape
        if inputs != DESCRIPTION or {mixture.dimensions for mixture in self.mixtures.values()} != {dimensions}:
            raise ValueError("the scenes do not fit the features")
        if self.examples.keys() != self.mixtures.keys() or self.least_fits.shape != (len(self.mixtures),):
            raise ValueError("a scene lacks its examples or its limit")
        if self.tags and len(self.tags.discriminant.offset) != len(self.mixtures):
            raise ValueError("the tagger's weights are for other scenes")

    @property
    def names(self) -> list[str]:
        return list(self.mixtures)

    def vectors(self, rows: Rows) -> Floats:
        return self.projection.apply(describe(rows))

    def log_likelihoods(self, vectors: Floats) -> Floats:
        """(n, dimensions) gives (n, scenes)."""
        pooled, starts = self._pooled
        likelihoods: Floats = np.logaddexp.reduceat(pooled.log_joint(vectors), starts, axis=1)
        return likelihoods

    @cached_property
    def _pooled(self) -> tuple[Mixture, list[int]]:
        """Every scene's components, so that one product scores them all, and where each scene's begin."""
        parts = zip(*((m.weights, m.means, m.variances) for m in self.mixtures.values()), strict=True)
        starts = np.cumsum([0, *(mixture.size for mixture in self.mixtures.values())])[:-1]
        return Mixture(*map(np.concatenate, parts)), starts.tolist()


def evenly(segments: list[Rows], most: int) -> list[Rows]:
    return [segments[n] for n in np.linspace(0, len(segments) - 1, min(len(segments), most)).round().astype(int)]


def segments_of(rows: Rows) -> list[Rows]:
    """Stretches of nearly equal length, none over SEGMENT_S."""
    return np.array_split(rows, -(-len(rows) // SEGMENT_S)) if len(rows) else []
