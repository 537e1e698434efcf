"""The `soundpost fleet` commands that judge changes and move models."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from soundpost.batch.wording import counted, first_of, printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically
from soundpost_trainer.commands.fleet_options import (
    LARGEST,
    Json,
    SensorName,
    Site,
    Trainer,
    Yes,
    confirm,
    mention_if_idle,
    moment,
    print_listing,
    print_offer,
    say,
)
from soundpost_trainer.fleet.changes import queue, review, verdicts
from soundpost_trainer.fleet.registry import confirmed, history, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor

app = new_app()

ChangeId = Annotated[
    int | None,
    typer.Argument(metavar="[CHANGE]", min=1, max=LARGEST, help="From `fleet show`; by default the one to review."),
]


def _chosen(registry: Registry, sensor: str, change: int | None) -> int:
    if change is not None:
        return change
    places = queue.places(registry, sensor=sensors.get(registry, sensor).name)
    due = [one.change for one in places if verdicts.case_of(registry, sensor, one.change).pending]
    if len(ids := sorted(due or [one.change for one in places])) != 1:
        found = f"the changes {', '.join(map(str, ids))}" if ids else "no change"
        raise SoundpostError(f"{sensor} has {found} to review: name one. `soundpost fleet review {sensor}` lists them")
    return ids[0]


def _judge(
    word: Callable[[Registry, str, int], object],
    registry: Registry,
    sensor: str,
    change: int | None,
    *,
    yes: bool = False,
    keeps_fault: bool = False,
) -> None:
    case = verdicts.case_of(registry, sensor, _chosen(registry, sensor, change))
    if others := [str(one.id) for one in verdicts.alike(registry, case.change) if one != case.change]:
        say(f"This also holds for the changes with the same sound: {first_of(others, 5)}.")
    if case.erasure and not keeps_fault:
        say(printable(case.erasure))
        confirm("Go on?", yes=yes or not sys.stdin.isatty())
    before = versions.head(registry, sensor)
    word(registry, sensor, case.change.id)
    case = verdicts.case_of(registry, sensor, case.change.id)
    line, now = _case_line(registry, sensors.get(registry, sensor), case), case.change
    verdict = f"; verdict: {line.verdict} ({line.on_sensor})" if line.verdict else ""
    print(printable(f"{now.kind} {now.id}: {now.status}{now.reason and f' ({now.reason})'}{verdict}"))
    if (newest := versions.head(registry, sensor)) and newest != before:
        print_offer(registry, newest)
    else:
        mention_if_idle(registry)


@app.command("review")
def list_for_review(
    registry: Trainer,
    sensor: Annotated[str | None, typer.Argument(metavar="[SENSOR]", help="List all of its drifts.")] = None,
    site: Site = None,
    as_json: Json = False,
) -> None:
    """List the sounds that await your word, the most urgent first. With a sensor, list all of its drifts."""
    if sensor:
        found = sensors.get(registry, sensor)
        lines = [_case_line(registry, found, case) for case in verdicts.cases(registry, sensor) if case.change.is_drift]
    else:
        site = site and sensors.site_called(registry, site)
        entries = queue.entries(registry, queue.places(registry, site=site))
        lines = [_case_line(registry, one.sensor, one.case)._replace(drifts=one.visits) for one in entries]
        for one in queue.others(registry, site=site):
            if one.inherited:
                what = f"{counted(one.inherited, 'change')} that came with a published model: `accept --all`"
                lines.append(_Line(one.sensor.name, None, "applied", what, to_review=True))
            else:
                lines.append(_Line(one.sensor.name, None, "enrolling", "its first model"))
    heading = ("SENSOR", "CHANGE", "STATUS", "VERDICT", "NAME", "WHAT")
    if_none = f"{sensor} has had no drift" if sensor else "Nothing awaits review"
    print_listing(map(_Line._asdict, lines), heading, map(_Line.cells, lines), as_json, if_none)


class _Line(NamedTuple):
    sensor: str
    change: int | None
    status: str
    what: str
    to_review: bool = False
    verdict: str | None = None
    name: str | None = None
    sound: str | None = None
    tags: Sequence[str] = ()
    on_sensor: str | None = None
    """Whether the sensor has confirmed the verdict."""
    ended: str | None = None
    drifts: int = 1

    def cells(self) -> tuple[object, ...]:
        is_pending = self.on_sensor not in (None, "in force")
        verdict = "to review" if self.to_review else self.verdict and self.verdict + " (pending)" * is_pending
        what = self.what + f" ({self.drifts} drifts)" * (self.drifts > 1) + f", until {self.ended}" * bool(self.ended)
        return *self[:3], verdict, self.name or ", ".join(self.tags), what


def _case_line(registry: Registry, sensor: Sensor, case: verdicts.Case) -> _Line:
    one = case.change
    effect = (
        confirmed.of_standing(sensor, one.sound) if one.kind == "merge" else confirmed.of_settings(registry, sensor)
    )
    return _Line(
        *(one.sensor, one.id, one.status, one.summary or one.kind, case.pending, case.word, case.name, one.sound),
        tags=one.details.get("tags", ()),
        on_sensor=str(effect) if case.is_given else None,
        ended=moment(one.ended),
    )


@app.command()
def accept(
    sensor: SensorName,
    registry: Trainer,
    change: ChangeId = None,
    everything: Annotated[bool, typer.Option("--all", help="All that its model learned unasked.")] = False,
    yes: Yes = False,
) -> None:
    """This is the new normal: stop alerting on a drift's sound, or ship a change that is held back."""
    if everything and change:
        raise SoundpostError("give a change or --all, not both")
    if not everything:
        return _judge(review.accept, registry, sensor, change, yes=yes)
    print(f"Accepted {counted(review.accept_applied(registry, sensor), 'change')}")
    return mention_if_idle(registry)


