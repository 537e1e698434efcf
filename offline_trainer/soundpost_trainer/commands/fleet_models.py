"""The `soundpost fleet` commands that judge changes and move models."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from soundpost.batch.wording import counted, printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Json,
    Patterns,
    SensorName,
    TaggerLabels,
    TaggerRate,
    matching,
    mention_if_idle,
    moment,
    print_json,
    print_offer,
    print_table,
    read_offered_file,
    say,
)
from soundpost_trainer.fleet.changes import review, rollouts, verdicts
from soundpost_trainer.fleet.registry import changes, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Rollout

app = new_app()

ChangeId = Annotated[
    int | None,
    typer.Argument(metavar="[CHANGE]", min=1, max=2**53, help="From `fleet show`; by default the one to review."),
]


def _chosen(registry: Registry, sensor: str, change: int | None) -> int:
    if change is not None:
        return change
    (todo,) = review.to_review(registry, sensors.summaries(registry, sensor))
    pending = review.pending(registry, sensor) or [case.change for case in reversed(todo.cases)]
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
    if newest := versions.head(registry, sensor):
        print_offer(registry, newest)


@app.command("review")
def list_for_review(
    data_dir: DataDir,
    sensor: Annotated[str | None, typer.Argument(metavar="[SENSOR]", help="List all of its drifts.")] = None,
    as_json: Json = False,
) -> None:
    """List what awaits your word, or soon will. With a sensor, list its drifts and the verdict on each."""
    registry = Registry(data_dir)
    if sensor:
        name = sensors.get(registry, sensor).name
        lines = [_case_line(case) for case in verdicts.cases(registry, name) if case.change.kind in ("merge", "limit")]
    else:
        lines = []
        for todo in review.to_review(registry, review.sensors_to_review(registry)):
            one = todo.summary.sensor
            lines += map(_case_line, todo.cases)
            if todo.inherited > 0:
                what = f"{counted(todo.inherited, 'change')} that came with a published model: `accept --all`"
                lines.append(_Line(one.name, None, "applied", what, to_review=True))
            if review.is_enrolling(one):
                lines.append(_Line(one.name, None, "enrolling", "its first model"))
    if as_json:
        for line in lines:
            print_json(line._asdict())
    elif lines:
        rows = ((*line[:3], "to review" if line.to_review else line.verdict, line.name, line.what) for line in lines)
        print_table(("SENSOR", "CHANGE", "STATUS", "VERDICT", "NAME", "WHAT"), rows)
    else:
        print(f"{sensor} has had no drift" if sensor else "Nothing awaits review")


class _Line(NamedTuple):
    sensor: str
    change: int | None
    status: str
    what: str
    to_review: bool = False
    verdict: str | None = None
    name: str | None = None


def _case_line(case: verdicts.Case) -> _Line:
    one = case.change
    return _Line(one.sensor, one.id, one.status, one.summary or one.kind, case.pending, case.word, case.fault_name)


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
    _judge(review.undo, Registry(data_dir), sensor, change)


@app.command()
def refuse(sensor: SensorName, data_dir: DataDir, change: ChangeId = None) -> None:
    """Keep a change out of the model, undoing it if it is in."""
    _judge(review.refuse, Registry(data_dir), sensor, change)


@app.command()
def fault(
    sensor: SensorName,
    data_dir: DataDir,
    change: ChangeId = None,
    name: Annotated[str, typer.Option(help="The label that its alerts will carry.")] = "",
) -> None:
    """This is a fault: take the sound out of what is normal, and keep it alerting."""
    _judge(partial(review.call_fault, name=name), Registry(data_dir), sensor, change)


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
    version: Annotated[int | None, typer.Option(min=1, max=2**53, help="By default, the newest.")] = None,
) -> None:
    """Write one of a sensor's models to a file."""
    registry = Registry(data_dir)
    found = versions.get(registry, sensor, version)
    write_atomically(output, versions.read_file(registry, found.sha256))
    print(f"Wrote version {found.version} of {sensor} to {output}")


@app.command()
def rollout(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model, or a .tflite tagger.")],
    patterns: Patterns,
    data_dir: DataDir,
    sizes: Annotated[
        list[int] | None,
        typer.Option("--stage", min=1, help="A stage's size. It can repeat; the rest come last. Default: 1, a tenth."),
    ] = None,
    labels: TaggerLabels = None,
    rate_hz: TaggerRate = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before it replaces lessons or faults.")] = False,
) -> None:
    """Give many sensors one model or tagger in stages, in the order named, stopping at the first failure."""
    registry = Registry(data_dir)
    data, names = read_offered_file(model, labels, rate_hz), matching(registry, patterns)
    if older := rollouts.needing_upgrade(registry, data, names):
        say(f"Left out, since they need an upgrade to load it: {_some(older)}")
        names = [name for name in names if name not in older]
    if lost := rollouts.replaced_by(registry, data, names):
        say(f"{model.name} replaces what {counted(len(lost), 'sensor')} learned from you:")
        for name, some in list(lost.items())[:20]:
            sounds = (f"“{one.details['name']}”" if one.kind == "teach" else changes.title(one) for one in some)
            say(printable(f"  {name}: {_some(list(dict.fromkeys(sounds)))}"))
        if not yes:
            typer.confirm("Go on (--yes skips this question)?", abort=True, err=True)
    stages = rollouts.in_stages(names, sizes or ())
    begun = rollouts.start(registry, data, stages, name=model.name)
    print(f"Rollout {begun.id}: stages of {', '.join(str(len(stage)) for stage in stages)}")
    mention_if_idle(registry)


def _some(items: list[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")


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
    busy = offered and f"{'waiting for' if rollout.status == 'running' else 'still on trial at'} {offered}"
    return "; ".join(filter(None, (counts, rollout.reason, busy)))


@app.command()
def cancel(number: Annotated[int, typer.Argument(metavar="ROLLOUT", min=1, max=2**53)], data_dir: DataDir) -> None:
    """End a rollout. Sensors that have taken it keep it, and the others keep their own."""
    print(printable(_progress(rollouts.cancel(Registry(data_dir), number))))
