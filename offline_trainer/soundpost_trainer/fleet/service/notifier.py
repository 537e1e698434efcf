"""Sends the notices, on threads of its own, so that a service that is slow or down holds up nothing else."""

import logging
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry import notices, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.service import messenger
from soundpost_trainer.fleet.service.composing import compose
from soundpost_trainer.fleet.service.pacing import Backoff, Bucket, Pace

log = logging.getLogger(__name__)

GRACE_S: Final = 90
"""A sensor that is back within this time, as after a restart, is not reported."""
GATHER_S: Final = 10
"""History comes page by page. It is summed up once no more has come for this long."""
_WATCH_S: Final = 10
_TRAINER: Final = ""
"""In place of a sensor's name: the trainer itself, which is missing while it has no broker."""


@dataclass
class _Destination:
    pace: Pace
    quota: str | None
    """The fact that keeps how much of `pace.daily` is used, so that a restart does not refill it."""
    backoff: dict[bool, Backoff] = field(default_factory=lambda: {False: Backoff(), True: Backoff()})
    """By whether some recipients have had the notices, so that one who always fails holds up no other."""
    sending: threading.Thread | None = None
    unrecorded: set[int] = field(default_factory=set)
    """The notices that it has got, which a full disk has kept from the registry."""
    backlog: list[notices.Backlog] = field(default_factory=list)
    read_at: int | None = None
    """The latest notice when `backlog` was read. A long one is slow to count, so it is read only after a change."""
    history: int = 0
    gathered_at: float = 0.0
    trouble_at: float = 0.0
    """When it may next be told that the trainer cannot store."""


