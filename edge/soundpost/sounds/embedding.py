"""Gives each second a vector, so that sounds of one kind lie close together, whatever their level and background.

Half of a vector comes from a small network, which tools/embedding/ trains to tell kinds of sound apart. The other half
is the sound's plain spectrum and texture, which do as well as the network on kinds that it never heard.

Only the columns of the first feature version are read, so examples that were stored without the later ones still match.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from soundpost.arrays import Floats, Rows
from soundpost.features import layout
from soundpost.native.library import CompiledFunction, load
from soundpost.native.memory import fill_layer, record
from soundpost.sounds.examples import Summary
from soundpost.sounds.kernels.layout import DIMENSIONS, INPUTS, LEARNED, MODULE, NETWORK, STATISTICS


class Embedded(NamedTuple):
    vectors: Floats  # (..., seconds, dimensions)
    excess_db: Floats  # (..., seconds): how far each stands over the background, in the mean over the bands


@cache
def shipped_weights() -> dict[str, Floats]:
    return safetensors.numpy.load(files("soundpost.sounds").joinpath("embedding.safetensors").read_bytes())


@cache
def _with_network(entry: str) -> CompiledFunction:
    network, weights = record(NETWORK), shipped_weights()
    for number, name in enumerate(NETWORK.names or ()):
        fill_layer(network[name], weights[f"{number}"], weights[f"{number}_bias"])
    return load(MODULE)[entry].bind(network)


def _heard(rows: Rows, background_db: Floats) -> tuple[Rows, int, Floats, int]:
    """As the kernels take them."""
    if rows.shape[1:] != (layout.WIDTH,) or background_db.shape not in ((layout.BANDS,), (len(rows), layout.BANDS)):
        raise ValueError(f"rows of shape {rows.shape} do not go with a background of shape {background_db.shape}")
    step = layout.BANDS if background_db.ndim == 2 else 0
    return np.ascontiguousarray(rows), len(rows), _floats(background_db), step


def _floats(values: Floats) -> Floats:
    return np.ascontiguousarray(values, np.float32)


def describe(rows: Rows, background_db: Floats) -> Floats:
    """The network's inputs."""
    inputs = np.empty((len(rows), INPUTS), np.float32)
    load(MODULE)["write_inputs"](*_heard(rows, background_db), inputs)
    return inputs


def embed_seconds(rows: Rows, background_db: Floats) -> Embedded:
    """(n, WIDTH) over one background (BANDS,), or over one each (n, BANDS)."""
    embedded = Embedded(np.empty((len(rows), DIMENSIONS), np.float32), np.empty(len(rows), np.float32))
    _with_network("embed")(*_heard(rows, background_db), *embedded)
    return embedded


def summarise(rows: Rows, background_db: Floats) -> Floats:
    """An event's STATISTICS, and then the network's part of its vector."""
    summary = np.empty(STATISTICS + LEARNED, np.float32)
    _with_network("summarise")(*_heard(rows, background_db), summary)
    return summary


def excess_db(rows: Rows, background_db: Floats) -> Floats:
    """The power that each second adds to the background, relative to it, in the mean over the bands."""
    excess = np.empty(len(rows), np.float32)
    load(MODULE)["write_excess"](*_heard(rows, background_db), excess)
    return excess


def pool(seconds: Embedded) -> Floats:
    """An event's vector. The more a second stands out, the more it counts."""
    *events, count = seconds.excess_db.shape
    if seconds.vectors.shape != (*events, count, DIMENSIONS):
        raise ValueError(f"vectors of shape {seconds.vectors.shape} do not go with {count} seconds")
    pooled = np.empty((*events, DIMENSIONS), np.float32)
    load(MODULE)["pool"](*map(_floats, seconds), pooled.size // DIMENSIONS, count, pooled)
    return pooled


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
