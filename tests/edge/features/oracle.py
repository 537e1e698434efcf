"""The features in floating point, from librosa, scipy and the textbook. It shares only `layout` with the product."""

import librosa.filters
import numpy as np
import scipy.fft
import scipy.signal

from soundpost.features import layout
from soundpost.features.layout import BANDS, FFT_SIZE, FRAME, FRAMES, HOP, RATE

HANN = scipy.signal.get_window("hann", FRAME)
MEL = librosa.filters.mel(
    sr=RATE, n_fft=FFT_SIZE, n_mels=BANDS, fmin=layout.LOW_HZ, fmax=layout.HIGH_HZ, htk=True, norm=None, dtype=float
)


def _dictionary():
    n = np.arange(256)
    indices = [(u, scale, frequency) for u in (0, 64, 128, 192) for scale in range(8) for frequency in range(35)]
    atoms = np.array(
        [
            np.exp(-np.pi * (n - u) ** 2 / 4 ** (scale + 1)) * np.cos(np.pi * ((frequency + 1) / 35) ** 2.6 * (n - u))
            for u, scale, frequency in indices
        ]
    )
    atoms[abs(atoms) < 1e-30] = 0  # Denormals are slow.
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True), *np.array(indices).T[1:]


ATOMS, SCALE, FREQUENCY = _dictionary()


def frames(samples):
    """Shape (seconds, FRAMES, FRAME), full scale 1, each less its mean."""
    starts = np.maximum(np.arange(len(samples) // RATE * FRAMES) * HOP - (FRAME - HOP), 0)
    cut = samples[starts[:, None] + np.arange(FRAME)].reshape(-1, FRAMES, FRAME) / 2**15
    return cut - cut.mean(axis=-1, keepdims=True)


def pursue(samples):
    """Shape (seconds, FRAMES, 5). Projects the residual afresh for every atom."""
    residual, chosen = frames(samples)[..., 112:368], []
    for _ in range(5):
        products = residual @ ATOMS.T
        best = abs(products).argmax(axis=-1)
        residual = residual - np.take_along_axis(products, best[..., None], axis=-1) * ATOMS[best]
        chosen.append(best)
    return np.stack(chosen, axis=-1)


def decibels(power):
    return 10 * np.log10(np.maximum(power, 10 ** (layout.SILENCE_DB / 10)))


def a_weighting_db(hz):
    with np.errstate(divide="ignore"):
        return librosa.A_weighting(hz, min_db=None)


def rows(samples):
    """Decoded rows."""
    power = abs(scipy.fft.rfft(frames(samples) * HANN, FFT_SIZE)) ** 2 * 4 / (FFT_SIZE * (HANN**2).sum())
    seconds = len(power)
    tenths = power.reshape(seconds, 10, 4, -1).mean(axis=2)
    levels = decibels(power @ MEL.T)
    mfcc = scipy.fft.dct(levels, norm="ortho")
    atoms = pursue(samples).reshape(seconds, -1)
    ranges = np.split(tenths, layout.TONALITY_BINS, axis=-1)[1:-1]
    hz, density = scipy.signal.periodogram(samples[: seconds * RATE].reshape(-1, RATE) / 2**15, RATE)

    result = np.empty((seconds, layout.WIDTH))
    result[:, layout.MFCC] = mfcc[..., :13].mean(axis=1)
    result[:, layout.MFCC_SPREAD] = mfcc[..., :8].std(axis=1)
    result[:, layout.PURSUIT] = np.transpose(
        [f(i[atoms], axis=1) for i in (FREQUENCY, SCALE) for f in (np.mean, np.std)]
    )
    result[:, layout.FLUX] = abs(np.diff(levels, axis=1)).reshape(seconds, -1, 4, 8).mean(axis=(1, 3))
    result[:, layout.POWER] = decibels(power.mean(axis=1) @ MEL.T)
    result[:, layout.PEAK] = decibels(tenths @ MEL.T).max(axis=1)
    result[:, layout.FLOOR] = decibels(tenths @ MEL.T).min(axis=1)
    result[:, layout.TONALITY] = np.transpose(
        [(decibels(part.mean(axis=-1)) - decibels(part).mean(axis=-1)).mean(axis=1).clip(0) for part in ranges]
    )
    result[:, layout.LEVEL] = decibels(2 * density[:, 1:] @ 10 ** (a_weighting_db(hz[1:]) / 10))
    groups = np.vstack([MEL.reshape(8, 4, -1).sum(axis=1), 10 ** (a_weighting_db(layout.BAND_CENTRES_HZ) / 10) @ MEL])
    pairs = decibels((power[:, 1:] + power[:, :-1]) / 2 @ groups.T)
    result[:, layout.CREST] = (pairs.max(axis=1) - decibels(power.mean(axis=1) @ groups.T)).clip(1 / 128)
    result[:, layout.ONSET] = (pairs[:, 2:] - pairs[:, :-2]).max(axis=1).clip(1 / 128)
    return result
