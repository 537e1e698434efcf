"""From folders of recordings and their labels to a whole model."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress, QuietProgress
from soundpost.batch.reading import AnyPath, as_paths
from soundpost.batch.wording import counted, printable
from soundpost.detection.network import read_weights
from soundpost.errors import SoundpostError
from soundpost.model.file import load
from soundpost.model.model import Model, Step
from soundpost.sounds.examples import MOST_NAME_CHARACTERS, MOST_SOUNDS
from soundpost.tagger.yamnet import tagger_path
from soundpost_trainer.datasets.labels import name_key
from soundpost_trainer.datasets.pairing import Pairing
from soundpost_trainer.datasets.recordings import (
    BACKGROUND,
    FOREGROUND,
    UNLABELLED,
    Recording,
    find_recordings,
    read_recordings,
)
from soundpost_trainer.datasets.store import RecordingStore
from soundpost_trainer.training.site import train_site
from soundpost_trainer.training.sounds import added, train_sounds

_KINDS = {"foreground": FOREGROUND, "background": BACKGROUND, "unlabelled": UNLABELLED}


def train(
    recordings: AnyPath | Iterable[AnyPath] = (),
    *,
    labels: AnyPath | Iterable[AnyPath] = (),
    sounds: AnyPath | None = None,
    scenes: AnyPath | None = None,
    tagger: AnyPath | None = None,
    unlabelled_weight: float = 0.5,
    network: AnyPath | None = None,
    jobs: int = 1,
) -> Model:
    """Trains a model, as `soundpost train` does. `soundpost.save_model` writes it.

    `recordings` are files or folders, and `labels` are label files that lie elsewhere. `sounds` is a folder with a
    subfolder of clips for each sound. Labels that cannot be used raise SoundpostError.
    Any other file that cannot be used is left out, with a warning.
    """
    progress = QuietProgress()
    files = {"sounds": sounds, "scenes": scenes, "tagger": tagger, "network": network}
    try:
        given = {key: Path(path) for key, path in files.items() if path is not None}
        paths, tables = as_paths(recordings), as_paths(labels)
    except TypeError:
        raise SoundpostError("`recordings` and `labels` take paths, and the other files one path each") from None
    try:
        model = train_model(paths, tables, unlabelled_weight, Workers(jobs), progress, **given)
    except (SoundpostError, OSError) as error:
        raise SoundpostError("\n".join([*progress.causes, str(error)])) from None
    for cause in progress.causes:
        warnings.warn(cause, stacklevel=2)
    return model


def train_model(
    paths: Sequence[Path],
    tables: Sequence[Path],
    unlabelled_weight: float,
    workers: Workers,
    progress: Progress,
    *,
    sounds: Path | None = None,
    scenes: Path | None = None,
    tagger: Path | None = None,
    network: Path | None = None,
    replacing: Path | None = None,
) -> Model:
    """`replacing` is where it will be saved. Only if nothing is there yet may it go without some of its labels."""
    if not (paths or scenes or sounds):
        raise SoundpostError("nothing to train on. Give a folder of recordings, --sounds or --scenes")
    if tagger and not (scenes or sounds):
        raise SoundpostError("only --sounds and --scenes are trained with a tagger. Add one, or leave out --tagger")
    if tables and not paths:
        raise SoundpostError("--labels is for recordings of a place. Give their folder too, or leave it out")
    model, notes = Model(weights=read_weights(network)) if network else Model(), []
    tagger = tagger and tagger_path(tagger)
    if paths:  # First, since a mistake in the labels is found at once.
        sources, pairing = find_recordings(paths, progress, tables=tables)
        _check_names(pairing)
        if not (sounds or pairing.labels):
            _mention_sounds(paths, [source.path for source in sources], progress)
        _check_losses(pairing, replacing)
        with closing(RecordingStore()) as recordings:
            recordings.extend(read_recordings(sources, pairing, workers, progress))
            _check_losses(pairing, replacing)
            notes.append(f"{_describe(recordings, progress)}; lambda {unlabelled_weight:g}")
            try:
                with progress.busy("Fitting the mixtures"):
                    site = train_site(recordings, unlabelled_weight=unlabelled_weight)
            except SoundpostError as error:
                raise SoundpostError(f"{', '.join(map(str, paths[:3]))}: {error}") from error
            model = replace(model, site=site, sounds=train_sounds(recordings, site))
    if sounds:
        from soundpost_trainer.training.clips import train_clips  # scipy is slow to import.

        taught = train_clips(sounds, tagger, progress)
        model = replace(model, sounds=added(model.sounds, taught))
        notes.append(f"{counted(len(taught.names), 'sound')} from clips")
    if scenes:
        from soundpost_trainer.training.scenes import train_scenes

        if workers.cluster:
            progress.warn("scenes are read on this machine, not on the cluster")
        trained = train_scenes(scenes, tagger, Workers(workers.jobs), progress)
        model = replace(model, scenes=trained)
        notes.insert(0, counted(len(trained.names), "scene"))
        progress.result(f"{notes[0]}: {', '.join(map(printable, trained.names))}")
    return replace(model, lineage=(Step("train", "; ".join(notes)),))


def _mention_sounds(folders: Sequence[Path], files: Sequence[Path], progress: Progress) -> None:
    """Subfolders that are named in words, and not by date or number, may well be sounds."""
    for folder in folders:
        inside = [file.relative_to(folder.absolute()).parts for file in files if folder.absolute() in file.parents]
        names = Counter(parts[0] if len(parts) > 1 else "" for parts in inside)
        worded = [name for name, count in names.items() if name and count > 1 and not re.search(r"\d", name)]
        if 2 * len(worded) > len(names):
            progress.warn(
                f"{folder} is trained on as recordings of one place, which teaches no name. If its subfolders, such as "
                f"{printable(worded[0])}/, hold examples of sounds, use `soundpost train --sounds {folder}`"
            )


def _names(pairing: Pairing) -> Counter[str]:
    labels = (label for files in pairing.labels.values() for labels in files.values() for label in labels)
    return Counter(label.name for label in labels if label.name and not label.is_background)


def _check_names(pairing: Pairing) -> None:
    names, most = _names(pairing), MOST_SOUNDS - 1  # One place is for events with no name.
    if len(names) > most:
        rarest = ", ".join(repr(name[:40]) for name, _ in names.most_common()[:-6:-1])
        raise SoundpostError(
            f"the labels have {len(names):,} names, and a model holds at most {most}. Merge some, or empty the names "
            f"of the rarest, such as {rarest}"
        )
    if long := next((name for name in names if len(name) > MOST_NAME_CHARACTERS), None):
        raise SoundpostError(f"the label {long[:40]!r}... is over {MOST_NAME_CHARACTERS} characters. Shorten it")


def _check_losses(pairing: Pairing, replacing: Path | None) -> None:
    if replacing and not (replacing.exists() and replacing.stat().st_size):
        return
    outcome = f"{replacing} was left as it is" if replacing else "no model was made"
    if pairing.lost:
        raise SoundpostError(f"labels in {min(pairing.lost)} could not be used, so {outcome}")
    if replacing and pairing.passed_over and (gone := _taught(replacing) - set(map(name_key, _names(pairing)))):
        raise SoundpostError(
            f"{min(pairing.passed_over)} gave no labels, and no label is named {min(gone)!r} any more, so "
            f"{outcome}. If that is meant, give -o another name"
        )


def _taught(model: Path) -> set[str]:
    """The names that it has from labels, and not from clips."""
    with suppress(SoundpostError):
        if sounds := load(model).sounds:
            return {name_key(one.name) for one in sounds.taught if one.name and one.kind.alerts and not one.shared_as}
    return set()


def _describe(recordings: Iterable[Recording], progress: Progress) -> str:
    """Prints what the recordings hold, and gives a note of it for the lineage."""
    seconds, names, has_labels = Counter[str](), Counter[str](), []
    for recording in recordings:
        seconds.update({name: np.count_nonzero(recording.kinds == kind) for name, kind in _KINDS.items()})
        names.update(filter(None, recording.names))
        has_labels.append(recording.labels is not None)
    progress.result(f"{counted(len(has_labels), 'recording')}, {sum(has_labels):,} with labels")
    for kind in _KINDS:
        progress.result(f"  {kind} {seconds[kind]:>9} s")
        for name in sorted(names) if kind == "foreground" else ():
            progress.result(f"             {names[name]:>9} s  {printable(name)}")
    return ", ".join(f"{seconds[kind]} s {kind}" for kind in _KINDS)
