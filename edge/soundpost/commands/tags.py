"""`soundpost tags`"""

from pathlib import Path
from typing import Annotated

import typer

from soundpost.commands import new_app
from soundpost.commands import sensor_options as options
from soundpost.errors import SoundpostError
from soundpost.sensor.updates.taggers import tagger_in_force
from soundpost.tagger.process import try_tagger
from soundpost.tagger.rules import nearest

app = new_app()


@app.command()
def tags(
    word: Annotated[str, typer.Argument(metavar="[WORD]", help="List only the classes that hold it.")] = "",
    config_path: options.ConfigPath = None,
    tagger: options.TaggerPath = None,
) -> None:
    """List the tagger's classes, which rules can name."""
    path: Path | None = config_path or (None if tagger else options.installed_config())
    sensor = options.configure(path, tagger=tagger)
    config = sensor.tagger if tagger else tagger_in_force(sensor)
    if not config.model:
        raise SoundpostError("no tagger is set: give --tagger FILE.tflite, or a config that has `tagger.model`")
    names = try_tagger(config)
    if not (found := [name for name in names if word.casefold() in name.casefold()]):
        hint = ", ".join(map(repr, nearest(word, names)))
        raise SoundpostError(f"no class of {config.model} holds {word!r}" + (f"; the nearest: {hint}" if hint else ""))
    print(*found, sep="\n")
