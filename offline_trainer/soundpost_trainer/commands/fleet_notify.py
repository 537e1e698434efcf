"""`soundpost fleet notify` and `fleet snooze`"""

import getpass
import sys
from datetime import datetime
from typing import Annotated, Any

import typer
from msgspec.structs import asdict, replace

from soundpost.batch.wording import printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost_trainer import times
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Json,
    Patterns,
    Trainer,
    heard_states,
    listed_in,
    matching,
    mention_if_idle,
    mention_if_waiting,
    moment,
    open_or_create,
    print_listing,
    say,
    state_id,
)
from soundpost_trainer.fleet.registry import notices, sensors, snoozes
from soundpost_trainer.fleet.registry.choices import CHOOSABLE, parse_hours, parse_kinds, spelled
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.service import messenger
from soundpost_trainer.fleet.service.composing import Notification

app, _notify = new_app(), new_app()
app.add_typer(
    _notify, name="notify", no_args_is_help=True, help="Send alerts to a phone, mail or a webhook, through Apprise."
)

_NONE = "there is no destination yet: `soundpost fleet notify add URL` adds one"

_Quiet = Annotated[
    str | None,
    typer.Option(metavar="HOURS", help="Such as 22:00-07:00, or none. Only urgent alerts are sent in these hours."),
]
_Sites = Annotated[
    list[str] | None, typer.Option("--site", metavar="SITES", help="Only these sites' sensors; '' for all.")
]
_Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KINDS", help=f"Only these of {', '.join(map(spelled, CHOOSABLE))}; '' for all."),
]


@_notify.command()
def add(
    data_dir: DataDir,
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Such as ntfys://TOPIC. With -, it is asked for, or read from stdin.")
    ],
    name: Annotated[str, typer.Option(metavar="TEXT", help="Tells it from others, since its URL is never shown.")] = "",
    quiet: _Quiet = None,
    sites: _Sites = None,
    kinds: _Kinds = None,
) -> None:
    """Send the alerts that notify, faults and offline sensors to an Apprise URL."""
    if url == "-":
        url = getpass.getpass("URL: ") if sys.stdin.isatty() else sys.stdin.readline(messenger.MOST_URL + 1)
    url = url.strip()
    service, changes = messenger.check(url), _changes(quiet, sites, kinds)
    registry = open_or_create(data_dir)
    _choose(registry, notices.add_target(registry, url, service=service, name=name.strip()[:60]), changes)
    say("`soundpost fleet notify test` sends it a message.")
    mention_if_idle(registry)


@_notify.command("set")
def set_(
    registry: Trainer,
    number: Annotated[int, typer.Argument(metavar="ID")],
    quiet: _Quiet = None,
    sites: _Sites = None,
    kinds: _Kinds = None,
) -> None:
    """Change a destination's quiet hours, sites or kinds of alert."""
    if not (changes := _changes(quiet, sites, kinds)):
        raise SoundpostError("give --quiet, --site or --kind")
    _choose(registry, notices.target(registry, number), changes)


def _changes(quiet: str | None, sites: list[str] | None, kinds: list[str] | None) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if quiet is not None:
        changes["quiet"] = None if quiet.strip().lower() in ("", "none") else parse_hours(quiet)
    if sites:
        changes["sites"] = listed_in(sites)
    if kinds:
        changes["kinds"] = parse_kinds(listed_in(kinds))
    return changes


def _choose(registry: Registry, target: notices.Target, changes: dict[str, Any]) -> None:
    choices = notices.choose(registry, target.id, replace(target.choices, **changes)).choices
    print(printable(f"Destination {target.id}: {target.title} gets {choices}"))
    if changes.get("quiet"):
        say(f"Quiet hours go by the trainer's clock. On this computer it is {datetime.now().astimezone():%H:%M %Z}.")
    known = {site.casefold() for site in sensors.sites(registry)}
    for site in changes.get("sites", ()):
        if site.casefold() not in known:
            say(f"No sensor has the site {site!r} yet.")


@_notify.command("list")
def list_(registry: Trainer, as_json: Json = False) -> None:
    """Show the destinations, without their URLs, and how sending to each goes."""
    targets = notices.targets(registry)
    records = (asdict(one) | {"added": moment(one.added), "last_sent": moment(one.last_sent)} for one in targets)
    rows = ((t.id, t.title, t.choices, moment(t.last_sent), t.waiting, t.dropped, t.failure) for t in targets)
    print_listing(records, ("ID", "TO", "GETS", "LAST SENT", "WAITING", "DROPPED", "FAILURE"), rows, as_json, _NONE)


@_notify.command("test")
def try_out(registry: Trainer, number: Annotated[int | None, typer.Argument(metavar="[ID]")] = None) -> None:
    """Send a message now, to one destination or to all."""
    failed = 0
    if not (targets := notices.targets(registry) if number is None else [notices.target(registry, number)]):
        raise SoundpostError(_NONE)
    address = registry.fact(notices.ADDRESS_FACT)
    notification = Notification(
        "Soundpost: a test", "Alerts will arrive like this." + (f"\n{address}/" if address else "")
    )
    for target in targets:
        failure = messenger.send(notices.url_of(registry, target.id) or "", notification).failure
        print(printable(f"{target.id} {target.title}: {f'failed: {failure}' if failure else 'sent'}"))
        failed += bool(failure)
    if failed:
        raise SoundpostError(f"{failed} of {len(targets)} could not be sent")


@_notify.command()
def remove(
    registry: Trainer, which: Annotated[str, typer.Argument(metavar="ID", help="Its number, or its URL.")]
) -> None:
    """Stop sending to a destination, and forget its URL."""
    for target in notices.targets(registry):
        if which.strip() in (str(target.id), notices.url_of(registry, target.id)):
            print(f"Removed {notices.remove_target(registry, target.id).title}")
            return
    raise SoundpostError("there is no such destination; `soundpost fleet notify list` shows their numbers")


@app.command()
def snooze(
    patterns: Patterns,
    registry: Trainer,
    length: Annotated[str | None, typer.Option("--for", metavar="TIME", help="Such as 90m, 4h or 2d.")] = None,
    sound: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this sound: a name as rules take it, or a state's id.")
    ] = None,
    off: Annotated[bool, typer.Option("--off", help="End it now.")] = False,
) -> None:
    """Hold back a sensor's notifications for a while, and sum them up afterwards.

    Alarms, wanted sounds and known faults still notify, unless --sound names them.
    """
    if off == (length is not None):
        raise SoundpostError("give either --for, as in --for 4h, or --off")
    if length and length.strip().isdigit():
        raise SoundpostError(f"give the time a unit, as in {length.strip()[:9]}h or {length.strip()[:9]}m")
    if sound is not None and not sound.strip():
        raise SoundpostError("--sound needs a name. Leave it out to snooze the whole sensor")
    lines = []
    with registry.writing():  # All of the sensors, or none.
        for name in matching(registry, patterns):
            which = sound and state_id(heard_states(registry, sensors.get(registry, name)), sound.strip())
            subject = f"{name}: {which} is" if which else f"{name} is"
            if length is None:
                snoozes.wake(registry, name, which)
                lines.append((name, f"{subject} no longer snoozed"))
            else:
                until = snoozes.snooze(registry, name, times.seconds_in(length), which).astimezone()
                lines.append((name, f"{subject} snoozed until {until.day} {until:%b, %H:%M %Z}"))
    for name, line in lines:
        print(printable(f"{line}, once the sensor has taken the settings"))
        mention_if_waiting(registry, name)
    mention_if_idle(registry)
