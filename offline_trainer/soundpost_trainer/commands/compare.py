"""`soundpost compare`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.commands.classify import json_line
from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically
from soundpost_trainer.datasets.scene_lists import find_scenes
from soundpost_trainer.evaluation import comparison, streams
from soundpost_trainer.evaluation import comparison_report as report
from soundpost_trainer.training.scenes import check_names

app = new_app()
_FILES = ("table.md", "runs.jsonl", "accuracy.png", "sweep.png")


@app.command()
def compare(
    scenes: Annotated[Path, typer.Argument(help="A folder with one subfolder a scene, or a data set's meta file.")],
    events: Annotated[Path, typer.Argument(help="A folder of event sounds, with one subfolder a kind.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the table and the plots.")],
    clips: Annotated[int, typer.Option(min=10, max=2000, help="Of each scene in a stream. The paper has 1000.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="Another seed mixes other streams.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier comparison.")] = False,
    as_json: options.Json = False,
    jobs: options.Jobs = 1,
) -> None:
    """Compare drift detectors and adaptors on scene streams.

    It mixes the T1, T2 and T3 streams of Id et al. (2020), tunes every method on one set of them, and scores it on
    another.
    """
    progress, workers = Progress(), Workers(jobs)
    entries = find_scenes(scenes, progress)
    names = sorted({entry.scene for entry in entries})
    check_names(names, scenes)
    plan = streams.plan(entries, events, clips=clips, seed=seed)
    _prepare(output, overwrite)
    progress.note(f"Mixing streams of {clips * len(names):,} clips from {len(names)} scenes")
    compared = comparison.compare(streams.render(plan, workers, progress), workers, progress)
    table, lines = report.table(compared), "\n".join(map(json_line, report.records(compared)))
    contents = f"{table}\n".encode(), f"{lines}\n".encode(), report.accuracy_plot(compared), report.sweep_plot(compared)
    progress.result(lines if as_json else table)
    for name, content in zip(_FILES, contents, strict=True):
        write_atomically(output / name, content)
    progress.note(f"Wrote {', '.join(_FILES)} to {output}")
    progress.finish()


def _prepare(folder: Path, overwrite: bool) -> None:
    """Before the work, so that a slip does not lose it."""
    if not overwrite and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise SoundpostError(f"{folder / taken[0]} exists. Give -o another folder, or add --overwrite")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise SoundpostError(f"cannot write to {folder}")
