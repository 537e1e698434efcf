"""The comparison of Id et al. (2020): each adaptor with each detector, tuned on some streams and scored on others."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Flags
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.scenes.classifier import name_scene
from soundpost.scenes.mixtures import Scenes
from soundpost_trainer.evaluation.detectors import Adwin, Detector, Hddm, Kd3, Periodic
from soundpost_trainer.evaluation.prequential import Adaptor, Cmgmm, Igmm, Learner, macro_f1
from soundpost_trainer.evaluation.streams import Stream, Streams
from soundpost_trainer.training.scenes import fit_scenes

ALPHAS: Final = (0.5, 1.0, 2.0, 4.0)
BETAS: Final = (0.05, 0.15, 0.3, 0.45)
CYCLES: Final = (50, 100, 150, 200)
DETECTORS: Final[dict[str, list[Detector]]] = {
    "KD3": [Kd3(alpha, beta) for alpha in ALPHAS for beta in BETAS],
    "ADWIN": [Adwin(delta) for delta in (1e-9, 1e-5, 0.002, 0.05, 0.3, 0.9)],
    "HDDM": [Hddm(confidence) for confidence in (0.001, 0.01, 0.1, 0.3, 0.6, 0.9)],
}
IGMMS: Final = [Igmm(novelty, memory_s) for novelty in (1.5, 3.0, 6.0) for memory_s in (100.0, 1000.0)]


class Method(NamedTuple):
    adaptor: Adaptor | None
    detector: Detector


class Run(NamedTuple):
    right: Flags
    """For each clip."""
    f1: float
    adaptations: int
    components: int
    """Of all scenes, at the end."""
    cpu_s: float

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())


class Result(NamedTuple):
    method: Method
    runs: dict[str, Run]

    @property
    def accuracy(self) -> float:
        return float(np.mean([run.accuracy for run in self.runs.values()]))

    @property
    def adaptations(self) -> float:
        return float(np.mean([run.adaptations for run in self.runs.values()]))


class Comparison(NamedTuple):
    scored: list[Result]
    """Never adapted first."""
    tuning: list[Result]
    """Every setting that was tried, on the tuning streams."""


def compare(streams: Streams, workers: Workers, progress: Progress) -> Comparison:
    scenes = fit_scenes(streams.training)

    def results(doing: str, used: dict[str, Stream], methods: list[Method]) -> list[Result]:
        progress.note(f"{doing}: {len(methods)} runs on each of {', '.join(used)}")
        with progress.busy(doing):
            return list(workers.chain(partial(_result, scenes, used), methods))

    # IGMM's own settings come first, under a cycle that favours no detector.
    tuning = results("Tuning IGMM", streams.tuning, [Method(igmm, Periodic(100)) for igmm in IGMMS])
    adaptors = Cmgmm(), _best(tuning).adaptor
    grids = [[Method(adaptor, d) for d in grid] for adaptor, grid in product(adaptors, DETECTORS.values())]
    tuning += results("Tuning the detectors", streams.tuning, [method for grid in grids for method in grid])
    active = [_best([result for result in tuning if result.method in grid]) for grid in grids]
    passive = [Method(adaptor, Periodic(clips)) for adaptor, clips in product(adaptors, CYCLES)]
    return Comparison(results("Scoring", streams.scoring, [Method(None, Kd3()), *active, *passive]), tuning)


def run(scenes: Scenes, stream: Stream, method: Method) -> Run:
    learner, said = Learner(scenes, method.detector, method.adaptor), []
    began = time.process_time()
    for rows, scene in stream:
        said.append(name_scene(learner.scenes, rows).scene)
        learner.update(rows, scene)
    cpu_s, truth = time.process_time() - began, [scene for _, scene in stream]
    return Run(np.array(said) == truth, macro_f1(truth, said), learner.adaptations, learner.components, cpu_s)


def _result(scenes: Scenes, streams: dict[str, Stream], method: Method) -> Iterator[Result]:
    yield Result(method, {scenario: run(scenes, stream, method) for scenario, stream in streams.items()})


def _best(results: list[Result]) -> Method:
    return max(results, key=lambda result: (result.accuracy, -result.adaptations)).method
