"""One MQTT connection for sensor, trainer and tools: MQTT 5, or 3.1.1 where the broker refuses 5."""

import ipaddress
import logging
import random
import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from json import detect_encoding
from pathlib import Path
from typing import Any, Final, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from soundpost.errors import SoundpostError
from soundpost.mqtt.session import LOST, Delivery, Done, Session, Subscription, guarded
from soundpost.protocol.messages import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)

_NO_CHECK_TIME: Final = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which `ssl` has no name for.
_PROTOCOLS: Final = (mqtt.MQTTv5, mqtt.MQTTv311)
_ANSWER_S: Final = 15.0
_STEADY_S: Final = 60
_CUTS_OF_A_TAKEOVER: Final = 5
_MAX_ADDRESSES: Final = 16
_TAKEN_OVER: Final = "it keeps cutting us off, as it does when another client has the same name"


@dataclass(frozen=True, slots=True)
class Broker:
    """Where a broker is, and how to be let in. Neither `str` nor `repr` shows the password."""

    host: str
    port: int
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    addresses: tuple[str, ...] = ()
    """Where else the same broker is, for sites at which its name cannot be looked up."""

    @classmethod
    def from_url(
        cls,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        password_file: Path | None = None,
        ca_file: Path | None = None,
        cert_file: Path | None = None,
        key_file: Path | None = None,
        addresses: Sequence[str] = (),
    ) -> Self:
        # No error repeats the URL, which may hold a password.
        try:
            parts = urlsplit(url.strip())
            tls = parts.scheme == "mqtts"
            port = parts.port or (8883 if tls else 1883)
            host = (parts.hostname or "").encode("idna").decode()
            valid = parts.scheme in ("mqtt", "mqtts") and host and not (parts.path.strip("/") or parts.query)
        except ValueError:
            valid = False
        if not valid or parts.fragment:
            raise SoundpostError("a broker's URL is mqtt://host:port, or mqtts://host:port for TLS")
        if not tls and (ca_file or cert_file):
            raise SoundpostError("a certificate is given, but the broker's URL does not ask for TLS: use mqtts://")
        if key_file and not cert_file:
            raise SoundpostError("a client key is given without its certificate")
        if password_file:
            password = read_password(password_file)
        username = unquote(parts.username) if parts.username else username
        password = unquote(parts.password) if parts.password else password
        if password and not username:
            raise SoundpostError("the broker's password is given without a username")
        broker = cls(host, port, tls, username, password, ca_file, cert_file, key_file, _checked(addresses))
        if tls:
            broker.tls_context()
        return broker

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    def tls_context(self, *, check_dates: bool = True) -> ssl.SSLContext:
        """Always verifies the chain and the host name."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise SoundpostError(f"{self.ca_file} is not a readable CA certificate: {error.strerror}") from error
        try:
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise SoundpostError(
                f"{self.cert_file} and {self.key_file} are not a certificate and its unencrypted key: {error.strerror}"
            ) from error
        if self.ca_file:
            # From Python 3.13 on, this flag refuses a CA with no key usage, as Mosquitto's own recipe makes it.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not check_dates:
            context.verify_flags |= _NO_CHECK_TIME
        return context


def read_password(path: Path) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it."""
    data = path.read_bytes()
    return data.decode(detect_encoding(data), "replace").rstrip("\r\n")


def _checked(addresses: Sequence[str]) -> tuple[str, ...]:
    if len(addresses) > _MAX_ADDRESSES:
        raise SoundpostError(f"a broker can have up to {_MAX_ADDRESSES} addresses")
    try:
        return tuple(str(ipaddress.ip_address(address)) for address in addresses)
    except ValueError as error:
        raise SoundpostError(f"the broker's addresses: {error}") from None


