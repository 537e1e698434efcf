"""Sends the notices, on threads of its own, so that a service that is slow or down holds up nothing else."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Final

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry import notices, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.service import messenger

log = logging.getLogger(__name__)

BURST: Final = 5
GAP_S: Final = 120
"""After a burst of messages, a destination gets one in this time, with all that has happened since the last."""
GRACE_S: Final = 90
"""A sensor that is back within this time, as after a restart, is not reported."""
RETRY_S: Final = 5
_LONGEST_RETRY_S: Final = 300
_WATCH_S: Final = 10
_TRAINER: Final = ""
"""In place of a sensor's name: the trainer itself, which is missing while it has no broker."""


@dataclass
class _Pace:
    rested: dict[bool, float] = field(default_factory=lambda: {False: 0.0, True: 0.0})
    """When it will have its whole burst again. Urgent messages have their own, which other events cannot use up."""
    retry: float = 0.0
    failures: int = 0
    sending: threading.Thread | None = None
    sent_through: int = 0
    """The last notice that it got, which a full disk may have kept from the registry."""
    trouble_at: float = 0.0
    """When it may next be told that the trainer cannot store."""


class Notifier:
    def __init__(
        self,
        registry: Registry,
        outage: Callable[[], str | None],
        trouble: Callable[[], str | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._registry, self._outage, self._trouble, self._clock = registry, outage, trouble, clock
        self._paces: dict[int, _Pace] = {}
        self._gone_since: dict[str, float] = {}
        self._watch_at = 0.0

    def step(self) -> None:
        now = self._clock()
        if now >= self._watch_at and notices.targets(self._registry):
            self._watch_at = now + _WATCH_S
            with suppress(sqlite3.OperationalError):  # The disk is full, which `trouble` tells.
                self._watch(now)
        for target in notices.targets(self._registry):
            pace = self._paces.setdefault(target.id, _Pace())
            trouble = self._trouble() if now >= pace.trouble_at else None
            due = now >= max(pace.retry, pace.rested[bool(target.urgent or trouble)] - (BURST - 1) * GAP_S)
            if (target.waiting or trouble) and due and not (pace.sending and pace.sending.is_alive()):
                pace.sending = threading.Thread(
                    target=self._send, args=(target, pace, trouble), name="notify", daemon=True
                )
                pace.sending.start()

    def wait(self, timeout_s: float) -> None:
        """For the messages that are under way. One that is cut off is sent again at the next start."""
        deadline = time.monotonic() + timeout_s
        for pace in self._paces.values():
            if pace.sending:
                pace.sending.join(max(deadline - time.monotonic(), 0))

    def _watch(self, now: float) -> None:
        """Tells once of each sensor that stays away, and once of its return. Without a broker, none can be judged."""
        registry, outage = self._registry, self._outage()
        away = {_TRAINER: bool(outage)}
        for one in () if outage else sensors.summaries(registry):
            away[one.sensor.name] = "offline" in one.attention and one.sensor.last_seen is not None
        self._gone_since = {name: self._gone_since.get(name, now) for name, gone in away.items() if gone}
        told = set(registry.column("SELECT name FROM told_offline"))
        for name in {name for name, since in self._gone_since.items() if now - since >= GRACE_S} - told:
            text = "is offline" if name else f"the trainer has lost its broker, and hears no sensor: {outage}"
            with registry.writing():
                registry.insert("told_offline", name=name)
                notices.add(registry, name or None, "offline", text, at=time.time() - (now - self._gone_since[name]))
        for name in () if outage else told - self._gone_since.keys():
            with registry.writing():
                registry.run("DELETE FROM told_offline WHERE name = ?", name)
                if name in away:
                    text = "is back online" if name else "the trainer has its broker again"
                    notices.add(registry, name or None, "recovery", text, at=time.time())

    def _send(self, target: notices.Target, pace: _Pace, trouble: str | None) -> None:
        done = False
        try:
            with suppress(sqlite3.OperationalError):
                done = self._try(target, pace, trouble)
        finally:
            self._registry.close()
            if done:
                pace.failures = 0
            else:
                pace.retry = self._clock() + min(RETRY_S * 2**pace.failures, _LONGEST_RETRY_S)
                pace.failures += 1

    def _try(self, target: notices.Target, pace: _Pace, trouble: str | None) -> bool:
        registry, now = self._registry, self._clock()
        waiting = [notice for notice in notices.waiting(registry, target.id) if notice.id > pace.sent_through]
        if trouble:  # No notice can be stored, of this or of anything else.
            waiting.append(notices.Notice(0, None, time.time(), "sensor fault", trouble, "", "/"))
        if waiting and (url := notices.url_of(registry, target.id)):
            try:
                messenger.send(url, messenger.compose(waiting, registry.fact(notices.ADDRESS_FACT) or ""))
            except SoundpostError as error:
                if str(error) != target.failure:
                    log.warning("cannot notify %s, and will keep trying: %s", target.title, error)
                    notices.note_failure(registry, target.id, str(error))
                return False
            urgent = bool(target.urgent or trouble)
            pace.rested[urgent] = max(pace.rested[urgent], now) + GAP_S
            pace.sent_through = max(pace.sent_through, *(notice.id for notice in waiting))
            pace.trouble_at = now + DAY_S if trouble else pace.trouble_at
        notices.note_sent(registry, target.id, pace.sent_through)
        return True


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
