"""When to adapt a scene, and on how much. Each watches one scene's seconds, through the same signal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, TypeAlias

import numpy as np

from soundpost.arrays import Floats
from soundpost.drift.kd3 import KD3

LEAST_EVIDENCE_S: Final = 45
"""KD3's window. A detector that answers sooner still adapts on this much."""


def misfit(log_likelihoods: Floats, dimensions: int) -> Floats:
    """From 0 at a unit component's mean towards 1. HDDM needs a bounded input, and none copes with the raw tail."""
    excess = np.maximum(-2 * log_likelihoods / dimensions - np.log(2 * np.pi), 0)
    bounded: Floats = excess**2 / (excess**2 + 4)
    return bounded


Watcher: TypeAlias = Callable[[float], int]
"""Takes each second's value. It gives how many of the latest seconds are the evidence of a drift, or else 0."""


@dataclass(frozen=True)
class Kd3:
    alpha: float = 2.0
    beta: float = 0.1

    def __str__(self) -> str:
        return f"α {self.alpha:g}, β {self.beta:g}"

    def start(self) -> Watcher:
        kd3 = KD3(alpha=self.alpha, beta=self.beta)
        return lambda value: kd3.zone if kd3.update(value) else 0


@dataclass(frozen=True)
class Adwin:
    delta: float = 0.002

    def __str__(self) -> str:
        return f"δ {self.delta:g}"

    def start(self) -> Watcher:
        from river.drift import ADWIN

        adwin = ADWIN(delta=self.delta, clock=5)

        def watch(value: float) -> int:
            # Its bound has a term that ignores the variance, and would swamp any change in a signal of range 1.
            adwin.update(value * 20)
            return max(int(adwin.width), LEAST_EVIDENCE_S) if adwin.drift_detected else 0

        return watch


@dataclass(frozen=True)
class Hddm:
    confidence: float = 0.9

    def __str__(self) -> str:
        return f"confidence {self.confidence:g}"

    def start(self) -> Watcher:
        from river.drift.binary import HDDMA

        hddm, warned_s = HDDMA(drift_confidence=self.confidence, warning_confidence=min(5 * self.confidence, 1)), 0

        def watch(value: float) -> int:
            nonlocal warned_s
            hddm.update(value)  # type: ignore[arg-type]  # Hoeffding's bound holds for anything from 0 to 1.
            zone, warned_s = warned_s + 1, (warned_s + 1) * hddm.warning_detected
            return max(zone, LEAST_EVIDENCE_S) if hddm.drift_detected else 0

        return watch


@dataclass(frozen=True)
class Periodic:
    """The passive approach: after this many clips of the stream, each scene adapts on its own among them."""

    clips: int

    def __str__(self) -> str:
        return ""


Detector: TypeAlias = Kd3 | Adwin | Hddm | Periodic
