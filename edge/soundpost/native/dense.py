"""A network's dense layer as a kernel, in float32."""

import numpy as np

from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import load, offset, store, zeros
from soundpost.native.memory import BLOCK

LINEAR = -np.inf


@kernel
def dense(inputs: Memory, count: int, layer: Memory, out: Memory, outputs: int, least: float) -> None:
    """Writes whole BLOCKs, and nothing under `least`. `count` is even, for two sums that run side by side."""
    weights = offset(layer, 0)
    for block in range(0, outputs, BLOCK):
        even, odd = load(weights, 0, BLOCK), zeros(np.float32, BLOCK)
        for n in range(0, count, 2):
            even += load(weights, (n + 1) * BLOCK, BLOCK) * inputs[n]
            odd += load(weights, (n + 2) * BLOCK, BLOCK) * inputs[n + 1]
        store(out, block, max(even + odd, least))
        weights = offset(weights, (count + 1) * BLOCK)
