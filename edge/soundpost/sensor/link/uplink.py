"""The sensor's side of the broker: its status, its queues, and the messages that come to it."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, Final, Literal

from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker, Connection
from soundpost.mqtt.evidence import EvidenceBox
from soundpost.mqtt.fetches import Fetches
from soundpost.mqtt.home_assistant import BIRTH_TOPIC, Discovery, discovery_topic
from soundpost.mqtt.outbox import Outbox
from soundpost.mqtt.session import LOST, Done
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.bands import BandLevels
from soundpost.protocol.journal import Fetch
from soundpost.protocol.topics import FROM_TRAINER, OFFLINE, ONLINE, RETAINED, Topic, Topics
from soundpost.sensor.handoff import BoundedHandoff, Handoff
from soundpost.sensor.link.faults import Drops, Faults
from soundpost.storage.store import Store

log = logging.getLogger(__name__)

_OUTBOX_RECOVERY_S: Final = 2.0
_SHARED_ID_RECOVERY_S: Final = 120.0


class Uplink:
    """All but the connection's callbacks runs on the service's thread. With no broker, nothing is queued."""

    def __init__(self, config: Config, broker: Broker | None, store: Store, stamp: Stamper, handoff: Handoff) -> None:
        self._name, self._topics, self._handoff = stamp.sensor, Topics(config.broker.prefix), handoff
        self._device = stamp.device
        # The trainer repeats its word at each `state`.
        self._shared_id_recovery_s = _SHARED_ID_RECOVERY_S + config.level_interval_s
        self._inbound = BoundedHandoff(handoff, depth=32)
        self._refused: set[Topic] = set()
        self._overflowed = False
        self._sent_at = float("-inf")
        self._unobserved: list[messages.FromSensor] = []
        self.online = False
        self.observers: list[Callable[[messages.FromSensor], None]] = []
        """Told of each alert once it is stored."""
        self.on_connect: list[Callable[[], None]] = []
        self.on_cleared: dict[Topic, Callable[[], None]] = {}
        """Told when the hub has taken a retained message back."""
        self.drops = Drops(store)
        self.faults = Faults(store, stamp, self.publish)
        self.outbox = Outbox(
            store, self.send, limit=config.outbox.max_messages, on_drop=partial(self._dropped, "messages")
        )
        self.evidence = EvidenceBox(
            store,
            stamp,
            self.send,
            limit=config.outbox.max_evidence,
            resend_s=config.outbox.resend_s,
            on_drop=partial(self._dropped, "evidence"),
        )
        self._fetches = Fetches(self.outbox, stamp, self.send)
        self.handlers: dict[Topic, Callable[[Any], None]] = {
            Topic.ACK: self.evidence.acknowledge,
            Topic.FETCH: self._fetched,
        }
        paths = [self._topics.of(self._name, topic) for topic in FROM_TRAINER]
        paths += [BIRTH_TOPIC, discovery_topic(self._name)] if config.home_assistant else []
        self.connection: Connection | None = None
        if broker:
            self.connection = Connection(
                broker,
                client_id=f"{self._topics.prefix.replace('/', '-')}-{self._name}",
                subscriptions=paths,
                on_message=self._arrived,
                on_connect=lambda: handoff.post(self._connected),
                on_disconnect=lambda: handoff.post(self._disconnected),
                will=(self._topics.of(self._name, Topic.STATUS), OFFLINE),
                keepalive_s=config.broker.keepalive_s,
                retry_max_s=config.broker.retry_max_s,
                clock_synced=stamp.clock.synced,
            )
        self._discovery: Discovery | None = None
        if self.connection and config.home_assistant:
            calibrated = config.microphone.calibration_db is not None
            self._discovery = Discovery(self._name, self._topics, self.connection, calibrated=calibrated)

    @property
    def delivered(self) -> bool:
        if not self.connection:
            return True
        return self.outbox.idle and self.evidence.idle if self.online else not self.outbox and self.evidence.idle

    @property
    def expecting(self) -> bool:
        """Whether a word from the trainer may be on its way."""
        return self.evidence.expecting or self._fetches.expecting

    @property
    def quiet_s(self) -> float:
        """Since it last sent anything."""
        return time.monotonic() - self._sent_at

    def name_sounds(self, names: Sequence[str], machines: Sequence[str]) -> None:
        """Gives each an entity in Home Assistant."""
        if self._discovery:
            self._discovery.name_sounds(names, machines)

    def publish(self, message: messages.FromSensor) -> None:
        """For what must arrive."""
        if self.connection:
            message = self.outbox.add(message)
        if not isinstance(message, BandLevels):
            self._unobserved.append(message)

    def send(self, topic: Topic, payload: bytes, done: Done = lambda _: None) -> None:
        """One try, now."""
        if self.connection:
            self._sent_at = time.monotonic()
            self.connection.publish(
                self._topics.of(self._name, topic),
                payload,
                retain=topic in RETAINED,
                done=lambda failure: self._handoff.post(partial(self._answered, topic, done, failure)),
            )

    def check(self) -> None:
        if self.connection and not self.connection.alive:
            raise RuntimeError("the MQTT thread has died")
        if self.connection and self.connection.taken_over:
            self._shares_id("seems to have", "the broker keeps giving this one's session to another client")
        elif self.online:
            self.faults.clear("id", "no other sensor has used it lately", after_s=self._shared_id_recovery_s)
        if self._overflowed:
            self._overflowed = False
            self.faults.report("outbox", "it is full, and drops its oldest and least important; `state` has the count")
        elif self.online and not self.outbox and "outbox" in self.faults.active:
            counts = self.drops.counts
            cause = f"it is delivered; {counts.messages} messages and {counts.evidence} episodes were dropped in all"
            self.faults.clear("outbox", cause, after_s=_OUTBOX_RECOVERY_S)

    def pump(self) -> None:
        unobserved, self._unobserved = self._unobserved, []
        for message, observer in product(unobserved, self.observers):
            observer(message)
        if self.online:
            self.outbox.pump()
        elif self.connection and self.connection.error:
            self.outbox.offline()
            self.evidence.offline()

    def pump_for_trainer(self) -> None:
        """After the alerts, which are more urgent, and the `state`, which says which device is speaking."""
        if self.online:
            self._fetches.pump()
            if self.outbox.idle:
                self.evidence.pump()

    def close(self) -> None:
        if self.connection:
            self.connection.deliver(self._topics.of(self._name, Topic.STATUS), OFFLINE, retain=True, timeout_s=2)
            self.connection.close()

    def _dropped(self, what: Literal["messages", "evidence"]) -> None:
        self.drops.add(what)
        self._overflowed = True

    def _fetched(self, fetch: Fetch) -> None:
        self._fetches.take(fetch)
        if fetch.shared_id:
            self._shares_id("has", "the trainer hears both")

    def _shares_id(self, has: str, sign: str) -> None:
        cause = f"another sensor {has} the same id, {self._name} ({sign}): give the newer one its own with `id` or --id"
        self.faults.report("id", cause)

    def _connected(self) -> None:
        self.online = True
        self._fetches.connected()
        self._introduce()

    def _introduce(self) -> None:
        """To a broker, or a Home Assistant, that has just started and may know nothing of us."""
        if self._discovery:
            self._discovery.announce()
        self.send(Topic.STATUS, ONLINE)
        for callback in self.on_connect:
            callback()

    def _disconnected(self) -> None:
        self.online = False
        self.outbox.offline()
        self.evidence.offline()

    def _answered(self, topic: Topic, done: Done, failure: str | None) -> None:
        done(failure)
        if failure is None:
            self._refused.discard(topic)
            if not self._refused and (not self.outbox or topic == Topic.HEALTH):
                self.faults.clear("broker", "it takes our messages again")
        elif failure != LOST and topic not in self._refused:
            self._refused.add(topic)
            path = self._topics.of(self._name, topic)
            self.faults.report("broker", f"it refuses {path} ({failure}): check its ACL and limits", kind=topic)

    def _arrived(self, path: str, payload: bytes) -> None:
        if not self._inbound.post(partial(self._handle, path, payload), timeout_s=5):
            self._handoff.post(partial(self.drops.add, "inbound"))

    def _handle(self, path: str, payload: bytes) -> None:
        if self._discovery and self.online and (path, payload) == (BIRTH_TOPIC, ONLINE):
            self._introduce()
        elif self._discovery and path == self._discovery.topic:
            self._discovery.recall(payload)
        parsed = self._topics.parse(path)
        if not parsed or parsed[1] not in self.handlers:
            return
        if not payload:
            self.on_cleared.get(parsed[1], lambda: None)()
            return
        try:
            message = messages.decode(parsed[1], payload, sensor=self._name)
        except SoundpostError as error:
            self.drops.add("inbound")
            if self.drops.counts.inbound.bit_count() == 1:  # Ever more rarely.
                log.warning("ignored: %s", error)
            return
        if getattr(message, "device", None) in (None, self._device):  # Else it is for another with our id.
            self.handlers[parsed[1]](message)
