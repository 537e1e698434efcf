"""The memory that kernels work on: records, and the layers of small networks."""

import ctypes
import math
from typing import Any, Final

import numpy as np
from numpy.typing import DTypeLike, NDArray

from soundpost.arrays import Floats

BLOCK: Final = 32
"""A layer's outputs are computed this many at a time."""


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """On a cache line, so that no vector straddles two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % 64)


def record(dtype: np.dtype[np.void]) -> NDArray[np.void]:
    return aligned_zeros((), dtype)


def layer_field(inputs: int, outputs: int) -> tuple[Any, tuple[int, ...]]:
    """The type and shape of a record's field for `dense`."""
    return np.float32, (-(-outputs // BLOCK), 1 + inputs, BLOCK)


def fill_layer(layer: Floats, weights: Floats, bias: Floats) -> None:
    """From (inputs, outputs) and (outputs,), which may be fewer than the layer has room for."""
    both = np.zeros((layer.shape[1], len(layer) * BLOCK), np.float32)
    both[0, : len(bias)], both[1 : 1 + len(weights), : len(bias)] = bias, weights
    layer[:] = both.reshape(-1, len(layer), BLOCK).swapaxes(0, 1)
