"""Samples in, results out. It has no I/O, clock or thread, so a replay gives what the sensor would have said."""

from typing import Final

from msgspec import Struct

from soundpost.arrays import Rows, Samples
from soundpost.background.enrolment import Enrolment
from soundpost.detection.detector import Detector, MethodName
from soundpost.drift.monitor import DriftMonitor, MonitorState, Moved, episode_name
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.extractor import FeatureExtractor
from soundpost.features.rows import is_silent
from soundpost.model.model import Model
from soundpost.results import Evidence, Result
from soundpost.storage.packing import pack, unpack

SNAPSHOT_VERSION: Final = 1


class _Snapshot(Struct):
    features: int
    monitor: MonitorState
    background: Rows
    enrolment: Enrolment | None


class Pipeline:
    def __init__(
        self, model: Model | None = None, *, method: MethodName = "default", sensitivity: float = 0.5, enrol_s: int = 0
    ) -> None:
        """With `enrol_s` and no model, it gives the evidence for a first model after hearing that many seconds."""
        if not 0 <= sensitivity <= 1:
            raise SoundpostError(f"the sensitivity must be from 0 to 1, not {sensitivity}")
        self.t = 0
        """The seconds so far."""
        self._site = model.site if model else None
        self._extractor = FeatureExtractor()
        self._detector = Detector(model, method=method, sensitivity=sensitivity)
        self._monitor = DriftMonitor(self._site)
        self._enrolment = Enrolment.lasting(enrol_s) if enrol_s and not self._site else None
        self._samples = 0
        self._lost_s = 0.0

    @property
    def sensitivity(self) -> float:
        return self._detector.sensitivity

    @sensitivity.setter
    def sensitivity(self, sensitivity: float) -> None:
        self._detector.sensitivity = sensitivity

    @property
    def drift_active(self) -> bool:
        return self._monitor.active

    @property
    def enrolling(self) -> bool:
        return self._enrolment is not None and not self._enrolment.done

    @property
    def enrol_left_s(self) -> int:
        return max(self._enrolment.seconds - self._enrolment.heard, 0) if self._enrolment else 0

    def update(self, samples: Samples) -> list[Result]:
        self._samples = (self._samples + len(samples)) % layout.RATE
        return self.update_rows(self._extractor.update(samples))

    def update_rows(self, rows: Rows) -> list[Result]:
        results: list[Result] = []
        for row, silent in zip(rows, is_silent(rows).tolist(), strict=True):
            self.t += 1
            results += self._detector.mute(row) if silent else self._hear(row.copy())
        return results

    def skip(self, seconds: float) -> list[Result]:
        """That much audio was lost or faulty. Nothing learns from the gap, and no event spans it."""
        whole, self._lost_s = divmod(self._lost_s + seconds + self._samples / layout.RATE + 1e-9, 1)
        self.t += int(whole)
        self._extractor, self._samples = FeatureExtractor(), 0
        return [*self._detector.skip(self.t)]

    def finish(self) -> list[Result]:
        return [*self.skip(0), *self._monitor.finish()]

    def switch(self, model: Model | None) -> None:
        """Keeps the open event and the running background."""
        self._site = model.site if model else None
        self._detector.switch(model)
        self._monitor.switch(self._site)
        if self._site:
            self._enrolment = None

    def snapshot(self) -> bytes:
        """What it has learned of the background."""
        snapshot = _Snapshot(layout.VERSION, self._monitor.state, self._detector._scorer.context.rows, self._enrolment)
        return pack(snapshot, kind="detector state", version=SNAPSHOT_VERSION)

    def restore(self, data: bytes) -> None:
        name = "the saved detector state"
        snapshot = unpack(data, _Snapshot, kind="detector state", version=SNAPSHOT_VERSION, name=name)
        if snapshot.features != layout.VERSION:
            raise SoundpostError(f"{name} was made with other features")
        self._monitor = DriftMonitor(self._site, snapshot.monitor)
        self._detector.rebase(snapshot.background)
        if self._enrolment and snapshot.enrolment and snapshot.enrolment.seconds == self._enrolment.seconds:
            self._enrolment = snapshot.enrolment

    def _hear(self, row: Rows) -> list[Result]:
        results: list[Result] = [*self._detector.update(row)]
        for result in self._monitor.update(row, self.t, urgent=self._detector.holding):
            if isinstance(result, Moved):
                self._detector.rebase(result.rows)
            else:
                results.append(result)
        if (enrolment := self._enrolment) and not enrolment.done:
            enrolment.drifted |= self.drift_active
            enrolment.update(row)
            if enrolment.done:
                rows, enrolment.rows = enrolment.rows[: enrolment.kept], enrolment.rows[:0]
                results.append(Evidence("enrolment", episode_name(rows, self.t), rows, enrolment.drifted))
        return results
