"""Test, then train: each clip is named before its label is read, and only labels teach."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Rows
from soundpost.scenes.mixtures import VARIANCE_FLOOR, Scenes
from soundpost_trainer.adaptation import igmm
from soundpost_trainer.adaptation.scenes import MOST_COMPONENTS, adapt_scene
from soundpost_trainer.evaluation.detectors import Detector, Periodic, misfit

MOST_EVIDENCE_S: Final = 3600
LEAST_ADAPTED_S: Final = 5


@dataclass(frozen=True)
class Cmgmm:
    def __str__(self) -> str:
        return ""

    def adapt(self, scenes: Scenes, scene: str, rows: Rows) -> Scenes:
        return adapt_scene(scenes, scene, rows)


@dataclass(frozen=True)
class Igmm:
    novelty: float = 1.5
    memory_s: float = 100.0

    def __str__(self) -> str:
        return f"novelty {self.novelty:g}, memory {self.memory_s:g} s"

    def adapt(self, scenes: Scenes, scene: str, rows: Rows) -> Scenes:
        mixture = igmm.learn(
            scenes.mixtures[scene],
            scenes.vectors(rows),
            memory=self.memory_s,
            novelty=self.novelty,
            most_components=MOST_COMPONENTS,
            variance_floor=VARIANCE_FLOOR,
        )
        return replace(scenes, mixtures=scenes.mixtures | {scene: mixture})


Adaptor: TypeAlias = Cmgmm | Igmm


class Learner:
    """Holds the scenes as they adapt. Name a clip by `scenes`, then give it to `update` with its label."""

    def __init__(self, scenes: Scenes, detector: Detector, adaptor: Adaptor | None) -> None:
        self.scenes = scenes
        self.adaptations = 0
        self._adaptor = adaptor
        self._cycle = detector.clips if isinstance(detector, Periodic) else 0
        self._watchers = {} if isinstance(detector, Periodic) else {name: detector.start() for name in scenes.names}
        self._unlearned: dict[str, deque[Rows]] = {name: deque(maxlen=MOST_EVIDENCE_S) for name in scenes.names}
        self._clips = 0

    @property
    def components(self) -> int:
        return sum(mixture.size for mixture in self.scenes.mixtures.values())

    def update(self, rows: Rows, scene: str) -> None:
        self._clips += 1
        if self._adaptor and scene in self._unlearned and len(rows):
            self._unlearned[scene].extend(rows)
            if not self._cycle:
                self._adapt(scene, self._evidence_s(rows, scene))
        if self._cycle and self._clips % self._cycle == 0:
            for name in self._unlearned:
                self._adapt(name, MOST_EVIDENCE_S)

    def _evidence_s(self, rows: Rows, scene: str) -> int:
        """From the start of the warning zone to the end of this clip."""
        mixture, watch = self.scenes.mixtures[scene], self._watchers[scene]
        values = misfit(mixture.log_likelihood(self.scenes.vectors(rows)), mixture.dimensions)
        for n, value in enumerate(values.tolist(), 1):
            if zone := watch(value):
                return zone + len(rows) - n
        return 0

    def _adapt(self, scene: str, seconds: int) -> None:
        unlearned = self._unlearned[scene]
        if self._adaptor and min(seconds, len(unlearned)) >= LEAST_ADAPTED_S:
            self.scenes = self._adaptor.adapt(self.scenes, scene, np.array(unlearned)[-seconds:])
            self.adaptations += 1
            unlearned.clear()


def macro_f1(truth: Sequence[str], said: Sequence[str]) -> float:
    """The mean F1 of the scenes that truly occur."""
    true, named = np.array(truth), np.array(said)
    pairs = [(true == scene, named == scene) for scene in sorted(set(truth))]
    return float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))
