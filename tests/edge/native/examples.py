"""Kernels that use each kind of parameter and lane."""

import math
from typing import Annotated

import numpy as np

from soundpost.native.kernel import Float32s, Int16s, Memory, entry
from soundpost.native.lanes import convert, largest, load, reinterpret, sqrt, store, total, where

STATE = np.dtype([("calls", np.int64), ("sums", np.float32, (2, 8))], align=True)


@entry(weights=lambda: np.arange(8, dtype=np.float32))
def weigh(weights: Float32s, state: Annotated[Memory, STATE], samples: Int16s, gain: float, negate: bool) -> float:
    values = convert(load(samples, 0, 8), np.float32) * gain / 2
    values = where(values > 0, sqrt(max(values, 0.0)), -1.0) * load(weights, 0, 8)
    store(state.sums, 8, load(state.sums, 8, 8) + values)
    state.sums[0, 1] = largest(values)
    state.sums[0, 2] = total(reinterpret(values, np.int32) < 0)
    state.calls += 1
    return -total(values) if negate else total(values)


@entry()
def soften(values: Float32s, count: int) -> None:
    for n in range(count):
        values[n] = math.tanh(values[n]) + math.log(math.exp(values[n]))
