"""From half a minute of rows to its signature. Each lane holds a column."""

import numpy as np

from soundpost.background import signature as at
from soundpost.background.signature import BEAT_S, LOW_RANK, MIDDLE_RANK, PAUSE_S, TONE_JITTER, WINDOW_S
from soundpost.features import layout
from soundpost.features.layout import BANDS, WIDTH
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import convert, load, scratch, store, zeros

_PARTS = 5
"""Of BANDS columns: four of levels, and then tonality and flux."""
_SECOND = _PARTS * BANDS
_WINDOW_SIZE, _LOWEST_SIZE = WINDOW_S * _SECOND, (MIDDLE_RANK + 1) * BANDS
_FLOOR, _POWER, _BEAT, _RECURRING = at.FLOOR.start, at.POWER.start, at.BEAT.start, at.RECURRING.start
_TONALITY, _FLUX, _TONE = at.TONALITY.start, at.FLUX.start, at.TONE.start
_ROW_FLOOR, _ROW_POWER, _ROW_PEAK = layout.FLOOR.start, layout.POWER.start, layout.PEAK.start
_ROW_TONALITY, _ROW_FLUX = layout.TONALITY.start, layout.FLUX.start
_RANGES, _GROUPS = _FLUX - _TONALITY, _TONE - _FLUX
_STEP = float(layout.STEP[_ROW_POWER])


@kernel
def _write_loudest(rows: Memory, end: int, seconds: int, target: Memory, to: int) -> None:
    loudest = load(rows, end * WIDTH + _ROW_PEAK, BANDS)
    for n in range(end - seconds + 1, end):
        loudest = max(loudest, load(rows, n * WIDTH + _ROW_PEAK, BANDS))
    store(target, to, loudest)


@kernel
def write_tones(signature: Memory, jitter: Memory) -> None:
    for band in range(BANDS):
        around = signature[_FLOOR + max(band - 2, 0)] + signature[_FLOOR + min(band + 2, BANDS - 1)]
        signature[_TONE + band] = signature[_FLOOR + band] - around / 2
    store(jitter, _TONE, load(jitter, _FLOOR, BANDS) * TONE_JITTER)


@kernel
def write_window(rows: Memory, signature: Memory, jitter: Memory) -> None:
    x, lowest = scratch(np.int16, _WINDOW_SIZE), scratch(np.int16, _LOWEST_SIZE)
    for t in range(WINDOW_S):
        row, to = t * WIDTH, t * _SECOND
        store(x, to + _FLOOR, load(rows, row + _ROW_FLOOR, BANDS))
        store(x, to + _POWER, load(rows, row + _ROW_POWER, BANDS))
        # The first seconds have too few before them, and repeat later ones.
        _write_loudest(rows, max(t, BEAT_S - 1), BEAT_S, x, to + _BEAT)
        _write_loudest(rows, t if t >= PAUSE_S - 1 else t + WINDOW_S - PAUSE_S + 1, PAUSE_S, x, to + _RECURRING)
        store(x, to + _TONALITY, zeros(np.int16, BANDS))
        store(x, to + _TONALITY, load(rows, row + _ROW_TONALITY, _RANGES))
        store(x, to + _FLUX, load(rows, row + _ROW_FLUX, _GROUPS))
    for part in range(0, _SECOND, BANDS):
        for rank in range(MIDDLE_RANK + 1):
            store(lowest, rank * BANDS, zeros(np.int16, BANDS) + (2**15 - 1))
        for t in range(WINDOW_S):  # An insertion sort with no branch, which keeps only the lowest.
            new = load(x, t * _SECOND + part, BANDS)
            for rank in range(MIDDLE_RANK + 1):
                old = load(lowest, rank * BANDS, BANDS)
                store(lowest, rank * BANDS, min(old, new))
                new = max(old, new)
        low = convert(load(lowest, LOW_RANK * BANDS, BANDS), np.float32) * _STEP
        store(signature, part, low)
        store(jitter, part, convert(load(lowest, MIDDLE_RANK * BANDS, BANDS), np.float32) * _STEP - low)
    write_tones(signature, jitter)
