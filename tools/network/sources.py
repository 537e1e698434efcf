"""What places are mixed from: recordings and invented sounds, each at a random pitch and colour."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from scipy import ndimage, signal

from soundpost.arrays import Flags, Floats
from soundpost.features.layout import RATE
from tools.network import invented
from tools.network.invented import Rng, log_uniform, pick

TICK = RATE // 20
_POLES = -2 * np.pi * np.array([20.6, 20.6, 107.7, 737.9])
_A_WEIGHTING = signal.zpk2sos(*signal.bilinear_zpk(np.zeros(4), _POLES, 1.25, RATE)).astype(np.float32)
_LASTING_S = 5.5
"""A recording of a sound that is longer than this can be a lasting event."""
_KINDS = 60
_INVENTED_EVENTS = [
    *2 * [invented.call, invented.impact, invented.thud],
    *[invented.burst, invented.talk, invented.jingle, invented.typing, invented.rustle],
]

Group = list[Path]
"""Files that sound alike."""


@dataclass(frozen=True)
class Corpus:
    """A group that is listed several times is drawn more often."""

    ambiences: list[Group]
    short: list[Group]
    lasting: list[Group]

    @classmethod
    def read(cls, folder: Path, without: Collection[str]) -> "Corpus":
        def classes(*patterns: str) -> list[Group]:
            found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
            return [sorted(path.iterdir()) for path in found if path.name not in without]

        def esc10(*names: str) -> list[Group]:
            return classes(*(f"esc10/{name}" for name in names))

        def singles(name: str) -> list[Group]:
            return [[path] for path in sorted((folder / name).glob("*.ogg")) if path.stem not in without]

        sounds = classes("learn/sounds/*")
        long = [[path] for group in sounds for path in group if soundfile.info(path).duration > _LASTING_S]
        others = singles("layers") + singles("learn/ambiences")
        return cls(
            6 * singles("backgrounds") + others + 6 * classes("forest-day") + esc10("rain", "waves", "fire", "clock"),
            7 * esc10("dog", "sneeze", "baby", "rooster")
            + esc10("clock", "fire", "chainsaw")
            + [group for group in sounds for _ in range(round(len(group) ** 0.5))],
            20 * esc10("chainsaw", "helicopter") + 6 * esc10("baby", "rain", "waves", "clock") + 2 * long + others[::2],
        )


@cache
def load(path: Path) -> Floats:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono = soxr.resample(samples.mean(axis=1), rate, RATE)
    audible = np.flatnonzero(np.abs(mono) > 1e-3 * np.abs(mono).max())
    kept: Floats = mono[audible[0] : audible[-1] + 1]
    return kept


def excerpt(sound: Floats, seconds: float, rng: Rng) -> Floats:
    length = int(seconds * RATE)
    return sound[rng.integers(max(len(sound) - length, 0) + 1) :][:length]


def weighted_power(sound: Floats) -> Floats:
    # The faint hiss keeps the filter from decaying into denormals, which are slow.
    power: Floats = signal.sosfilt(_A_WEIGHTING, sound + np.resize(np.float32([1e-9, -1e-9] * 500), len(sound))) ** 2
    return power


def at_unit_level(sound: Floats) -> Floats:
    scaled: Floats = (sound / np.sqrt(weighted_power(sound).mean())).astype(np.float32)
    return scaled


def faster(sound: Floats, octaves: float) -> Floats:
    played: Floats = soxr.resample(sound.astype(np.float32), RATE * 2**octaves, RATE, quality="LQ")
    return played


def disguise(rng: Rng) -> Callable[[Floats], Floats]:
    """Another speed and pitch, and another equaliser."""
    octaves, colour = rng.uniform(-0.6, 0.6) * (rng.random() < 0.7), invented.colour(rng, rng.uniform(0, 6))
    return lambda sound: invented.filtered(faster(sound, octaves) if octaves else sound, colour)


def ambience(corpus: Corpus, seconds: float, rng: Rng) -> Floats:
    """At unit level. A short recording gives fewer seconds."""
    if rng.random() < 0.14:
        return at_unit_level(pick([invented.ambience, invented.crowd], rng)(seconds, rng))
    group = pick(corpus.ambiences, rng)
    first = rng.integers(len(group))
    sound = np.concatenate([load(path) for path in group[first : first + (5 if len(group) > 50 else 1)]])
    return at_unit_level(disguise(rng)(excerpt(sound, seconds, rng))[:: -1 if rng.random() < 0.1 else 1])


class Sound(NamedTuple):
    """At unit level while it sounds."""

    samples: Floats
    power: Floats
    """A-weighted, in each TICK."""
    sounding: Flags

    @classmethod
    def of(cls, samples: Floats) -> "Sound":
        samples = np.pad(samples, (0, -len(samples) % TICK)).astype(np.float32)
        power = weighted_power(samples).reshape(-1, TICK).mean(axis=1)
        loud = power > power.max() / 100
        sounding = ndimage.binary_closing(np.pad(loud, 9), np.ones(9))[9:-9]
        gate = ndimage.uniform_filter1d(ndimage.binary_dilation(sounding).repeat(TICK).astype(np.float32), TICK)
        first, last = np.flatnonzero(sounding)[[0, -1]]
        ticks, mean = slice(max(first - 1, 0), last + 2), power[loud].mean()
        gated = (samples * gate / np.sqrt(mean)).reshape(-1, TICK)
        return cls(gated[ticks].ravel(), power[ticks] / mean, sounding[ticks])


def _short_kind(corpus: Corpus, rng: Rng) -> list[Sound]:
    """Eight sounds of one kind: single ones, or runs such as footsteps and knocking."""
    runs = rng.random() < 0.3
    if rng.random() < 0.68:
        group, disguised = pick(corpus.short, rng), disguise(rng)
        sounds = [disguised(excerpt(load(pick(group, rng)), rng.uniform(2, 6), rng)) for _ in range(8)]
    else:
        make = pick(_INVENTED_EVENTS, rng)
        sounds = [make(rng) for _ in range(3)]
        sounds = [faster(sounds[n % 3], rng.normal(0, 0.15)) for n in range(8)]
    sounds = [invented.repeated(s, rng.uniform(0.3, 4), rng) if runs and len(s) < RATE else s for s in sounds]
    room = invented.room(rng) if rng.random() < 0.3 else None
    return [Sound.of(sound if room is None else signal.fftconvolve(sound, room)) for sound in sounds]


def _lasting_kind(corpus: Corpus, rng: Rng) -> list[Floats]:
    if rng.random() < 0.35:
        return [at_unit_level(invented.sustained(rng))]
    group, disguised = pick(corpus.lasting, rng), disguise(rng)
    kind = []
    for _ in range(min(len(group), 3)):
        sound = disguised(excerpt(load(pick(group, rng)), rng.uniform(4, 20), rng))
        quarters = np.resize(sound, (max(len(sound) * 4 // RATE, 8), RATE // 4))
        power = weighted_power(quarters.ravel()).reshape(quarters.shape).mean(axis=1)
        kept = quarters[power > np.quantile(power, 0.8) / 15]  # A pause would be labelled though nothing sounds.
        kind.append(at_unit_level(np.resize(kept, max(kept.size, 2 * RATE))))
    return kind


class Kinds:
    """Kinds of event. Making one costs more than mixing it, so each serves the next few dozen places."""

    def __init__(self, corpus: Corpus, rng: Rng) -> None:
        self._corpus = corpus
        self.short: deque[list[Sound]] = deque(maxlen=_KINDS)
        self.lasting: deque[list[Floats]] = deque(maxlen=_KINDS)
        for _ in range(_KINDS // 3):
            self.renew(rng)

    def renew(self, rng: Rng) -> None:
        self.short.extend(_short_kind(self._corpus, rng) for _ in range(2))
        self.lasting.append(_lasting_kind(self._corpus, rng))


def activity(kinds: Kinds, rng: Rng) -> list[list[Floats]]:
    """What the people in one room do all day, heard through that room: talk, typing, steps, doors and paper."""
    makers = [invented.talk, invented.talk, invented.typing, invented.rustle, invented.impact, invented.thud]
    families = []
    for _ in range(rng.integers(3, 8)):
        if rng.random() < 0.5:
            make = pick(makers, rng)
            family = [at_unit_level(make(rng)) for _ in range(8)]
        else:
            family = [sound.samples[: 3 * RATE] for sound in pick(kinds.short, rng)]
        room = invented.room(rng) * np.float32(log_uniform(rng, 0.4, 1))
        families.append([signal.fftconvolve(sound, room) for sound in family])
    return families
