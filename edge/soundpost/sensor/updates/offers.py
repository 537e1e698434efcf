"""From an offer to a whole, verified file. Only a trusted key's offer of a higher version is pulled."""

import hashlib
import time
from typing import Final

from soundpost.errors import SoundpostError
from soundpost.model.file import MAX_BYTES
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.sensor.disk import Disk
from soundpost.sensor.settings import ActiveSettings
from soundpost.sensor.updates.active import ActiveModel
from soundpost.sensor.updates.folder import ModelFolder
from soundpost.sensor.updates.pull import Pull
from soundpost.sensor.uplink import Uplink

_REMEMBERED_REFUSALS: Final = 16
_REFUSALS_AN_HOUR: Final = 30


class ModelUpdates:
    def __init__(
        self,
        models: ModelFolder,
        active: ActiveModel,
        settings: ActiveSettings,
        stamp: Stamper,
        uplink: Uplink,
        disk: Disk,
    ) -> None:
        self._folder, self._active, self._settings = models, active, settings
        self._stamp, self._uplink, self._disk = stamp, uplink, disk
        self._pull: Pull[messages.Offer] | None = None
        self._latest: messages.Offer | None = None
        self._refusals: list[float] = []
        self._untidy = False
        self.keys_changed()

    @property
    def pulling(self) -> bool:
        """Whether a pull is under way and being answered."""
        return self._pull is not None and self._pull.is_answered

    def offered(self, offer: messages.Offer) -> None:
        self._latest = offer
        record, running = self._active.record, self._active.running
        offered = (offer.version, offer.sha256)
        is_running = offered == (running.version, running.sha256)
        damaged = self._active.damaged
        is_lost = damaged is not None and offered == (damaged.version, damaged.sha256)
        was_tried = record.last is not None and offered == (record.last.version, record.last.sha256)
        try:
            self._settings.trust.check(offer)
        except SoundpostError as error:
            if not is_running:
                self._refuse(offer, str(error))
            return
        if is_running:
            if offer.version > record.highest:  # As after a key recovery.
                record.highest = offer.version
                self._active.save()
        elif offer.version <= record.highest and not is_lost:
            if not was_tried:
                self._refuse(offer, f"old: version {record.highest} has already been tried")
        elif self._pull and offered == (self._pull.offer.version, self._pull.offer.sha256):
            self._pull.hurry()  # An offer that comes again tells that the trainer is back.
        elif offer.size > MAX_BYTES:
            self._give_up(offer, f"it is larger than a model may be ({MAX_BYTES} bytes)")
        elif self._folder.holds(offer):
            self._install(offer)
        else:  # It replaces even a pull of a higher version, which a restored trainer may no longer have.
            self._pull = Pull(offer, self._folder.partial(offer), self._stamp, self._uplink.send, self._disk.failed)
            self._untidy = True

    def keys_changed(self) -> None:
        trust, record = self._settings.trust, self._active.record
        if trust.recovery_serial != record.recovery_serial:
            record.recovery_serial = trust.recovery_serial
            if trust.recovery_serial:  # A thief may have used a version that cannot be topped.
                record.highest, record.last = 0, None
            self._active.save()
        if self._pull and self._pull.offer.key not in trust.keys:
            self._pull = None
        if self._latest and self._latest.key in trust.keys:
            self.offered(self._latest)

    def chunk(self, chunk: messages.Chunk) -> None:
        if self._pull:
            self._pull.take(chunk)

    def connected(self) -> None:
        if self._pull:
            self._pull.hurry()

    def advance(self) -> None:
        if not self._pull:
            return
        offer = self._pull.offer
        try:
            if not self._pull.finished():
                return
            self._folder.add(offer)
        except SoundpostError as error:
            self._give_up(offer, str(error))
        except OSError as error:
            self._disk.failed(error)
        else:
            self._install(offer)

    def pump(self, *, saved: bool) -> None:
        """`saved` says that the record is on disk: until it is, the files that the old one names must stay."""
        if self._untidy and saved:
            self._folder.tidy(self._active.record.offers, self._pull.offer if self._pull else None)
            self._untidy = False
        if self._pull and self._uplink.online:
            self._pull.pump()

    def _install(self, offer: messages.Offer) -> None:
        self._pull, self._untidy, self._active.damaged = None, True, None
        self._active.install(offer)

    def _give_up(self, offer: messages.Offer, reason: str) -> None:
        self._pull, self._untidy, self._active.damaged = None, True, None
        self._active.record.highest = max(self._active.record.highest, offer.version)
        self._active.conclude(offer, "refused", reason)

    def _refuse(self, offer: messages.Offer, reason: str) -> None:
        record, now = self._active.record, time.monotonic()
        digest = hashlib.sha256(messages.encode(offer)).hexdigest()[:16]
        if digest in record.refused:
            return
        self._refusals = [when for when in self._refusals if when > now - 3_600]
        if len(self._refusals) >= _REFUSALS_AN_HOUR:  # Forgeries must not wear the card out.
            self._uplink.drops.add("inbound")
            return
        self._refusals.append(now)
        record.refused = (digest, *record.refused)[:_REMEMBERED_REFUSALS]
        self._active.report(offer, "refused", reason)
