"""`soundpost evaluate`"""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from soundpost.arrays import Features, Flags
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.batch.wording import counted, first_of, printable
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.model.file import load
from soundpost.pipeline import Pipeline
from soundpost.results import EventEnd, Second
from soundpost_trainer.commands.recording_options import Tables
from soundpost_trainer.datasets.machines import find_machines
from soundpost_trainer.datasets.recordings import find_recordings, read_recordings
from soundpost_trainer.evaluation.metrics import Share, SoundTally, Tally

app = new_app()
_BLOCK_S = 600
"""A long recording's results are taken this many seconds at a time, to bound their memory."""


@app.command()
def evaluate(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Labelled audio files, or folders of them.")],
    model: options.Model = None,
    method: options.Method = "default",
    sensitivity: options.Sensitivity = 0.5,
    tables: Tables = None,
    as_json: options.Json = False,
    jobs: options.Jobs = 1,
) -> None:
    """Score a model against labels. Use recordings that it was not trained on.

    Folders of normal and faulty clips, named as in the DCASE challenge, get each machine's AUC instead. Without
    --model, each machine is first learned from its normal training clips.
    """
    loaded = load(model) if model else None
    progress, tally = Progress(), Tally()
    sources, pairing = find_recordings(paths, progress, tables=tables or ())
    if not pairing.labels and (machines := find_machines(sources, progress)):
        from soundpost_trainer.evaluation import machines as scoring  # scikit-learn takes a second to load.

        scores = list(scoring.score_machines(machines, loaded, Workers(jobs), progress))
        progress.results(scoring.json_lines(scores) if as_json else scoring.table(scores))
        progress.finish()
        return
    if bare := {source for source in sources if source.path not in pairing.labels and source.path.exists()}:
        progress.warn(f"{first_of(sorted(source.name for source in bare))}: no labels, so left out")
    sources = [source for source in sources if source not in bare]
    for recording in read_recordings(sources, pairing, Workers(jobs), progress):
        assert recording.features is not None
        pipeline = Pipeline(loaded, method=method, sensitivity=sensitivity)
        tally.update(recording.labels or [], *_verdicts(pipeline, recording.features))
    if not tally.background.total + tally.foreground.seconds.total:
        raise SoundpostError("no labelled audio to score against. Put a label file of the same stem beside a recording")
    print(json.dumps(_summary(tally), allow_nan=False) if as_json else _table(tally))
    progress.finish()


def _verdicts(pipeline: Pipeline, features: Features) -> tuple[Flags, list[tuple[float, float]]]:
    """Whether each second is foreground, and each event's start and end."""
    foreground, events = np.zeros(len(features), bool), []
    for first in range(0, len(features) + _BLOCK_S, _BLOCK_S):
        block = features[first : first + _BLOCK_S]
        for result in pipeline.update_features(block) if len(block) else pipeline.finish():
            if isinstance(result, Second):
                foreground[result.t] = result.foreground
            elif isinstance(result, EventEnd):
                events.append((result.start, result.end))
    return foreground, events


def _summary(tally: Tally) -> dict[str, object]:
    def sound(sound: SoundTally) -> dict[str, object]:
        seconds, events = sound.seconds, sound.events
        return {"seconds": seconds.total, "recall": seconds.ratio, "events": events.total, "events_found": events.right}

    return {
        "type": "evaluation",
        "recordings": tally.recordings,
        "background": {"seconds": tally.background.total, "recall": tally.background.ratio},
        "foreground": sound(tally.foreground),
        "labels": {name: sound(tally.by_name[name]) for name in sorted(tally.by_name)},
        "alerts": tally.alerts,
        "false_alerts": tally.false_alerts,
        "false_alerts_per_hour": tally.false_alerts_per_hour,
    }


def _table(tally: Tally) -> str:
    classes = {"foreground": tally.foreground}
    classes |= {f"  {printable(name)}": tally.by_name[name] for name in sorted(tally.by_name)}
    width = max(map(len, classes))

    def row(name: str, seconds: Share, events: Share | None = None) -> str:
        recall = "-" if seconds.ratio is None else f"{seconds.ratio:.1%}"
        found = f"  {events.right:,} of {events.total:,}" if events else ""
        return f"{name:<{width}} {seconds.total:>9,} {recall:>7}{found}"

    rate = tally.false_alerts_per_hour
    return "\n".join(
        [
            f"{'':<{width}} {'seconds':>9} {'recall':>7}  events found",
            row("background", tally.background),
            *(row(name, sound.seconds, sound.events) for name, sound in classes.items()),
            "",
            f"{counted(tally.alerts, 'alert')} in {counted(tally.recordings, 'recording')}.",
            f"False alerts: {tally.false_alerts:,}"
            + ("." if rate is None else f", or {rate:.1f} an hour of background."),
        ]
    )
