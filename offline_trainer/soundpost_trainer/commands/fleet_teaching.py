"""The `soundpost fleet` commands that teach a sensor its sounds."""

from typing import Annotated

import typer

from soundpost.batch.wording import printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Json,
    SensorName,
    moment,
    print_json,
    print_offer,
    print_table,
)
from soundpost_trainer.fleet.changes import teaching
from soundpost_trainer.fleet.registry import versions
from soundpost_trainer.fleet.registry.database import Registry

app = new_app()


@app.command()
def sounds(sensor: SensorName, data_dir: DataDir, as_json: Json = False) -> None:
    """Show a sensor's recent events in groups of similar sounds, the largest first."""
    lines = [
        {
            "group": group.id,
            "events": len(group.events),
            "latest": moment(group.latest[0]),
            "duration_s": round(group.duration_s),
            "excess_db": round(group.excess_db),
            "peak_hz": round(group.peak_hz),
            "label": group.labels[0][0] if group.labels else None,
            "lesson": group.lesson and group.lesson.summary,
        }
        for group in teaching.groups(Registry(data_dir), sensor)
    ]
    if as_json:
        for line in lines:
            print_json(line)
    elif lines:
        print_table([key.replace("_", " ").upper() for key in lines[0]], (list(line.values()) for line in lines))
    else:
        print(f"{sensor} has reported no event to teach from")


@app.command()
def teach(
    sensor: SensorName,
    number: Annotated[int, typer.Argument(metavar="GROUP", help="From `fleet sounds`.")],
    data_dir: DataDir,
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="The label that such events will carry.")] = "",
    ignore: Annotated[bool, typer.Option("--ignore", help="Raise no alert for this sound.")] = False,
) -> None:
    """Name a group of events, or have it ignored. `fleet undo` takes it back."""
    registry = Registry(data_dir)
    # A new event can change which is the most typical, so any member names its group.
    found = [group for group in teaching.groups(registry, sensor) if any(one.id == number for one in group.events)]
    if not found:
        raise SoundpostError(f"{sensor} has no group {number}; `soundpost fleet sounds {sensor}` lists them")
    lesson = teaching.teach(registry, sensor, [one.id for one in found[0].sample], name=name, ignore=ignore)
    if lesson.status != "applied":
        hint = f". `soundpost fleet accept {sensor} {lesson.id}` overrules it" * (lesson.status == "held")
        raise SoundpostError(printable(f"teach {lesson.id} is {lesson.status}: {lesson.reason}{hint}"))
    print(printable(f"teach {lesson.id} applied: {lesson.summary}"))
    print_offer(registry, versions.get(registry, sensor))
