"""The `soundpost fleet` commands that teach a sensor its sounds."""

from typing import Annotated

import typer

from soundpost.batch.wording import printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost_trainer.commands.fleet_options import (
    Json,
    SensorName,
    Trainer,
    moment,
    print_listing,
    print_offer,
    say,
)
from soundpost_trainer.fleet.changes import teaching
from soundpost_trainer.fleet.registry import versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change

app = new_app()

Name = Annotated[str, typer.Argument(metavar="NAME", help="A sound that its model knows.")]


@app.command()
def sounds(sensor: SensorName, registry: Trainer, as_json: Json = False) -> None:
    """Show a sensor's recent events in groups of similar sounds, the largest first."""
    groups, known = teaching.groups(registry, sensor), teaching.known(registry, sensor)
    lines = [
        {
            "group": group.id,
            "events": len(group.events),
            "sound": group.title,
            "latest": moment(group.latest[0]),
            "duration_s": round(group.duration_s),
            "excess_db": round(group.excess_db),
            "peak_hz": round(group.peak_hz),
            "label": group.labels[0][0] if group.labels else None,
            "lesson": group.lesson and group.lesson.summary,
            "now": "ignored" if (match := group.known_as(known)).ignored else match.label and f"named {match.label}",
        }
        for group in groups
    ]
    heading = [key.replace("_", " ").upper() for key in lines[0]] if lines else []
    rows = (list(line.values()) for line in lines)
    print_listing(lines, heading, rows, as_json, f"{sensor} has reported no event to teach from")
    if known and not as_json:
        for verb, names in ("names", known.names), ("ignores", known.ignored):
            if names:
                print(printable(f"Its model {verb}: {', '.join(names)}"))


@app.command()
def teach(
    sensor: SensorName,
    number: Annotated[int, typer.Argument(metavar="GROUP", help="From `fleet sounds`.")],
    registry: Trainer,
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="The label that such events will carry.")] = "",
    ignore: Annotated[bool, typer.Option("--ignore", help="Raise no alert for this sound.")] = False,
) -> None:
    """Name a group of events, or have it ignored. `fleet undo` takes it back."""
    # A new event can change which is the most typical, so any member names its group.
    found = [group for group in teaching.groups(registry, sensor) if any(one.id == number for one in group.events)]
    if not found:
        raise SoundpostError(f"{sensor} has no group {number}; `soundpost fleet sounds {sensor}` lists them")
    _tell(registry, teaching.teach(registry, sensor, [one.id for one in found[0].sample], name=name, ignore=ignore))


@app.command()
def rename(sensor: SensorName, name: Name, new_name: Annotated[str, typer.Argument()], registry: Trainer) -> None:
    """Give a taught sound another name. The sensor's rules follow."""
    _tell(registry, teaching.rename(registry, sensor, name, new_name))


@app.command()
def unignore(sensor: SensorName, name: Name, registry: Trainer) -> None:
    """Alert on an ignored sound again, under its name, wherever the model learned to ignore it."""
    _tell(registry, teaching.unteach(registry, sensor, name, ignored=True))


@app.command()
def unteach(sensor: SensorName, name: Name, registry: Trainer) -> None:
    """Forget a named or ignored sound. Its events go on, with no label."""
    _tell(registry, teaching.unteach(registry, sensor, name, ignored=False))


def _tell(registry: Registry, lesson: Change) -> None:
    sensor = lesson.sensor
    if lesson.status != "applied":
        hint = f". `soundpost fleet accept {sensor} {lesson.id}` overrules it" * (lesson.status == "held")
        raise SoundpostError(printable(f"{lesson.kind} {lesson.id} is {lesson.status}: {lesson.reason}{hint}"))
    print(printable(f"{lesson.kind} {lesson.id} applied: {lesson.summary}"))
    if conflict := lesson.details.get("conflict"):
        say(printable(f"warning: {conflict}"))
    print_offer(registry, versions.get(registry, sensor))
