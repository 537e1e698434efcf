"""The `soundpost fleet` commands that give many sensors the same sounds, model or tagger."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch.wording import counted, first_of, printable
from soundpost.commands import new_app
from soundpost.model.file import loads
from soundpost.sounds.examples import Sounds
from soundpost.tagger.yamnet import tagger_path
from soundpost_trainer.commands.fleet_options import (
    LARGEST,
    Json,
    PatternsOrSite,
    SensorName,
    Site,
    Stages,
    TaggerLabels,
    TaggerRate,
    Trainer,
    confirm,
    matching,
    mention_if_idle,
    moment,
    print_listing,
    read_offered_file,
    say,
)
from soundpost_trainer.fleet.changes import parts, rollouts
from soundpost_trainer.fleet.registry import sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Rollout
from soundpost_trainer.tagger_file import is_tagger

app = new_app()


@app.command()
def rollout(
    file: Annotated[Path, typer.Argument(metavar="MODEL", help="A model, a .tflite tagger, or `yamnet`.")],
    registry: Trainer,
    patterns: PatternsOrSite = None,
    site: Site = None,
    sizes: Stages = None,
    labels: TaggerLabels = None,
    rate_hz: TaggerRate = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before it replaces lessons or faults.")] = False,
) -> None:
    """Give many sensors one model or tagger in stages, in the order named, stopping at the first failure.

    A model of sounds alone adds them to each sensor, which keeps its place and its own lessons.
    """
    names, data = matching(registry, patterns, site), read_offered_file(tagger_path(file), labels, rate_hz)
    if not is_tagger(data):
        model, names = loads(data, str(file)), _able_to_load(registry, data, names)
        if lost := parts.replaced_by(registry, model, names):
            say(f"{file.name} replaces what {counted(len(lost), 'sensor')} learned from you:")
            for name, some in list(lost.items())[:20]:
                say(printable(f"  {name}: {first_of(some, 5)}"))
            confirm("Go on?", yes=yes)
        _mention_taggers(registry, model.sounds, names)
    _begin(registry, data, rollouts.in_stages(names, sizes or ()), file.name)


@app.command()
def share(
    sensor: SensorName,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A sound that it was taught.")],
    registry: Trainer,
    patterns: PatternsOrSite = None,
    site: Site = None,
    sizes: Stages = None,
) -> None:
    """Give other sensors a sound that one was taught, as a rollout."""
    data = parts.one_sound(registry, sensors.get(registry, sensor).name, name)
    others = _able_to_load(registry, data, [one for one in matching(registry, patterns, site) if one != sensor])
    _begin(registry, data, rollouts.in_stages(others, sizes or ()), f"“{name}” from {sensor}")


def _able_to_load(registry: Registry, data: bytes, names: Sequence[str]) -> list[str]:
    if older := rollouts.needing_upgrade(registry, data, names):
        say(f"Left out, since they need an upgrade to load it: {first_of(older, 5)}")
    return [name for name in names if name not in older]


def _mention_taggers(registry: Registry, sounds: Sounds | None, names: Sequence[str]) -> None:
    found = (sensors.get(registry, name) for name in names)
    if sounds and sounds.heads and (bare := [one.name for one in found if one.state and not one.state.tagger_sha256]):
        say(f"These run no tagger, so they use the tagger-free names: {first_of(bare, 5)}")
        say(printable(f"The sounds were trained with {sounds.heads[-1].tagger}, which can be rolled out too."))


def _begin(registry: Registry, data: bytes, stages: Sequence[Sequence[str]], name: str) -> None:
    begun = rollouts.start(registry, data, stages, name=name)
    print(f"Rollout {begun.id}: stages of {', '.join(str(len(stage)) for stage in stages)}")
    mention_if_idle(registry)


@app.command("rollouts")
def list_rollouts(registry: Trainer, as_json: Json = False) -> None:
    """Show how far each rollout has come."""
    found = rollouts.listed(registry)
    rows = ((one.id, moment(one.created), one.note, one.status, _progress(one)) for one in found)
    print_listing(found, ("ROLLOUT", "BEGAN", "MODEL", "STATUS", "SENSORS"), rows, as_json)


def _progress(rollout: Rollout) -> str:
    counts = ", ".join(f"{n} {status}" for status, n in Counter(one.status for one in rollout.members).items())
    offered = ", ".join([one.sensor for one in rollout.members if one.status == "offered"][:3])
    busy = offered and f"{'waiting for' if rollout.status == 'running' else 'still on trial at'} {offered}"
    return "; ".join(filter(None, (counts, rollout.reason, busy)))


@app.command()
def cancel(number: Annotated[int, typer.Argument(metavar="ROLLOUT", min=1, max=LARGEST)], registry: Trainer) -> None:
    """End a rollout. Sensors that have taken it keep it, and the others keep their own."""
    print(printable(f"Rollout {number} is cancelled: {_progress(rollouts.cancel(registry, number))}"))
