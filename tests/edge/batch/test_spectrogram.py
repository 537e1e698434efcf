import numpy as np
import pytest

from soundpost.batch.spectrogram import PeakColumns, Spectrogram


def test_a_strip_keeps_every_peak_in_a_fixed_width():
    rng = np.random.default_rng(0)
    columns = rng.random((1_000, 3), np.float32)
    strip = PeakColumns(3, width=16)
    for block in np.split(columns, np.sort(rng.integers(0, 1_000, 30))):
        strip.update(block)
    assert strip.span == 64
    assert np.array_equal(strip.peaks, np.maximum.reduceat(columns, np.arange(0, 1_000, 64)))


def test_a_tone_shows_at_its_time_frequency_and_level():
    samples = np.full(60 * 16_000, 5_000, np.int16)
    samples[640_000:648_000] += (3_277 * np.sin(2 * np.pi * 2_000 * np.arange(8_000) / 16_000)).astype(np.int16)
    spectrogram = Spectrogram()
    for block in np.array_split(samples, 7):
        spectrogram.update(block)
    levels = spectrogram.levels_dbfs
    column, place = np.unravel_index(levels.argmax(), levels.shape)
    assert 40 <= column * spectrogram.column_s <= 40.5
    assert place / (levels.shape[1] - 1) * 8_000 == 2_000
    assert levels.max() == pytest.approx(-20, abs=0.1)
