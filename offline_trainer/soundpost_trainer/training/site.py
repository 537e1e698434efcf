"""From recordings to what a model knows of its place."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from soundpost.arrays import Blocks, Flags, Floats, Rows
from soundpost.background.profile import profile_of
from soundpost.background.states import MOST_STATES, SAMPLE_S, Durations, TrainedState, name_for
from soundpost.detection.scorer import log_odds_among
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.blocks import BLOCK_S, with_empty_views
from soundpost.features.rows import is_silent, thin
from soundpost.gmm.vectors import Normalisation
from soundpost.model.model import Model, Step
from soundpost.model.site import Site
from soundpost.results import Evidence
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, Recording
from soundpost_trainer.training.em import EMLambda
from soundpost_trainer.training.states import block_of_second, fit_norm, segment

RUN_S = 120
"""The detector judges each second against this many around it."""
LEAST_BACKGROUND_S = 30
LEAST_FOREGROUND_S = 5
MOST_ROWS = 20_000
"""Of each kind. Mixtures this small learn nothing from more, so longer audio is sampled evenly."""
SURE = 3.0
"""The log-odds, either way, from which the detector labels a second itself. EM-λ decides the others."""
KEPT_FOREGROUND, KEPT_FOUND, KEPT_BACKGROUND = 400, 200, 600

_NO_ROWS = np.zeros((0, layout.WIDTH), np.int16)


class _Heard(NamedTuple):
    """What training has heard of one state, in time order."""

    blocks: Blocks
    rows: Rows
    """A sample of the seconds that nobody called foreground."""
    labelled: Flags
    """A person called them background."""
    id: str | None = None
    durations: Durations = Durations()
    visits: int = 1


def train_site(recordings: Iterable[Recording], *, unlabelled_weight: float = 0.5) -> Site:
    """Finds the states, then P_fg and P_bg by EM-λ with that weight as λ. It reads `recordings` several times."""
    em = EMLambda(unlabelled_weight=unlabelled_weight)
    return _site_of(_gather(recordings), _labelled_foreground(recordings), em)


def enrol(evidence: Evidence) -> Model:
    """A first model, from what a new sensor sent. Its states keep the ids that the sensor gave them."""
    if len(evidence.blocks):
        ids, runs = np.array(evidence.states), evidence.rows.reshape(len(evidence.blocks), BLOCK_S, layout.WIDTH)
        heard = [
            _Heard(evidence.blocks[own], np.vstack(runs[own]), np.zeros(own.sum() * BLOCK_S, bool), state)
            for state in list(dict.fromkeys(evidence.states))[:MOST_STATES]
            for own in [ids == state]
        ]
    else:  # An earlier release sent rows alone.
        heard = _gather([Recording.from_labels(Path(), with_empty_views(evidence.rows), None)])
    step = Step("enrol", f"{(~is_silent(evidence.rows)).sum()} s without labels")
    return Model(site=_site_of(heard, _NO_ROWS, EMLambda()), lineage=(step,))


def _site_of(heard: Sequence[_Heard], foreground: Rows, em: EMLambda) -> Site:
    rows = np.vstack([_NO_ROWS, *(one.rows for one in heard)])
    labelled = np.concatenate([np.zeros(0, bool), *(one.labelled for one in heard)])
    states = np.repeat(np.arange(len(heard)), [len(one.rows) for one in heard])
    log_odds, unlabelled_weight = np.zeros(len(rows)), em.unlabelled_weight
    for state in range(len(heard)):
        own = (states == state) & ~labelled
        log_odds[own] = event_log_odds(rows[own])
    calm = labelled | (log_odds <= 0)
    if calm.sum() < LEAST_BACKGROUND_S:
        raise SoundpostError(
            f"too little audio to train on: {calm.sum()} s of background that is not silent, "
            f"where at least {LEAST_BACKGROUND_S} s are needed and ten minutes are better"
        )
    # The detector's labels count λ beside a person's, and in full where there are too few of those.
    guess_weight = unlabelled_weight if labelled.sum() >= LEAST_BACKGROUND_S else 1.0
    events, quiet = log_odds > SURE, log_odds < -SURE
    if (labelled | quiet).sum() < LEAST_BACKGROUND_S:
        quiet = calm & ~labelled
    unsure = ~(labelled | events | quiet) & (unlabelled_weight > 0)
    events, quiet = events & (guess_weight > 0), quiet & (guess_weight > 0)
    normalisation = Normalisation.of(np.vstack([foreground, rows[labelled | events | quiet]]))
    x = normalisation.vectors(rows)
    x_foreground = normalisation.vectors(foreground)
    if len(foreground) + events.sum() < LEAST_FOREGROUND_S:
        x_foreground = np.vstack([x_foreground, _outliers(x[calm])])
    used = labelled | events | quiet | unsure
    labels = np.r_[np.ones(len(x_foreground)), np.select([events, unsure], [1, -1])[used]]
    weights = np.r_[np.ones(len(x_foreground)), np.where(events | quiet, guess_weight, 1)[used]]
    classes = em.fit(np.vstack([x_foreground, x[used]]), labels, weights).classes_
    is_background = classes.log_odds(x) < 0
    return Site(
        normalisation,
        classes,
        tuple(_state(one, rows[own]) for n, one in enumerate(heard) if (own := calm & (states == n)).any()),
        thin(rows[labelled | quiet | (unsure & is_background)], KEPT_BACKGROUND),
        thin(foreground, KEPT_FOREGROUND),
        thin(rows[events | (unsure & ~is_background)], KEPT_FOUND),
    )


def event_log_odds(rows: Rows) -> Floats:
    """The detector's log-odds with no model, each run of these seconds against the rest of itself.

    At most half are foreground. A sound that fills more of a state is that state's own, as a valve's clicks are.
    """
    runs = np.array_split(rows, max(round(len(rows) / RUN_S), 1)) if len(rows) else []
    log_odds = np.concatenate([np.zeros(0), *map(log_odds_among, runs)])
    return log_odds - max(np.median(log_odds), 0) if runs else log_odds


def _gather(recordings: Iterable[Recording]) -> list[_Heard]:
    """Long audio is sampled evenly in runs, with at least some minutes of every state."""
    found = segment(recordings)
    counts = np.bincount(np.concatenate([[-1], *found.states]) + 1, minlength=len(found.visits) + 1)[1:] * BLOCK_S
    shares = np.maximum(MOST_ROWS / max(counts.sum(), 1), 5 * RUN_S / np.maximum(counts, 1))
    parts: list[list[tuple[Blocks, Rows, Flags]]] = [[] for _ in counts]
    offered = np.zeros_like(counts)
    for recording, states in zip(recordings, found.states, strict=True):
        owner = block_of_second(recording)
        for state in np.unique(states[states >= 0]).tolist():
            # A state's blocks are counted on through the recordings, and cut into runs. Its share of those is kept.
            earlier = int(offered[state])
            offered[state] += (states == state).sum()
            runs = (earlier + (states == state).cumsum() - 1) * BLOCK_S // RUN_S
            chosen = (states == state) & (runs * shares[state] % 1 < shares[state])
            kept = np.isin(owner, np.flatnonzero(chosen)) & (recording.kinds != FOREGROUND)
            parts[state].append((recording.blocks[chosen], recording.rows[kept], recording.kinds[kept] == BACKGROUND))
    heard = []
    for own, durations, visits in zip(parts, found.durations, found.visits, strict=True):
        if own:
            blocks, rows, labelled = map(np.concatenate, zip(*own, strict=True))
            heard.append(_Heard(blocks, rows, labelled, None, durations, visits))
    return heard


def _labelled_foreground(recordings: Iterable[Recording]) -> Rows:
    parts = (one.rows[(one.kinds == FOREGROUND) & ~is_silent(one.rows)] for one in recordings)
    return thin(np.vstack([_NO_ROWS, *parts]), MOST_ROWS)


def _state(heard: _Heard, calm: Rows) -> TrainedState:
    norm, calibration = fit_norm(heard.blocks)
    profile, sample = profile_of(layout.decode(calm)), thin(calm, SAMPLE_S)
    name = heard.id or name_for(heard.blocks)
    return TrainedState(name, norm, profile, sample, calibration, heard.durations, heard.visits)


def _outliers(background: Floats) -> Floats:
    """Made-up events far from the background, for P_fg to learn where there is no real one."""
    scatter = np.random.default_rng(0).normal(size=(50, background.shape[1]))
    events: Floats = background.mean(axis=0) + 3 * np.maximum(background.std(axis=0), 0.5) * scatter
    return events
