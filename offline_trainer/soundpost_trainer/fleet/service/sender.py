"""All that the trainer publishes: replies, and each sensor's retained settings and offers."""

import logging
import threading
from collections import Counter

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Connection
from soundpost.mqtt.session import LOST
from soundpost.protocol import messages
from soundpost.protocol.messages import Message, Offer, Settings
from soundpost.protocol.releases import ReleaseOffer
from soundpost.protocol.topics import RETAINED, Topic, Topics
from soundpost_trainer.broker import retained
from soundpost_trainer.fleet.registry import clips, keys, orders, retirement, settings, upgrades, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor

log = logging.getLogger(__name__)

# Replies past these are dropped, and the sensor asks again.
_UNDER_WAY = 2_000
_UNDER_WAY_EACH = {Topic.CHUNK: 4, Topic.ACK: 200, Topic.FETCH: 4}
_SENSORS_A_TURN = 100


class Sender:
    def __init__(self, registry: Registry, connection: Connection, topics: Topics) -> None:
        self._registry, self._connection, self._topics = registry, connection, topics
        self._lock = threading.Lock()
        self._under_way: Counter[tuple[str, Topic]] = Counter()
        self._total = 0
        self._failure: str | None = None

    def reply(self, message: Message) -> None:
        topic = messages.topic_of(message)
        if self._total < _UNDER_WAY and self._under_way[message.sensor, topic] < _UNDER_WAY_EACH[topic]:
            self._publish(message)

    def forget_what_was_sent(self) -> None:
        """For each new connection: the broker may have lost what it retained."""
        self._registry.run("UPDATE sensors SET unsent = 1")
        retirement.mark_uncleared(self._registry)

    def send_unsent(self) -> None:
        """Whichever process made the change. What a cut loses, the next connection sends."""
        registry = self._registry
        if not self._connection.connected or self._total >= _UNDER_WAY:
            return
        for name in retirement.take_uncleared(registry):
            retained.clear(self._connection, self._topics, name)
        for order in (*clips.due_orders(registry), *orders.due(registry)):
            self._publish(order)
        if registry.value("SELECT 1 FROM sensors WHERE unsent"):
            self._send_retained()

    def _send_retained(self) -> None:
        registry = self._registry
        with registry.writing():
            key, chain = keys.signing_key(registry), keys.key_changes(registry)
            due = registry.all(Sensor, "SELECT * FROM sensors WHERE unsent LIMIT ?", _SENSORS_A_TURN)
            signed: list[Settings | Offer | ReleaseOffer] = []
            withdrawn = []
            for sensor in due:
                registry.update("sensors", {"name": sensor.name}, unsent=False)
                # Settings first, since they may bring the key that signs the offer.
                signed += filter(None, [settings.to_send(registry, sensor, chain)])
                if offer := versions.to_offer(registry, sensor):
                    signed.append(offer)
                elif versions.latest_number(registry, sensor.name):  # A new card must not pull an offer that failed.
                    withdrawn.append((sensor.name, Topic.OFFER))
                if upgrade := upgrades.latest(registry, sensor.name):
                    if release := upgrades.to_offer(upgrade):
                        signed.append(release)
                    else:
                        withdrawn.append((sensor.name, Topic.RELEASE))
        for message in signed:
            try:
                self._publish(key.sign(message))
            except SoundpostError as error:
                log.error("%s: %s", message.sensor, error)
        for name, topic in withdrawn:
            self._connection.publish(self._topics.of(name, topic), b"", retain=True)

    def _publish(self, message: Message) -> None:
        topic, payload = messages.topic_of(message), messages.encode(message)

        def done(failure: str | None) -> None:
            self._count((message.sensor, topic), -1)
            if failure not in (None, LOST, self._failure):
                self._failure = failure
                log.error("the broker refused the trainer's `%s` (%s): check its ACL and limits", topic, failure)

        self._count((message.sensor, topic), 1)
        self._connection.publish(self._topics.of(message.sensor, topic), payload, retain=topic in RETAINED, done=done)

    def _count(self, key: tuple[str, Topic], step: int) -> None:
        with self._lock:
            self._total += step
            self._under_way[key] += step
            if not self._under_way[key]:
                del self._under_way[key]
