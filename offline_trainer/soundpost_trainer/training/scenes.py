"""Trains one mixture a scene, and calibrates it on recordings that it has not heard."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Floats, Rows
from soundpost.batch.clips import read_clips
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.batch.wording import counted, printable
from soundpost.errors import SoundpostError
from soundpost.gmm import mixture
from soundpost.protocol.fields import MAX_LABEL
from soundpost.scenes.classifier import judge, tag_features
from soundpost.scenes.mixtures import UNKNOWN, VARIANCE_FLOOR, Examples, Scenes, TagWeights, evenly, segments_of
from soundpost.scenes.vectors import colouring, describe
from soundpost.tagger.model import TaggerModel
from soundpost_trainer.datasets.scene_lists import find_scenes
from soundpost_trainer.training import discriminant

DIMENSIONS: Final = 40
MOST_SCENES: Final = 200
MOST_SEGMENTS: Final = 1500
"""Of each scene, evenly spaced: four hours."""
KEPT_SEGMENTS: Final = 30
LEAST_S: Final = 5
FOLDS: Final = 3
MISSED: Final = 0.05
"""The share of held-out segments that may fit their own scene too badly to be known."""
LEAST_MARGIN: Final = DIMENSIONS / 4
"""Under the log-likelihood of a typical training second. Held-out stretches of the same recording understate how
far a scene varies, so the limit always allows half a unit more variance in each dimension."""
_SHRINKAGE, _TAG_SHRINKAGE = 0.1, 0.6
_NAME = re.compile(rf"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{{1,{MAX_LABEL}}}")
_COLOURING_DB = 6.0
"""In the first cepstral coefficient: a tilt of 3 dB across the spectrum."""

Segments: TypeAlias = dict[str, list[Rows]]
"""Each scene's segments, with those of one recording or place next to each other."""


class _HeldOut(NamedTuple):
    scene: int
    right_by_quiet: bool
    right_by_all: bool
    fit: float


def train_scenes(folder_or_meta: Path, tagger: Path | None, workers: Workers, progress: Progress) -> Scenes:
    """A bad file is reported and left out."""
    model = TaggerModel(tagger) if tagger else None
    entries = sorted(find_scenes(folder_or_meta, progress), key=lambda entry: (entry.scene, entry.place))
    segments: Segments = {entry.scene: [] for entry in entries}
    check_names(list(segments), folder_or_meta)
    tags: dict[str, list[Floats]] = defaultdict(list)
    clips = read_clips([entry.source for entry in entries], workers, progress, tagger=tagger)
    for entry, clip in zip(entries, clips, strict=True):
        segments[entry.scene] += segments_of(clip.rows)
        if len(clip.rows) and clip.tags is not None:
            tags[entry.scene].append(clip.tags)
    for scene, own in segments.items():
        seconds = sum(map(len, own))
        progress.note(f"  {seconds:>9} s  {printable(scene)}")
        if seconds < LEAST_S:
            raise SoundpostError(f"{folder_or_meta}: {scene!r} has {seconds} s of sound, and a scene needs {LEAST_S}")
    with progress.busy(f"Fitting {counted(len(segments), 'scene')}"):
        scenes = fit_scenes(segments)
        return with_tags(scenes, tags, tagger.name, model.sha256) if tagger and model else scenes


def with_tags(scenes: Scenes, tags: dict[str, list[Floats]], name: str, sha256: str) -> Scenes:
    """`tags` are that tagger's scores for each recording of each scene."""
    classes = [tag_features(np.vstack(tags[scene])) for scene in scenes.names]
    return replace(scenes, tags=TagWeights(name, sha256, discriminant.classifier(classes, shrinkage=_TAG_SHRINKAGE)))


def check_names(names: list[str], origin: Path) -> None:
    if not 2 <= len(names) <= MOST_SCENES:
        raise SoundpostError(
            f"{origin} holds {counted(len(names), 'scene')}, and a model takes 2 to {MOST_SCENES}. "
            "Give a folder with one subfolder for each scene, or a data set's meta file"
        )
    if UNKNOWN in map(str.casefold, names):
        raise SoundpostError(f"{origin}: a sensor says {UNKNOWN!r} where no scene fits, so rename that scene")
    if odd := [name for name in names if not _NAME.fullmatch(name)]:
        raise SoundpostError(
            f"{origin}: a scene's name is 1 to {MAX_LABEL} printable characters, unlike {odd[0][:99]!r}"
        )


def fit_scenes(segments: Segments) -> Scenes:
    segments = {name: evenly(own, MOST_SEGMENTS) for name, own in segments.items()}
    scenes = _fit(segments)
    typical = [
        np.median([judge(scenes, rows).fits[n] for rows in examples.segments])
        for n, examples in enumerate(scenes.examples.values())
    ]
    limits = np.array(typical) - LEAST_MARGIN
    if not (held_out := list(_cross_validate(segments))):
        return replace(scenes, least_fits=limits)
    own, by_quiet, by_all, fits = map(np.array, zip(*held_out, strict=True))
    # Quiet seconds are what withstands events, so they decide unless that clearly costs accuracy on clean audio.
    lost, won = (by_all & ~by_quiet).sum(), (by_quiet & ~by_all).sum()
    costly = lost - won > max(0.03 * len(held_out), 2 * np.sqrt(lost + won))
    for n in set(own):
        limits[n] = min(limits[n], np.quantile(fits[own == n], MISSED))
    return replace(scenes, backgrounds=not costly, least_fits=limits)


def _fit(segments: Segments) -> Scenes:
    described = [describe(np.concatenate(own)) for own in segments.values()]
    # A recording of a second's sound and four of silence says as much as any other.
    weights: list[Floats] = [np.concatenate([np.full(len(s), 1 / len(s)) for s in own]) for own in segments.values()]
    projection = discriminant.projection(
        described, weights, unseen=colouring(_COLOURING_DB), dimensions=DIMENSIONS, shrinkage=_SHRINKAGE
    )
    rng = np.random.default_rng(0)
    mixtures = {
        name: mixture.fit(projection.apply(x), _size(len(x)), variance_floor=VARIANCE_FLOOR, rng=rng)
        for name, x in zip(segments, described, strict=True)
    }
    examples = {name: Examples.of(evenly(own, KEPT_SEGMENTS)) for name, own in segments.items()}
    return Scenes(projection, mixtures, examples, backgrounds=True, least_fits=np.zeros(len(mixtures)))


def _size(seconds: int) -> int:
    """One component for minutes of audio, and eight for four hours."""
    return max(round(np.sqrt(seconds) / 15), 1)


def _cross_validate(segments: Segments) -> Iterator[_HeldOut]:
    """Each fold is one unbroken run, so that few recordings lie on both sides."""
    for fold in range(FOLDS):
        spans = {name: (len(own) * fold // FOLDS, len(own) * (fold + 1) // FOLDS) for name, own in segments.items()}
        rest = {name: segments[name][:start] + segments[name][end:] for name, (start, end) in spans.items()}
        if not all(rest.values()):
            continue
        by_quiet = _fit(rest)
        by_all = replace(by_quiet, backgrounds=False)
        for n, (name, (start, end)) in enumerate(spans.items()):
            for rows in segments[name][start:end]:
                likelihoods = by_quiet.log_likelihoods(by_quiet.vectors(rows))
                quiet, every = (judge(scenes, rows, likelihoods) for scenes in (by_quiet, by_all))
                yield _HeldOut(n, quiet.votes.argmax() == n, every.votes.argmax() == n, quiet.fits[n])
