"""The sensor's commands. Each module holds a Typer `app`, imported only when it is called."""

from enum import Enum
from typing import NamedTuple

import typer


class Group(Enum):
    """In the order of `--help`."""

    EVERYDAY = "Every day"
    SENSOR = "On a sensor"
    RECORDINGS = "Recordings"
    PARTS = "A hub's parts, on their own"
    EXPERIMENTS = "The papers' experiments"


class Command(NamedTuple):
    module: str
    group: Group
    summary: str
    extra: str | None = None


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


COMMANDS = {
    name: Command(f"soundpost.commands.{name}", group, summary)
    for name, group, summary in (
        ("watch", Group.EVERYDAY, "Show a fleet's alerts as they arrive."),
        ("run", Group.SENSOR, "Run the sensor."),
        ("doctor", Group.SENSOR, "Check a sensor, and say how to fix it."),
        ("record", Group.SENSOR, "Save audio from the microphone, for labelling."),
        ("tags", Group.SENSOR, "List the tagger's classes, which rules can name."),
        ("bench", Group.SENSOR, "Measure whether this board keeps up."),
        ("detect", Group.RECORDINGS, "Find events and drift in recordings."),
        ("classify", Group.RECORDINGS, "Name the scene of each recording."),
        ("inspect", Group.RECORDINGS, "Show what a model file holds."),
    )
}
