"""`soundpost publish`"""

from pathlib import Path
from typing import Annotated

import typer

from soundpost.commands import new_app
from soundpost.model.file import loads
from soundpost.protocol.topics import check_name
from soundpost_trainer.commands.fleet_options import DataDir, open_or_create, print_offer, read_model_file, say
from soundpost_trainer.fleet.registry import versions

app = new_app()


@app.command()
def publish(
    model: Annotated[Path, typer.Argument(metavar="MODEL")],
    sensor: Annotated[str, typer.Option(metavar="NAME", help="The sensor. It need not have turned up yet.")],
    data_dir: DataDir,
    trial: Annotated[bool, typer.Option(help="Let the sensor go back to its old model if that does better.")] = True,
) -> None:
    """Make a model a sensor's next version. `soundpost serve` offers it, signed, now or when it next starts."""
    data = read_model_file(model)
    loads(data, str(model))  # A mistake must not leave a new trainer behind.
    check_name(sensor)
    registry = open_or_create(data_dir)
    before = versions.head(registry, sensor)
    version = versions.publish(registry, sensor, data, name=model.name, trial=trial)
    print_offer(registry, version)
    if before and before.line:
        say(
            f"It replaces version {before.version} and all that was learned there. "
            f"`soundpost fleet rollback {sensor}` brings that back."
        )
