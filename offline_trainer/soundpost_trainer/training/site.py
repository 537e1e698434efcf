"""From recordings to what a model knows of its place."""

from collections.abc import Iterable

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.enrolment import BLOCK_S
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.rows import is_silent, thin
from soundpost.gmm.vectors import Normalisation
from soundpost.model.model import Model, Step
from soundpost.model.site import Site
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, UNLABELLED, Recording
from soundpost_trainer.training.backgrounds import find_profiles, standing_out
from soundpost_trainer.training.em import fit_classes

LEAST_BACKGROUND_S = 30
LEAST_FOREGROUND_S = 5
MOST_ROWS = 20_000
"""Of each kind. Mixtures this small learn nothing from more, so longer audio is sampled evenly."""
KEPT_FOREGROUND, KEPT_FOUND, KEPT_BACKGROUND = 400, 200, 600


def train_site(recordings: Iterable[Recording], *, unlabelled_weight: float = 0.5) -> Site:
    """EM-λ, where `unlabelled_weight` is λ. With too little labelled background, the detector finds some."""
    if not 0 <= unlabelled_weight <= 1:
        raise SoundpostError(f"λ must be from 0 to 1, not {unlabelled_weight}")
    recordings = list(recordings)

    def rows_of(kind: int) -> Rows:
        parts = [r.rows[(r.kinds == kind) & ~is_silent(r.rows)] for r in recordings]
        return np.concatenate([np.zeros((0, layout.WIDTH), np.int16), *parts])

    foreground, background, unlabelled = rows_of(FOREGROUND), rows_of(BACKGROUND), rows_of(UNLABELLED)
    if len(background) >= LEAST_BACKGROUND_S:
        return fit_site(foreground, background, unlabelled, unlabelled_weight=unlabelled_weight)
    unlabelled = thin(unlabelled, MOST_ROWS, run=120)
    events = standing_out(unlabelled, block_s=120)
    return fit_site(foreground, np.vstack([background, unlabelled[~events]]), found=unlabelled[events])


def enrol(rows: Rows) -> Model:
    """A first model, from the rows that a new sensor sent."""
    rows = rows[~is_silent(rows)]
    events = standing_out(rows, block_s=BLOCK_S)
    site = fit_site(rows[:0], rows[~events], found=rows[events])
    return Model(site=site, lineage=(Step("enrol", f"{len(rows)} s without labels"),))


def fit_site(
    foreground: Rows,
    background: Rows,
    unlabelled: Rows | None = None,
    *,
    found: Rows | None = None,
    unlabelled_weight: float = 0.5,
) -> Site:
    """Each argument's rows are in time order. `found` are events that no person labelled: they shape P_fg only."""
    if len(background) < LEAST_BACKGROUND_S:
        raise SoundpostError(
            f"too little audio to train on: {len(background)} s of background that is not silent, "
            f"where at least {LEAST_BACKGROUND_S} s are needed and ten minutes are better"
        )
    nothing = background[:0]
    found = nothing if found is None else found
    events = thin(np.vstack([foreground, found]), MOST_ROWS)
    background = thin(background, MOST_ROWS, run=120)
    unlabelled = thin(unlabelled, MOST_ROWS, run=120) if unlabelled is not None and unlabelled_weight else nothing
    normalisation = Normalisation.of(np.vstack([events, background]))
    x_events, x_background, x_unlabelled = map(normalisation.vectors, (events, background, unlabelled))
    if len(events) < LEAST_FOREGROUND_S:
        x_events = np.vstack([x_events, _imagined_events(x_background)])
    classes = fit_classes(x_events, x_background, x_unlabelled, unlabelled_weight=unlabelled_weight)
    calm = classes.log_odds(x_unlabelled) < 0
    background = np.vstack([background, unlabelled[calm]])
    return Site(
        normalisation,
        classes,
        find_profiles(background),
        thin(background, KEPT_BACKGROUND),
        thin(foreground, KEPT_FOREGROUND),
        thin(np.vstack([found, unlabelled[~calm]]), KEPT_FOUND),
    )


def _imagined_events(background: Floats) -> Floats:
    """With no event to learn from, P_fg is whatever strays far from the background."""
    scatter = np.random.default_rng(0).normal(size=(50, background.shape[1]))
    events: Floats = background.mean(axis=0) + 3 * np.maximum(background.std(axis=0), 0.5) * scatter
    return events
