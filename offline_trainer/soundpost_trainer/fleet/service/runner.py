"""The trainer service. One thread stores messages and answers them; another does the slow work on models."""

import logging
import secrets
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker, Connection
from soundpost.protocol.messages import Message
from soundpost.protocol.topics import Topic, Topics
from soundpost_trainer import locks
from soundpost_trainer.fleet.changes import applying, rollouts
from soundpost_trainer.fleet.registry import changes, limits, retention, sensors
from soundpost_trainer.fleet.registry.database import SERVE_LOCK, Registry
from soundpost_trainer.fleet.registry.records import Change
from soundpost_trainer.fleet.service import intake
from soundpost_trainer.fleet.service.fetcher import Fetcher
from soundpost_trainer.fleet.service.inbox import RATES, Arrival, Inbox
from soundpost_trainer.fleet.service.notifier import notifying
from soundpost_trainer.fleet.service.sender import Sender

log = logging.getLogger(__name__)

# Sensors repeat these until they are answered. At QoS 0 the broker does not queue them while the trainer is off,
# so a week of repeats cannot crowd the alerts out of its session.
_REPEATED = (Topic.STATE, Topic.EVIDENCE, Topic.REQUEST, Topic.JOURNAL, Topic.CLIP_PART, Topic.ANSWER)
_TICK_S = 0.2
_SWEEP_S = 3_600
_SWEEP_CHANGES = 100
_LOG_S = 60


def claim(registry: Registry) -> AbstractContextManager[None]:
    """Only one service may use a data folder."""
    busy = f"another `soundpost serve` is using {registry.data_dir}"
    return locks.exclusive(registry.data_dir / SERVE_LOCK, busy, wait_s=1)


