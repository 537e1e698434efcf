"""The one way in which a model, a tagger or a release reaches a sensor.

    wanted ─► checked ─► pulled ─► switched to ─► installed, on trial ─► confirmed
                 └──────────┴───────────┴─► refused         └─► rolled back

Each `Kind` supplies its check, its switch and its trial. All else is here, and goes on after a restart.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Final, Generic, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol.fields import MAX_TEXT
from soundpost.protocol.messages import Chunk, LastReport, ModelStatus, Offer
from soundpost.protocol.releases import ReleaseOffer
from soundpost.protocol.settings import TaggerOffer
from soundpost.sensor.analysis import Batch
from soundpost.sensor.disk import Disk
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.updates.pull import File, Pull, PulledFiles
from soundpost.storage.store import Store

log = logging.getLogger(__name__)

AnyOffer: TypeAlias = Offer | TaggerOffer | ReleaseOffer
OfferT = TypeVar("OfferT", bound=AnyOffer)

# A death that the system outlived points at what is on trial. One that took the system too was most likely a power cut.
_CRASH_STRIKES: Final = 4
_POWER_CUT_STRIKES: Final = 1
_MOST_STRIKES: Final = 12


class Attempt(Struct, Generic[OfferT]):
    """An offer that has been pulled and is not yet confirmed."""

    offer: OfferT
    installed: bool = False
    running_in: str | None = None
    """The system's boot id while the sensor runs with it, and None after a clean stop."""
    strikes: int = 0
    """Counts the sensor's deaths during the trial."""


class Record(Struct, Generic[OfferT]):
    confirmed: tuple[OfferT, ...] = ()
    """Newest first."""
    attempt: Attempt[OfferT] | None = None
    highest: int = 0
    """The highest version that was tried."""
    last: LastReport | None = None
    recovery_serial: int = 0
    """Of the last key recovery, at which `highest` began again."""
    refused: tuple[str, ...] = ()
    """Digests of the latest offers that were not even tried, so that a retained one is refused once."""


class Outcome(NamedTuple):
    status: ModelStatus
    reason: str = ""


class Kind(ABC, Generic[OfferT]):
    NAME: ClassVar[str]
    KEY: ClassVar[str]
    """Of its record in the store."""
    KEPT: ClassVar[int] = 1
    """How many confirmed versions stay on the card."""
    SUPERVISED: ClassVar[bool] = False
    """Another process ends its trials, so neither a crash nor a newer offer does."""
    record_type: type[Record[OfferT]]
    files: PulledFiles
    heard_s = 0
    """Of healthy audio, since the switch."""

    def files_for(self, offer: OfferT) -> Sequence[File]:
        """The files that must be pulled for it."""
        return [offer]

    @abstractmethod
    def check(self, offer: OfferT) -> None:
        """Raises SoundpostError if it is not worth pulling."""

    @abstractmethod
    def switch(self, offer: OfferT) -> None:
        """Begins its trial, also after a restart. It may raise SoundpostError, with nothing changed."""

    def hear(self, batch: Batch) -> None:
        """For each batch of a trial."""
        self.heard_s += len(batch.seconds)

    @abstractmethod
    def outcome(self, attempt: Attempt[OfferT]) -> Outcome | None:
        """`installed` once the switch has worked, and then how the trial has ended. It is asked again and again."""

    @abstractmethod
    def fall_back(self, confirmed: Sequence[OfferT]) -> OfferT | None:
        """Runs the first of these that is whole, and gives it. With none, it runs what the config names."""

    def tell(self, offer: OfferT, outcome: Outcome) -> None:
        """For a kind that has more to do at each outcome than `state` does."""


