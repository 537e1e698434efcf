"""The drift scenarios T1, T2 and T3 (Id et al., 2020, section 3), mixed from scenes and event sounds."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.audio.files import find_audio, read_samples
from soundpost.batch.jobs import Workers
from soundpost.batch.progress import Progress
from soundpost.errors import SoundpostError
from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost.scenes.mixtures import SEGMENT_S
from soundpost_trainer.datasets.scene_lists import Entry
from soundpost_trainer.evaluation.synthesis import to_samples
from soundpost_trainer.training.scenes import Segments

SCENARIOS: Final = ("T1", "T2", "T3")
CLEAN_SHARE: Final = 0.2
"""Of a stream, before the events begin: the paper's 3,000 clips of 15,000."""
TRAINING, TUNING, SCORING = range(3)
_EDGES = (0.0, 0.4, 0.65, 1.0)
_SCENE_DBFS, _SCENE_SWAY_DB, _EVENT_DB = -48.0, 6.0, (0.0, 12.0)
_EVENTS_A_CLIP = (2, 4)
_T1_SOUNDS, _T3_SCENES_A_GROUP = 3, 3
_LONGEST_EVENT_S, _LONGEST_READ_S = 5, 3600

Stream: TypeAlias = list[tuple[Rows, str]]
"""Each clip's rows and its scene."""


class Piece(NamedTuple):
    """A recording, or the stretch of it between two shares of its length."""

    path: Path
    start: float = 0.0
    end: float = 1.0


class Recipe(NamedTuple):
    scene: str
    piece: Piece
    events: tuple[Path, ...]
    seed: int
    """For the place in the piece, and the events' timing and gain."""


class Plan(NamedTuple):
    """No stretch of a scene and no event recording is in more than one of the three."""

    training: list[Recipe]
    tuning: dict[str, list[Recipe]]
    scoring: dict[str, list[Recipe]]


class Streams(NamedTuple):
    training: Segments
    tuning: dict[str, Stream]
    scoring: dict[str, Stream]


