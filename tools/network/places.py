"""Mixes places whose truth is known."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from soundpost.arrays import Floats, Rows
from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from tools.network import invented
from tools.network.invented import Rng, log_uniform, pick
from tools.network.sources import TICK, Corpus, Kinds, Sound, activity, ambience, at_unit_level, faster, weighted_power

SECONDS = 480
_TICKS = RATE // TICK


class Mark(IntEnum):
    """What a second holds."""

    BACKGROUND = 0
    KNOWN = 1
    """A machine of the place, which only a model could tell from an event."""
    EDGE = 2
    """A scrap of an event."""
    LASTING = 3
    SHORT = 4
    LOUDEST = 5
    """The second of a short event that has most of its power."""


class Visit(NamedTuple):
    rows: Rows
    marks: NDArray[np.int8]
    changed: bool = False
    """Whether its background differs from the other visit's."""
    within_s: int = 0
    """If not 0, its background is a series of lasting events, each this long."""


class _Mix:
    """Over a background at unit level."""

    def __init__(self, background: Floats, rng: Rng) -> None:
        self.audio, self.marks, self._rng = background, np.zeros(SECONDS, np.int8), rng

    def add(self, at_s: float, sound: Sound, over_db: float, *, lasting: bool = False) -> float:
        """Returns when it ends. A sound that would meet another, or outlast the mix, is left out."""
        tick = int(at_s * _TICKS)
        end_s = (tick + len(sound.power) + 1) / _TICKS
        if end_s >= SECONDS or (self.marks[int(at_s) : int(end_s) + 1] >= Mark.EDGE).any():
            return end_s
        start = tick * TICK + self._rng.integers(TICK // 2)
        self.audio[start : start + len(sound.samples)] += sound.samples * np.float32(10 ** (over_db / 20))
        seconds = (tick + np.arange(len(sound.power))) // _TICKS
        covered = np.bincount(seconds, sound.sounding, SECONDS) / _TICKS
        self.marks[covered > 0] = Mark.EDGE
        self.marks[covered >= 0.45] = Mark.LASTING if lasting else Mark.SHORT
        if not lasting:
            self.marks[np.bincount(seconds, sound.power).argmax()] = Mark.LOUDEST
        return end_s

    def rows(self, gain_db: float, *, narrow: bool = False) -> Rows:
        audio = self.audio
        if narrow:  # As from a recorder that samples at 8 kHz.
            audio = soxr.resample(soxr.resample(audio, RATE, RATE // 2), RATE // 2, RATE)
        audio *= np.float32(2**15 * 10 ** (gain_db / 20))
        return extract(np.rint(audio.clip(-32767, 32767, out=audio), out=audio).astype(np.int16))


def _shuffled(sources: list[Floats], seconds: float, rng: Rng) -> Floats:
    """Random pieces of the sources, cross-faded."""
    length, fade = int(seconds * RATE), min(RATE // 2, min(map(len, sources)) // 6)
    rise = np.sqrt(np.linspace(0, 1, fade, dtype=np.float32))
    out, at = np.zeros(length + 16 * RATE, np.float32), 0
    while at < length + fade:
        source = pick(sources, rng)
        size = min(int(rng.uniform(4, 15) * RATE), int(len(source) * 0.8))
        piece = source[rng.integers(len(source) - size) :][:size]
        out[at : at + fade] += piece[:fade] * rise
        out[at + fade : at + size] = piece[fade:]
        out[at + size - fade : at + size] *= rise[::-1]
        at += size - fade
    return out[fade : fade + length]


def _lasting(kind: list[Floats], seconds: float, rng: Rng) -> Sound:
    ticks = int(seconds * _TICKS)
    samples = _shuffled([pick(kind, rng)], seconds + 1, rng)[: ticks * TICK]
    fade = np.linspace(0, 1, int(min(log_uniform(rng, 0.05, 2.5), seconds / 3) * RATE), dtype=np.float32)
    samples[: len(fade)] *= fade
    samples[-len(fade) :] *= fade[::-1]
    return Sound(samples, np.ones(ticks), np.ones(ticks, bool))


def _bustle(kinds: Kinds, rng: Rng) -> list[list[Floats]]:
    """The families of a place's own sounds, which come and go all the time. A calm place has none."""
    match rng.choice(["calm", "room", "station", "wood", "road"], p=[0.4, 0.38, 0.1, 0.07, 0.05]):
        case "room":
            return activity(kinds, rng)
        case "station":
            return [*activity(kinds, rng), [at_unit_level(sound) for sound in invented.passes(rng)[:3]]]
        case "wood":
            return [invented.songs(rng)]
        case "road":
            return [invented.passes(rng)]
    return []


def _on_one_visit(families: list[list[Floats]], variants: int, rng: Rng) -> list[Floats]:
    """No two visits have quite the same sounds, and on some a whole family stays away."""
    present = [family for family in families if rng.random() < 0.8] or families
    chosen = [pick(family, rng) for family in present for _ in range(rng.integers(2, 7) * variants)]
    return [faster(sound, rng.normal(0, 0.1)) for sound in chosen]


def _backgrounds(corpus: Corpus, kinds: Kinds, rng: Rng) -> list[Floats]:
    """One place at two times, which share no audio.

    A recording is too short to fill a visit. Some places repeat it exactly, as a machine does. In the others each
    piece has another pitch and the bustle is always new, so that the network cannot count on exact repeats.
    """
    exact, families = rng.random() < 0.6, _bustle(kinds, rng)
    seconds = log_uniform(rng, 24, 150)
    if families and rng.random() < 0.4:
        bed = at_unit_level(invented.noise(int(seconds * RATE), rng, depth_db=5))
    else:
        bed = ambience(corpus, seconds, rng)
        if rng.random() < 0.2:
            other = np.resize(ambience(corpus, seconds, rng), len(bed))
            bed = at_unit_level(bed + other * log_uniform(rng, 0.3, 1.5))
    share = log_uniform(rng, 0.05, 0.9) if families else 0
    bed *= np.float32(np.sqrt(1 - share))
    gap_s, spread_db, busier = log_uniform(rng, 0.15, 7), rng.uniform(2, 7), rng.uniform(-0.7, 0.7)

    def bustle(length: int, power: float) -> Floats | float:
        if not families:
            return 0.0
        audio = invented.scattered(_on_one_visit(families, 1 if exact else 3, rng), length, gap_s, spread_db, rng)
        return audio * np.float32(np.sqrt(power / weighted_power(audio[: 120 * RATE]).mean()))

    backgrounds = []
    halves = np.array_split(bed, 2) if len(bed) > 10 * RATE else [bed] * 2
    for half, power in zip(halves, (share * (1 + busier), share * (1 - busier)), strict=True):
        if exact:
            material = np.resize(half, int(seconds * RATE / 2))
            audio = _shuffled([material + bustle(len(material), power)], SECONDS, rng)
        else:
            audio = _shuffled([half, half[::-1], *(faster(half, x) for x in rng.normal(0, 0.12, 4))], SECONDS, rng)
            audio += bustle(len(audio), power)
        ticks = audio.reshape(-1, TICK)
        sway_db = invented.sway(len(ticks), rng.uniform(60, 200) / TICK, rng) * rng.uniform(0, 4)
        ticks *= 10 ** (sway_db[:, None] / 20)
        backgrounds.append(audio)
    return backgrounds


def two_visits(corpus: Corpus, kinds: Kinds, rng: Rng) -> list[Visit]:
    """So that a model trained on either can judge the other."""
    machine = ambience(corpus, 30, rng) * log_uniform(rng, 0.7, 2.5) if rng.random() < 0.06 else None
    short, lasting = [pick(kinds.short, rng) for _ in range(4)], [pick(kinds.lasting, rng) for _ in range(2)]
    gain_db, narrow = rng.uniform(-68, -36), rng.random() < 0.03
    visits: list[Visit] = []
    for background in _backgrounds(corpus, kinds, rng):
        mix = _Mix(background, rng)
        changed = bool(visits) and machine is None and rng.random() < 0.2
        if changed:
            _change(mix, corpus, rng)
        if machine is not None:
            _cycle(mix, machine, rng)
        own_short = short + [pick(kinds.short, rng) for _ in range(10)]
        if rng.random() < 0.22:
            _add_repeats(mix, pick(own_short, rng), rng)
        _add_events(mix, own_short, lasting + [pick(kinds.lasting, rng) for _ in range(3)], rng)
        visits.append(Visit(mix.rows(gain_db, narrow=narrow), mix.marks, changed))
    return visits


def within_events(corpus: Corpus, kinds: Kinds, rng: Rng) -> Visit:
    """Lasting events from their first second, whose own ups and downs are no events, and other sounds on top."""
    each_s = int(rng.choice([30, 30, 60, 120]))
    audio = _shuffled([ambience(corpus, 20, rng) * log_uniform(rng, 0.1, 0.7)], SECONDS, rng)
    for part in audio.reshape(-1, each_s * RATE):
        if rng.random() < 0.8:
            outer = _lasting(pick(kinds.lasting, rng), each_s + 4, rng).samples
        else:  # A dog that goes on barking.
            sounds = [sound.samples for sound in pick(kinds.short, rng)[: rng.integers(1, 5)]]
            outer = invented.scattered(sounds, len(part), log_uniform(rng, 0.1, 1), 2, rng)
        part += outer[: len(part)]
    mix = _Mix(audio, rng)
    for start in range(0, SECONDS, each_s):
        at = start + 5 + rng.exponential(18)
        while (room_s := start + each_s - at) > 6:
            lasting = rng.random() < 0.25
            sound = pick(pick(kinds.short, rng), rng)
            if lasting:
                sound = _lasting(pick(kinds.lasting, rng), rng.uniform(4, min(room_s - 1, 40)), rng)
            at = mix.add(at, sound, rng.uniform(5, 20), lasting=lasting) + 2 + rng.exponential(25)
    return Visit(mix.rows(rng.uniform(-55, -28)), mix.marks, within_s=each_s)


def _cycle(mix: _Mix, machine: Floats, rng: Rng) -> None:
    """A machine that belongs to the place, and switches on and off. Events stand over it too."""
    at = int(rng.uniform(20, 100))
    while at < SECONDS - 10:
        seconds = min(int(rng.uniform(40, 160)), SECONDS - at)
        mix.audio[at * RATE : (at + seconds) * RATE] += _shuffled([machine], seconds, rng)
        mix.marks[at : at + seconds] = Mark.KNOWN
        at += seconds + int(rng.uniform(40, 160))
    mix.audio /= np.float32(np.sqrt(1 + weighted_power(machine).mean()))


def _change(mix: _Mix, corpus: Corpus, rng: Rng) -> None:
    """A background that the model does not know, which may fall silent again."""
    seconds, gain = SECONDS if rng.random() < 0.7 else int(rng.uniform(30, 300)), log_uniform(rng, 0.7, 2.5)
    mix.audio[: seconds * RATE] += _shuffled([ambience(corpus, 30, rng) * gain], seconds, rng)
    mix.audio /= np.float32(np.sqrt(1 + gain**2))


def _over_db(rng: Rng) -> float:
    """Most are faint, since the loud ones teach little."""
    return rng.uniform(*[(2.5, 9), (9, 16), (16, 34), (-2, 2.5)][rng.choice(4, p=[0.56, 0.32, 0.09, 0.03])])


def _add_events(mix: _Mix, short: list[list[Sound]], lasting: list[list[Floats]], rng: Rng) -> None:
    mean_gap_s, lasting_share = log_uniform(rng, 5, 30), rng.uniform(0.03, 0.2)
    busy_until = rng.uniform(0, 30) if rng.random() < 0.15 else 0  # A short clip may be full of calls.
    callers = short[: rng.integers(1, 4)]
    at = rng.uniform(0, 3) if busy_until else rng.exponential(mean_gap_s)
    while at < SECONDS:
        lasts = at > max(6, busy_until) and rng.random() < lasting_share
        kind = callers if at < busy_until else short
        sound = _lasting(pick(lasting, rng), log_uniform(rng, 6, 80), rng) if lasts else pick(pick(kind, rng), rng)
        at = mix.add(at, sound, _over_db(rng) + 8 * (at < busy_until), lasting=lasts)
        at += 1 + (rng.exponential(1) if at < busy_until else 1 + rng.exponential(mean_gap_s))


def _add_repeats(mix: _Mix, kind: list[Sound], rng: Rng) -> None:
    """A new sound that keeps coming, as of an alarm or a failing part. Each time is an event."""
    sounds = kind[: rng.choice([1, 1, 4])]
    over_db, gap_s, jitter = log_uniform(rng, 6, 32), log_uniform(rng, 4, 35), rng.choice([0, 0, 0.5])
    at = log_uniform(rng, 15, 350)
    while at < SECONDS:
        at = mix.add(at, pick(sounds, rng), over_db + (0.5 + 4 * jitter) * rng.normal())
        at += gap_s * (1 + jitter * rng.random())
