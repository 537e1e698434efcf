"""Releases of Soundpost as a kind of delivery.

The service only fetches. It hands the offer to root's unit, which builds the release, restarts the service with it,
and waits to hear that the trial has passed. Otherwise root brings back the old release and its state, whose record
of the attempt then meets root's reason.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Final

import msgspec
import numpy as np
from msgspec.structs import replace

from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.pipeline import Pipeline
from soundpost.protocol import messages
from soundpost.protocol.releases import MOST_WHEELS, Installed, ReleaseOffer
from soundpost.protocol.signed import KeyChange
from soundpost.protocol.topics import Topic
from soundpost.sensor.link.logbook import without_secrets
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.updates import handover
from soundpost.sensor.updates.delivery import Attempt, Kind, Outcome, Record
from soundpost.sensor.updates.pull import File, PulledFiles
from soundpost.sensor.watchdog import Watchdog
from soundpost.storage.files import write_atomically

_REMIND_S: Final = 20.0
_MOST_REMINDERS: Final = 90
_UNSENT_FILE: Final = "unsent.jsonl"
_ALERTS: Final = (Topic.EVENT, Topic.DRIFT, Topic.FOLLOWUP)


class Releases(Kind[ReleaseOffer]):
    NAME, KEY, SUPERVISED = "release", "vital/releases", True
    KEPT = 0  # Root has the files.
    record_type = Record[ReleaseOffer]

    def __init__(self, config: Config, uplink: Uplink) -> None:
        self.files = PulledFiles(handover.INBOX, "whl")
        self._config, self._uplink, self._systemd = config, uplink, Watchdog()
        self._refusal, self._sha256 = handover.refusal(allowed=config.remote_upgrades), handover.running_sha256()
        self._order = b""
        self._passed_on: Sequence[KeyChange] = ()
        self._remind_at, self._unheeded = -math.inf, 0
        """When root is next reminded of the order, and how many reminders it has not answered."""
        self._on_trial = self._is_greeted = self._has_unsent = False
        self._was_deaf, self._began = "microphone" in uplink.faults.active, time.monotonic()
        """In a trial: whether the old release, too, had no healthy audio when it stopped."""
        self._told = ""
        """The verdict that systemd has."""
        self._installed = self._describe()
        uplink.observers.append(self._keep_aside)

    def installed(self, highest: int) -> Installed | None:
        """Its part of the `state` message."""
        if not self._config.remote_upgrades:
            return None
        return replace(self._installed, highest_version=max(highest, self._installed.highest_version))

    def pass_on(self, key_changes: Sequence[KeyChange]) -> None:
        """Root learns of a new key at once, so that a key that was replaced is soon of no use there either."""
        if key_changes != self._passed_on and not self._refusal:
            with suppress(OSError):
                self._hand_over(handover.KEYS_FILE, msgspec.json.encode(key_changes))
                self._passed_on = key_changes

    def greeted(self) -> None:
        self._is_greeted = True

    def files_for(self, offer: ReleaseOffer) -> Sequence[File]:
        return [wheel for wheel in offer.wheels if not handover.kept_path(wheel).exists()]

    def check(self, offer: ReleaseOffer) -> None:
        if self._refusal:
            raise SoundpostError(self._refusal)
        handover.check(offer, copies=2)

    def switch(self, offer: ReleaseOffer) -> None:
        self._order, self._remind_at, self._unheeded = msgspec.json.encode(offer.sent), -math.inf, 0
        # After a restart the stored offer lacks any key that a later hub has added, and that its signature covers.
        with suppress(OSError):
            if offer.signature.encode() in (earlier := (handover.INBOX / handover.OFFER_FILE).read_bytes()):
                self._order = earlier

    def outcome(self, attempt: Attempt[ReleaseOffer]) -> Outcome | None:
        offer, progress = attempt.offer, handover.progress()
        status = progress.status if (progress.version, progress.sha256) == (offer.version, offer.sha256) else ""
        if status in ("confirmed", "refused", "rolled_back"):
            return Outcome(status, without_secrets(progress.reason))  # type: ignore[arg-type]
        if time.monotonic() > self._remind_at:  # Root's unit misses a write while it is busy, or after a power cut.
            self._remind_at = time.monotonic() + _REMIND_S
            self._unheeded += not status
            if self._unheeded > _MOST_REMINDERS:
                with suppress(OSError):
                    (handover.INBOX / handover.OFFER_FILE).unlink()
                return Outcome("refused", "soundpost-upgrade.service did not take it up")
            with suppress(OSError):
                self._hand_over(handover.OFFER_FILE, self._order)
        self._on_trial = status == "trial" and self._sha256 == offer.sha256
        if not self._on_trial:
            return None
        if (verdict := self._verdict()) != self._told:
            self._told = verdict
            self._systemd.notify(f"STATUS={verdict}")
        if self._has_unsent and not self._uplink.outbox:
            self._take_unsent()
        return None if attempt.installed else Outcome("installed")

    def fall_back(self, confirmed: Sequence[ReleaseOffer]) -> ReleaseOffer | None:
        """Root has done that already."""
        return None

    def tell(self, offer: ReleaseOffer, outcome: Outcome) -> None:
        self._installed = self._describe()
        if outcome.status in ("confirmed", "rolled_back"):
            self._on_trial = False
            self._systemd.notify("STATUS=")
            for message in self._take_unsent():
                if outcome.status == "rolled_back":
                    self._uplink.publish(replace(message, late=True))

    def _verdict(self) -> str:
        """install.sh waits for `trial passed`, and gives any other as its reason for going back."""
        if not self._is_greeted:
            return "the hub did not answer it" if self._uplink.online else "it did not reach the broker"
        trial_s = self._config.trial_s
        ran_deaf = self._was_deaf and time.monotonic() >= self._began + trial_s and _analyses_noise()
        return "trial passed" if self.heard_s >= trial_s or ran_deaf else "it analysed too little audio"

    def _describe(self) -> Installed:
        marks = b"".join(wheel.mark for wheel in handover.kept_wheels()[:MOST_WHEELS]) if not self._refusal else b""
        return Installed(
            refusal=self._refusal,
            platform=handover.PLATFORM,
            sha256=self._sha256,
            wheels=marks,
            highest_version=handover.progress().version,
        )

    def _hand_over(self, name: str, data: bytes) -> None:
        handover.INBOX.mkdir(exist_ok=True)
        path = handover.INBOX / name
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)
        (handover.INBOX / handover.BELL_FILE).write_bytes(b"")

    def _keep_aside(self, message: messages.FromSensor) -> None:
        """A rollback replaces the journal, so alerts of the trial are also kept outside it until they are delivered."""
        if self._on_trial and (topic := messages.topic_of(message)) in _ALERTS:
            with suppress(OSError), (handover.INBOX / _UNSENT_FILE).open("ab") as file:
                file.write(b"%s %s\n" % (topic.encode(), messages.encode(message)))
            self._has_unsent = True

    def _take_unsent(self) -> list[messages.FromSensor]:
        path, unsent, self._has_unsent = handover.INBOX / _UNSENT_FILE, [], False
        with suppress(OSError):
            for line in path.read_bytes().splitlines():
                topic, _, payload = line.partition(b" ")
                with suppress(ValueError, KeyError):  # A power cut may have torn the last.
                    unsent.append(msgspec.json.decode(payload, type=messages.TYPES[Topic(topic.decode())]))
            path.unlink()
        return unsent


@cache
def _analyses_noise() -> bool:
    """Stands in for a microphone, so that no release is kept that would fail once that is mended."""
    return bool(Pipeline(None).update(np.random.default_rng(0).integers(-300, 300, 60 * RATE, np.int16)))
