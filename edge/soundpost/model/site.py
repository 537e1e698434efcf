"""What a model knows of its place."""

import numpy as np
from msgspec import Struct, field

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Q
from soundpost.features import layout
from soundpost.gmm.em_lambda import Classes
from soundpost.gmm.paper import Prior
from soundpost.gmm.vectors import DIMENSIONS, Normalisation


def _no_rows() -> Rows:
    return np.zeros((0, layout.WIDTH), np.int16)


class Site(Struct, frozen=True, eq=False):
    normalisation: Normalisation
    classes: Classes
    profiles: Floats
    """One for each background that it knows, shape (n, 5, WIDTH)."""
    background_rows: Rows
    """A capped sample of background seconds."""
    foreground_rows: Rows = field(default_factory=_no_rows)
    """A capped sample of the seconds that a person labelled foreground."""
    found_rows: Rows = field(default_factory=_no_rows)
    """A capped sample of the unlabelled seconds that training took for foreground."""
    fault_rows: Rows = field(default_factory=_no_rows)
    """A capped sample of the drifts that a person called faults."""

    def __post_init__(self) -> None:
        if self.classes.background.dimensions != DIMENSIONS:
            raise ValueError("the mixtures do not fit the features")
        if self.profiles.shape[1:] != (len(Q), layout.WIDTH) or not len(self.profiles):
            raise ValueError("the background profiles do not fit the features")
        samples = self.background_rows, self.foreground_rows, self.found_rows, self.fault_rows
        if any(rows.shape[1:] != (layout.WIDTH,) for rows in samples) or not len(self.background_rows):
            raise ValueError("the sample rows do not fit the features")

    @property
    def prior(self) -> Prior:
        events = np.vstack([self.foreground_rows, self.found_rows])
        return Prior(self.normalisation, self.classes, events, self.background_rows)

    @property
    def background_vectors(self) -> Floats:
        return self.normalisation.vectors(self.background_rows)

    @property
    def foreground_vectors(self) -> Floats:
        return self.normalisation.vectors(self.foreground_rows)
