"""Invented sounds, so that the network hears far more kinds than any corpus holds."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from scipy import fft, signal

from soundpost.arrays import Floats
from soundpost.features.layout import RATE

Rng = np.random.Generator
T = TypeVar("T")


def pick(items: Sequence[T], rng: Rng) -> T:
    return items[rng.integers(len(items))]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sway(length: int, step_s: float, rng: Rng) -> Floats:
    """A line through random points between -1 and 1, `step_s` apart."""
    step = max(int(step_s * RATE), 1)
    knots = rng.uniform(-1, 1, length // step + 2).astype(np.float32)
    ramp = np.arange(step, dtype=np.float32) / step
    line: Floats = (knots[:-1, None] + np.diff(knots)[:, None] * ramp).ravel()[:length]
    return line


def colour(rng: Rng, depth_db: float) -> Floats:
    """A random equaliser: decibels at twelve points from 30 Hz to 8 kHz."""
    return rng.normal(0, depth_db / 2, 12) + np.linspace(-1, 1, 12) * rng.normal(0, depth_db)


def filtered(sound: Floats, gains_db: Floats) -> Floats:
    size = fft.next_fast_len(len(sound), real=True)
    hz = np.maximum(fft.rfftfreq(size, 1 / RATE), 1)
    gain = 10 ** (np.interp(np.log(hz), np.linspace(np.log(30), np.log(8000), len(gains_db)), gains_db) / 20)
    out: Floats = fft.irfft(fft.rfft(sound, size) * gain.astype(np.float32), size)[: len(sound)]
    return out


def noise(length: int, rng: Rng, depth_db: float = 10) -> Floats:
    return filtered(rng.standard_normal(length, np.float32), colour(rng, depth_db) - np.linspace(0, 20, 12))


def _band(length: int, rng: Rng) -> Floats:
    gains = -np.abs(np.arange(24) - rng.uniform(9, 23)) * rng.uniform(2, 12)
    return filtered(rng.standard_normal(length, np.float32), gains)


def _voice(pitch_hz: Floats, rng: Rng, most_harmonics: int = 20) -> Floats:
    phase = (2 * np.pi * np.cumsum(pitch_hz / RATE, dtype=np.float64) % (2 * np.pi)).astype(np.float32)
    harmonics = int(np.clip(7600 // pitch_hz.max(), 1, min(rng.choice([1, 3, 8, 20]), most_harmonics)))
    fall = rng.uniform(0, 1.5)
    tone = np.zeros_like(phase)
    for n in range(1, harmonics + 1):
        tone += np.sin(n * phase) * np.float32(rng.uniform(0.2, 1) / n**fall)
    return tone


def _unit(sound: Floats) -> Floats:
    scaled: Floats = sound / (sound.std() + 1e-9)
    return scaled


def call(rng: Rng) -> Floats:
    """A chirp, a cry or a beep."""
    length = int(log_uniform(rng, 0.06, 1.5) * RATE)
    bend = sway(length, log_uniform(rng, 0.03, 0.6), rng) * rng.choice([0, 0.1, 0.4])
    tone = _voice(np.minimum(log_uniform(rng, 150, 6000) * 2**bend, 7500), rng)
    return _unit(tone * np.hanning(length).astype(np.float32) ** rng.uniform(0.05, 1))


def impact(rng: Rng) -> Floats:
    """A knock, a crash or a ring."""
    decay_s = log_uniform(rng, 0.01, 0.35)
    t = np.arange(int((4 * decay_s + 0.02) * RATE), dtype=np.float32) / RATE
    body = _unit(_band(len(t), rng) if rng.random() < 0.5 else noise(len(t), rng))
    for _ in range(rng.choice([0, 0, 2, 5])):
        body += np.sin(2 * np.pi * log_uniform(rng, 150, 7000) * t) * rng.uniform(0.5, 3)
    return _unit(body * np.exp(-t / decay_s))


def burst(rng: Rng) -> Floats:
    """Noise that starts and stops at once, as from a valve. Unlike a passing vehicle, it does not swell."""
    length = int(log_uniform(rng, 0.3, 4) * 20) * RATE // 20
    return noise(length, rng) if rng.random() < 0.7 else rng.standard_normal(length, np.float32)


def repeated(sound: Floats, seconds: float, rng: Rng) -> Floats:
    out = np.zeros(int(seconds * RATE) + len(sound), np.float32)
    period, jitter, at = len(sound) + log_uniform(rng, 0.01, 0.5) * RATE, rng.uniform(0, 0.4), 0.0
    while at < seconds * RATE:
        out[int(at) : int(at) + len(sound)] += sound * rng.uniform(0.6, 1)
        at += period * (1 + rng.uniform(-jitter, jitter))
    return out


def talk(rng: Rng) -> Floats:
    """A phrase: syllables with moving formants, some of which begin with a hiss."""
    pitch_hz, syllables = log_uniform(rng, 90, 260), []
    for _ in range(rng.integers(1, 10)):
        length = int(log_uniform(rng, 0.08, 0.3) * RATE)
        cycles = np.cumsum(pitch_hz * 2 ** (0.25 * sway(length, 0.2, rng)) / RATE)
        hz = fft.rfftfreq(8192, 1 / RATE)
        formants = rng.uniform([300, 900, 2200, 3300], [850, 2300, 3000, 4000])
        tract = (1 / (1 + ((hz[:, None] - formants) / (60 + formants / 25)) ** 2)).sum(axis=1)
        vowel = fft.irfft(fft.rfft(cycles % 1 - 0.5, 8192) * tract)[:length]
        if rng.random() < 0.3:
            hiss = np.diff(rng.standard_normal(int(rng.uniform(0.03, 0.12) * RATE)), 2)
            syllables.append(_unit(hiss) * np.hanning(len(hiss)) * log_uniform(rng, 0.05, 0.4))
        syllables.append(_unit(vowel) * np.hanning(length) ** 0.6 * log_uniform(rng, 0.4, 1.2))
    return _unit(np.concatenate(syllables).astype(np.float32))


def typing(rng: Rng) -> Floats:
    """A few clicks, as of keys or cutlery."""
    out = np.zeros(int(log_uniform(rng, 0.15, 2.5) * RATE), np.float32)
    click = np.exp(-np.arange(1600) / (log_uniform(rng, 0.002, 0.015) * RATE))
    for at in rng.integers(len(out) - len(click), size=1 + rng.poisson(5 * len(out) / RATE)):
        out[at : at + len(click)] += rng.standard_normal(len(click)) * click * log_uniform(rng, 0.3, 1)
    return _unit(filtered(out, colour(rng, 8)))


def jingle(rng: Rng) -> Floats:
    """Keys, coins or shards: small things that ring, and bounce."""
    out = np.zeros(int(log_uniform(rng, 0.25, 1.2) * RATE), np.float32)
    t, pitches_hz = np.arange(2400, dtype=np.float32) / RATE, rng.uniform(log_uniform(rng, 1000, 5000), 7700, 10)
    for late in rng.random(rng.integers(2, 14)) ** 2:
        ring = sum(np.sin(2 * np.pi * hz * t) for hz in rng.choice(pitches_hz, 3)) + rng.standard_normal(len(t))
        at = int(late * (len(out) - len(t)))
        out[at : at + len(t)] += ring * np.exp(-t / log_uniform(rng, 0.005, 0.04) - 2 * late)
    return _unit(out)


def thud(rng: Rng) -> Floats:
    """A step, a knuckle on wood or a door: a few low resonances, and a click."""
    decay_s, lowest_hz = log_uniform(rng, 0.01, 0.08), log_uniform(rng, 60, 400)
    t = np.arange(int(5 * decay_s * RATE), dtype=np.float32) / RATE
    modes = [1, *rng.uniform(1.3, 7, 6)]
    body = sum(np.sin(2 * np.pi * lowest_hz * n * t) * np.exp(-t * np.sqrt(n) / decay_s) / n for n in modes)
    return _unit(body + _unit(noise(len(t), rng)) * np.exp(-3 * t / decay_s) * log_uniform(rng, 0.05, 0.8))


def rustle(rng: Rng) -> Floats:
    """Paper, clothes or a chair."""
    length = int(log_uniform(rng, 0.2, 2) * RATE)
    swell = 10 ** (sway(length, log_uniform(rng, 0.01, 0.15), rng) * 0.6) * np.hanning(length).astype(np.float32)
    return _unit(filtered(rng.standard_normal(length, np.float32), colour(rng, 6)) * swell)


def room(rng: Rng) -> Floats:
    """The impulse response of anything from an office to a station hall, from near or far."""
    decay_s = log_uniform(rng, 0.2, 2)
    t = np.arange(int(0.7 * decay_s * RATE), dtype=np.float32) / RATE
    tail = filtered(rng.standard_normal(len(t), np.float32), colour(rng, 3) - np.geomspace(0.1, 10, 12))
    tail *= 10 ** (-3 * t / decay_s)
    tail *= log_uniform(rng, 0.25, 4) / np.linalg.norm(tail)
    tail[0] += 1
    response: Floats = tail / np.linalg.norm(tail)
    return response


def sustained(rng: Rng) -> Floats:
    """Ten seconds of a siren, a motor, a rotor, a hiss, a saw, talk or an alarm."""
    length, kind = 10 * RATE, rng.integers(7)
    if kind == 0:
        bend = sway(length, log_uniform(rng, 0.2, 3), rng) * rng.choice([0, 0.1, 0.5])
        return _unit(_voice(log_uniform(rng, 300, 3500) * 2**bend, rng))
    if kind == 1:
        bend = sway(length, rng.uniform(0.5, 4), rng) * rng.choice([0, 0.03, 0.3])
        tone = filtered(_voice(log_uniform(rng, 50, 350) * 2**bend, rng), colour(rng, 10))
        return _unit(_unit(tone) + _unit(noise(length, rng)) * rng.uniform(0, 1.5))
    if kind == 2:
        beat = np.sin(np.pi * log_uniform(rng, 4, 40) * np.arange(length, dtype=np.float32) / RATE) ** 2
        return _unit(noise(length, rng) * (beat ** rng.uniform(1, 5) + rng.uniform(0.1, 0.7)))
    if kind == 3:
        return _unit(_band(length, rng) if rng.random() < 0.6 else noise(length, rng))
    if kind == 4:
        strokes = np.sin(np.pi * log_uniform(rng, 1, 5) * np.arange(length, dtype=np.float32) / RATE) ** 2
        return _unit(sum(noise(length, rng) * 10 ** (0.4 * sway(length, 2, rng)) for _ in range(2)) * (strokes + 0.1))
    if kind == 5:
        return _unit(scattered([talk(rng) for _ in range(8)], length, 0.1, 2, rng))
    return _unit(repeated(call(rng) if rng.random() < 0.6 else impact(rng), 10, rng))


def ambience(seconds: float, rng: Rng) -> Floats:
    """Noise that may sway or gust, perhaps with a hum and a faint patter."""
    length = int(seconds * RATE)
    audio = np.resize(_unit(noise(length // 3, rng)), length)
    if rng.random() < 0.6:
        swell_db = sway(length, log_uniform(rng, 0.5, 6), rng) * rng.uniform(2, 9)
        audio += np.resize(_unit(noise(length // 4, rng)), length) * 10 ** (swell_db / 20) * rng.uniform(0.3, 1.5)
    if rng.random() < 0.4:
        audio += np.resize(sustained(rng), length) * log_uniform(rng, 0.1, 1.5)
    if rng.random() < 0.4:
        voices = [call(rng) if rng.random() < 0.5 else impact(rng) for _ in range(rng.integers(1, 8))]
        audio += scattered(voices, length, log_uniform(rng, 0.3, 2), 3, rng) * log_uniform(rng, 0.05, 0.8)
    return audio


def crowd(seconds: float, rng: Rng) -> Floats:
    """Several people who talk at once in one room, over its ventilation."""
    length, response = int(seconds * RATE), room(rng)
    phrases = [signal.fftconvolve(talk(rng), response) for _ in range(24)]
    voices = np.sum([scattered(phrases, length, 1, 4, rng) for _ in range(rng.integers(2, 12))], axis=0)
    return _unit(voices) + np.resize(_unit(noise(length // 3, rng, depth_db=5)), length) * log_uniform(rng, 0.3, 3)


def songs(rng: Rng) -> list[Floats]:
    """The phrases of a few birds or insects that share a range of pitch."""
    centre_hz, phrases = log_uniform(rng, 1500, 5500), []
    for _ in range(rng.integers(3, 12)):
        length = int(rng.uniform(0.3, 3) * RATE)
        step_s = log_uniform(rng, 0.03, 0.25)
        pitch = np.minimum(centre_hz * 2 ** (rng.normal(0, 0.25) + sway(length, step_s, rng) * 0.4), 7500)
        notes = np.clip(sway(length, step_s, rng) + rng.uniform(0, 0.6), 0, 1) ** 2
        phrases.append(_unit(_voice(pitch, rng, most_harmonics=1) * notes * np.hanning(length) ** 0.3))
    return phrases


def passes(rng: Rng) -> list[Floats]:
    """Vehicles or waves that swell and fade, each a little unlike the others."""
    shared = noise(12 * RATE, rng, depth_db=6)
    lengths = (rng.uniform(0.5, 1, 6) * rng.uniform(3, 12) * RATE).astype(int)
    return [_unit(filtered(shared[:n], colour(rng, 3))) * np.hanning(n).astype(np.float32) ** 2 for n in lengths]


def scattered(sounds: list[Floats], length: int, mean_gap_s: float, spread_db: float, rng: Rng) -> Floats:
    """The sounds in random order, at levels with that standard deviation."""
    out, at = np.zeros(length, np.float32), 0
    while at < length:
        sound = pick(sounds, rng)[: length - at]
        out[at : at + len(sound)] += sound * np.float32(10 ** (spread_db * min(rng.normal(), 2) / 20))
        at += int(len(sound) * rng.uniform(0.3, 0.9) + rng.exponential(mean_gap_s) * RATE) + 1
    return out
