"""`soundpost classify`"""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch.clips import read_clips
from soundpost.batch.progress import Progress
from soundpost.batch.reading import find_sources
from soundpost.batch.wording import printable
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.model.file import load
from soundpost.scenes.classifier import Naming, name_scene
from soundpost.scenes.mixtures import UNKNOWN, Scenes
from soundpost.tagger.model import TaggerModel
from soundpost.tagger.yamnet import tagger_path

app = new_app()

SceneModel = Annotated[Path, typer.Option("--model", "-m", help="A model from `train --scenes`.")]


@app.command()
def classify(
    files: options.Files,
    model: SceneModel,
    tagger: Annotated[
        Path | None, typer.Option(metavar="TFLITE", help="The tagger that the model was trained with.")
    ] = None,
    as_json: options.Json = False,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Name the scene of each recording.

    It names the best scene, and marks one that fits badly. A file that cannot be read is reported and passed over, and
    the exit status is then 1.
    """
    scenes, progress, workers = load_scenes(model), Progress(), options.workers_for(files, jobs, cluster)
    if tagger := tagger and tagger_path(tagger):
        _check_tagger(scenes, model, tagger)
    else:
        warn_of_missing_tagger(scenes, model, progress)
    sources = find_sources(files, progress)
    with closing(read_clips(sources, workers, progress, tagger=tagger)) as clips:
        for closed, rows, tags in clips:
            if not closed.error:
                naming = name_scene(scenes, rows, tags)
                line = scene_line(closed.source.name, naming)
                progress.result(json_line(line) if as_json else scene_row(scenes, closed.source.name, naming))
    progress.finish()


def load_scenes(model: Path) -> Scenes:
    if not (scenes := load(model).scenes):
        raise SoundpostError(f"{model} holds no scenes. Train one with: soundpost train --scenes DIR -o MODEL")
    return scenes


def warn_of_missing_tagger(scenes: Scenes, model: Path, progress: Progress) -> None:
    if scenes.tags:
        progress.warn(
            f"{model} was trained with the tagger {printable(scenes.tags.name)}. Without it, only the features "
            "decide, as on a sensor; `classify --tagger` is more accurate"
        )


def scene_line(file: str, naming: Naming) -> dict[str, object]:
    return {
        "type": "scene",
        "file": file,
        "scene": naming.scene,
        "score": round(naming.score, 3),
        "known": naming.known,
    }


def json_line(line: dict[str, object]) -> str:
    return json.dumps(line, separators=(",", ":"), allow_nan=False)


def scene_row(scenes: Scenes, file: str, naming: Naming) -> str:
    width = max(map(len, [UNKNOWN, *scenes.names]))
    caveat = "" if naming.known or naming.scene == UNKNOWN else "  (fits badly)"
    return f"{printable(naming.scene):<{width}}  {naming.score:.2f}  {printable(file)}{caveat}"


def _check_tagger(scenes: Scenes, model: Path, tagger: Path) -> None:
    if not scenes.tags:
        raise SoundpostError(f"{model} was trained without a tagger. Leave out --tagger, or train again with it")
    if (sha256 := TaggerModel(tagger).sha256) != scenes.tags.sha256:
        raise SoundpostError(
            f"{model} was trained with another tagger: {printable(scenes.tags.name)}, SHA-256 {scenes.tags.sha256}. "
            f"That of {tagger} is {sha256}"
        )