class Notifier:
    def __init__(
        self,
        registry: Registry,
        outage: Callable[[], str | None],
        trouble: Callable[[], str | None],
        clock: Callable[[], float] = time.monotonic,
        local_time: Callable[[], datetime] = datetime.now,
    ) -> None:
        self._registry, self._outage, self._trouble = registry, outage, trouble
        self._clock, self._local_time = clock, local_time
        self._destinations: dict[int, _Destination] = {}
        self._quotas: dict[str, Bucket] = {}
        self._gone_since: dict[str, float] = {}
        self._watch_at = 0.0

    def step(self) -> None:
        now, targets = self._clock(), notices.targets(self._registry, counted=False)
        if now >= self._watch_at and targets:
            self._watch_at = now + _WATCH_S
            with suppress(sqlite3.OperationalError):  # The disk is full, which `trouble` tells.
                self._watch(now)
        for target in targets:
            to = self._destinations.get(target.id) or self._destinations.setdefault(target.id, self._new(target))
            if to.sending and to.sending.is_alive():
                continue
            trouble = self._trouble() if now >= to.trouble_at else None
            if due := self._due(target, to, now, trouble):
                to.sending = threading.Thread(
                    target=self._send, args=(target, to, min(due), trouble), name="notify", daemon=True
                )
                to.sending.start()

    def wait(self, timeout_s: float) -> None:
        """For the messages that are under way. One that is cut off is sent again at the next start."""
        deadline = time.monotonic() + timeout_s
        for to in self._destinations.values():
            if to.sending:
                to.sending.join(max(deadline - time.monotonic(), 0))

    def _new(self, target: notices.Target) -> _Destination:
        if target.service != messenger.NTFY:
            return _Destination(Pace(), None)
        quota = f"ntfy quota {target.id}"
        with suppress(SoundpostError):  # Sending reports a URL that has stopped being usable.
            if messenger.is_public_ntfy(notices.url_of(self._registry, target.id) or ""):
                quota = "ntfy.sh quota"
        if quota not in self._quotas:
            self._quotas[quota] = Bucket.daily()
            self._quotas[quota].spend(self._clock(), self._registry.fact(quota) or 0)
        return _Destination(Pace(self._quotas[quota]), quota)

    def _due(self, target: notices.Target, to: _Destination, now: float, trouble: str | None) -> set[bool]:
        """Holds False if it is to be sent new notices, and True if those that some of its recipients lack."""
        if (latest := notices.latest(self._registry)) != to.read_at:
            to.backlog, to.read_at = notices.backlog(self._registry, target.id), latest
        if (history := sum(one.size for one in to.backlog if one.kind == "history")) != to.history:
            to.history, to.gathered_at = history, now + GATHER_S
        hour = self._local_time().time()
        return {
            one.begun
            for one in [*to.backlog, *([notices.Backlog("offline", False, 1)] if trouble else [])]
            if not target.choices.holds(one.kind, hour)
            and (one.kind != "history" or now >= to.gathered_at)
            and now >= to.backoff[one.begun].until
            and to.pace.allows(one.kind, now)
        }

    def _watch(self, now: float) -> None:
        """Tells once of each sensor that stays away, and once of its return. Without a broker, none can be judged."""
        registry, outage = self._registry, self._outage()
        away = {_TRAINER: bool(outage)}
        for sensor in () if outage else sensors.listed(registry):
            away[sensor.name] = sensor.last_seen is not None and sensors.is_offline(sensor)
        self._gone_since = {name: self._gone_since.get(name, now) for name, gone in away.items() if gone}
        told = set(registry.column("SELECT name FROM told_offline"))
        for name in {name for name, since in self._gone_since.items() if now - since >= GRACE_S} - told:
            text = "is offline" if name else f"the trainer has lost its broker, and hears no sensor: {outage}"
            with registry.writing():
                registry.insert("told_offline", name=name)
                since = time.time() - (now - self._gone_since[name])
                notices.add(registry, name or None, "offline", text, at=since, subject="offline")
        for name in () if outage else told - self._gone_since.keys():
            with registry.writing():
                registry.run("DELETE FROM told_offline WHERE name = ?", name)
                if name in away:
                    text = "is back online" if name else "the trainer has its broker again"
                    notices.add(registry, name or None, "recovery", text, at=time.time(), subject="offline")

    def _send(self, target: notices.Target, to: _Destination, begun: bool, trouble: str | None) -> None:
        ok = False
        try:
            with suppress(sqlite3.OperationalError):
                ok = self._send_waiting(target, to, begun, trouble)
        finally:
            self._registry.close()
            to.read_at = 0
            to.backoff[begun].update(self._clock(), ok=ok)

    def _send_waiting(self, target: notices.Target, to: _Destination, begun: bool, trouble: str | None) -> bool:
        """One message, or one for each set of recipients who lack something."""
        hour, groups = self._local_time().time(), defaultdict(list)
        for notice in notices.waiting(self._registry, target.id):
            is_due = bool(notice.reached) == begun and not target.choices.holds(notice.sent_as, hour)
            if is_due and notice.id not in to.unrecorded:
                groups[notice.reached].append(notice)
        if trouble and not begun:  # No notice can be stored, of this or of anything else.
            groups[frozenset()].append(notices.Notice(0, None, time.time(), "offline", trouble, "", "/"))
        ok = [self._send_one(target, to, group) for group in groups.values()]
        if to.unrecorded:
            notices.note_sent(self._registry, target.id, to.unrecorded)
            to.unrecorded.clear()
        if to.quota and to.pace.daily:
            self._registry.set_fact(to.quota, to.pace.daily.used(self._clock()))
        return all(ok)

    def _send_one(self, target: notices.Target, to: _Destination, group: list[notices.Notice]) -> bool:
        """Whether it reached anyone who did not have it."""
        registry, now, before, ids = self._registry, self._clock(), group[0].reached, [one.id for one in group]
        url = notices.url_of(registry, target.id) or ""
        try:
            notification = compose(group, registry.fact(notices.ADDRESS_FACT) or "", messenger.room(url))
            failure, reached = messenger.send(url, notification, before)
        except SoundpostError as error:
            failure, reached = str(error), before
        if progress := not failure or reached != before:
            to.pace.spend(notification.kind, now, messenger.recipients(url))
            to.trouble_at = now + DAY_S if 0 in ids else to.trouble_at
        if not failure:
            to.unrecorded.update(ids)
        elif progress:
            notices.note_reached(registry, target.id, ids, reached)
        if failure and failure != target.failure:
            log.warning("cannot notify %s, and will keep trying: %s", target.title, failure)
            notices.note_failure(registry, target.id, failure)
        return progress


@contextmanager
def notifying(
    registry: Registry, outage: Callable[[], str | None], trouble: Callable[[], str | None]
) -> Iterator[None]:
    """`outage` tells why the trainer cannot reach its broker, when it cannot, and `trouble` why it cannot store."""
    notifier, stop = Notifier(registry, outage, trouble), threading.Event()

    def run() -> None:
        while not stop.wait(0.5):
            try:
                notifier.step()
            except Exception as error:  # People count on being told, so nothing may end this thread.
                log.error("cannot notify for now: %s", error, exc_info=not isinstance(error, sqlite3.Error))
                stop.wait(60)
        notifier.wait(3)

    thread = threading.Thread(target=run, name="notifier", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)
