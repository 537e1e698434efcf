"""Makes what the classifier of taught sounds ships with.

That is the projection of soundpost.sounds.vectors, the vectors of several thousand other sounds, and YAMNet's scores of
the same sounds.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
from tqdm import tqdm, trange

from soundpost.arrays import Floats
from soundpost.features.layout import RATE
from soundpost.pipeline import Pipeline
from soundpost.results import EventEnd
from soundpost.sounds import vectors
from soundpost.sounds.examples import Summary
from soundpost.tagger.model import TaggerModel
from soundpost_trainer.evaluation.synthesis import to_samples
from soundpost_trainer.training.playback import Bed, Heard, excerpt, play
from tools.network import invented, sources
from tools.network.invented import Rng, pick

SOUNDS, DIMENSIONS = 3_000, 32
MOST_A_PLACE = 12
_MIXED_FOLDERS = {"wildlife", "tool", "vehicle", "environment", "ambiences", "backgrounds", "layers"}
"""Each of their files is a kind of its own."""
_INVENTED = [
    *[invented.call, invented.impact, invented.thud, invented.burst, invented.talk, invented.jingle],
    *[invented.call, invented.typing, invented.rustle, *3 * [invented.sustained]],
]


def _sounds(corpus: Path, places: list[Path], rng: Rng) -> Iterator[tuple[Floats, str]]:
    """Each with its family: the sounds that a user would give one name. At another speed, a kind is another family."""
    esc10 = [sorted(folder.iterdir()) for folder in sorted(corpus.glob("esc10/*"))]
    folders = [sorted(folder.iterdir()) for folder in sorted(corpus.glob("learn/sounds/*"))]
    folders = [files for files in folders for _ in range(round(len(files) ** 0.6))]
    folders += 15 * [sorted(corpus.glob("learn/sounds/wildlife/*"))]
    for number in trange(SOUNDS, disable=None):
        if rng.random() < 0.2:
            sound, family = pick(_INVENTED, rng)(rng), str(number)
        else:
            path = pick(pick([esc10, folders, [places]][rng.choice(3, p=[0.35, 0.53, 0.12])], rng), rng)
            octaves = rng.choice([-0.8, -0.5, 0, 0, 0, 0.5, 0.8])
            sound = sources.faster(excerpt(sources.load(path), rng), octaves)
            family = f"{path if path.parent.name in _MIXED_FOLDERS else path.parent} {np.sign(octaves)}"
        repeats = len(sound) < RATE and rng.random() < 0.4
        yield (invented.repeated(sound, rng.uniform(0.5, 4), rng) if repeats else sound).astype(np.float32), family


def _own_events(path: Path, rng: Rng) -> Iterator[Heard]:
    """What the detector finds in a place's recording, played from a random moment on."""
    audio = sources.at_unit_level(sources.disguise(rng)(sources.excerpt(sources.load(path), 90, rng)))
    samples, pipeline = to_samples(np.roll(audio, rng.integers(len(audio))) * np.float32(0.004)), Pipeline()
    for result in pipeline.update(samples) + pipeline.finish():
        if isinstance(result, EventEnd):
            event = Summary(result.rows, result.background_db)
            yield Heard(event, samples[int(result.start) * RATE : int(min(result.end, result.start + 6)) * RATE])


def _projection(playings: Floats) -> tuple[Floats, Floats]:
    """Linear discriminant analysis of (sounds, playings, statistics), with each sound as a class."""
    mean, scale = playings.mean(axis=(0, 1)), playings.std(axis=(0, 1)) + 1e-3
    scaled = (playings - mean) / scale
    within, total = (np.cov(np.concatenate(x).T) for x in (scaled - scaled.mean(axis=1, keepdims=True), scaled))
    directions = scipy.linalg.eigh(total, within + 0.1 * np.eye(len(mean)))[1][:, -DIMENSIONS:]
    return mean, np.ascontiguousarray(directions / scale[:, None], np.float32)


def make(corpus: Path, yamnet: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays of the reference, and those of YAMNet's scores."""
    rng = np.random.default_rng(0)
    places = [path for of in ("backgrounds", "layers", "learn/ambiences") for path in sorted(corpus.glob(f"{of}/*"))]
    real = [Bed.of(sources.excerpt(sources.load(path), 14, rng), rng) for path in places]
    # Users' clips are played over invented beds. If the reference were not, a real background would mean "no name".
    beds = [Bed.invented(rng) for _ in range(100)]
    tagger, statistics = TaggerModel(yamnet), []
    events, ended, families, scores = [], [], [], []

    def keep(heard: Heard, family: str, *, whole: bool) -> None:
        heard = heard if whole else heard.begun(int(rng.integers(1, 3)))
        events.append(heard.event)
        ended.append(whole)
        families.append(family)
        scores.append(tagger.scores(heard.samples).max(axis=0))

    for sound, family in _sounds(corpus, places, rng):
        playings = [play(sound, some, rng) for some in (beds, beds, real, real)]
        statistics.append(vectors.statistics([heard.event for heard in playings])[0])
        keep(playings[0], family, whole=True)
        keep(playings[1], family, whole=False)
    for path in tqdm(places, disable=None):
        for heard in [heard for _ in range(6) for heard in _own_events(path, rng)][:MOST_A_PLACE]:
            for whole in True, False:
                keep(heard, f"{path} 0.0", whole=whole)

    order = rng.permutation(len(events))  # So that any even sample of them is a fair one.
    mean, projection = _projection(np.array(statistics))
    described = vectors.projected(vectors.statistics(events), np.array(ended), (mean, projection))
    numbers = np.unique(families, return_inverse=True)[1].astype(np.int16)
    arrays = {"vectors": described[order].astype(np.float16), "families": numbers[order]}
    in_256ths = np.rint(np.array(scores)[order] * 256).clip(max=255).astype(np.uint8)
    return arrays | {"mean": mean, "projection": projection}, {"scores": in_256ths, "classes": tagger.names}