class Delivery(Generic[OfferT]):
    def __init__(self, kind: Kind[OfferT], store: Store, stamp: Stamper, uplink: Uplink, disk: Disk) -> None:
        self._kind, self._store, self._stamp, self._uplink, self._disk = kind, store, stamp, uplink, disk
        self.record: Record[OfferT] = store.load(kind.KEY, kind.record_type) or kind.record_type()
        self.wanted: OfferT | None = None
        self._unpulled: list[File] | None = None
        """Of the wanted offer. None until that has been checked."""
        self._pull: Pull | None = None
        self._untidy = False
        """Whether the folder may hold files that the record no longer names."""
        self._base = kind.fall_back(self.record.confirmed)
        """The confirmed version that runs unless one is on trial."""
        if attempt := self.record.attempt:
            if attempt.running_in is not None and not kind.SUPERVISED:
                attempt.strikes += _CRASH_STRIKES if attempt.running_in == _system_boot() else _POWER_CUT_STRIKES
            if attempt.strikes >= _MOST_STRIKES:
                self.abandon("the sensor crashed again and again during its trial")
            else:
                self._switch(attempt)

    @property
    def running(self) -> OfferT | None:
        attempt = self.record.attempt
        return attempt.offer if attempt and attempt.installed else self._base

    @property
    def lost(self) -> OfferT | None:
        """The confirmed version whose file is damaged, and which may therefore be pulled again."""
        newest = next(iter(self.record.confirmed), None)
        return None if self.record.attempt or newest == self._base or self.has_failed(newest) else newest

    @property
    def busy(self) -> bool:
        """Whether a pull is being answered, or a switch is about to end."""
        attempt = self.record.attempt
        is_switching = attempt is not None and not (attempt.installed or self._kind.SUPERVISED)
        return is_switching or (self._pull is not None and self._pull.is_answered)

    def has_failed(self, offer: OfferT | None) -> bool:
        last = self.record.last
        return bool(offer and last and is_same(offer, last) and last.status in ("refused", "rolled_back"))

    def want(self, offer: OfferT | None) -> None:
        """The caller has checked its signature. It takes the place of any other that is still being pulled."""
        if offer and self.wanted and is_same(offer, self.wanted):
            self.hurry()  # An offer that comes again tells that the hub is back.
        else:
            self._untidy |= bool(offer or self.wanted)
            self.wanted, self._pull, self._unpulled = offer, None, None

    def chunk(self, chunk: Chunk) -> None:
        if self._pull:
            self._pull.take(chunk)

    def hurry(self) -> None:
        if self._pull:
            self._pull.hurry()

    def hear(self, batch: Batch) -> None:
        if self.record.attempt:
            self._kind.hear(batch)

    def advance(self) -> None:
        """Takes the next steps. Call it before the store commits."""
        self._follow_trial()
        if not (offer := self.wanted):
            return
        try:
            if self._has_pulled(offer) and not (self.record.attempt and self._kind.SUPERVISED):
                self._begin(offer)
        except SoundpostError as error:
            self._spend(offer)
            self._conclude(offer, Outcome("refused", str(error)))
        except OSError as error:
            self._disk.failed(error)

    def pump(self) -> None:
        """Call it after the store commits. Until the record is on disk, the files that the old one names must stay."""
        if self._untidy and not (self._store.error or self._store.dirty):
            offers = [*self.record.confirmed, self.record.attempt and self.record.attempt.offer, self.wanted]
            self._kind.files.keep_only(part for offer in offers if offer for part in self._kind.files_for(offer))
            self._untidy = False
        if self._pull and self._uplink.online:
            self._pull.pump()

    def roll_back(self, reason: str) -> None:
        if self.record.attempt:
            self.abandon(reason)
            self._base = self._kind.fall_back(self.record.confirmed)

    def abandon(self, reason: str) -> None:
        """Gives up what is on trial with no switch back, for a sensor that is about to exit."""
        if (attempt := self.record.attempt) and not self._kind.SUPERVISED:
            self._end(attempt, _failure(attempt, reason))

    def forget(self) -> None:
        """Goes back to what the config names."""
        self.record.confirmed, self.record.last, self._untidy = (), None, True
        self._base = self._kind.fall_back(())
        self.save()

    def stop(self) -> None:
        if self.record.attempt:
            self.record.attempt.running_in = None
            self.save()

    def report(self, offer: OfferT, outcome: Outcome) -> None:
        status, reason = outcome
        log.info("%s version %d: %s", self._kind.NAME, offer.version, f"{status}: {reason}" if reason else status)
        self.save()
        self._kind.tell(offer, Outcome(status, reason[:MAX_TEXT]))

    def save(self) -> None:
        self._store.save(self._kind.KEY, self.record)

    def _has_pulled(self, offer: OfferT) -> bool:
        files = self._kind.files
        if self._unpulled is None:
            self._kind.check(offer)
            self._unpulled = list(self._kind.files_for(offer))
        if self._pull:
            if not self._pull.finished():
                return False
            files.add(self._pull.file)
            self._pull = None
        while self._unpulled:
            if not files.holds(part := self._unpulled.pop()):
                path, send = files.partial(part), self._uplink.send
                self._pull = Pull(part, offer.version, path, self._stamp, send, self._disk.failed)
                return False
        return True

    def _begin(self, offer: OfferT) -> None:
        if earlier := self.record.attempt:
            self._end(earlier, Outcome("confirmed", f"its trial was cut short by version {offer.version}"))
        self._spend(offer)
        self.record.attempt = Attempt(offer)
        self._switch(self.record.attempt)

    def _switch(self, attempt: Attempt[OfferT]) -> None:
        attempt.running_in, self._kind.heard_s = _system_boot(), 0
        self.save()
        self._store.commit()  # If it kills us from here on, the next start knows.
        try:
            self._kind.switch(attempt.offer)
        except SoundpostError as error:
            self._end(attempt, _failure(attempt, str(error)))
        self._follow_trial()

    def _follow_trial(self) -> None:
        while (attempt := self.record.attempt) and (outcome := self._kind.outcome(attempt)):
            if outcome.status == "installed":
                attempt.installed = True
                self._conclude(attempt.offer, outcome)
                continue
            self._end(attempt, outcome)
            if outcome.status == "rolled_back":
                self._base = self._kind.fall_back(self.record.confirmed)

    def _end(self, attempt: Attempt[OfferT], outcome: Outcome) -> None:
        offer, record = attempt.offer, self.record
        record.attempt, self._untidy = None, True
        if outcome.status == "confirmed":
            others = [other for other in record.confirmed if other.version != offer.version]
            record.confirmed, self._base = (offer, *others)[: self._kind.KEPT], offer
        self._conclude(offer, outcome)

    def _spend(self, offer: OfferT) -> None:
        """It is no longer wanted, and its version is spent."""
        self.want(None)
        self.record.highest = max(self.record.highest, offer.version)

    def _conclude(self, offer: OfferT, outcome: Outcome) -> None:
        self.record.last = LastReport(offer.version, offer.sha256, outcome.status, outcome.reason[:MAX_TEXT])
        self.report(offer, outcome)


def _failure(attempt: Attempt[OfferT], reason: str) -> Outcome:
    return Outcome("rolled_back" if attempt.installed else "refused", reason)


def is_same(one: AnyOffer, other: AnyOffer | LastReport | None) -> bool:
    """Whoever signed them."""
    return other is not None and (one.version, one.sha256) == (other.version, other.sha256)


def _system_boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"
