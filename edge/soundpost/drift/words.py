"""Says in plain terms how a state changed."""

from typing import NamedTuple

import numpy as np

from soundpost.arrays import Floats
from soundpost.background.signature import BEAT, FLOOR, POWER, RECURRING, TONALITY, Norm
from soundpost.drift.durations import Overdue
from soundpost.features.layout import BAND_CENTRES_HZ, BANDS


class Description(NamedTuple):
    words: str
    peak_hz: float | None
    recurring: bool
    """It comes in beats or bursts, with the old sound between them."""


def describe(before: Norm, after: Norm) -> Description:
    """Such as "+9 dB at 4-6 kHz", "-12 dB across the spectrum" or "a sound that keeps coming: +7 dB at 1 kHz"."""
    change, sizes = after.mean - before.mean, before.deviations(after.mean)
    largest = {part.start: np.abs(sizes[part]).max() for part in (FLOOR, POWER)}
    peaks = max(BEAT, RECURRING, key=lambda part: sizes[part].max())
    if sizes[peaks].max() > 2 * largest[FLOOR.start] and change[peaks].max() > 2 * np.abs(change[FLOOR]).max():
        words, peak_hz = _bands(np.maximum(change[peaks], 0), sizes[peaks])
        return Description(f"a sound that keeps coming: {words}", peak_hz, True)
    if np.abs(change[POWER]).max() >= 1.5:
        return Description(*_bands(change[POWER], sizes[POWER]), False)
    tonal = sizes[TONALITY].max() >= np.abs(sizes).max()
    return Description(f"{'a new tone' if tonal else 'another texture'}, at much the same level", None, False)


def describe_late(late: Overdue, name: str | None) -> str:
    state = f'"{name}"' if name else "a state that comes and goes"
    return f"{state} has {'lasted' if late.kind == 'overrun' else 'been away'} for over {_minutes(late.limit_s)}"


def _minutes(seconds: int) -> str:
    return (
        f"{seconds} s"
        if seconds < 180
        else f"{seconds / 60:.0f} min"
        if seconds < 10_800
        else f"{seconds / 3600:.1f} h"
    )


def _bands(change: Floats, sizes: Floats) -> tuple[str, float | None]:
    """The one or two largest changes, and where the first lies. A band counts less the more it usually varies."""
    left = np.abs(change) * np.sqrt(np.abs(sizes) + 1)
    least, phrases, peak_hz = left.max() / 2, list[str](), None
    while len(phrases) < 2 and left.max() >= least > 0:
        peak = int(left.argmax())
        outside = np.r_[-1, np.flatnonzero(change / change[peak] < 0.5), BANDS]
        low, high = outside[outside < peak].max() + 1, outside[outside > peak].min() - 1
        wide = high - low >= 0.8 * BANDS
        if not (phrases or wide):
            peak_hz = float(round(BAND_CENTRES_HZ[peak]))
        where = "across the spectrum" if wide else f"at {span(low, high)}"
        phrases.append(f"{np.median(change[low : high + 1]):+.0f} dB {where}")
        left[max(low - 2, 0) : high + 3] = 0  # Its skirts belong to it, and are no second change.
    return ", ".join(phrases), peak_hz


def span(low: int, high: int) -> str:
    scale, unit = (1000, "kHz") if BAND_CENTRES_HZ[high] >= 1000 else (1, "Hz")
    ends = dict.fromkeys(f"{float(f'{hz:.2g}') / scale:g}" for hz in BAND_CENTRES_HZ[[low, high]])
    return f"{'-'.join(ends)} {unit}"
