"""Samples in, results out. It has no I/O, clock or thread, so a replay gives what the sensor would have said."""

import math
from collections.abc import Mapping
from typing import Final, Literal

from soundpost import snapshot
from soundpost.arrays import Features, Rows, Samples
from soundpost.background.bank import StateSettings
from soundpost.background.enrolment import Enrolment
from soundpost.background.tracker import Tracker
from soundpost.detection.detector import Detection, Detector, MethodName, matcher_of
from soundpost.detection.trains import Trains
from soundpost.drift.monitor import DriftMonitor
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.blocks import rows_of
from soundpost.features.extractor import FeatureExtractor
from soundpost.features.rows import is_silent
from soundpost.model.model import Model
from soundpost.results import InForce, Result, Second

LEARNING_S: Final = 86_400
"""How long a place is learned with neither a model nor an `enrol_s`."""


class Pipeline:
    def __init__(
        self,
        model: Model | None = None,
        *,
        method: MethodName = "default",
        sensitivity: float = 0.5,
        enrol_s: int = 0,
        review: Literal["automatic", "manual"] = "automatic",
    ) -> None:
        """With `enrol_s` and no model of the place, it gives the evidence for one after hearing that many seconds."""
        if not 0 <= sensitivity <= 1:
            raise SoundpostError(f"the sensitivity must be from 0 to 1, not {sensitivity}")
        self.t = 0
        """The seconds so far."""
        self._model, self._enrols = model, enrol_s > 0
        self._extractor: FeatureExtractor | None = None
        self._detector = Detector(model, method=method, sensitivity=sensitivity)
        self._trains = Trains()
        self._tracker, self._enrolment = Tracker(), Enrolment(enrol_s or LEARNING_S)
        self._monitor = DriftMonitor(self._tracker, manual=review == "manual")
        self._samples = 0
        self._lost_s = 0.0
        self._follow_model()

    @property
    def sensitivity(self) -> float:
        return self._detector.sensitivity

    @sensitivity.setter
    def sensitivity(self, sensitivity: float) -> None:
        self._detector.sensitivity = sensitivity

    @property
    def in_force(self) -> InForce | None:
        return self._monitor.in_force

    @property
    def drift_active(self) -> bool:
        """Whether an unknown sound or a known fault has been alerted, and has not gone."""
        return self._monitor.active

    @property
    def learning(self) -> bool:
        """Whether it has no model of its place, and has yet to hear it for `enrol_s`."""
        return self._monitor.learning

    @property
    def enrolling(self) -> bool:
        return self.enrol_left_s > 0

    @property
    def enrol_left_s(self) -> int:
        return self._enrolment.left_s if self._enrols and self.learning else 0

    def configure(self, states: Mapping[str, StateSettings]) -> None:
        """A person's names, verdicts and limits, by a state's id or name."""
        self._tracker.bank.configure(states)
        self._monitor.refresh()

    def update(self, samples: Samples) -> list[Result]:
        return self.update_features(self.extract(samples))

    def extract(self, samples: Samples) -> Features:
        """The first half of `update`: the features of the whole seconds that these samples complete."""
        self._samples = (self._samples + len(samples)) % layout.RATE
        self._extractor = self._extractor or FeatureExtractor()
        return self._extractor.features(samples)

    def update_features(self, features: Features) -> list[Result]:
        results: list[Result] = []
        for second, row, silent in zip(features, rows_of(features), is_silent(features).tolist(), strict=True):
            self.t += 1
            results += self._reported(self._detector.mute(row)) if silent else self._hear(second, row)
        return results

    def skip(self, seconds: float) -> list[Result]:
        """That much audio was lost or faulty. Nothing learns from the gap, and no event spans it."""
        whole, self._lost_s = divmod(self._lost_s + seconds + self._samples / layout.RATE + 1e-9, 1)
        self.t += int(whole)
        self._extractor, self._samples = None, 0
        return [*self._reported(self._detector.skip(self.t)), *self._trains.expire(math.inf)]

    def finish(self) -> list[Result]:
        return [*self.skip(0), *self._monitor.finish()]

    def switch(self, model: Model | None) -> None:
        """Keeps the open event, the running background and the states that the new model lacks."""
        self._model = model
        self._detector.switch(model)
        self._follow_model()

    def enrol(self) -> None:
        """Forgets the place, and learns it afresh. Switch to a model that has no place first."""
        self._tracker.bank.states, self._enrolment = [], Enrolment(self._enrolment.seconds)
        self._follow_model()

    def snapshot(self) -> bytes:
        """What it has learned of the background."""
        return snapshot.dumps(self._tracker, self._monitor, self._enrolment)

    def restore(self, data: bytes) -> None:
        background = snapshot.load_into(data, self._tracker, self._monitor, self._enrolment)
        self._follow_model()
        if len(background):
            self._detector.rebase(background)

    def _follow_model(self) -> None:
        states = self._model.site.states if self._model and self._model.site else ()
        self._monitor.learning = not states and self._enrolment.left_s > 0
        self._monitor.matcher = matcher_of(self._model) if self._model else None
        self._tracker.enrolment = self._enrolment if self.enrolling else None
        if not self.enrolling:
            self._enrolment.samples.clear()
        self._tracker.switch(states)
        self._monitor.refresh()

    def _hear(self, features: Features, row: Rows) -> list[Result]:
        tracker = self._tracker
        alerts = self._monitor.update(tracker.update(features, row), self.t)
        if moved := tracker.moved:
            tracker.moved = None
            self._detector.rebase(moved.rows, since_s=moved.since_s)
        results = self._reported(self._detector.update(row, settling=tracker.settling))
        results += alerts
        if self._monitor.learning:
            self._enrolment.heard += 1
            results += [] if self._enrolment.left_s else self._end_learning()
        return results

    def _end_learning(self) -> list[Result]:
        usual = [known for known in self._tracker.bank.states if known.usual]
        for known in usual:
            self._tracker.learn(known)
        evidence = self._enrolment.evidence({known.id for known in usual}, self.t)
        self._monitor.learning, self._tracker.enrolment = False, None
        return [evidence] if evidence else []

    def _reported(self, detections: list[Detection]) -> list[Result]:
        """Gives each second its state, tells the tracker which of them stood out, and folds trains of clicks."""
        results: list[Result] = []
        for one in detections:
            if isinstance(one, Second):
                if one.foreground:
                    self._tracker.mark_event(self._tracker.now - (self.t - 1 - one.t))
                one.state = self._monitor.in_force
                results.append(one)
            else:
                results += self._trains.update(one)
        if self._trains.trains:
            results += self._trains.expire(self.t)
        return results
