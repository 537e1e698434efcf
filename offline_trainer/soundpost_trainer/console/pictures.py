"""Levels by time and frequency, as small PNGs that the pages stretch."""

import base64
import io
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from soundpost.arrays import Floats, Rows, Samples
from soundpost.batch.spectrogram import Spectrogram
from soundpost.features import layout
from soundpost_trainer.console.charts import Tick, band_ticks
from soundpost_trainer.console.wording import decibels
from soundpost_trainer.fleet.registry import clips
from soundpost_trainer.fleet.registry.database import Registry

_LEVEL_COLOURS: Final = ("#14123a", "#56237e", "#b23a70", "#f3804d", "#fdf3b4")
"""Their lightness rises evenly, so the order shows without colour too."""
_CHANGE_COLOURS: Final = ("#1f5fae", "#8fb8dc", "#ececea", "#f2a76b", "#b3261a")
_SHADES: Final = 63
_LEAST_RANGE_DB: Final = 24
_LEAST_CHANGE_DB: Final = 6


class Picture(NamedTuple):
    source: str
    """A `data:` URL. Time runs to the right and frequency up; where nothing was heard, it is transparent."""
    ticks: list[Tick]
    """In percent from the top."""
    scale: str
    """A `data:` URL of its colours, from `low` to `high`."""
    low: str
    high: str


def levels(levels_db: Floats, *, beside: Sequence[Floats] = ()) -> Picture:
    """`levels_db` has shape (times, bands), and NaN where nothing was heard. Those `beside` it share its scale."""
    low, high = np.nanpercentile(np.concatenate([levels_db, *beside]), (2, 99.8))
    low = min(max(low, high - 70), high - _LEAST_RANGE_DB)
    return _picture(levels_db, round(low), round(high), _LEVEL_COLOURS)


def changes(changes_db: Floats) -> Picture:
    """As `levels`, with no change in the middle of the scale."""
    most = max(round(float(np.nanpercentile(np.abs(changes_db), 99.8))), _LEAST_CHANGE_DB)
    return _picture(changes_db, -most, most, _CHANGE_COLOURS, signed=True)


def of_rows(rows: Rows) -> Picture:
    return levels(layout.decode(rows)[:, layout.POWER])


@lru_cache(maxsize=16)  # A page that is open asks every three seconds.
def of_clip(registry: Registry, clip: clips.SharedClip, beside: clips.SharedClip | None) -> tuple[Picture, float]:
    """With its length in seconds. Two that stand side by side share a scale, or the louder would look no louder."""
    here = (one for one in (clip, beside) if one and one.status == "here")
    samples = [clips.samples_of(clips.read(registry, one.sensor, one.id)) for one in here]
    own, *others = map(_spectrogram, samples)
    return levels(own, beside=others), len(samples[0]) / layout.RATE


def _spectrogram(samples: Samples) -> Floats:
    """Levels on the bands' own scale of frequency, four to a band, so that a hum has room."""
    linear = Spectrogram()
    linear.update(np.pad(samples, (0, max(layout.FFT_SIZE - len(samples), 0))))
    edges_hz = np.interp(np.arange(4 * layout.BANDS) / 4 + 0.5, range(layout.BANDS + 2), layout.BAND_EDGES_HZ)
    firsts = np.round(edges_hz / (layout.RATE / 2) * (linear.levels_dbfs.shape[1] - 1)).astype(int)
    return np.maximum.reduceat(linear.levels_dbfs, firsts, axis=1)


def _picture(values: Floats, low: int, high: int, colours: Sequence[str], *, signed: bool = False) -> Picture:
    stops = np.array([ImageColor.getrgb(colour) for colour in colours])
    places = np.linspace(0, len(colours) - 1, _SHADES)
    palette = np.stack([np.interp(places, range(len(colours)), channel) for channel in stops.T], axis=1)
    shades = 1 + np.round(np.clip((values.T[::-1] - low) / (high - low), 0, 1) * (_SHADES - 1))
    return Picture(
        _png(np.nan_to_num(shades), palette),
        [Tick(100 - at, text) for at, text in band_ticks(padded=True)],
        _png(np.arange(1, _SHADES + 1)[None], palette),
        *(f"{decibels(end, signed)} dB" for end in (low, high)),
    )


def shares(seconds: Floats, colours: Sequence[str], height: int) -> str:
    """Each time's column, divided among the colours. `seconds` has shape (times, colours)."""
    tops, total = seconds.cumsum(axis=1), seconds.sum(axis=1)
    marks = (np.arange(height)[::-1, None] + 0.5) / height * total
    shades = np.where(total > 0, 1 + (marks[..., None] > tops).sum(axis=2), 0)
    return _png(shades, np.array([ImageColor.getrgb(colour) for colour in colours]))


def _png(shades: NDArray[np.number], palette: NDArray[np.number]) -> str:
    """Shade 0 is transparent, and the others count into the palette from 1."""
    image, data = Image.fromarray(np.ascontiguousarray(shades, np.uint8)), io.BytesIO()
    image.putpalette(bytes(3) + palette.round().astype(np.uint8).tobytes())
    image.save(data, "png", transparency=0, compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
