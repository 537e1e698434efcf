"""`soundpost publish`"""

from pathlib import Path
from typing import Annotated

import typer

from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.protocol.topics import check_name
from soundpost.tagger.yamnet import tagger_path
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    TaggerLabels,
    TaggerRate,
    mention_if_idle,
    open_or_create,
    print_offer,
    read_offered_file,
    say,
)
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import sensors, taggers, versions
from soundpost_trainer.tagger_file import is_tagger

app = new_app()


@app.command()
def publish(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A model, a .tflite tagger, or `yamnet`.")],
    sensor: Annotated[str, typer.Option(metavar="NAME", help="The sensor. It need not have turned up yet.")],
    data_dir: DataDir,
    trial: Annotated[bool, typer.Option(help="Let the sensor go back to its old model if that does better.")] = True,
    labels: TaggerLabels = None,
    rate_hz: TaggerRate = None,
) -> None:
    """Give a sensor its next model or tagger. `soundpost serve` offers it, signed, now or when it next starts.

    A model of sounds alone adds them and keeps the sensor's place. A model with no sounds keeps the sensor's sounds.
    """
    check_name(sensor)
    data = read_offered_file(tagger_path(file), labels, rate_hz)  # A mistake must not leave a new trainer behind.
    if is_tagger(data) and not trial:
        raise SoundpostError("a tagger always has a trial, which fails only if it does not run")
    registry = open_or_create(data_dir)
    if not sensors.find(registry, sensor):
        say(f"{sensor} is a new name here: it gets this when it first connects. If that is a slip, `fleet forget` it.")
    if is_tagger(data):
        tagger = taggers.publish(registry, sensor, data, name=file.name)
        print(f"{sensor}: tagger {tagger.version} (sha256 {tagger.sha256})")
        mention_if_idle(registry)
        return
    before = versions.head(registry, sensor)
    version = parts.publish(registry, sensor, data, name=file.name, trial=trial)
    print_offer(registry, version)
    if before and not set(before.applied) <= set(version.applied):
        say(
            f"It replaces version {before.version} and what was learned there. "
            f"`soundpost fleet rollback {sensor}` brings that back."
        )