@app.command()
def undo(sensor: SensorName, registry: Trainer, change: ChangeId = None, yes: Yes = False) -> None:
    """Make a drift's sound unknown again, or take a lesson out of the model."""
    _judge(review.undo, registry, sensor, change, yes=yes)


@app.command()
def refuse(sensor: SensorName, registry: Trainer, change: ChangeId = None, yes: Yes = False) -> None:
    """Neither normal nor a fault: the sound alerts when it comes back. A change that is held stays out of the model."""
    _judge(review.refuse, registry, sensor, change, yes=yes)


@app.command()
def fault(
    sensor: SensorName,
    registry: Trainer,
    change: ChangeId = None,
    name: Annotated[str, typer.Option(help="The label that its alerts will carry.")] = "",
) -> None:
    """This is a fault: notify whenever its sound comes back."""
    _judge(partial(review.call_fault, name=name), registry, sensor, change, keeps_fault=True)


@app.command()
def rollback(
    sensor: SensorName,
    registry: Trainer,
    to: Annotated[int | None, typer.Option(metavar="VERSION", min=1, max=LARGEST, help="By default, one back.")] = None,
) -> None:
    """Offer an earlier model under a new version."""
    version = versions.roll_back(registry, sensor, to)
    say(printable(f"{sensor}: {history.actions(registry, sensor, limit=1)[0].text}"))
    print_offer(registry, version)


@app.command()
def dismiss(sensor: SensorName, registry: Trainer) -> None:
    """Take a failed update off the list of what needs attention."""
    sensors.dismiss_failure(registry, sensor)


@app.command()
def export(
    sensor: SensorName,
    registry: Trainer,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL")],
    version: Annotated[int | None, typer.Option(min=1, max=LARGEST, help="By default, the newest.")] = None,
    yes: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write one of a sensor's models to a file."""
    found = versions.get(registry, sensor, version)
    data = versions.read_file(registry, found.sha256)
    if output.is_file() and not (output.stat().st_size == len(data) and output.read_bytes() == data):
        confirm(f"{output} exists. Replace it?", yes=yes, option="--overwrite")
    write_atomically(output, data)
    print(f"Wrote version {found.version} of {sensor} to {output}")
