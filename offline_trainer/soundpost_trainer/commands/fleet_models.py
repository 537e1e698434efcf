"""The `soundpost fleet` commands that judge changes and move models."""

from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch.wording import counted, printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Json,
    SensorName,
    mention_if_idle,
    moment,
    print_json,
    print_offer,
    print_table,
    read_model_file,
)
from soundpost_trainer.fleet.changes import applying, review, rollouts
from soundpost_trainer.fleet.registry import changes, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Rollout

app = new_app()

ChangeId = Annotated[
    int | None,
    typer.Argument(metavar="[CHANGE]", min=1, max=2**53, help="From `fleet show`; by default the one to review."),
]


def _chosen(registry: Registry, sensor: str, change: int | None) -> int:
    pending = review.pending(registry, sensor)
    if change is not None:
        return change
    if len(pending) != 1:
        found = f"the changes {', '.join(str(one.id) for one in pending)}" if pending else "no change"
        raise SoundpostError(f"{sensor} has {found} to review: name one. `soundpost fleet show {sensor}` lists them")
    return pending[0].id


def _judge(word: Callable[[Registry, str, int], object], registry: Registry, sensor: str, change: int | None) -> None:
    before = changes.of_sensor(registry, sensor)
    word(registry, sensor, _chosen(registry, sensor, change))
    _tell(registry, sensor, before)


def _tell(registry: Registry, sensor: str, before: list[Change]) -> None:
    """Everything that the command changed, since one word can unseat later changes too."""
    for change in changes.of_sensor(registry, sensor):
        if change not in before:
            status = "decided, and waits for its evidence" if change.status == "collecting" else change.status
            print(printable(f"{change.kind} {change.id}: {status}{change.reason and f' ({change.reason})'}"))
    if head := versions.head(registry, sensor):
        print_offer(registry, head)


@app.command()
def accept(
    sensor: SensorName,
    data_dir: DataDir,
    change: ChangeId = None,
    everything: Annotated[bool, typer.Option("--all", help="All that its model learned unasked.")] = False,
) -> None:
    """This is the new normal: clear `needs_review`, or ship a change that is held back."""
    registry = Registry(data_dir)
    before = changes.of_sensor(registry, sensor)
    if everything and change:
        raise SoundpostError("give a change or --all, not both")
    if everything:
        print(f"Accepted {counted(review.accept_applied(registry, sensor), 'change')}")
    else:
        review.accept(registry, sensor, _chosen(registry, sensor, change))
    _tell(registry, sensor, before)


@app.command()
def undo(sensor: SensorName, data_dir: DataDir, change: ChangeId = None) -> None:
    """Take one change out of the model. Later changes are applied again."""
    _judge(applying.undo, Registry(data_dir), sensor, change)


@app.command()
def refuse(sensor: SensorName, data_dir: DataDir, change: ChangeId = None) -> None:
    """Keep a change out of the model, undoing it if it is in."""
    _judge(review.refuse, Registry(data_dir), sensor, change)


@app.command()
def fault(sensor: SensorName, data_dir: DataDir, change: ChangeId = None) -> None:
    """This is a fault: undo or refuse the merge, and keep that sound alerting."""
    _judge(review.call_fault, Registry(data_dir), sensor, change)


@app.command()
def rollback(
    sensor: SensorName,
    data_dir: DataDir,
    to: Annotated[int | None, typer.Option(metavar="VERSION", min=1, max=2**53, help="By default, one back.")] = None,
) -> None:
    """Offer an earlier model under a new version."""
    registry = Registry(data_dir)
    print_offer(registry, versions.roll_back(registry, sensor, to))


@app.command()
def dismiss(sensor: SensorName, data_dir: DataDir) -> None:
    """Take a failed update off the list of what needs attention."""
    sensors.dismiss_failure(Registry(data_dir), sensor)


@app.command()
def export(
    sensor: SensorName,
    data_dir: DataDir,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL")],
    version: Annotated[int | None, typer.Option(min=1, max=2**53, help="By default, the head.")] = None,
) -> None:
    """Write one of a sensor's models to a file."""
    registry = Registry(data_dir)
    found = versions.get(registry, sensor, version)
    write_atomically(output, versions.read_file(registry, found.sha256))
    print(f"Wrote version {found.version} of {sensor} to {output}")


@app.command()
def rollout(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    patterns: Annotated[list[str], typer.Argument(metavar="SENSOR...", help="Names or patterns, such as 'pond-*'.")],
    data_dir: DataDir,
    sizes: Annotated[
        list[int] | None,
        typer.Option("--stage", min=1, help="A stage's size. It can repeat; the rest come last. Default: 1, a tenth."),
    ] = None,
) -> None:
    """Give many sensors one model in stages, in the order named, stopping at the first failure."""
    registry = Registry(data_dir)
    known, names = sorted(standing.sensor.name for standing in sensors.standings(registry)), []
    for pattern in patterns:
        if not (matches := [name for name in known if fnmatchcase(name, pattern)]):
            raise SoundpostError(f"no sensor matches {pattern!r}")
        names += matches
    stages = rollouts.in_stages(names, sizes or ())
    begun = rollouts.start(registry, read_model_file(model), stages, name=model.name)
    print(f"Rollout {begun.id}: stages of {', '.join(str(len(stage)) for stage in stages)}")
    mention_if_idle(registry)


@app.command("rollouts")
def list_rollouts(data_dir: DataDir, as_json: Json = False) -> None:
    """Show how far each rollout has come."""
    found = rollouts.listed(Registry(data_dir))
    if as_json:
        for one in found:
            print_json(one)
    else:
        rows = ((one.id, moment(one.created), one.note, one.status, _progress(one)) for one in found)
        print_table(("ROLLOUT", "BEGAN", "MODEL", "STATUS", "SENSORS"), rows)


def _progress(rollout: Rollout) -> str:
    counts = ", ".join(f"{n} {status}" for status, n in Counter(one.status for one in rollout.members).items())
    offered = ", ".join([one.sensor for one in rollout.members if one.status == "offered"][:3])
    return "; ".join(filter(None, (counts, rollout.reason or (offered and f"waiting for {offered}"))))


@app.command()
def cancel(number: Annotated[int, typer.Argument(metavar="ROLLOUT", min=1, max=2**53)], data_dir: DataDir) -> None:
    """End a rollout. Sensors that have taken its model keep it."""
    print(printable(_progress(rollouts.cancel(Registry(data_dir), number))))
