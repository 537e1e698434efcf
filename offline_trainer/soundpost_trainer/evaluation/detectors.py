"""When to adapt a scene, and on how much. Each watches one scene's seconds, through the same signal."""

from dataclasses import dataclass
from typing import Final, Protocol, TypeAlias

import numpy as np

from soundpost.arrays import Floats
from soundpost.drift.kd3 import KD3

LEAST_EVIDENCE_S: Final = 45
"""KD3's window. A detector that answers sooner still adapts on this much."""


def surprise(log_likelihoods: Floats, dimensions: int) -> Floats:
    """From 0 at a unit component's mean towards 1. HDDM needs a bounded input, and none copes with the raw tail."""
    excess = np.maximum(-2 * log_likelihoods / dimensions - np.log(2 * np.pi), 0)
    bounded: Floats = excess**2 / (excess**2 + 4)
    return bounded


class Watcher(Protocol):
    def update(self, value: float) -> int:
        """How many of the latest seconds are the evidence of a drift, or 0."""


@dataclass(frozen=True)
class Kd3:
    alpha: float = 2.0
    beta: float = 0.1

    def __str__(self) -> str:
        return f"α {self.alpha:g}, β {self.beta:g}"

    def start(self) -> Watcher:
        return _Kd3Watcher(KD3(alpha=self.alpha, beta=self.beta))


@dataclass(frozen=True)
class Adwin:
    delta: float = 0.002

    def __str__(self) -> str:
        return f"δ {self.delta:g}"

    def start(self) -> Watcher:
        return _AdwinWatcher(self.delta)


@dataclass(frozen=True)
class Hddm:
    confidence: float = 0.9

    def __str__(self) -> str:
        return f"confidence {self.confidence:g}"

    def start(self) -> Watcher:
        return _HddmWatcher(self.confidence)


@dataclass(frozen=True)
class Periodic:
    """The passive approach: after this many clips of the stream, each scene adapts on its own among them."""

    clips: int

    def __str__(self) -> str:
        return ""


Detector: TypeAlias = Kd3 | Adwin | Hddm | Periodic


class _Kd3Watcher:
    def __init__(self, kd3: KD3) -> None:
        self._kd3 = kd3

    def update(self, value: float) -> int:
        return self._kd3.zone if self._kd3.update(value) else 0


class _AdwinWatcher:
    def __init__(self, delta: float) -> None:
        from river.drift import ADWIN

        self._adwin = ADWIN(delta=delta, clock=5)

    def update(self, value: float) -> int:
        # Its bound has a term that ignores the variance, and would swamp any change in a signal of range 1.
        self._adwin.update(value * 20)
        return max(int(self._adwin.width), LEAST_EVIDENCE_S) if self._adwin.drift_detected else 0


class _HddmWatcher:
    def __init__(self, confidence: float) -> None:
        from river.drift.binary import HDDMA

        self._hddm = HDDMA(drift_confidence=confidence, warning_confidence=min(5 * confidence, 1))
        self._warned_s = 0

    def update(self, value: float) -> int:
        self._hddm.update(value)  # type: ignore[arg-type]  # Hoeffding's bound holds for anything from 0 to 1.
        zone, self._warned_s = self._warned_s + 1, (self._warned_s + 1) * self._hddm.warning_detected
        return max(zone, LEAST_EVIDENCE_S) if self._hddm.drift_detected else 0