def plan(entries: list[Entry], events: Path, *, clips: int, seed: int) -> Plan:
    """With `clips` of each scene in a scored stream, half as many in a tuning stream, and three fifths to train on."""
    rng = np.random.default_rng(seed)
    parts = {scene: _parts(list(own)) for scene, own in groupby(entries, lambda entry: entry.scene)}

    def recipe(scene: str, part: int, sounds: list[Path]) -> Recipe:
        pieces = parts[scene][part]
        count = rng.integers(*_EVENTS_A_CLIP, endpoint=True) if sounds else 0
        chosen: list[int] = rng.integers(len(sounds), size=count).tolist() if count else []
        return Recipe(
            scene, pieces[rng.integers(len(pieces))], tuple(sounds[n] for n in chosen), int(rng.integers(2**31))
        )

    def stream(scenario: str, part: int, groups: list[list[Path]], each: int) -> list[Recipe]:
        sounds = dict(zip(parts, deal(scenario, groups, len(parts), rng), strict=True))
        order: list[str] = rng.permutation(list(parts) * each).tolist()
        return [recipe(s, part, sounds[s] if n >= CLEAN_SHARE * len(order) else []) for n, s in enumerate(order)]

    for_tuning, for_scoring = _event_halves(events, len(parts))
    return Plan(
        sorted(recipe(scene, TRAINING, []) for scene in parts for _ in range(clips * 3 // 5)),
        {scenario: stream(scenario, TUNING, for_tuning, clips // 2) for scenario in SCENARIOS},
        {scenario: stream(scenario, SCORING, for_scoring, clips) for scenario in SCENARIOS},
    )


def deal(scenario: str, groups: list[list[Path]], scenes: int, rng: np.random.Generator) -> list[list[Path]]:
    """The sounds of each scene. T1: a few of its own. T2: a group of its own. T3: two groups that others have too."""
    groups = [groups[n] for n in rng.permutation(len(groups))]
    pool = [path for group in groups for path in group]
    if scenario == "T1":
        shuffled = [pool[n] for n in rng.permutation(len(pool))]
        return [shuffled[n::scenes][:_T1_SOUNDS] for n in range(scenes)]
    if scenario == "T2":
        if len(groups) >= scenes:
            return groups[:scenes]
        return [pool[len(pool) * n // scenes : len(pool) * (n + 1) // scenes] for n in range(scenes)]
    shared = groups[: max(2 * scenes // _T3_SCENES_A_GROUP, 2)]
    return [shared[n % len(shared)] + shared[(n + 1) % len(shared)] for n in range(scenes)]


def render(planned: Plan, workers: Workers, progress: Progress) -> Streams:
    """Only the rows are kept, and each recording is read once."""
    by_recording = defaultdict(list)
    for recipes in planned.training, *planned.tuning.values(), *planned.scoring.values():
        for recipe in recipes:
            by_recording[recipe.piece.path].append(recipe)
    rows: dict[Recipe, Rows] = {}
    try:
        with progress.over(len(by_recording)):
            for rendered in workers.chain(_render_recording, list(by_recording.values())):
                rows |= rendered
                progress.next_file()
    finally:
        _event.cache_clear()
    training = {scene: [rows[r] for r in own] for scene, own in groupby(planned.training, lambda r: r.scene)}
    tuning, scoring = (
        {scenario: [(rows[r], r.scene) for r in recipes] for scenario, recipes in streams.items()}
        for streams in (planned.tuning, planned.scoring)
    )
    return Streams(training, tuning, scoring)


def mix(recording: Floats, recipe: Recipe) -> Floats:
    """A piece shorter than the clip is repeated."""
    rng, length = np.random.default_rng(recipe.seed), SEGMENT_S * RATE
    piece = recording[int(len(recording) * recipe.piece.start) : int(np.ceil(len(recording) * recipe.piece.end))]
    start = rng.integers(len(piece) - length + 1 if len(piece) >= length else len(piece))
    level_dbfs = _SCENE_DBFS + rng.uniform(-_SCENE_SWAY_DB, _SCENE_SWAY_DB)
    audio = _at_level(piece.take(np.arange(start, start + length), mode="wrap"), level_dbfs)
    for path in recipe.events:
        sound = _at_level(_event(path), level_dbfs + rng.uniform(*_EVENT_DB))
        at = rng.integers(length - len(sound))
        audio[at : at + len(sound)] += sound
    return audio


def _parts(entries: list[Entry]) -> list[list[Piece]]:
    """Whole places where a scene has three or more, and otherwise a stretch of each recording."""
    places = defaultdict(list)
    for entry in entries:
        places[entry.place or entry.source.path].append(Piece(entry.source.path))
    if len(places) < 3:
        return [[Piece(entry.source.path, *_EDGES[part : part + 2]) for entry in entries] for part in range(3)]
    cuts = [round(edge * len(places)) for edge in _EDGES]
    return [[piece for own in list(places.values())[cuts[n] : cuts[n + 1]] for piece in own] for n in range(3)]


def _event_halves(folder: Path, scenes: int) -> tuple[list[list[Path]], list[list[Path]]]:
    """A subfolder is a group, and a loose file a group of one."""
    if not folder.is_dir():
        raise SoundpostError(f"{folder} is no folder. Give one of event sounds, with a subfolder for each kind")
    files = find_audio([folder.absolute()])
    if len(files) < 2 * scenes:
        raise SoundpostError(
            f"{folder} holds {len(files)} event sounds, and {scenes} scenes need at least {2 * scenes}"
        )
    first: list[list[Path]] = []
    second: list[list[Path]] = []
    for _, members in groupby(files, lambda file: file.relative_to(folder.absolute()).parts[0]):
        group = list(members)
        cut = (len(group) + (sum(map(len, first)) < sum(map(len, second)))) // 2
        first += [group[:cut]] if cut else []
        second += [group[cut:]] if group[cut:] else []
    return first, second


def _render_recording(recipes: list[Recipe]) -> Iterator[dict[Recipe, Rows]]:
    recording = _audible(recipes[0].piece.path, _LONGEST_READ_S)
    yield {recipe: extract(to_samples(mix(recording, recipe))) for recipe in recipes}


@lru_cache(maxsize=512)
def _event(path: Path) -> Floats:
    return _audible(path, 12 * _LONGEST_EVENT_S)[: _LONGEST_EVENT_S * RATE].copy()


def _audible(path: Path, most_s: int) -> Floats:
    """Its beginning, without leading and trailing digital silence."""
    blocks, count = [np.empty(0, np.int16)], 0
    for block in read_samples(path):
        blocks.append(block)
        if (count := count + len(block)) >= most_s * RATE:
            break
    samples = np.concatenate(blocks)
    sounding = (samples > 1) | (samples < -1)
    if not sounding.any():
        raise SoundpostError(f"{path} is silent. Take it out, and run this again")
    return samples[sounding.argmax() : len(samples) - sounding[::-1].argmax()].astype(np.float32)


def _at_level(audio: Floats, level_dbfs: float) -> Floats:
    scaled: Floats = audio * np.float32(10 ** (level_dbfs / 20) / max(float(audio.std()), 1.0))
    return scaled
