"""Plays a clip as a sensor might hear it: near or far, loud or faint, over some background."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
import soxr
from scipy import fft, ndimage

from soundpost.arrays import Floats, Samples
from soundpost.background.profile import profile_of, spectrum
from soundpost.detection.events import SUMMARY_ROWS
from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.features.layout import RATE
from soundpost.sounds.examples import Summary

Rng = np.random.Generator

LONGEST_S: Final = 6
"""Of a longer clip, each playing takes another part."""
OVER_BACKGROUND_DB: Final = (1.0, 7.0, 28.0)
"""The least, commonest and greatest A-weighted level of the sound over its background."""
_TICK = RATE // 20
_BED_S = 12
_BED_DBFS = -62.0, -42.0
"""A tagger's scores depend on the level, so they are heard at several."""
_EQUALISER_HZ = np.geomspace(30, RATE / 2, 12)


class Heard(NamedTuple):
    event: Summary
    samples: Samples
    """From its first second to its last."""

    def begun(self, seconds: int) -> "Heard":
        """As it is that long after its start."""
        return Heard(self.event._replace(rows=self.event.rows[:seconds]), self.samples[: seconds * RATE])


class Bed(NamedTuple):
    """A background to play clips over."""

    audio: Floats
    level: float
    """Its A-weighted RMS."""
    spectrum_db: Floats

    @classmethod
    def of(cls, audio: Floats, rng: Rng) -> "Bed":
        """This background at a random level."""
        audio, level = np.resize(audio, max(len(audio), _BED_S * RATE)), 10 ** (rng.uniform(*_BED_DBFS) / 20)
        audio = audio * np.float32(level / np.sqrt(np.median(_tick_power(audio)) + 1e-3 * audio.var()))
        return cls(audio, level, spectrum(profile_of(layout.decode(extract(_recorded(audio))))))

    @classmethod
    def invented(cls, rng: Rng) -> "Bed":
        """Coloured noise that sways or patters, as wind, water and traffic do."""
        length = _BED_S * RATE
        slope_db = np.linspace(0, -rng.uniform(10, 60), len(_EQUALISER_HZ))
        steady, gusts = (
            _filtered(rng.standard_normal(length, np.float32), slope_db + _colour(rng, rng.uniform(4, 14)))
            for _ in range(2)
        )
        knots = np.linspace(0, length, int(2 ** rng.uniform(2, 9)))
        sway = np.interp(np.arange(length), knots, rng.uniform(0, 1, len(knots)) ** 3) * rng.uniform(0, 2)
        return cls.of(steady / steady.std() + gusts / gusts.std() * sway.astype(np.float32), rng)


