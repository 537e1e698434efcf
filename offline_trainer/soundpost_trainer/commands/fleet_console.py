"""The `soundpost fleet` commands that let people and Prometheus into the console, and `serve`'s options for it."""

import os
import shlex
import sys
from typing import Annotated

import typer
from msgspec.structs import asdict

from soundpost.batch.wording import counted
from soundpost.commands import new_app
from soundpost_trainer.commands.fleet_options import (
    Json,
    Trainer,
    moment,
    print_listing,
    say,
)
from soundpost_trainer.console import DEFAULT_PORT, access
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.notices import ADDRESS_FACT

app = new_app()

ConsoleHost = Annotated[str, typer.Option(metavar="ADDRESS", help="Where the console listens.")]
ConsolePort = Annotated[
    int | None,
    typer.Option(min=0, max=65_535, help=f"By default {DEFAULT_PORT}, or any free port if that is taken. 0 for any."),
]
ConsoleUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="SOUNDPOST_CONSOLE_URL", help="The console's address behind a TLS proxy."),
]

_LASTS = f"The link works once, for {access.LINK_S // 60} minutes."


def invite(registry: Registry) -> None:
    """Prints a login link, unless that would put it in systemd's journal."""
    command = f"soundpost fleet login --data-dir {shlex.quote(str(registry.data_dir))}"
    if _prints_to_journal():
        print(f"Console: {registry.fact(ADDRESS_FACT)} (`{command}` makes a login link)", flush=True)
    else:
        print(f"Console: {access.login_link(registry)}", flush=True)
        say(f"{_LASTS} `{command}` makes another.")


def _prints_to_journal() -> bool:
    if not (journal := os.environ.get("JOURNAL_STREAM")):
        return False
    stream = os.fstat(sys.stdout.fileno())
    return journal == f"{stream.st_dev}:{stream.st_ino}"


@app.command()
def login(
    registry: Trainer,
    name: Annotated[str, typer.Option(help="Whose login it is. The Log says this of what they do.")] = access.UNNAMED,
    read_only: Annotated[bool, typer.Option("--read-only", help="They can look, and change nothing.")] = False,
) -> None:
    """Print a link that logs a browser in to the console."""
    print(access.login_link(registry, name, read_only=read_only))
    say(_LASTS if registry.is_served else "The trainer is not running, so the console is down.")


@app.command()
def logins(registry: Trainer, as_json: Json = False) -> None:
    """List the console's sessions, and the links that are unused."""
    found = access.listed(registry)
    records = (asdict(one) | {"expires": moment(one.expires)} for one in found)
    rows = ((one.name, "read" if one.read_only else "change", one.kind, moment(one.expires)) for one in found)
    print_listing(records, ("NAME", "MAY", "KIND", "EXPIRES"), rows, as_json)


@app.command()
def logout(
    registry: Trainer,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default, everyone.")] = None,
) -> None:
    """End a person's console sessions, or everyone's, and void their unused links."""
    print(f"Ended {counted(access.revoke(registry, name), 'session')}")


@app.command()
def metrics_token(
    registry: Trainer, revoke: Annotated[bool, typer.Option("--revoke", help="Close /metrics instead.")] = False
) -> None:
    """Print a new token for the console's /metrics. It replaces the last, and opens nothing else."""
    if revoke:
        access.revoke_metrics_token(registry)
    else:
        print(access.new_metrics_token(registry))
