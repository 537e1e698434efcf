"""The network's layers, in float32."""

import numpy as np

from soundpost.detection.inputs import BAND_INPUTS
from soundpost.detection.records import CELLS, PAIR_UNITS, PAIRS, QUAD_UNITS, QUADS, SECOND_UNITS, WHOLE_INPUTS
from soundpost.native.dense import LINEAR, dense
from soundpost.native.kernel import Memory, kernel
from soundpost.native.lanes import Vector, load, offset, scratch, store, zeros
from soundpost.native.memory import BLOCK

_PAIR_INPUTS = 2 * BAND_INPUTS
_PAIRS_SIZE, _POOLED_SIZE, _GATES_SIZE = PAIRS * PAIR_UNITS, 2 * QUAD_UNITS + WHOLE_INPUTS, 4 * CELLS


@kernel
def _tanh(x: Vector) -> Vector:
    """Lambert's continued fraction, which errs by 0.0001 at most."""
    x = min(max(x, -4.97), 4.97)
    square = x * x
    above = ((square + 378.0) * square + 17325.0) * square + 135135.0
    return x * above / (((square * 28.0 + 3150.0) * square + 62370.0) * square + 135135.0)


@kernel
def _logistic(x: Vector) -> Vector:
    return _tanh(x * 0.5) * 0.5 + 0.5


@kernel
def run_network(network: Memory, state: Memory) -> None:
    """From `state.inputs` to `state.log_odds`: of this second, and of the one before."""
    inputs, units = offset(state.inputs, 0), offset(state.units, 0)
    pairs, quad = scratch(np.float32, _PAIRS_SIZE), scratch(np.float32, QUAD_UNITS)
    pooled, gates = scratch(np.float32, _POOLED_SIZE), scratch(np.float32, _GATES_SIZE)
    for n in range(PAIRS):
        dense(
            offset(inputs, n * _PAIR_INPUTS), _PAIR_INPUTS, network.pair, offset(pairs, n * PAIR_UNITS), PAIR_UNITS, 0.0
        )

    for unit in range(0, 2 * QUAD_UNITS, BLOCK):
        store(pooled, unit, zeros(np.float32, BLOCK))
    for n in range(QUADS):
        dense(offset(pairs, n * 2 * PAIR_UNITS), 2 * PAIR_UNITS, network.quad, quad, QUAD_UNITS, 0.0)
        for unit in range(0, QUAD_UNITS, BLOCK):
            part, mean = load(quad, unit, BLOCK), QUAD_UNITS + unit
            store(pooled, unit, max(load(pooled, unit, BLOCK), part))
            store(pooled, mean, load(pooled, mean, BLOCK) + part * (1 / QUADS))
    store(pooled, 2 * QUAD_UNITS, load(inputs, PAIRS * _PAIR_INPUTS, WHOLE_INPUTS))
    dense(pooled, _POOLED_SIZE, network.second, units, SECOND_UNITS, 0.0)

    dense(units, SECOND_UNITS + CELLS, network.gates, gates, _GATES_SIZE, LINEAR)
    for n in range(0, CELLS, 8):  # An LSTM, with its gates in PyTorch's order.
        cells = _logistic(load(gates, CELLS + n, 8)) * load(state.cells, n, 8)
        cells += _logistic(load(gates, n, 8)) * _tanh(load(gates, 2 * CELLS + n, 8))
        store(state.cells, n, cells)
        store(units, SECOND_UNITS + n, _logistic(load(gates, 3 * CELLS + n, 8)) * _tanh(cells))
    dense(offset(units, SECOND_UNITS), CELLS, network.out, offset(state.log_odds, 0), BLOCK, LINEAR)
