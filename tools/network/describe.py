"""Gives mixed places the network's inputs, as a sensor would.

The inputs depend on which seconds the running background has learned, and so on the network's own verdicts. Until there
is a network, most of the true events are kept out of it instead, which is enough to train a first one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Flags, Floats
from soundpost.detection import inputs, network
from soundpost.detection.detector import WITHIN_AFTER_S
from soundpost.detection.network import Weights
from soundpost.detection.scorer import Scorer
from soundpost.features import layout
from soundpost.features.blocks import with_empty_views
from soundpost.model.site import Site
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, UNLABELLED, Recording
from soundpost_trainer.training.site import train_site
from tools.network.invented import Rng
from tools.network.places import SECONDS, Mark, Visit

WEIGHTS = {Mark.BACKGROUND: 1.5, Mark.KNOWN: 1.0, Mark.EDGE: 0.0, Mark.LASTING: 0.5, Mark.SHORT: 0.7, Mark.LOUDEST: 3.0}
"""Short events are most of the events but few of the seconds, and one sure second is enough for an alert."""
OWN_DB, OWN_WEIGHT = 6.5, 0.4
"""A place's own sound that stands this far over its mean is as loud as an event, and less of a mistake."""
CLIP_S = 10
"""With no model, nothing can show this soon that such a sound is usual, and the calls in a short clip are wanted."""
INPUT_STEP = 1 / 16
"""Inputs are kept in bytes, so that thousands of places fit in memory."""
_UNDECIDED = {name: np.zeros(shape, np.float32) for name, shape in network.SHAPES.items()}
_UNDECIDED[f"{network.PREFIX}version"] = np.full(1, network.VERSION, np.float32)


class Example(NamedTuple):
    """One visit, second by second."""

    inputs: NDArray[np.int8]
    foreground: Flags
    loss_weights: Floats
    """With a site and without: (2, SECONDS)."""


def describe(visits: Sequence[Visit], weights: Weights | None, rng: Rng) -> Iterator[Example]:
    """Each of a place's two visits is heard with a model that was trained on the other."""
    first, second = visits
    sites: list[Site | None] = [None, None]
    if not first.within_s:
        # A model that knows only the background after a drift would never meet the one before it.
        sites = [None if second.changed else _site(second, rng), _site(first, rng)]
    for visit, site in zip(visits, sites, strict=True):
        in_steps = np.rint(_inputs(visit, site, weights, rng) / INPUT_STEP).clip(-127, 127).astype(np.int8)
        yield Example(in_steps, visit.marks > Mark.EDGE, _loss_weights(visit))


def _site(visit: Visit, rng: Rng) -> Site:
    """Trained on a visit, of which a part or none is labelled."""
    kinds = np.select([visit.marks > Mark.EDGE, visit.marks < Mark.EDGE], [FOREGROUND, BACKGROUND], UNLABELLED)
    kinds[int(SECONDS * rng.uniform(0.4, 1)) * (rng.random() < 0.7) :] = UNLABELLED
    recording = Recording.from_labels(Path(), with_empty_views(visit.rows), None)
    return train_site([replace(recording, kinds=kinds.astype(np.int8))])


def _noticed(visit: Visit, rng: Rng) -> NDArray[np.bool_]:
    """The seconds that a good network would be sure of, with a few mistakes."""
    runs = np.cumsum(np.diff(visit.marks >= Mark.EDGE, prepend=False))
    noticed: NDArray[np.bool_] = (visit.marks > Mark.EDGE) & (rng.random(SECONDS + 1) < 0.8)[runs]
    return noticed | (rng.random(SECONDS) < 0.003)


def _inputs(visit: Visit, site: Site | None, weights: Weights | None, rng: Rng) -> Floats:
    described, noticed = np.empty((SECONDS, inputs.INPUTS), np.float32), _noticed(visit, rng)
    for t, row in enumerate(visit.rows):
        if not (age := t % (visit.within_s or SECONDS)):
            scorer = Scorer(site, weights or _UNDECIDED, within=bool(visit.within_s))
        scorer.update(row)
        if weights is None and age > 3 and noticed[t - 1]:
            scorer.learning.keep_out()
        described[t] = scorer.inputs
    return described


def _loss_weights(visit: Visit) -> Floats:
    weight = np.array(list(WEIGHTS.values()), np.float32)[visit.marks]
    values, calm = layout.decode(visit.rows), visit.marks < Mark.EDGE
    tenth, mean = (10 ** ((values[:, part] + layout.BAND_WEIGHTING_DB) / 10) for part in (layout.PEAK, layout.POWER))
    minute = np.ones(61)
    usual = np.convolve(mean.sum(axis=1) * calm, minute, "same") / np.convolve(calm + 1e-3, minute, "same")
    if visit.within_s:
        weight[np.arange(SECONDS) % visit.within_s < WITHIN_AFTER_S] = 0
    else:
        weight[calm & (tenth.sum(axis=1) > usual * 10 ** (OWN_DB / 10))] = OWN_WEIGHT
    unknowable = (visit.marks == Mark.KNOWN) | ((weight == OWN_WEIGHT) & (np.arange(SECONDS) < CLIP_S))
    return np.array([weight, weight * ~unknowable])
