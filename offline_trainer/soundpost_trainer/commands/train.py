"""`soundpost train`"""

from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.model.file import save
from soundpost_trainer.commands.recording_options import Output, Tables
from soundpost_trainer.training.models import train_model

app = new_app()


@app.command()
def train(
    output: Output,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[DIR]...", help="Folders or audio files.")] = None,
    sounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder with one subfolder of clips for each sound to name.")
    ] = None,
    scenes: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder with one subfolder a scene, or a data set's meta file.")
    ] = None,
    tagger: Annotated[
        Path | None, typer.Option(metavar="TFLITE", help="A tagger to help with sounds or scenes: a file, or `yamnet`.")
    ] = None,
    unlabelled_weight: Annotated[
        float, options.share_option("--lambda", help="What an unlabelled second weighs beside a labelled one.")
    ] = 0.5,
    network: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Weights for the detector's network, for the model to carry.")
    ] = None,
    tables: Tables = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Train a model on recordings of a place, on clips of sounds, or both.

    With only --sounds, the model has no place, and any sensor can use it. A subfolder named `other`, `noise` or
    `background` holds what must get no name.

    Audio with a label file of the same stem is labelled: its intervals are foreground and the rest is background. If
    the file marks `background` itself, the rest is unlabelled, as is audio with no label file.

    A file that cannot be used is reported and left out, and the exit status is then 1. If labels are lost
    that way, an existing model is not replaced.
    """
    progress, workers = Progress(), Workers(jobs, cluster)
    files = {"sounds": sounds, "scenes": scenes, "tagger": tagger, "network": network, "replacing": output}
    save(train_model(paths or (), tables or (), unlabelled_weight, workers, progress, **files), output)
    print(f"Wrote {output}")
    progress.finish()
