"""Writes the training data of soundpost.sounds.embedding: python -m tools.embedding.render CORPUS OUT.npz."""

import argparse
from pathlib import Path

import numpy as np
import soxr
from tqdm import trange

from soundpost.arrays import Floats
from soundpost.background.profile import profile_of, spectrum
from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost_trainer.evaluation.synthesis import to_samples
from tools.network import invented, places
from tools.network.invented import Rng

EXAMPLE_S, CALM_S, EXAMPLES_A_BED = 3, 30, 30
SPEEDS = (-0.9, -0.45, 0, 0, 0, 0.45, 0.9)
"""In octaves. A class at another speed is another kind of sound."""
INVENTED = 700
_TICK = RATE // 20


def _sound(classes: list[list[Path]], rng: Rng) -> tuple[Floats, tuple[int, float, int]]:
    """A sound, with its family, its speed and its source."""
    if rng.random() < 0.25:
        family = source = 1_000 + int(rng.integers(INVENTED))
        sound, speed = (invented.short if family % 3 else invented.sustained)(np.random.default_rng(family)), 0.0
    else:
        family, speed = int(rng.integers(len(classes))), rng.choice(SPEEDS)
        source = int(rng.integers(len(classes[family])))
        sound = places.load(classes[family][source])
    longest = int(EXAMPLE_S * RATE * 2**speed)
    start = rng.integers(max(len(sound) - longest, 1))
    if sound[start : start + longest].std() < sound.std() / 3:
        start = max(int(np.abs(sound).argmax()) - RATE // 2, 0)
    sound = soxr.resample(sound[start : start + longest], RATE * 2 ** (speed + rng.normal(0, 0.08)), RATE, "LQ")
    return invented.filtered(sound, invented.colour(rng, rng.uniform(0, 4))), (family, speed, source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds backgrounds/, layers/, esc10/ and forest-day/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--beds", type=int, default=600)
    args = parser.parse_args()
    corpus, rng = places.Corpus.read(args.corpus, []), np.random.default_rng(0)
    groups = corpus.short + corpus.sustained + corpus.ambiences
    named = {g[0].parent.name if len(g) > 1 else g[0].stem: g for g in groups}
    classes = [g for g in named.values() for _ in range(4 if g[0].parent.parent.name == "esc10" else 1)]
    families = [next(n for n, g in enumerate(named.values()) if g is group) for group in classes]
    rows, sounding, backgrounds, kinds = [], [], [], []
    for _ in trange(args.beds, disable=None):
        audio = np.resize(places.ambience(corpus, rng), (CALM_S + EXAMPLE_S * EXAMPLES_A_BED) * RATE)
        for part in audio[CALM_S * RATE :].reshape(EXAMPLES_A_BED, -1):
            sound, (family, speed, source) = _sound(classes, rng)
            start = rng.integers(max(len(part) - len(sound), 1))
            sound = np.pad(sound, (start, len(part)))[: len(part)]
            power = places.weighted_power(sound).reshape(-1, _TICK).mean(axis=1)
            loud = power > power.max() / 100
            part += sound * np.float32(10 ** (rng.triangular(1, 8, 30) / 20) / np.sqrt(power[loud].mean()))
            covered = loud.reshape(EXAMPLE_S, -1).mean(axis=1)
            sounding.append(covered >= min(0.25, covered.max()))
            kinds.append((families[family] if family < 1_000 else family, speed, source))
        heard = extract(to_samples(audio * np.float32(10 ** (rng.uniform(-70, -50) / 20))))
        rows.append(heard[CALM_S:].reshape(EXAMPLES_A_BED, EXAMPLE_S, -1))
        backgrounds += [spectrum(profile_of(layout.decode(heard[:CALM_S])))] * EXAMPLES_A_BED
    np.savez(
        args.out, rows=np.concatenate(rows), sounding=sounding, backgrounds=backgrounds, kinds=kinds, names=list(named)
    )


if __name__ == "__main__":
    main()
