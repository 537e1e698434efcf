"""`soundpost broker`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from soundpost.commands import new_app
from soundpost_trainer.broker import mosquitto, process
from soundpost_trainer.commands.fleet_options import DataDir, say, stop_on_signals

app = new_app()

Hosts = Annotated[
    list[str] | None,
    typer.Option(
        "--host", metavar="NAME", help="Under which sensors reach it. It can repeat. [default: HOSTNAME.local]"
    ),
]
Port = Annotated[int | None, typer.Option(min=1, max=65_535, help="8883 by default.")]
Bind = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Listen only there, not on every interface.")]
Prefix = Annotated[str | None, typer.Option(help="The topics' prefix: `soundpost` by default.")]


def start_logging() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")


@app.callback(no_args_is_help=True)
def broker() -> None:
    """Set up and run Mosquitto with TLS, an account for each sensor, and an ACL that keeps them apart."""


@app.command()
def start(data_dir: DataDir, hosts: Hosts = None, port: Port = None, bind: Bind = None, prefix: Prefix = None) -> None:
    """Set it up if need be, and run it alone; `soundpost hub` adds the trainer. The options are remembered."""
    start_logging()
    stop = stop_on_signals()
    setup(data_dir, hosts, port, bind, prefix)
    with process.running(data_dir, stop):
        say("The broker is running. Ctrl-C stops it.")
        while not stop.wait(0.5):  # Windows cannot interrupt an endless wait.
            pass


@app.command()
def setup(data_dir: DataDir, hosts: Hosts = None, port: Port = None, bind: Bind = None, prefix: Prefix = None) -> None:
    """Only write its files, into DIR/broker. A second run changes nothing."""
    mosquitto.set_up(data_dir, hosts=hosts or (), port=port, bind=bind, prefix=prefix)
    address = mosquitto.address(data_dir)
    print(f"Broker:   {address}\nCA:       {address.ca_file}")
    print(f"Config:   {mosquitto.folder_of(data_dir) / 'mosquitto.conf'}", flush=True)
    say(f"Start the trainer with: soundpost serve --data-dir {data_dir} --broker {address}")


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    data_dir: DataDir,
    consumer: Annotated[bool, typer.Option("--consumer", help="A read-only account, not a sensor's.")] = False,
) -> None:
    """Give a sensor or a consumer an account, or show the one that it has."""
    access = (mosquitto.add_consumer if consumer else mosquitto.add_sensor)(data_dir, name)
    details: dict[str, str | Path | None] = {
        "url": str(access.broker),
        "username": access.broker.username,
        "password_file": access.password_file,
        "ca_file": access.broker.ca_file,
    }
    for key, value in details.items():
        print(f"{key}: {value}")


@app.command()
def remove(user: Annotated[str, typer.Argument(metavar="USER")], data_dir: DataDir) -> None:
    """Delete an account, such as that of a stolen sensor. A running broker cuts it off."""
    mosquitto.remove(data_dir, user)
    print(f"Removed {user}")
