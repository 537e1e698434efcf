"""The sensor's three deliveries, joined to its settings and its uplink."""

from typing import Any

from soundpost.config import Config
from soundpost.model.file import FORMAT_VERSION
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol.messages import Chunk
from soundpost.protocol.topics import Topic
from soundpost.sensor.analysis import Batch
from soundpost.sensor.disk import Disk
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.settings import ActiveSettings
from soundpost.sensor.updates import taggers
from soundpost.sensor.updates.delivery import Delivery
from soundpost.sensor.updates.models import Loaded, Models
from soundpost.sensor.updates.offers import SignedOffers
from soundpost.sensor.updates.releases import Releases
from soundpost.storage.store import Store


class Deliveries:
    def __init__(
        self,
        config: Config,
        local: Loaded,
        settings: ActiveSettings,
        store: Store,
        stamp: Stamper,
        uplink: Uplink,
        disk: Disk,
    ) -> None:
        self._settings = settings
        self.models = Models(config.folder, local, store, stamp, uplink, trial_s=config.trial_s)
        self.taggers, self.releases = taggers.Taggers(config), Releases(config, uplink)
        self.model = Delivery(self.models, store, stamp, uplink, disk)
        self.tagger = Delivery(self.taggers, store, stamp, uplink, disk)
        self.release = Delivery(self.releases, store, stamp, uplink, disk)
        self._all: tuple[Delivery[Any], ...] = (self.model, self.tagger, self.release)
        self._offers: dict[Topic, SignedOffers[Any]] = {
            Topic.OFFER: SignedOffers(self.model, settings, uplink.drops),
            Topic.RELEASE: SignedOffers(self.release, settings, uplink.drops),
        }
        for topic, offers in self._offers.items():
            uplink.handlers[topic], uplink.on_cleared[topic] = offers.offered, offers.withdrawn
        uplink.handlers[Topic.CHUNK] = self._chunk
        uplink.on_connect += [delivery.hurry for delivery in self._all]
        settings.on_change.append(self._follow_settings)
        self._follow_settings()

    @property
    def busy(self) -> bool:
        return any(delivery.busy for delivery in self._all)

    def state_fields(self) -> dict[str, Any]:
        """Their part of the `state` message."""
        model, tagger = self.models.running, self.tagger.running
        return {
            "model_format": FORMAT_VERSION,
            "model_version": model.version,
            "model_sha256": model.sha256,
            "on_trial": self.model.record.attempt is not None,
            "highest_version": self.model.record.highest,
            "last_report": self.model.record.last,
            "tagger_sha256": tagger.sha256 if tagger else None,
            "tagger_report": self.tagger.record.last,
            "release": self.releases.installed(self.release.record.highest),
            "release_report": self.release.record.last,
        }

    def hear(self, batch: Batch) -> None:
        for delivery in self._all:
            delivery.hear(batch)

    def advance(self) -> None:
        for delivery in self._all:
            delivery.advance()

    def pump(self) -> None:
        for delivery in self._all:
            delivery.pump()

    def stop(self) -> None:
        for delivery in self._all:
            delivery.stop()

    def abandon(self, reason: str) -> None:
        for delivery in self._all:
            delivery.abandon(reason)

    def _chunk(self, chunk: Chunk) -> None:
        for delivery in self._all:
            delivery.chunk(chunk)

    def _follow_settings(self) -> None:
        for offers in self._offers.values():
            offers.keys_changed()
        taggers.follow(self.tagger, self._settings.remote.tagger)
        self.releases.pass_on(self._settings.key_changes)