class Connection:
    """Keeps connecting, on a thread of its own. Callbacks run on the network's thread; one that raises is logged.

    Nothing is queued while offline or sent again after a cut: each attempt has a new paho client, and what must arrive
    is the caller's to keep. All is published at QoS 1, and the last will is retained.
    """

    def __init__(
        self,
        broker: Broker,
        *,
        client_id: str = "",
        subscriptions: Sequence[Subscription] = (),
        on_message: Callable[[str, bytes], None] = lambda topic, payload: None,
        on_delivery: Delivery | None = None,
        on_connect: Callable[[], None] = lambda: None,
        on_disconnect: Callable[[], None] = lambda: None,
        will: tuple[str, bytes] | None = None,
        session_expiry_s: int = 0,
        keepalive_s: int = 30,
        retry_max_s: float = 30.0,
        clock_synced: Callable[[], bool] = lambda: True,
    ) -> None:
        """`on_connect` runs once the subscriptions stand. With `session_expiry_s`, the broker queues for us.

        `on_delivery` replaces `on_message` where the caller acknowledges each message itself, from any thread. What it
        has not acknowledged at a cut, a lasting session gets again.
        """
        self.broker = broker
        self.error: str | None = None
        """Why the last attempt failed, or None while connected."""
        self.protocol = ""
        self.session_s = 0
        """For how long the broker keeps our session after a cut. It may grant less than we ask for."""
        self._hosts = list(dict.fromkeys((broker.host, *broker.addresses)))
        self._cuts = 0
        self._client_id, self._subscriptions, self._will = client_id, subscriptions, will
        self._manual_ack = on_delivery is not None
        self._on_delivery: Delivery = on_delivery or (lambda topic, payload, *_: on_message(topic, payload))
        self._on_connect, self._on_disconnect = on_connect, on_disconnect
        self._session_expiry_s, self._keepalive_s, self._retry_max_s = session_expiry_s, keepalive_s, retry_max_s
        self._clock_synced = clock_synced
        self._session: Session | None = None
        self._up, self._tried, self._closing = threading.Event(), threading.Event(), threading.Event()
        self._hurry = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def connected(self) -> bool:
        return self._up.is_set()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def taken_over(self) -> bool:
        """Whether another client keeps taking our place: one with the same id, or the same user where that is the id.

        Few brokers say so. The rest show it by hanging up on us again and again, while they never cease to listen.
        """
        return self._cuts >= _CUTS_OF_A_TAKEOVER

    def start(self) -> None:
        self._thread.start()

    def wait(self, timeout_s: float = 40.0) -> None:
        """For tools: returns once connected, or raises why the first attempt failed."""
        self._tried.wait(timeout_s)
        if not self.connected:
            raise SoundpostError(f"cannot connect to {self.broker}: {self.error or 'it does not answer'}")

    def retry_now(self) -> None:
        self._hurry.set()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False, done: Done | None = None) -> None:
        done = done or (lambda _: None)
        session = self._session
        if session is None or not self.connected:
            done(LOST)
        else:
            session.publish(topic, payload, retain, done)

    def deliver(self, topic: str, payload: bytes, *, retain: bool = False, timeout_s: float = 10.0) -> str | None:
        """Publishes and waits. Gives None if the broker took it, else why not. Never call it from a callback."""
        outcome: list[str | None] = []
        answered = threading.Event()

        def done(failure: str | None) -> None:
            outcome.append(failure)
            answered.set()

        self.publish(topic, payload, retain=retain, done=done)
        return outcome[0] if answered.wait(timeout_s) else "the broker did not answer"

    def close(self) -> None:
        """Disconnects cleanly, so the broker does not send the last will."""
        self._closing.set()
        self._hurry.set()
        if session := self._session:
            session.settled.set()
            session.ended.set()
        if self._thread.is_alive():
            self._thread.join(3)

    def _keep_connected(self) -> None:
        delay_s = 0.25
        reported = None
        while not self._closing.is_set():
            session, lasted_s = self._attempt(), 0
            if session.ready:
                lasted_s = self._hold(session)
                # A connection that keeps being cut, as by a second client of this name, backs off too.
                delay_s = 0.25 if lasted_s > 5 else delay_s
                reported = reported if self.taken_over else None
            self._cuts = self._cuts + 1 if session.hung_up and lasted_s < _STEADY_S else 0
            session.close()
            self.error = _TAKEN_OVER if self.taken_over else session.error or LOST
            self._tried.set()
            if self.error != reported and not self._closing.is_set():
                log.warning("no connection to %s: %s; retrying", self.broker, self.error)
                reported = self.error
            if self._cuts and not self.taken_over:
                continue  # At once: a broker that is restarting refuses us now, and so is not taken for a rival.
            self._hurry.wait(delay_s * random.uniform(0.7, 1))
            self._hurry.clear()
            delay_s = min(delay_s * 1.5, self._retry_max_s)

    def _attempt(self) -> Session:
        """Tries each host until one lets us in, and else gives the failure that says most. One session at a time."""
        failures = []
        for host in self._hosts:
            for protocol in _PROTOCOLS:
                session = self._open(host, protocol)
                if session.ready:
                    self._hosts.sort(key=lambda other: other != host)  # A name that fails can take seconds to.
                    return session
                session.close()
                if not session.may_refuse_version or self._closing.is_set():
                    break
            failures.append(session)
            if session.answered or self._closing.is_set():
                return session
        return max(failures, key=lambda failure: failure.reached)

    def _open(self, host: str, protocol: MQTTProtocolVersion) -> Session:
        five, keep = protocol == mqtt.MQTTv5, self._session_expiry_s > 0
        self.protocol = "5" if five else "3.1.1"
        client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            self._client_id or f"soundpost-{secrets.token_hex(6)}",
            clean_session=None if five else not keep,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        session = self._session = Session(client, self._subscriptions, self._on_delivery)
        client.manual_ack_set(self._manual_ack)
        if self.broker.username:
            client.username_pw_set(self.broker.username, self.broker.password)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        options: dict[str, Any] = {}
        if five:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = self._session_expiry_s
            properties.ReceiveMaximum = 1000
            properties.MaximumPacketSize = 2 * MAX_MESSAGE_BYTES
            options = {"clean_start": not keep, "properties": properties}
        self._dial(client, host, session, **options)
        if not session.settled.wait(_ANSWER_S):
            # Some brokers misread MQTT 5's properties as a length, and wait for ever.
            session.error, session.may_refuse_version = "it does not answer", not session.answered
        return session

    def _dial(self, client: mqtt.Client, host: str, session: Session, **options: Any) -> None:
        try:
            if self.broker.tls:
                session.dates_excused = not self._clock_synced()
                client.tls_set_context(self.broker.tls_context(check_dates=not session.dates_excused))
            client.connect(host, self.broker.port, self._keepalive_s, **options)
        except ssl.SSLCertVerificationError as error:
            session.reached = True
            session.fail(f"its certificate was refused: {error.verify_message}")
        except (OSError, SoundpostError) as error:
            session.fail(getattr(error, "strerror", None) or str(error))
        else:
            session.reached = True
            if isinstance(sock := client.socket(), socket.socket):  # Else each chunk of a pull waits 40 ms.
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.loop_start()

    def _hold(self, session: Session) -> int:
        """Stays until the session ends, and gives the seconds that it lasted, or at least `_STEADY_S`."""
        if not self.taken_over:
            log.info("connected to %s (MQTT %s)", replace(self.broker, host=self._hosts[0]), self.protocol)
        granted_s = self._session_expiry_s if session.granted_s is None else session.granted_s
        if granted_s < self._session_expiry_s and granted_s != self.session_s:
            log.warning(
                "the broker keeps our session for %d s, not the %d asked for", granted_s, self._session_expiry_s
            )
        self.error, self.session_s = None, granted_s
        self._up.set()
        guarded(self._on_connect)
        self._tried.set()
        lasted_s = 0
        while not (self._closing.is_set() or session.ended.wait(1)):
            lasted_s += 1
            if lasted_s == _STEADY_S:
                self._cuts = 0
            if lasted_s >= _STEADY_S and not session.dates_excused:
                session.ended.wait()  # Nothing is left to check each second.
            if session.dates_excused and self._clock_synced():
                session.error = "the clock is now synchronised, so the certificate's dates must be checked"
                break
        self._up.clear()
        guarded(self._on_disconnect)
        return lasted_s
