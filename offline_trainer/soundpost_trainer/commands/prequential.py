"""`soundpost prequential`"""

import re
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from soundpost.batch.clips import read_clips
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.batch.wording import counted
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.commands.classify import (
    SceneModel,
    json_line,
    load_scenes,
    scene_line,
    scene_row,
    warn_of_missing_tagger,
)
from soundpost.errors import SoundpostError
from soundpost.scenes.classifier import name_scene
from soundpost.scenes.mixtures import Scenes
from soundpost_trainer.adaptation.scenes import find_scene
from soundpost_trainer.datasets.scene_lists import Entry, read_list
from soundpost_trainer.evaluation.detectors import Adwin, Detector, Hddm, Kd3, Periodic
from soundpost_trainer.evaluation.prequential import Adaptor, Cmgmm, Igmm, Learner, macro_f1

app = new_app()
_DETECTORS: dict[str, Detector] = {"kd3": Kd3(), "adwin": Adwin(), "hddm": Hddm()}
_ADAPTORS: dict[str, Adaptor | None] = {"cmgmm": Cmgmm(), "igmm": Igmm(), "none": None}


@app.command()
def prequential(
    stream: Annotated[Path, typer.Argument(metavar="STREAM.tsv", help="Clips in order: columns `file` and `scene`.")],
    model: SceneModel,
    detector: Annotated[
        str, typer.Option(metavar="kd3|adwin|hddm|every:N", help="When to adapt; every:N is after each N clips.")
    ] = "kd3",
    adaptor: Annotated[Literal["cmgmm", "igmm", "none"], typer.Option(help="How to adapt.")] = "cmgmm",
    as_json: options.Json = False,
    jobs: options.Jobs = 1,
) -> None:
    """Test, then train, on a stream of scenes.

    Each clip is named before its label is read. The model file is not changed. A file that cannot be read is reported
    and passed over, and the exit status is then 1.
    """
    when, scenes, progress = _detector(detector), load_scenes(model), Progress()
    warn_of_missing_tagger(scenes, model, progress)
    entries = read_list(stream)
    spelled = _spellings(entries, scenes, stream, progress)
    learner, truth, said = Learner(scenes, when, _ADAPTORS[adaptor]), [], []
    with closing(read_clips([entry.source for entry in entries], Workers(jobs), progress)) as clips:
        for entry, (closed, rows, _) in zip(entries, clips, strict=True):
            if closed.error:
                continue
            naming, before = name_scene(learner.scenes, rows), learner.adaptations
            said.append(naming.scene)
            truth.append(spelled[entry.scene])
            learner.update(rows, truth[-1])
            adapted = learner.adaptations > before
            if as_json:
                line = scene_line(entry.source.name, naming) | {"label": truth[-1], "adapted": adapted}
                progress.result(json_line(line))
            else:
                wrong = f"  wrong: it is {truth[-1]!r}" * (truth[-1] != naming.scene)
                progress.result(f"{scene_row(scenes, entry.source.name, naming)}{wrong}{'  adapted' * adapted}")
    if truth:
        accuracy = sum(map(str.__eq__, truth, said)) / len(truth)
        (progress.note if as_json else progress.result)(
            f"Accuracy {accuracy:.3f} and F1 {macro_f1(truth, said):.3f} on {counted(len(truth), 'clip')}, "
            f"with {counted(learner.adaptations, 'adaptation')} and {learner.components} components at the end."
        )
    progress.finish()


def _detector(text: str) -> Detector:
    if cycle := re.fullmatch(r"every:([1-9][0-9]{0,8})", text):
        return Periodic(int(cycle[1]))
    if text not in _DETECTORS:
        raise typer.BadParameter("use kd3, adwin, hddm, or every:N with N from 1 up", param_hint="--detector")
    return _DETECTORS[text]


def _spellings(entries: list[Entry], scenes: Scenes, stream: Path, progress: Progress) -> dict[str, str]:
    found = {label: find_scene(scenes, label) for label in sorted({entry.scene for entry in entries})}
    if strange := [label for label, name in found.items() if name is None]:
        problem = f"{stream}: the model has no scene {', '.join(map(repr, strange[:5]))}; it knows {scenes.names}"
        if len(strange) == len(found):
            raise SoundpostError(problem)
        progress.warn(f"{problem}. Those clips count as wrong, and teach nothing")
    return {label: name or label for label, name in found.items()}
