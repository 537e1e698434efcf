"""Gives each second a vector, so that sounds of one kind lie close together, whatever their level and background.

Half of a vector comes from a small network, which tools/embedding/ trains to tell kinds of sound apart. The other half
is the sound's plain spectrum and texture, which do as well as the network on kinds that it never heard.

Only the columns of the first feature version are read, so examples that were stored without the later ones still match.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Final, NamedTuple

import numpy as np
import safetensors.numpy

from soundpost.arrays import Floats, Rows
from soundpost.features import layout
from soundpost.sounds.examples import Summary

LAYERS: Final = 3
LEARNED: Final = 24
"""The network's dimensions, which come first and have length 1."""
_PLAIN_WEIGHT = 0.2
TONALITY_RANGES: Final = np.searchsorted(
    layout.TONALITY_BINS[1:-1], layout.BAND_CENTRES_HZ * layout.FFT_SIZE / layout.RATE
)
"""The column of layout.TONALITY that each band lies in."""


class Embedded(NamedTuple):
    vectors: Floats  # (..., seconds, dimensions)
    excess_db: Floats  # (..., seconds): how far each stands over the background, in the mean over the bands


@cache
def shipped_weights() -> dict[str, Floats]:
    return safetensors.numpy.load(files("soundpost.sounds").joinpath("embedding.safetensors").read_bytes())


def describe(rows: Rows, background_db: Floats) -> tuple[Floats, Floats]:
    """The network's inputs, each scaled to about ±1, and the plain half of the vector."""
    x = layout.decode(rows)
    power, floor = x[:, layout.POWER], x[:, layout.FLOOR]
    excess = np.clip(power - background_db, 0, 150)
    # Where the background hides the sound, all that is known is that it lies some way under it.
    own = background_db + 10 * np.log10(np.maximum(10 ** (excess / 10) - 1.3, 0.25))
    own -= own.max(axis=1, keepdims=True)
    crest, depth = x[:, layout.PEAK] - power, np.log1p(np.maximum(power - floor, 0))
    tonality, flux = (np.log(np.maximum(x[:, part], 0.2)) for part in (layout.TONALITY, layout.FLUX))
    # Texture counts where the sound stands out.
    weights = np.maximum(excess, 0.1) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    by_band = (
        crest / 1.5 - 3,
        2 * depth - 4,
        2 * tonality[:, TONALITY_RANGES],
        5 * flux.repeat(8, 1) - 5,
        np.arange(32) / 5 - 3,
    )
    texture = np.column_stack([(weights * part).sum(axis=1) for part in by_band])
    inputs = [
        np.maximum(own, -40) / 15 + 1,
        2 * np.tanh(excess / 6) - 1,
        crest / 3 - 1,
        depth - 1.8,
        np.tanh((floor - background_db) / 8),
        1.5 * tonality,
        3 * flux - 3,
        1.5 * np.log1p(np.abs(x[:, layout.MFCC_SPREAD])) - 2.5,
        (x[:, layout.PURSUIT] - [12, 5, 5, 1]) / [6, 3, 1.5, 0.6],
        texture,
        2 * (weights * np.log1p(excess)).sum(axis=1, keepdims=True) - 4,
    ]
    shape = np.maximum(own, -25)
    plain = np.hstack([(shape - shape.mean(axis=1, keepdims=True)) / 18, texture])
    return np.hstack(inputs, dtype=np.float32), _PLAIN_WEIGHT * plain


def embed_seconds(rows: Rows, background_db: Floats) -> Embedded:
    """(n, WIDTH) over one background (BANDS,), or over one each (n, BANDS)."""
    weights = shipped_weights()
    x, plain = describe(rows, background_db)
    for layer in range(LAYERS):
        x = (np.maximum(x, 0) if layer else x) @ weights[f"{layer}"] + weights[f"{layer}_bias"]
    return Embedded(np.hstack([_unit(x), plain], dtype=np.float32), excess_db(rows, background_db))


def excess_db(rows: Rows, background_db: Floats) -> Floats:
    """The power that each second adds to the background, relative to it, in the mean over the bands."""
    above = 10 ** (np.clip(layout.decode(rows)[:, layout.POWER] - background_db, 0, 150) / 10) - 1
    excess: Floats = 10 * np.log10(above.mean(axis=1) + 0.01)
    return excess


def pool(seconds: Embedded) -> Floats:
    """An event's vector. The more a second stands out, the more it counts."""
    weights = 10 ** (seconds.excess_db[..., None] / 20)
    vector: Floats = (seconds.vectors * weights).sum(axis=-2) / weights.sum(axis=-2)
    vector[..., :LEARNED] = _unit(vector[..., :LEARNED])
    return vector


def embed_events(events: Sequence[Summary]) -> Floats:
    counts = [len(event.rows) for event in events]
    backgrounds = np.repeat([event.background_db for event in events], counts, axis=0)
    seconds = embed_seconds(np.vstack([event.rows for event in events]), backgrounds)
    parts = (np.split(part, np.cumsum(counts)[:-1]) for part in seconds)
    return np.array(list(map(pool, map(Embedded, *parts))))


def distances(a: Floats, b: Floats) -> Floats:
    """Between each of (n, d) and each of (m, d): (n, m)."""
    squares: Floats = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return np.sqrt(np.maximum(squares, 0))


def _unit(x: Floats) -> Floats:
    unit: Floats = x / (np.linalg.norm(x, axis=-1, keepdims=True) + 1e-9)
    return unit
