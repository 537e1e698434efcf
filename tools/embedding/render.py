"""Mixes the training data of soundpost.sounds.embedding."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from tqdm import trange

from soundpost.arrays import Flags, Floats, Rows
from soundpost.background.profile import profile_of, spectrum
from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost_trainer.evaluation.synthesis import to_samples
from tools.network import invented, sources
from tools.network.invented import Rng, pick

EXAMPLE_S, CALM_S, EXAMPLES_A_BED = 3, 30, 30
SPEEDS = (-0.9, -0.45, 0, 0, 0, 0.45, 0.9)
"""In octaves. A class at another speed is another kind of sound."""
INVENTED = 700
USED = 0.6
"""Of each background and of each class's source recordings. tests/benchmarks/sounds.py measures on the rest."""


class Mixtures(NamedTuple):
    rows: Rows
    """(examples, EXAMPLE_S, WIDTH)."""
    sounding: Flags
    """Which of those seconds hold the sound."""
    backgrounds_db: Floats
    kinds: Floats
    """Each example's family, speed and source."""


def _read(folder: Path) -> tuple[dict[str, list[Path]], list[list[Path]]]:
    """The files of each kind of sound, and the groups that beds are drawn from."""
    named = {}
    for kind in sorted((folder / "esc10").iterdir()):
        clips = sorted(kind.glob("*.ogg"))
        origins = sorted({clip.stem.rsplit("-", 1)[0] for clip in clips})
        named[kind.name] = [
            clip for clip in clips if clip.stem.rsplit("-", 1)[0] in origins[: int(len(origins) * USED)]
        ]
    backgrounds, layers = ([[path] for path in sorted(folder.glob(f"{of}/*.ogg"))] for of in ("backgrounds", "layers"))
    forest = sorted(folder.glob("forest-day/*.flac"))
    beds = 3 * [*backgrounds, forest] + layers + [named[name] for name in ("rain", "waves", "fire", "clock")]
    return {group[0].stem: group for group in backgrounds + layers} | {"forest-day": forest} | named, beds


def _load(path: Path) -> Floats:
    sound = sources.load(path)
    return sound[: int(len(sound) * {"backgrounds": USED, "layers": 0.5}.get(path.parent.name, 1))]


def _bed(beds: list[list[Path]], seconds: int, rng: Rng) -> Floats:
    invent = rng.random() < 0.15
    sound = invented.ambience(seconds, rng) if invent else sources.disguise(rng)(_load(pick(pick(beds, rng), rng)))
    return np.resize(sources.at_unit_level(sound), seconds * RATE)


def _short(rng: Rng) -> Floats:
    sound = invented.call(rng) if rng.random() < 0.6 else invented.impact(rng)
    return invented.repeated(sound, rng.uniform(0.5, 4), rng) if rng.random() < 0.7 else sound


def _sound(classes: list[list[Path]], rng: Rng) -> tuple[Floats, tuple[int, float, int]]:
    """A sound, with its family, its speed and its source."""
    if rng.random() < 0.25:
        family = source = 1_000 + int(rng.integers(INVENTED))
        sound, speed = (_short if family % 3 else invented.sustained)(np.random.default_rng(family)), 0.0
    else:
        family, speed = int(rng.integers(len(classes))), rng.choice(SPEEDS)
        source = int(rng.integers(len(classes[family])))
        sound = _load(classes[family][source])
    longest = int(EXAMPLE_S * RATE * 2**speed)
    start = rng.integers(max(len(sound) - longest, 1))
    if sound[start : start + longest].std() < sound.std() / 3:
        start = max(int(np.abs(sound).argmax()) - RATE // 2, 0)
    sound = soxr.resample(sound[start : start + longest], RATE * 2 ** (speed + rng.normal(0, 0.08)), RATE, "LQ")
    return invented.filtered(sound, invented.colour(rng, rng.uniform(0, 4))), (family, speed, source)


def render(corpus: Path, backgrounds: int = 600) -> Mixtures:
    (named, beds), rng = _read(corpus), np.random.default_rng(0)
    classes = [g for g in named.values() for _ in range(4 if g[0].parent.parent.name == "esc10" else 1)]
    families = [next(n for n, g in enumerate(named.values()) if g is group) for group in classes]
    rows, sounding, spectra, kinds = [], [], [], []
    for _ in trange(backgrounds, disable=None):
        audio = _bed(beds, CALM_S + EXAMPLE_S * EXAMPLES_A_BED, rng)
        for part in audio[CALM_S * RATE :].reshape(EXAMPLES_A_BED, -1):
            sound, (family, speed, source) = _sound(classes, rng)
            start = rng.integers(max(len(part) - len(sound), 1))
            sound = np.pad(sound, (start, len(part)))[: len(part)]
            power = sources.weighted_power(sound).reshape(-1, sources.TICK).mean(axis=1)
            loud = power > power.max() / 100
            part += sound * np.float32(10 ** (rng.triangular(1, 8, 30) / 20) / np.sqrt(power[loud].mean()))
            covered = loud.reshape(EXAMPLE_S, -1).mean(axis=1)
            sounding.append(covered >= min(0.25, covered.max()))
            kinds.append((families[family] if family < 1_000 else family, speed, source))
        heard = extract(to_samples(audio * np.float32(10 ** (rng.uniform(-70, -50) / 20))))
        rows.append(heard[CALM_S:].reshape(EXAMPLES_A_BED, EXAMPLE_S, -1))
        spectra += [spectrum(profile_of(layout.decode(heard[:CALM_S])))] * EXAMPLES_A_BED
    return Mixtures(np.concatenate(rows), np.array(sounding), np.array(spectra), np.array(kinds))
