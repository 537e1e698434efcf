"""From a folder with one subfolder of clips for each sound, to taught sounds that any sensor can use."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats
from soundpost.audio.convert import FULL_SCALE
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Source
from soundpost.batch.wording import counted, printable
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.sounds import learning
from soundpost.sounds.classifier import FOLDS
from soundpost.sounds.examples import MOST_EXAMPLES, MOST_SOUNDS, Sound, Sounds, checked_name
from soundpost.tagger.model import TaggerModel
from soundpost_trainer.datasets.labels import name_key
from soundpost_trainer.datasets.scene_lists import by_folder
from soundpost_trainer.training import clip_report
from soundpost_trainer.training.heads import Tagged, train_head
from soundpost_trainer.training.playback import Bed, Rng, excerpt, isolated, play

LEAST_CLIPS: Final = FOLDS
"""Cross-validation needs one for each fold."""
MOST_CLIPS: Final = 2 * MOST_EXAMPLES
LONGEST_CLIP_S: Final = 600
OTHER: Final = "other"
_BACKGROUNDS = frozenset({"background", "backgrounds", "background noise", "noise", "ambient", "ambience"})
_NO_NAME = _BACKGROUNDS | {OTHER, "others", "silence", "negative", "negatives", "nocall", "none", "unknown"}
"""BirdNET-Analyzer's and Teachable Machine's names for what is no sound to teach, and their like."""
_INVENTED_BEDS, _OWN_BEDS = 48, 16


class _Played(NamedTuple):
    """One playing of a clip."""

    clip: Source
    ended: Tagged
    begun: Tagged


def train_clips(folder: Path, tagger: Path | None, progress: Progress) -> Sounds:
    """Prints how well each sound is told from the others."""
    clips, backgrounds = _find_clips(folder, progress)
    model, rng = TaggerModel(tagger) if tagger else None, np.random.default_rng(0)
    with progress.over(sum(map(len, clips.values()))):
        beds = [Bed.invented(rng) for _ in range(_INVENTED_BEDS)] + list(_beds(backgrounds, rng))
        played = {name: list(_play_all(sources, beds, model, rng, progress)) for name, sources in clips.items()}
    played = {name: some for name, some in played.items() if some or name != OTHER}
    _check_counts(folder, {name: len({one.clip for one in some}) for name, some in played.items()}, "usable clip")
    taught = [
        Sound.of(
            None if name == OTHER else name, [one.ended[0] for one in some], negative=name == OTHER, shared_as=name
        )
        for name, some in played.items()
    ]
    sources, ended, begun = zip(*(one for some in played.values() for one in some), strict=True)
    with progress.busy("Fitting and cross-validating"):
        classifier, held_out = learning.train(taught)
        trials, heads = {"With no tagger": (classifier, held_out)}, []
        if tagger and model:
            head, held_out = train_head(taught, ended, begun, model, tagger.name)
            trials[f"With {tagger.name}"] = head.classifier, held_out
            heads.append(head)
    progress.results(clip_report.lines(taught, [source.name for source in sources], trials))
    return Sounds(tuple(taught), classifier, tuple(heads))


def _find_clips(folder: Path, progress: Progress) -> tuple[dict[str, list[Source]], list[Source]]:
    """Each sound's clips, and those of OTHER's that are backgrounds."""
    if not folder.is_dir():
        raise SoundpostError(f"{folder} is not a folder. --sounds takes one with a subfolder of clips for each sound")
    clips: dict[str, list[Source]] = {}
    spellings: dict[str, str] = {}
    backgrounds = []
    for source, name, _ in by_folder(folder, progress):
        key = " ".join(name_key(name).replace("_", " ").split())
        is_other = key in _NO_NAME or name.startswith("-")  # BirdNET-Analyzer's "-dog" holds what is no dog.
        clips.setdefault(OTHER if is_other else spellings.setdefault(key, checked_name(name)), []).append(source)
        backgrounds += [source] * (key in _BACKGROUNDS)
    if not spellings:
        raise SoundpostError(f"{folder} has no sound to teach. Put each one's clips in a subfolder, such as chainsaw/")
    if len(clips) > MOST_SOUNDS:
        raise SoundpostError(f"{folder} has {len(clips):,} sounds, and a model holds at most {MOST_SOUNDS}")
    _check_counts(folder, {name: len(sources) for name, sources in clips.items()}, "clip")
    for name, sources in clips.items():
        if len(sources) > MOST_CLIPS:
            progress.warn(f"{printable(name)}: an even sample of {MOST_CLIPS} of its {len(sources):,} clips is used")
    return {name: _sample(sources, MOST_CLIPS) for name, sources in clips.items()}, _sample(backgrounds, _OWN_BEDS)


def _sample(sources: Sequence[Source], most: int) -> list[Source]:
    return [sources[n] for n in np.linspace(0, len(sources) - 1, min(len(sources), most)).astype(int)]


def _check_counts(folder: Path, counts: dict[str, int], noun: str) -> None:
    few = [f"“{name}” has {counted(n, noun)}" for name, n in counts.items() if n < LEAST_CLIPS and name != OTHER]
    if few:
        raise SoundpostError(
            f"{folder}: each sound needs at least {LEAST_CLIPS} clips, and about 20 from different recordings do much "
            f"better. But {', and '.join(few)}"
        )


def _beds(sources: Sequence[Source], rng: Rng) -> Iterator[Bed]:
    for source in sources:
        with suppress(SoundpostError):  # It is reported when it is played.
            if _is_audible(audio := _read(source)[0][: 30 * RATE]):
                yield Bed.of(audio, rng)


def _play_all(
    sources: Sequence[Source], beds: Sequence[Bed], tagger: TaggerModel | None, rng: Rng, progress: Progress
) -> Iterator[_Played]:
    """Each fold gets as many playings, so that the classifier's folds, which are even, never part a clip's."""
    clips = []
    for source in sources:
        try:
            audio, warnings = _read(source)
        except SoundpostError as error:
            progress.error(str(error))
        else:
            if _is_audible(audio):
                # Only excerpts are kept, or many long recordings would fill the memory.
                sound = isolated(audio)
                clips.append((source, [excerpt(sound, rng).copy() for _ in range(MOST_CLIPS // len(sources) + 1)]))
            else:
                warnings.append("it is silent, so it is left out")
            for warning in warnings:
                progress.warn(f"{source.name}: {warning}")
        progress.next_file()
    a_fold = int(np.clip(2 * len(clips), MOST_EXAMPLES, MOST_CLIPS)) // FOLDS
    for fold in np.array_split(np.resize(np.arange(len(clips)), max(len(clips), FOLDS)), FOLDS) if clips else ():
        for source, excerpts in (clips[n] for n in np.sort(np.resize(fold, a_fold))):
            whole = play(excerpts[rng.integers(len(excerpts))], beds, rng)
            views = whole, whole.begun(int(rng.integers(1, 3)))
            yield _Played(source, *((one.event, tagger.best_scores(one.samples) if tagger else {}) for one in views))


def _read(source: Source) -> tuple[Floats, list[str]]:
    blocks, length = [np.zeros(0, np.int16)], 0
    with source.open() as audio:
        for block in audio.samples():
            blocks.append(block.copy())
            if (length := length + len(block)) > LONGEST_CLIP_S * RATE:
                audio.warnings.append(f"only its first {LONGEST_CLIP_S // 60} minutes are used")
                break
    samples = np.concatenate(blocks).astype(np.float32)
    return (samples - samples.mean() if len(samples) else samples) / FULL_SCALE, audio.warnings


def _is_audible(audio: Floats) -> bool:
    return bool(len(audio) and audio.std() >= 1 / FULL_SCALE)
