"""One paho client, from its CONNECT to its end. `Connection` makes one for each attempt."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Final, TypeAlias

from paho.mqtt import client as mqtt
from paho.mqtt.reasoncodes import ReasonCode

from soundpost.protocol.messages import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

LOST: Final = "the connection was lost"
TOO_LARGE: Final = "it is larger than the broker allows"
Done: TypeAlias = Callable[[str | None], None]
"""Told once what became of a message: None if the broker took it, else LOST or the broker's refusal."""

Subscription: TypeAlias = str | tuple[str, int]
"""A filter, or a filter and a QoS other than 1."""
Delivery: TypeAlias = Callable[[str, bytes, bool, Callable[[], None]], None]
"""Takes the topic, the payload, whether it was retained, and the call that acknowledges it to the broker."""

_UNSUPPORTED_VERSION: Final = 132
_SESSION_TAKEN_OVER: Final = 142
_UNSPECIFIED: Final = 128
_PACKET_OVERHEAD: Final = 16
_WINDOW: Final = 20  # paho's own.


class Session:
    def __init__(self, client: mqtt.Client, filters: Sequence[Subscription], deliver: Delivery) -> None:
        self.ready = self.may_refuse_version = self.dates_excused = False
        self.reached = self.answered = self.hung_up = False
        """Something listens there; it has answered our CONNECT; it has ended the session with no fault of ours."""
        self.granted_s: int | None = None
        """The session's expiry, where the broker has set another."""
        self.error: str | None = None
        self.settled, self.ended = threading.Event(), threading.Event()
        self._client: mqtt.Client | None = client
        self._filters, self._deliver = filters, deliver
        self._subscribing = len(filters)
        self._max_packet = 2 * MAX_MESSAGE_BYTES
        self._lock = threading.Lock()
        self._room = _WINDOW
        self._accepted = self._sending = False
        self._queued: deque[tuple[str, bytes, bool, Done]] = deque()
        self._waiting: dict[int, Done] = {}
        self._early: dict[int, str | None] = {}
        client.on_connect = self._connected
        client.on_subscribe = self._subscribed
        client.on_disconnect = self._disconnected
        client.on_publish = self._published
        client.on_message = self._received

    def publish(self, topic: str, payload: bytes, retain: bool, done: Done) -> None:
        # paho ignores the broker's limit, and the broker answers a packet over it by hanging up.
        if len(payload) + len(topic) + _PACKET_OVERHEAD > self._max_packet:
            return done(TOO_LARGE)
        with self._lock:
            if is_open := self._client is not None:
                self._queued.append((topic, payload, retain, done))
        return self._send_queued() if is_open else done(LOST)

    def _send_queued(self) -> None:
        """As many as the broker's Receive Maximum allows, which paho ignores. One thread sends, to keep the order."""
        while True:
            with self._lock:
                if self._sending or not (self._queued and self._room and (client := self._client)):
                    return
                topic, payload, retain, done = self._queued.popleft()
                self._sending, self._room = True, self._room - 1
            # paho holds its own lock while it calls `_published`, so ours cannot be held here: the answer may be first.
            info = client.publish(topic, payload, qos=1, retain=retain)
            with self._lock:
                self._sending = False
                if info.rc == mqtt.MQTT_ERR_SUCCESS and info.mid not in self._early and self._client:
                    self._waiting[info.mid] = done
                    continue
                failure = self._early.pop(info.mid, LOST)
            guarded(done, failure)

    def fail(self, error: str) -> None:
        self.error = error
        self.settled.set()

    def close(self) -> None:
        if client := self._client:
            client.disconnect()
            with suppress(AttributeError):  # paho forgets its thread as that ends, and can do so in mid-call.
                client.loop_stop()
            if sock := client.socket():
                sock.close()
        with self._lock:
            self._client = None  # Breaks the cycle, so that paho closes its wake-up sockets now.
            unanswered = [*self._waiting.values(), *(done for *_, done in self._queued)]
            self._waiting, self._queued = {}, deque()
        for done in unanswered:
            guarded(done, LOST)

    def _connected(self, client: mqtt.Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Any) -> None:
        self.answered = True
        if reason.is_failure:
            self.may_refuse_version = reason.value == _UNSUPPORTED_VERSION
            self.fail(f"it refused us: {reason}")
            return
        self._accepted = True
        self._max_packet = getattr(properties, "MaximumPacketSize", self._max_packet)
        self._room = min(getattr(properties, "ReceiveMaximum", _WINDOW), _WINDOW)
        self.granted_s = getattr(properties, "SessionExpiryInterval", None)
        for topic_filter in self._filters:  # One a packet: some brokers take no more than eight.
            path, qos = (topic_filter, 1) if isinstance(topic_filter, str) else topic_filter
            client.subscribe(path, qos)
        self._settle()

    def _subscribed(self, _client: Any, _data: Any, _mid: int, reasons: list[ReasonCode], _properties: Any) -> None:
        if reasons[0].is_failure:
            log.warning("the broker refused a subscription (%s): check its ACL", reasons[0])
        self._subscribing -= 1
        self._settle()

    def _settle(self) -> None:
        if not self._subscribing:
            self.ready = True
            self.settled.set()

    def _disconnected(self, _client: Any, _data: Any, flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if not self.settled.is_set():
            self.error = "it hung up: check the port, TLS and the client certificate"
            self.may_refuse_version = not self.answered
        elif flags.is_disconnect_packet_from_server and reason.is_failure:
            self.error = f"it disconnected us: {reason}"
        self.hung_up = self._accepted and reason.value in (_SESSION_TAKEN_OVER, _UNSPECIFIED)
        self.settled.set()
        self.ended.set()

    def _received(self, _client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
        mid, qos = message.mid, message.qos

        def acknowledge() -> None:
            if client := self._client:
                client.ack(mid, qos)

        guarded(lambda: self._deliver(message.topic, bytes(message.payload), bool(message.retain), acknowledge))

    def _published(self, _client: Any, _data: Any, mid: int, reason: ReasonCode, _properties: Any) -> None:
        failure = str(reason) if reason.is_failure else None
        with self._lock:
            self._room += 1
            if (done := self._waiting.pop(mid, None)) is None:
                self._early[mid] = failure
        if done:
            guarded(done, failure)
        self._send_queued()


def guarded(callback: Callable[..., None], *arguments: object) -> None:
    # An exception would end paho's thread and leave the client looking connected.
    try:
        callback(*arguments)
    except Exception:
        log.exception("an MQTT callback failed")