class Service:
    def __init__(
        self,
        registry: Registry,
        broker: Broker,
        topics: Topics,
        *,
        on_connect: Callable[[], None] = lambda: None,
        on_message: Callable[[str, bytes], None] = lambda *_: None,
    ) -> None:
        """`on_message` hears each topic and payload, unchecked, on the network's thread. It must not block."""

        def deliver(path: str, payload: bytes, retained: bool, acknowledge: Callable[[], None]) -> None:
            on_message(path, payload)
            self._inbox.put(path, payload, retained, acknowledge)

        self._registry, self._on_connect = registry, on_connect
        self._inbox = Inbox(topics)
        self._connected, self._work = threading.Event(), threading.Event()
        self._logged_at = -float(_LOG_S)
        # Whoever knows this id can take over the session, on a broker that lets clients choose theirs.
        registry.insert("facts", name="client_id", value=f"soundpost-{secrets.token_hex(6)}")
        self._connection = Connection(
            broker,
            client_id=registry.fact("client_id"),
            subscriptions=[(topics.of_all(topic), int(topic not in _REPEATED)) for topic in RATES],
            on_delivery=deliver,
            on_connect=self._connected.set,
            session_expiry_s=limits.HISTORY_S,
            retry_max_s=5,
        )
        self._sender = Sender(registry, self._connection, topics)
        self._fetcher = Fetcher(registry, self._sender.reply)
        self.trouble: str | None = None
        """A sentence, for as long as the trainer cannot store what it hears."""

    @property
    def outage(self) -> str | None:
        """Why the broker cannot be reached, or None."""
        return self._connection.error

    def run(self, stop: threading.Event, *, heartbeat: Callable[[], None] = lambda: None) -> None:
        """Until `stop` is set. It raises if a part of it dies."""
        with suppress(sqlite3.OperationalError):  # Before anything is stored by a clock that may be wrong.
            retention.credible_now(self._registry)
        with notifying(self._registry, lambda: self.outage, lambda: self.trouble):
            self._serve(stop, heartbeat)

    def _serve(self, stop: threading.Event, heartbeat: Callable[[], None]) -> None:
        worker = threading.Thread(target=self._do_slow_work, args=(stop,), name="models", daemon=True)
        worker.start()
        self._connection.start()
        batch: list[Arrival] = []
        try:
            while not stop.is_set():
                if not (worker.is_alive() and self._connection.alive) and not stop.is_set():
                    raise SoundpostError("a part of the trainer has died: see the error above")
                batch = batch or self._inbox.take(_TICK_S)
                try:
                    if self._connected.is_set():
                        self._begin_session()
                    self._store(batch)
                    batch = []
                    self._sender.send_unsent()
                    if self._connection.connected:
                        self._fetcher.tend()
                except (sqlite3.OperationalError, SoundpostError) as error:
                    self._stalled(error)
                    stop.wait(1)
                heartbeat()
        finally:
            stop.set()
            self._work.set()
            self._inbox.close()
            self._connection.close()
            worker.join(10)

    def _store(self, batch: list[Arrival]) -> None:
        """Neither the broker nor a sensor hears that a message was taken until it is on disk."""
        if not batch:
            return
        replies: list[Message] = []
        refusals: Counter[tuple[str, str]] = Counter()
        with self._registry.writing():
            for arrival in batch:
                if refusal := arrival.refusal or self._take(arrival, replies):
                    refusals[arrival.sensor, refusal] += 1
            for (sensor, cause), count in refusals.items():
                sensors.count_refusals(self._registry, sensor, count, cause)
                self._complain(f"refused a message from {sensor or 'outside the fleet'}: {cause!r}")
            retention.trim_busy(self._registry)
        if self.trouble:
            self.trouble = None
            log.info("the trainer stores messages again, and fetches those that it missed")
        for arrival in batch:
            arrival.acknowledge()
            if arrival.topic and not arrival.refusal:
                self._fetcher.heard(arrival.sensor, arrival.topic, retained=arrival.retained)
        for reply in replies:
            self._sender.reply(reply)
        if any(arrival.topic == Topic.EVIDENCE for arrival in batch):
            self._work.set()

    def _take(self, arrival: Arrival, replies: list[Message]) -> str | None:
        assert arrival.topic
        try:
            replies += intake.take(
                self._registry,
                arrival.sensor,
                arrival.topic,
                arrival.payload,
                retained=arrival.retained,
                now=arrival.time,
            )
        except SoundpostError as error:
            return str(error)
        except Exception as error:  # No message may stop the trainer, or come back to it for ever.
            if type(error) in intake.STORAGE_FAULTS:
                raise
            self._complain(f"failed on a `{arrival.topic}` from {arrival.sensor}", trace=True)
            return f"the trainer failed on a `{arrival.topic}`: {type(error).__name__}"
        return None

    def _begin_session(self) -> None:
        self._connected.clear()
        try:
            self._sender.forget_what_was_sent()
            self._fetcher.connected()
        except sqlite3.OperationalError:
            self._connected.set()
            raise
        self._on_connect()
        log.info("listening to the sensors")

    def _stalled(self, error: Exception) -> None:
        if isinstance(error, sqlite3.Error):
            self.trouble = (
                f"The trainer cannot write in {self._registry.data_dir} ({error}). If the disk is full, free some "
                "space: the sensors keep their alerts, and the trainer then fetches them."
            )
        self._complain(f"cannot go on for now. {self.trouble}" if self.trouble else f"cannot go on for now: {error}")

    def _complain(self, text: str, *, trace: bool = False) -> None:
        """Once a minute at most, so that a flood cannot fill the log. The registry has the counts."""
        if time.monotonic() - self._logged_at >= _LOG_S:
            self._logged_at = time.monotonic()
            log.warning("%s", text, exc_info=trace)

    def _do_slow_work(self, stop: threading.Event) -> None:
        registry, last, applied = self._registry, "", 0
        sweep_at = time.monotonic() + 60
        while not stop.is_set():
            try:
                self._work.clear()
                if registry.value("SELECT 1 FROM rollouts WHERE status = 'running'"):
                    rollouts.advance_all(registry)
                if time.monotonic() >= sweep_at:
                    retention.sweep(registry, retention.credible_now(registry))
                    sweep_at = time.monotonic() + _SWEEP_S
                if change := applying.next_queued(registry, last):
                    last, applied = change.sensor, applied + 1
                    self._apply(change)
                    if applied % _SWEEP_CHANGES == 0:
                        retention.sweep_files(registry)
                else:
                    self._work.wait(2.5 * _TICK_S)
            except sqlite3.OperationalError as error:
                self._stalled(error)
                stop.wait(1)

    def _apply(self, change: Change) -> None:
        try:
            done = applying.advance(self._registry, change.sensor, change.id)
            log.info(
                "%s: %s %d is %s%s", done.sensor, done.kind, done.id, done.status, done.reason and f": {done.reason}"
            )
        except Exception as error:  # Evidence is untrusted too: it must not stop the work for other sensors.
            if type(error) in intake.STORAGE_FAULTS:
                raise
            log.error("%s: %s", change.sensor, error, exc_info=not isinstance(error, SoundpostError))
            with self._registry.writing():
                if sensors.find(self._registry, change.sensor):
                    changes.mark(self._registry, change, "held", f"the trainer failed on it: {error}", findings=())
