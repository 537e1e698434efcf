"""`soundpost serve`"""

import logging
import sqlite3
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker
from soundpost.mqtt.relay import Relay
from soundpost.protocol.topics import DEFAULT_PREFIX, Topics
from soundpost.sensor.watchdog import Watchdog
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.commands.broker import start_logging
from soundpost_trainer.commands.fleet_console import ConsoleHost, ConsolePort, ConsoleUrl, invite
from soundpost_trainer.commands.fleet_options import DataDir, open_or_create, say, stop_on_signals
from soundpost_trainer.console.server import serving
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.service import runner

app = new_app()


class Console(NamedTuple):
    host: str
    port: int | None
    url: str | None


def _file(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=text)
    return option


@app.command()
def serve(
    data_dir: DataDir,
    url: Annotated[
        str | None,
        typer.Option(
            "--broker", metavar="URL", envvar="SOUNDPOST_BROKER", help="mqtt://host:port, or mqtts:// for TLS."
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="The embedded broker's: 1883 by default, 0 for any.")
    ] = None,
    prefix: Annotated[str | None, typer.Option(help=f"The topics' prefix: `{DEFAULT_PREFIX}` by default.")] = None,
    username: Annotated[str | None, typer.Option(metavar="NAME", help="The trainer's user at the broker.")] = None,
    password_file: Annotated[Path | None, _file("Holds that user's password.")] = None,
    ca_file: Annotated[Path | None, _file("The CA of the broker's certificate.")] = None,
    cert_file: Annotated[Path | None, _file("A client certificate.")] = None,
    key_file: Annotated[Path | None, _file("Its private key.")] = None,
    console_host: ConsoleHost = "127.0.0.1",
    console_port: ConsolePort = None,
    console_url: ConsoleUrl = None,
) -> None:
    """Run the trainer and its console: take in evidence, merge, gate, sign and offer.

    With no --broker it runs a broker of its own, which only this machine can reach; `soundpost hub` runs one for real
    sensors. At the address of the one that `soundpost broker` set up in DIR, it finds its credentials itself.
    """
    start_logging()
    files = {"password_file": password_file, "ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
    if url is None and (username or any(files.values())):
        raise SoundpostError("the embedded broker takes no credentials or certificates: give --broker too")
    if url is not None and port is not None:
        raise SoundpostError("--port is the embedded broker's; with --broker, the port is part of the URL")
    broker = None if url is None else Broker.from_url(url, username=username, password=None, addresses=(), **files)
    if broker and not (broker.username or cert_file) and (own := mosquitto.trainer_access(data_dir, broker)):
        broker, prefix = replace(own.broker, ca_file=ca_file or own.broker.ca_file), prefix or own.prefix
    topics, stop = Topics(prefix or DEFAULT_PREFIX), stop_on_signals()
    registry = open_or_create(data_dir)
    console = Console(console_host, console_port, console_url)
    with runner.claim(registry):
        if broker:
            run_trainer(registry, broker, topics, console, stop)
            return
        from soundpost_trainer.broker.embedded import EmbeddedBroker  # amqtt is slow to import.

        with EmbeddedBroker(1883 if port is None else port) as embedded:
            logging.getLogger(Broker.__module__).setLevel(logging.WARNING)  # It would name the private port.
            print(f"Broker: {embedded.public} (embedded; only this machine can reach it)", flush=True)
            run_trainer(registry, embedded.private, topics, console, stop, on_connect=embedded.open)


def run_trainer(
    registry: Registry,
    broker: Broker,
    topics: Topics,
    console: Console,
    stop: threading.Event,
    *,
    on_connect: Callable[[], None] = lambda: None,
) -> None:
    """With its console, until `stop` is set."""
    with Relay(registry.data_dir, topics) as relay:
        trainer = runner.Service(registry, broker, topics, on_connect=on_connect, on_message=relay.pass_on)
        with serving(
            registry.data_dir, **console._asdict(), outage=lambda: trainer.outage, trouble=lambda: trainer.trouble
        ):
            try:
                invite(registry)
            except sqlite3.OperationalError as error:  # On a full disk, the broker must still pass alerts on.
                say(f"No login link can be made ({error}). Free some space, and run `soundpost fleet login`.")
            say(f"The trainer is running on {registry.data_dir}. Ctrl-C stops it.")
            watchdog = Watchdog()
            watchdog.notify("READY=1")
            trainer.run(stop, heartbeat=watchdog.feed)
