"""`soundpost fleet notify`"""

import getpass
import sys
from typing import Annotated

import typer
from msgspec.structs import asdict

from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Json,
    mention_if_idle,
    moment,
    open_or_create,
    print_json,
    print_table,
    say,
)
from soundpost_trainer.fleet.registry import notices
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.service import messenger

app, _notify = new_app(), new_app()
app.add_typer(
    _notify, name="notify", no_args_is_help=True, help="Send alerts to a phone, mail or a webhook, through Apprise."
)

_NONE = "there is no destination yet: `soundpost fleet notify add URL` adds one"


@_notify.command()
def add(
    data_dir: DataDir,
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Such as ntfy://TOPIC. With -, it is asked for, or read from stdin.")
    ],
    name: Annotated[str, typer.Option(metavar="TEXT", help="Tells it from others, since its URL is never shown.")] = "",
) -> None:
    """Send events that notify, drifts, faults and offline sensors to an Apprise URL."""
    if url == "-":
        url = getpass.getpass("URL: ") if sys.stdin.isatty() else sys.stdin.readline(messenger.MOST_URL + 1)
    url = url.strip()
    service = str(messenger.service_of(url).service_name)
    registry = open_or_create(data_dir)
    target = notices.add_target(registry, url, service=service, name=name.strip()[:60])
    print(f"Destination {target.id}: {target.title}")
    say("`soundpost fleet notify test` sends it a message.")
    mention_if_idle(registry)


@_notify.command("list")
def list_(data_dir: DataDir, as_json: Json = False) -> None:
    """Show the destinations, without their URLs, and how sending to each goes."""
    targets = notices.targets(Registry(data_dir))
    if as_json:
        for one in targets:
            print_json(asdict(one) | {"added": moment(one.added), "last_sent": moment(one.last_sent)})
    elif targets:
        rows = ((one.id, one.title, moment(one.last_sent), one.waiting, one.failure) for one in targets)
        print_table(("ID", "TO", "LAST SENT", "WAITING", "FAILURE"), rows)
    else:
        say(_NONE)


@_notify.command("test")
def try_out(data_dir: DataDir, number: Annotated[int | None, typer.Argument(metavar="[ID]")] = None) -> None:
    """Send a message now, to one destination or to all."""
    registry, failed = Registry(data_dir), 0
    if not (targets := notices.targets(registry) if number is None else [notices.target(registry, number)]):
        raise SoundpostError(_NONE)
    address = registry.fact(notices.ADDRESS_FACT)
    notification = messenger.Notification(
        "Soundpost: a test", "Alerts will arrive like this." + (f"\n{address}/" if address else "")
    )
    for target in targets:
        try:
            messenger.send(notices.url_of(registry, target.id) or "", notification)
            print(f"{target.id} {target.title}: sent")
        except SoundpostError as error:
            print(f"{target.id} {target.title}: failed: {error}")
            failed += 1
    if failed:
        raise SoundpostError(f"{failed} of {len(targets)} could not be sent")


@_notify.command()
def remove(
    data_dir: DataDir, which: Annotated[str, typer.Argument(metavar="ID", help="Its number, or its URL.")]
) -> None:
    """Stop sending to a destination, and forget its URL."""
    registry, which = Registry(data_dir), which.strip()
    for target in notices.targets(registry):
        if which in (str(target.id), notices.url_of(registry, target.id)):
            print(f"Removed {notices.remove_target(registry, target.id).title}")
            return
    raise SoundpostError("there is no such destination; `soundpost fleet notify list` shows their numbers")
