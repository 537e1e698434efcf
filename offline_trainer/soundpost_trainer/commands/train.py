"""`soundpost train`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from msgspec.structs import replace

from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.batch.wording import counted, printable
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.model.file import save
from soundpost.model.model import Model, Step
from soundpost.model.site import Site
from soundpost_trainer.commands.recording_options import Output, Tables
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, UNLABELLED, Recording, read_recordings
from soundpost_trainer.training.scenes import train_scenes
from soundpost_trainer.training.site import train_site
from soundpost_trainer.training.sounds import train_sounds

app = new_app()
_KINDS = {"foreground": FOREGROUND, "background": BACKGROUND, "unlabelled": UNLABELLED}


@app.command()
def train(
    output: Output,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[DIR]...", help="Folders or audio files.")] = None,
    scenes: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder with one subfolder a scene, or a data set's meta file.")
    ] = None,
    tagger: Annotated[
        Path | None, typer.Option(metavar="TFLITE", help="A tagger such as YAMNet, to help tell the scenes apart.")
    ] = None,
    unlabelled_weight: Annotated[
        float, options.share_option("--lambda", help="What an unlabelled second weighs beside a labelled one.")
    ] = 0.5,
    tables: Tables = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Train a model on recordings.

    Audio with a label file of the same stem is labelled: its intervals are foreground and the rest is background. If
    the file marks `background` itself, the rest is unlabelled, as is audio with no label file.

    A file that cannot be used is reported and left out, and the exit status is then 1.
    """
    if not (paths or scenes):
        raise SoundpostError("nothing to train on. Give a folder of recordings, --scenes, or both")
    if tagger and not scenes:
        raise SoundpostError("only scenes are trained with a tagger. Add --scenes, or leave out --tagger")
    progress, model, notes = Progress(), Model(), []
    if scenes:
        if cluster:
            progress.warn("scenes are read on this machine, not on the cluster")
        trained = train_scenes(scenes, tagger=tagger, jobs=jobs, progress=progress)
        model = replace(model, scenes=trained)
        notes.append(counted(len(trained.names), "scene"))
        print(f"{notes[-1]}: {', '.join(map(printable, trained.names))}")
    if paths:
        recordings = list(read_recordings(paths, Workers(jobs, cluster), progress, tables=tables or ()))
        site, note = _site(recordings, paths, unlabelled_weight, progress)
        model = replace(model, site=site, sounds=train_sounds(recordings, site))
        notes.append(note)
    save(replace(model, lineage=(Step("train", "; ".join(notes)),)), output)
    print(f"Wrote {output}")
    progress.finish()


def _site(
    recordings: list[Recording], paths: list[Path], unlabelled_weight: float, progress: Progress
) -> tuple[Site, str]:
    """Prints what the recordings hold, and gives a note of it for the lineage."""
    seconds = {name: sum(np.count_nonzero(r.kinds == kind) for r in recordings) for name, kind in _KINDS.items()}
    labelled = sum(recording.labels is not None for recording in recordings)
    print(f"{counted(len(recordings), 'recording')}, {labelled:,} with labels")
    names = Counter(name for recording in recordings for name in recording.names if name)
    for kind, count in seconds.items():
        print(f"  {kind} {count:>9} s", flush=True)
        if kind == "foreground":
            for name in sorted(names):
                print(f"             {names[name]:>9} s  {printable(name)}")
    try:
        with progress.busy("Fitting the mixtures"):
            site = train_site(recordings, unlabelled_weight=unlabelled_weight)
    except SoundpostError as error:
        raise SoundpostError(f"{', '.join(map(str, paths[:3]))}: {error}") from error
    found = ", ".join(f"{count} s {kind}" for kind, count in seconds.items())
    return site, f"{found}; lambda {unlabelled_weight:g}"
