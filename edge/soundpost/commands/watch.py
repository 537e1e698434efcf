"""`soundpost watch`"""

import logging
import os
import queue
import sys
from collections import OrderedDict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Final, NamedTuple

import msgspec
import typer

from soundpost.batch.wording import printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker, Connection
from soundpost.protocol import messages
from soundpost.protocol.topics import DEFAULT_PREFIX, OFFLINE, ONLINE, Topic, Topics

log = logging.getLogger(__name__)
app = new_app()

_WATCHED: Final = (Topic.STATUS, Topic.STATE, Topic.EVENT, Topic.DRIFT, Topic.HEALTH, Topic.REPORT)
_REMEMBERED: Final = 10_000


@app.command()
def watch(
    url: Annotated[
        str,
        typer.Option("--broker", metavar="URL", envvar="SOUNDPOST_BROKER", help="mqtt://host:port, or mqtts://."),
    ] = "mqtt://localhost:1883",
    sensors: Annotated[
        list[str] | None, typer.Option("--sensor", metavar="NAME", help="Only this one. It can repeat.")
    ] = None,
    urgent_only: Annotated[
        bool, typer.Option("--notify", help="Only `notify` events, drifts, faults and sensors that are offline.")
    ] = False,
    prefix: Annotated[str, typer.Option(help="The topics' prefix.")] = DEFAULT_PREFIX,
    username: Annotated[str | None, typer.Option(metavar="NAME", help="A user that no other client has.")] = None,
    password_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Holds that user's password.")] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The CA of the broker's certificate.")] = None,
    cert_file: Annotated[Path | None, typer.Option(metavar="FILE", help="A client certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Show a fleet's alerts as they arrive. Ctrl-C stops it."""
    topics = Topics(prefix)
    broker = Broker.from_url(
        url, username=username, password_file=password_file, ca_file=ca_file, cert_file=cert_file, key_file=key_file
    )
    filters = [topics.of(name, topic) for name in sensors or () for topic in _WATCHED]
    filters = filters or [topics.of_all(topic) for topic in _WATCHED]
    arrived: queue.Queue[tuple[str, bytes]] = queue.Queue(_REMEMBERED)
    news = _News(topics)
    logging.basicConfig(level=logging.ERROR, format="%(message)s")  # A first failure is told once, by `wait`.
    connection = Connection(broker, subscriptions=filters, on_message=lambda *message: arrived.put(message))
    with connection, suppress(KeyboardInterrupt):
        connection.wait()
        print(f"Watching {prefix}/ at {broker}", file=sys.stderr, flush=True)
        logging.getLogger("soundpost").setLevel(logging.INFO)
        while True:
            try:
                line = news.take(*arrived.get(timeout=0.5))  # Windows cannot interrupt an endless wait.
                if line and (line.urgent or not urgent_only):
                    _show(line, as_json=as_json)
            except queue.Empty:
                pass
            except BrokenPipeError:  # The reader has gone, as `head` does.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return


class _Line(NamedTuple):
    sensor: str
    topic: Topic
    text: str
    urgent: bool
    message: messages.FromSensor | None = None


class _News:
    """Passes on each alert once, and a status or a state only where it has changed."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._last: OrderedDict[tuple[str, str], str] = OrderedDict()

    def take(self, path: str, payload: bytes) -> _Line | None:
        if not (payload and (parsed := self._topics.parse(path))):
            return None
        sensor, topic = parsed
        if topic == Topic.STATUS:
            text = payload.decode() if payload in (ONLINE, OFFLINE) else ""
            is_news = text and self._differs(sensor, topic, text)
            return _Line(sensor, topic, text, payload == OFFLINE) if is_news else None
        try:
            message = messages.decode(topic, payload, sensor=sensor)
        except SoundpostError as error:
            log.warning("ignored from %s: %s", sensor, printable(str(error)))
            return None
        assert isinstance(message, messages.FromSensor)
        text, urgent = _describe(message)
        is_news = self._differs(sensor, topic if topic == Topic.STATE else message.id, text)
        return _Line(sensor, topic, text, urgent, message) if is_news else None

    def _differs(self, sensor: str, key: str, text: str) -> bool:
        before = self._last.pop((sensor, key), None)
        self._last[sensor, key] = text
        if len(self._last) > _REMEMBERED:
            self._last.popitem(last=False)
        return text != before


def _describe(message: messages.FromSensor) -> tuple[str, bool]:
    """Its words, and whether it calls for a person."""
    match message:
        case messages.EventStart():
            name = message.label or ", ".join(tag.label for tag in message.tags[:3]) or "a sound"
            return f"{name}, {message.excess_db:+.0f} dB" + " (notify)" * message.notify, message.notify
        case messages.EventEnd():
            return f"{'cut short' if message.interrupted else 'over'} after {message.duration_s:.0f} s", False
        case messages.Drift():
            return message.change, True
        case messages.Health():
            return f"{message.component} {'is well' if message.ok else 'fault'}: {message.cause}", not message.ok
        case messages.Report():
            text = f"version {message.version} {message.status.replace('_', ' ')}: {message.reason}"
            return text.removesuffix(": "), message.status in ("refused", "rolled_back")
    assert isinstance(message, messages.State)
    flags = {"drift active": message.drift_active, "needs review": message.needs_review}
    troubles = [flag for flag, on in flags.items() if on] + [f"{fault} fault" for fault in message.faults]
    model = "no model" if message.model_version is None else f"model {message.model_version}"
    return ", ".join([*troubles, f"microphone {message.microphone}", model]), bool(troubles)


def _show(line: _Line, *, as_json: bool) -> None:
    message = line.message
    if as_json:
        content = msgspec.to_builtins(message) if message else {"sensor": line.sensor, "status": line.text}
        print(msgspec.json.encode({"type": line.topic.value} | content).decode(), flush=True)
        return
    text = printable(line.text)
    if message and message.late:
        doubt = "" if message.clock_synced else ", by a clock that was not set"
        text += f" [late: from {message.time:%Y-%m-%d %H:%M:%S %Z}{doubt}]"
    now, kind = datetime.now(UTC).astimezone(), line.topic.partition("/")[0]
    mark = "!" if line.urgent else " "
    typer.secho(f"{now:%H:%M:%S} {mark} {line.sensor:<16} {kind:<6} {text}", fg="red" if line.urgent else None)
