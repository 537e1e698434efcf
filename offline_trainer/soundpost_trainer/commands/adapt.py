"""`soundpost adapt`"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from msgspec.structs import replace

from soundpost.batch.progress import Progress
from soundpost.batch.reading import Piece, find_sources, read_rows, tracked
from soundpost.batch.timeline import Settled, Timeline
from soundpost.batch.wording import counted, hms, printable
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.model.file import load, save
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.results import Drift, Evidence
from soundpost_trainer.commands.recording_options import Output

app = new_app()


@app.command()
def adapt(
    model_path: Annotated[Path, typer.Argument(metavar="MODEL")],
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Audio files or folders, in time order.")],
    output: Output,
    jobs: options.Jobs = 1,
) -> None:
    """Merge the drift in recordings into a model.

    The files are heard as one stream. Running this counts as accepting each merge that passes the gate, so listen
    first: a new background may be a fault.
    """
    model = load(model_path)
    if model.site is None:
        raise SoundpostError(f"{model_path} has no background to adapt. Train it on a folder of recordings")
    progress, pipeline, workers = Progress(), Pipeline(model), options.workers_for(files, jobs)
    sources = find_sources(files, progress)
    drifts = merged = heard_s = 0
    where: dict[str, str] = {}  # Of each drift, by its episode. Its evidence may come after later drifts.
    with progress.over(len(sources)):
        pieces = tracked(workers.chain(read_rows, sources), progress)
        for item in Timeline(pipeline, seconds=False).follow(_by_second(pieces)):
            if isinstance(item, Settled):
                item.closed.report(progress)
                heard_s += item.part.seconds
            elif isinstance(item.result, Drift):
                drifts += item.result.kind in ("change", "recurring")  # The others have no sound to merge.
                at = f"{printable(item.part.source.name)}: drift at {hms(item.result.t - item.part.first)}"
                where[item.result.episode] = at
                progress.result(f"{at}: {item.result.change}")
                if accepted := _accept(model, item.result, progress):
                    model, merged = accepted, merged + 1
                    pipeline.switch(model)
            elif isinstance(item.result, Evidence):
                progress.result(f"{where[item.result.episode]}: its evidence is complete")
                if candidate := _merge(model, item.result, progress):
                    model, merged = candidate, merged + 1
                    pipeline.switch(model)
    if progress.errors and not heard_s:
        raise SoundpostError(f"no audio could be read, so {output} was not written")
    save(model, output)
    if merged:
        print(f"Merged {merged} of {counted(drifts, 'drift')}. Wrote {output}")
    else:
        print(f"{'Nothing merged' if drifts else f'No drift in {hms(heard_s)} of audio'}. Wrote {output} unchanged")
    progress.finish()


def _by_second(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """So that the moment of a switch does not depend on how the file was read."""
    for piece in pieces:
        yield from piece[:, None] if isinstance(piece, np.ndarray) else [piece]


def _accept(model: Model, drift: Drift, progress: Progress) -> Model | None:
    """A sound that the model has already gives no evidence, and needs only its standing changed."""
    if not (model.site and (known := next((one for one in model.site.states if one.id == drift.sound), None))):
        return None
    if known.standing == "fault":
        progress.result("  Not merged: the model knows this sound as a fault.")
        return None
    progress.result("  The model had merged this sound unasked. It is normal now.")
    states = tuple(replace(state, standing="normal") if state is known else state for state in model.site.states)
    unreviewed = tuple(sound for sound in model.unreviewed if sound != known.id)
    return replace(model, site=replace(model.site, states=states), unreviewed=unreviewed)


def _merge(model: Model, evidence: Evidence, progress: Progress) -> Model | None:
    from soundpost_trainer.adaptation.merge import merge_evidence  # Importing it doubles the start-up.

    try:
        merge = merge_evidence(model, evidence, standing="normal")
    except SoundpostError as error:
        progress.result(f"  Not merged: {error}")
        return None
    for finding in merge.findings:
        progress.result(f"  {'pass' if finding.passed else 'FAIL'}  {finding.check}: {finding.detail}")
    outcome = "Merged" if merge.passed else "The gate held back the merge of"
    progress.result(f"  {outcome} {len(evidence.rows)} s of evidence.")
    return merge.model if merge.passed else None
