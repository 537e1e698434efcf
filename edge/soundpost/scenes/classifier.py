"""Names the scene of a recording, and follows the scene at a sensor."""

from collections import deque
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.features import layout
from soundpost.features.rows import is_silent
from soundpost.gmm.mixture import log_sum
from soundpost.scenes.mixtures import SEGMENT_S, UNKNOWN, Scenes, segments_of

VOTE_FLOOR: Final = -5.0
"""No second counts against a scene by more than this log-probability, so one event cannot outvote the rest."""
QUIET_DB: Final = 3.0
"""A second counts 1/e for each step of this size above its segment's quiet level: an event only ever adds sound."""
TAG_TEMPERATURE: Final = 10.0
"""A discriminant on hundreds of scores is far too sure of itself. This brings its logits to the scale of the votes."""
MEMORY_SEGMENTS: Final = 6
CONFIRMING_SEGMENTS: Final = 3
KNOWN_MARGIN: Final = 2.0
"""A named scene is kept until its fit is this far under the limit."""


class Judgement(NamedTuple):
    votes: Floats
    """For each scene, its mean floored log-posterior."""
    fits: Floats
    """For each scene, the log-likelihood of the better-fitting seconds."""


class Naming(NamedTuple):
    scene: str
    """The best one, however badly it fits."""
    score: float
    """Its share of the vote, from 0 to 1."""
    known: bool
    """Whether the audio is as close to it as new recordings of a trained scene are."""


def judge(scenes: Scenes, rows: Rows, log_likelihoods: Floats | None = None) -> Judgement:
    """Of one segment. Pass its log-likelihoods, (seconds, scenes), if they are at hand."""
    if log_likelihoods is None:
        log_likelihoods = scenes.log_likelihoods(scenes.vectors(rows))
    votes = np.logaddexp(log_likelihoods - log_sum(log_likelihoods)[:, None], VOTE_FLOOR)
    weights = _quietness(rows) if scenes.backgrounds else np.ones(len(rows))
    return Judgement(weights @ votes / weights.sum(), np.sort(log_likelihoods, axis=0)[len(rows) * 2 // 3])


def combined(judgements: Sequence[Judgement]) -> Judgement:
    votes, fits = zip(*judgements, strict=True)
    return Judgement(np.mean(votes, axis=0), np.median(fits, axis=0))


def name_scene(scenes: Scenes, rows: Rows, tags: Floats | None = None) -> Naming:
    """From a recording's rows, without digital silence, and perhaps its tagger's scores: (segments, classes)."""
    if not len(rows):
        return Naming(UNKNOWN, 0.0, False)
    votes, fits = combined([judge(scenes, segment) for segment in segments_of(rows)])
    if scenes.tags and tags is not None:
        votes = votes + scenes.tags.discriminant.apply(tag_features(tags)).mean(axis=0) / TAG_TEMPERATURE
    best = int(votes.argmax())
    return Naming(
        scenes.names[best], float(np.exp(votes[best] - log_sum(votes))), bool(fits[best] >= scenes.least_fits[best])
    )


def tag_features(tags: Floats) -> Floats:
    """Square roots lift the faint scores, which say much about a place. Some taggers give signed logits."""
    features: Floats = np.sign(tags) * np.sqrt(np.abs(tags))
    return features


def _quietness(rows: Rows) -> Floats:
    level_db = rows[:, layout.LEVEL] * float(layout.STEP[layout.LEVEL])
    # Not the very quietest second, which may be a fade or a drop-out.
    quiet_db = np.sort(level_db)[min(len(rows) // 10, 1)]
    weights: Floats = np.exp(np.minimum(quiet_db - level_db, 0) / QUIET_DB)
    return weights


class SceneTracker:
    """The scene of the last minute. It changes only when the new answer has held for half a minute."""

    def __init__(self, scenes: Scenes) -> None:
        self.scene = UNKNOWN
        self._scenes = scenes
        self._rows = np.empty((SEGMENT_S, layout.WIDTH), np.int16)
        self._filled = 0
        self._judgements: deque[Judgement] = deque(maxlen=MEMORY_SEGMENTS)
        self._answers: deque[str] = deque(maxlen=MEMORY_SEGMENTS)

    def update(self, row: Rows) -> None:
        self._rows[self._filled] = row
        self._filled = (self._filled + 1) % SEGMENT_S
        if self._filled:
            return
        self._answers.append(self._answer(self._rows[~is_silent(self._rows)]))
        if list(self._answers)[-CONFIRMING_SEGMENTS:] == [self._answers[-1]] * CONFIRMING_SEGMENTS:
            self.scene = self._answers[-1]
        elif self.scene not in self._answers:  # It is gone, and others take turns.
            self.scene = UNKNOWN

    def _answer(self, rows: Rows) -> str:
        if not len(rows):
            self._judgements.clear()
            return UNKNOWN
        self._judgements.append(judge(self._scenes, rows))
        votes, fits = combined(self._judgements)
        best = int(votes.argmax())
        scene = self._scenes.names[best]
        return scene if fits[best] >= self._scenes.least_fits[best] - KNOWN_MARGIN * (scene == self.scene) else UNKNOWN
