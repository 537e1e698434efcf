"""How well the score that KD3 watches tells a machine's faulty clips from its normal ones, as DCASE reckons it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from statistics import fmean, harmonic_mean
from typing import Final, NamedTuple

from sklearn.metrics import roc_auc_score

from soundpost.background.norm import in_db
from soundpost.background.states import surprise
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.batch.wording import printable
from soundpost.errors import SoundpostError
from soundpost.features.rows import is_silent
from soundpost.model.model import Model
from soundpost.model.site import Site
from soundpost_trainer.datasets.machines import Machine, MachineClip
from soundpost_trainer.datasets.recordings import Recording, whole_files
from soundpost_trainer.datasets.store import RecordingStore
from soundpost_trainer.training.site import train_site

FALSE_POSITIVE_RATE: Final = 0.1
"""The partial AUC covers the curve up to here, and is standardised so that chance is 0.5."""


class MachineScore(NamedTuple):
    machine: str
    trained_on: int
    normal: int
    faulty: int
    auc: float
    pauc: float
    auc_source: float | None
    """That domain's normal clips against every faulty one."""
    auc_target: float | None


def score_machines(
    machines: Sequence[Machine], model: Model | None, workers: Workers, progress: Progress
) -> Iterator[MachineScore]:
    """One that cannot be scored is reported and left out."""
    if model and not model.site:
        raise SoundpostError("the model has no background to judge the clips by. Leave out --model")
    for machine in machines:
        try:
            yield _score(machine, model.site if model else None, workers, progress)
        except SoundpostError as error:
            progress.error(f"{machine.name}: {error}")


def _score(machine: Machine, site: Site | None, workers: Workers, progress: Progress) -> MachineScore:
    training = [clip for clip in machine.clips if clip.for_training and not clip.faulty and not site]
    tested = [clip for clip in machine.clips if not clip.for_training]
    normal = [clip for clip in tested if not clip.faulty]
    if not 0 < len(normal) < len(tested):
        raise SoundpostError("it needs both normal and faulty clips to test on")
    if not (site or training):
        # As MIMII's baseline does: the test has as many normal clips as faulty ones, and the rest are for training.
        training = normal[min(len(tested) - len(normal), (len(normal) + 1) // 2) :]
        tested = sorted(set(tested) - set(training), key=lambda clip: clip.source.path)
        progress.warn(f"{machine.name} has no training clips, so {len(training):,} of its normal ones serve as such")
    if site is None:
        with closing(RecordingStore()) as recordings:
            recordings.extend(recording for _, recording in _read(training, workers, progress))
            site = train_site(recordings)
    heard = _read(tested, workers, progress)
    scores = {clip: surprise(site.states, in_db(recording.blocks)) for clip, recording in heard}

    def auc(domain: str | None = None, up_to: float | None = None) -> float | None:
        clips = [clip for clip in scores if clip.faulty or domain in (None, clip.domain)]
        if len({clip.faulty for clip in clips}) < 2:
            return None
        return float(roc_auc_score([clip.faulty for clip in clips], list(map(scores.get, clips)), max_fpr=up_to))

    whole, partial, faulty = auc(), auc(up_to=FALSE_POSITIVE_RATE), sum(clip.faulty for clip in scores)
    if whole is None or partial is None:
        raise SoundpostError("too few of its test clips could be read")
    counts = len(training), len(scores) - faulty, faulty
    return MachineScore(machine.name, *counts, whole, partial, auc("source"), auc("target"))


def _read(clips: list[MachineClip], workers: Workers, progress: Progress) -> Iterator[tuple[MachineClip, Recording]]:
    """As background throughout, and without digital silence. A clip with nothing else has been warned of."""
    files = whole_files([clip.source for clip in clips], workers, progress)
    for (_, closed, rows), clip in zip(files, clips, strict=True):
        if not closed.error and len(rows := rows[~is_silent(rows)]):
            yield clip, Recording.from_labels(clip.source.path, rows, [])


def official_score(scores: Sequence[MachineScore]) -> float:
    """DCASE's: the harmonic mean of every machine's pAUC and its AUC, which counts for each domain where it has two."""
    domains = [[auc for auc in (one.auc_source, one.auc_target) if auc is not None] or [one.auc] for one in scores]
    return harmonic_mean([*(auc for aucs in domains for auc in aucs), *(one.pauc for one in scores)])


def json_lines(scores: Sequence[MachineScore]) -> Iterator[str]:
    for score in scores:
        yield json.dumps({"type": "machine", **score._asdict()}, allow_nan=False)
    if scores:
        yield json.dumps({"type": "dcase", "machines": len(scores), "score": official_score(scores)})


def table(scores: Sequence[MachineScore]) -> Iterator[str]:
    if not scores:
        return
    width = max(len("harmonic mean"), *(len(printable(score.machine)) for score in scores))
    fields = {"AUC": "auc", "pAUC": "pauc", "source": "auc_source", "target": "auc_target"}
    columns = {heading: [getattr(score, field) for score in scores] for heading, field in fields.items()}
    columns = {heading: column for heading, column in columns.items() if None not in column}

    def row(name: str, *cells: object) -> str:
        return name.ljust(width) + "".join(f"{cell:>9}" for cell in cells)

    yield row("", "trained", "normal", "faulty", *columns)
    for n, score in enumerate(scores):
        yield row(printable(score.machine), *score[1:4], *(f"{column[n]:.1%}" for column in columns.values()))
    if len(scores) > 1:
        yield row("mean", "", "", "", *(f"{fmean(column):.1%}" for column in columns.values()))
        yield row("harmonic mean", "", "", "", *(f"{harmonic_mean(column):.1%}" for column in columns.values()))
    yield f"DCASE's official score: {official_score(scores):.1%}"
