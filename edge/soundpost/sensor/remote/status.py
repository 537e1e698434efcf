"""The retained `state`: sent once an interval and on a change, never in a flood."""

import time
from typing import Any, Final

from soundpost.config import Config
from soundpost.features import layout
from soundpost.model.model import Model
from soundpost.mqtt.stamps import Stamper
from soundpost.pipeline import Pipeline
from soundpost.protocol import messages
from soundpost.protocol.fields import MAX_LABEL
from soundpost.protocol.topics import Topic
from soundpost.results import InForce
from soundpost.scenes.classifier import SceneTracker
from soundpost.scenes.mixtures import UNKNOWN
from soundpost.sensor.alerting.alerts import Alerts
from soundpost.sensor.analysis import Batch
from soundpost.sensor.host import HostWatch
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.remote.bands import background
from soundpost.sensor.remote.level import Leq
from soundpost.sensor.settings import ActiveSettings
from soundpost.sensor.updates.deliveries import Deliveries
from soundpost.sensor.usage import UsageMeter

_LEAST_GAP_S: Final = 0.1


class Status:
    def __init__(
        self,
        config: Config,
        stamp: Stamper,
        uplink: Uplink,
        settings: ActiveSettings,
        deliveries: Deliveries,
        alerts: Alerts,
        host: HostWatch,
        usage: UsageMeter,
        pipeline: Pipeline,
    ) -> None:
        self._config, self._stamp, self._uplink = config, stamp, uplink
        self._settings, self._deliveries, self._alerts, self.host = settings, deliveries, alerts, host
        self._drift_active, self._enrolling = pipeline.drift_active, pipeline.enrolling
        self._enrol_left_s, self._usage = pipeline.enrol_left_s, usage
        self._microphone: messages.Microphone = "starting"
        self.level = Leq(config.level_interval_s)
        self.tagger_names: tuple[str, ...] = ()
        self._heard_s = 0
        self._in_force: InForce | None = None
        self._sent: object = None
        self._sent_at = float("-inf")
        self._flying = False
        self._scenes: SceneTracker | None = None
        self.switch(deliveries.models.running.model)

    def switch(self, model: Model | None) -> None:
        scenes, before = model and model.scenes, self._scenes
        self._scenes = SceneTracker(scenes) if scenes else None
        if self._scenes and scenes and before and before.scene in scenes.names:  # A new model is no change of scene.
            self._scenes.scene = before.scene

    def take(self, batch: Batch) -> None:
        self._microphone, self._drift_active, self._enrolling = batch.microphone, batch.drift_active, batch.enrolling
        self._enrol_left_s, self.tagger_names = batch.enrol_left_s, batch.tagger_names
        self._usage.take(batch)
        self._heard_s += len(batch.seconds)
        for second in batch.seconds:
            self._in_force = second.state
            self.level.update(second.level_dbfs)
            if self._scenes:
                self._scenes.update(second.row)
        if batch.microphone != "ok":
            self.level.reset()

    def resend(self) -> None:
        self._sent = None

    def pump(self, *, force: bool = False) -> None:
        waited_s = time.monotonic() - self._sent_at
        if not self._uplink.online or (not force and (self._flying or waited_s < _LEAST_GAP_S)):
            return
        news = self._news()
        told = (news, self.level.intervals, self.level.dbfs is None, len(self._uplink.outbox) > 16)
        if force or told != self._sent or waited_s > self._config.level_interval_s + 2:
            self._sent, self._sent_at, self._flying = told, time.monotonic(), True
            self._uplink.send(Topic.STATE, messages.encode(self._state(news)), self._answered)

    def _answered(self, _failure: str | None) -> None:
        self._flying = False

    def _news(self) -> dict[str, Any]:
        """The keys whose change is told at once."""
        running, settings = self._deliveries.models.running, self._settings
        unreviewed = running.model.unreviewed if running.model else ()
        hearing = self._microphone == "ok"
        return {
            "foreground": hearing and bool(self._alerts.open),
            "scene": self._scenes.scene[:MAX_LABEL] if self._scenes and hearing else UNKNOWN,
            "background": background(self._in_force) if self._in_force and hearing else None,
            "journal": self._uplink.outbox.sent_through,
            "microphone": self._microphone,
            "faults": self._uplink.faults.active,
            "evidence_waiting": self._uplink.evidence.waiting,
            "drift_active": self._drift_active,
            "needs_review": not set(unreviewed) <= set(settings.accepted_merges),
            "enrolling": self._enrolling,
            "snoozed": self._alerts.snoozed,
            **self._deliveries.state_fields(),
            **settings.state_fields,
        }

    def _state(self, news: dict[str, Any]) -> messages.State:
        level, calibration = self.level.dbfs, self._config.microphone.calibration_db
        return messages.State(
            **self._stamp(),
            **news,
            level_dbfs=level,
            level_dba=None if level is None or calibration is None else round(level + calibration, 1),
            level_interval_s=self._config.level_interval_s,
            heard_s=self._heard_s,
            backlog=len(self._uplink.outbox),
            dropped=self._uplink.drops.counts,
            shares_clips=self._config.clips.share and self._config.clips.kept,
            enrol_s=self._config.enrol_s,
            enrol_left_s=self._enrol_left_s,
            review=self._config.review,
            feature_version=layout.VERSION,
            software=self.host.latest.version,
            host=self.host.latest,
            usage=self._usage.totals,
        )