def play(clip: Floats, beds: Sequence[Bed], rng: Rng) -> Heard:
    """The event that the clip makes, at a random distance, pitch and level. The clip must not be silent."""
    sound = soxr.resample(excerpt(clip, rng), RATE * 2 ** rng.normal(0, 0.12), RATE, "LQ")
    sound = _travelled(np.pad(sound, (int(rng.integers(RATE)), RATE // 2)), rng)
    sound = np.pad(sound, (0, -len(sound) % RATE))
    power = _tick_power(sound)
    gain = 10 ** (rng.triangular(*OVER_BACKGROUND_DB) / 10) / power[power > power.max() / 30].mean()
    by_second = gain * power.reshape(-1, RATE // _TICK).mean(axis=1)
    # The seconds that a detector would notice, and that the clip's own background does not fill.
    seconds = np.flatnonzero(by_second >= min(max(by_second.max() / 30, 0.3), by_second.max()))
    bed = beds[int(rng.integers(len(beds)))]
    under = bed.audio[rng.integers(len(bed.audio) - len(sound)) :][: len(sound)]
    samples = _recorded(under + sound * np.float32(bed.level * np.sqrt(gain)))
    event = Summary(extract(samples)[seconds[:SUMMARY_ROWS]], bed.spectrum_db)
    return Heard(event, samples[seconds[0] * RATE : (seconds[-1] + 1) * RATE])


def isolated(clip: Floats) -> Floats:
    """Finds the sound within a clip: a steady background, well under it, is cut from its ends and muted between.

    A clip with no such background is all sound.
    """
    clip = np.pad(clip, (0, -len(clip) % _TICK))
    power = ndimage.uniform_filter1d(_tick_power(clip), 3)
    quiet, usual = np.quantile(power, [0.1, 0.4])
    floor = usual if usual < 3 * quiet and power.max() > 10 * usual else 0
    sounding = ndimage.binary_dilation(power > max(3 * floor, power.max() / 1e4), iterations=4)
    gate = ndimage.uniform_filter1d(sounding.repeat(_TICK).astype(np.float32), _TICK)
    ticks = np.flatnonzero(sounding)
    kept: Floats = (clip * gate)[ticks[0] * _TICK : (ticks[-1] + 1) * _TICK]
    return kept


def excerpt(clip: Floats, rng: Rng) -> Floats:
    """A stretch around a moment that is drawn by its loudness."""
    if len(clip) <= LONGEST_S * RATE:
        return clip
    power = clip[: len(clip) // _TICK * _TICK].reshape(-1, _TICK).var(axis=1, dtype=np.float64)
    odds = np.where(power > power.max() / 30, power, 0)
    moment = int(rng.choice(len(odds), p=odds / odds.sum())) * _TICK
    return clip[max(moment - RATE * LONGEST_S // 2, 0) :][: LONGEST_S * RATE]


def _travelled(sound: Floats, rng: Rng) -> Floats:
    """Air and foliage take the treble, and walls and trees add a tail."""
    gains_db = _colour(rng, 3)
    if rng.random() < 0.45:
        corner_hz = np.exp(rng.uniform(np.log(900), np.log(5_000)))
        gains_db -= 10 * np.log10(1 + (_EQUALISER_HZ / corner_hz) ** rng.uniform(2, 5))
    response = np.ones(1, np.float32)
    if rng.random() < 0.5:
        decay_s = rng.uniform(0.2, 1.3)
        t = np.arange(int(0.6 * decay_s * RATE)) / RATE
        tail = rng.standard_normal(len(t)) * 10 ** (-3 * t / decay_s)
        response = np.r_[1, tail * rng.uniform(0.3, 2) / np.linalg.norm(tail)].astype(np.float32)
    return _filtered(sound, gains_db, response)


def _colour(rng: Rng, depth_db: float) -> Floats:
    """A random equaliser."""
    points = len(_EQUALISER_HZ)
    return rng.normal(0, depth_db / 2, points) + np.linspace(-1, 1, points) * rng.normal(0, depth_db)


def _filtered(sound: Floats, gains_db: Floats, response: Floats | None = None) -> Floats:
    size = fft.next_fast_len(len(sound) + (0 if response is None else len(response)), real=True)
    gain = np.interp(fft.rfftfreq(size, 1 / RATE), _EQUALISER_HZ, 10 ** (gains_db / 20), left=0).astype(np.float32)
    shaped = fft.rfft(sound, size) * gain
    out: Floats = fft.irfft(shaped if response is None else shaped * fft.rfft(response, size), size)[: len(sound)]
    return out


_A_WEIGHTS = 10 ** (np.interp(fft.rfftfreq(_TICK, 1 / RATE), layout.BAND_CENTRES_HZ, layout.BAND_WEIGHTING_DB) / 10)


def _tick_power(audio: Floats) -> Floats:
    """A-weighted, in each twentieth of a second."""
    ticks = audio[: len(audio) // _TICK * _TICK].reshape(-1, _TICK)
    power: Floats = np.abs(fft.rfft(ticks)[:, 1:]) ** 2 @ _A_WEIGHTS[1:] * (2 / _TICK**2)
    return power


def _recorded(audio: Floats) -> Samples:
    samples: Samples = np.rint(audio * 32_768).clip(-32_768, 32_767).astype(np.int16)
    return samples
