"""Which model runs: the switch, the trial, and the way back."""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from soundpost.arrays import Rows
from soundpost.errors import SoundpostError
from soundpost.model.file import FORMAT_VERSION
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol.fields import MAX_TEXT
from soundpost.protocol.messages import LastReport, ModelStatus, Offer, Report
from soundpost.sensor.updates.folder import Attempt, Loaded, ModelFolder, Record
from soundpost.sensor.updates.trial import Trial
from soundpost.sensor.uplink import Uplink
from soundpost.storage.store import Store

log = logging.getLogger(__name__)

_KEY: Final = "vital/models"
# A death that the system outlived points at the model. One that took the system too was most likely a power cut.
_CRASH: Final = 4
_POWER_CUT: Final = 1
_STRIKES: Final = 12
_ORDERED_TRIAL_S: Final = 30


class ActiveModel:
    def __init__(
        self, models: ModelFolder, local: Loaded, store: Store, stamp: Stamper, uplink: Uplink, *, trial_s: int
    ) -> None:
        self._folder, self._local, self._store, self._stamp, self._uplink = models, local, store, stamp, uplink
        self._trial_s = trial_s
        self._trial: Trial | None = None
        self._trial_left_s = 0
        self.on_switch: Callable[[Loaded], None] = lambda _: None
        self.record = store.load(_KEY, Record) or Record()
        self.damaged: Offer | None = None
        """The confirmed model whose file is lost, and which may therefore be pulled again."""
        self.running = self._fallback()
        if self.record.attempt:
            self._resume(self.record.attempt)

    def state_fields(self) -> dict[str, Any]:
        """Its part of the `state` message."""
        return {
            "model_format": FORMAT_VERSION,
            "model_version": self.running.version,
            "model_sha256": self.running.sha256,
            "on_trial": self.record.attempt is not None,
            "highest_version": self.record.highest,
            "last_report": self.record.last,
        }

    def save(self) -> None:
        self._store.save(_KEY, self.record)

    def install(self, offer: Offer) -> None:
        """Its file is on the models."""
        self._confirm(f"its trial was cut short by version {offer.version}")
        self.record.highest = max(self.record.highest, offer.version)
        self.record.attempt = Attempt(offer)
        self._begin(self.record.attempt)

    def hear(self, row: Rows) -> None:
        if not self.record.attempt:
            return
        if self._trial is None:
            self._trial_left_s -= 1
            if self._trial_left_s <= 0:
                self._confirm("it was ordered, and runs")
        elif result := self._trial.update(row):
            conclude = self._confirm if result.passed else self.roll_back
            conclude(result.reason)

    def roll_back(self, reason: str) -> None:
        if self.abandon(reason):
            self.running = self._fallback()
            self.on_switch(self.running)

    def abandon(self, reason: str) -> bool:
        """Gives up the model on trial, if there is one. Without `roll_back`'s switch, for a sensor about to exit."""
        if attempt := self._end_trial():
            self.conclude(attempt.offer, "rolled_back" if attempt.installed else "refused", reason)
        return attempt is not None

    def stop(self) -> None:
        if self.record.attempt:
            self.record.attempt.running_in = None
            self.save()

    def conclude(self, offer: Offer, status: ModelStatus, reason: str = "") -> None:
        """Reports on a version that was tried."""
        self.record.last = LastReport(offer.version, offer.sha256, status, reason[:MAX_TEXT])
        self.report(offer, status, reason)

    def report(self, offer: Offer, status: ModelStatus, reason: str) -> None:
        log.info("model version %d: %s", offer.version, f"{status}: {reason}" if reason else status)
        self.save()
        self._uplink.publish(
            Report(**self._stamp(), version=offer.version, sha256=offer.sha256, status=status, reason=reason[:MAX_TEXT])
        )

    def _resume(self, attempt: Attempt) -> None:
        if attempt.running_in is not None:
            attempt.strikes += _CRASH if attempt.running_in == _system_boot() else _POWER_CUT
        if attempt.strikes >= _STRIKES:
            self.abandon("the sensor crashed again and again during its trial")
        else:
            self._begin(attempt)

    def _begin(self, attempt: Attempt) -> None:
        offer, old = attempt.offer, self.running
        attempt.running_in = _system_boot()
        self.save()
        self._store.commit()  # If the model kills us from here on, the next start knows.
        try:
            new = self._folder.load(offer)
            assert new.model
            self._trial = Trial(old.model, new.model, seconds=self._trial_s) if offer.trial else None
            self.on_switch(new)
        except Exception as error:
            self.abandon(str(error) if isinstance(error, SoundpostError) else f"it failed to load: {error!r}")
            if not isinstance(error, SoundpostError):  # The switch may have got half way.
                self.on_switch(old)
            return
        self.running, self.damaged, self._trial_left_s = new, None, min(self._trial_s, _ORDERED_TRIAL_S)
        self._uplink.faults.clear("model", f"version {offer.version} runs")
        if not attempt.installed:
            attempt.installed = True
            self.conclude(offer, "installed")

    def _confirm(self, reason: str) -> None:
        if attempt := self._end_trial():
            others = [offer for offer in self.record.confirmed if offer.version != attempt.offer.version]
            self.record.confirmed = (attempt.offer, *others[:1])
            self.conclude(attempt.offer, "confirmed", reason)

    def _end_trial(self) -> Attempt | None:
        attempt, self.record.attempt, self._trial = self.record.attempt, None, None
        if attempt:  # Its pipelines refer to themselves, and Python would leave them and their models for weeks.
            gc.collect()
        return attempt

    def _fallback(self) -> Loaded:
        for offer in self.record.confirmed:
            try:
                return self._folder.load(offer)
            except SoundpostError as error:
                self.damaged = self.damaged or offer
                self._uplink.faults.report("model", f"{error}; an earlier model runs, if there is one")
        return self._local


def _system_boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"
