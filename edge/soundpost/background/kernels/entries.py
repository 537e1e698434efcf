"""What background/signature.py calls."""

import numpy as np

from soundpost.background.kernels.norms import TERMS, remove_gain, write_deviations, write_surprise
from soundpost.background.kernels.windows import write_tones, write_window
from soundpost.background.signature import SIZE, STEP_S
from soundpost.features.layout import WIDTH
from soundpost.native.kernel import Float32s, Int16s, entry
from soundpost.native.lanes import offset, scratch


@entry()
def windows(rows: Int16s, count: int, signatures: Float32s, jitters: Float32s) -> None:
    """They begin STEP_S rows apart."""
    for n in range(count):
        write_window(offset(rows, n * STEP_S * WIDTH), offset(signatures, n * SIZE), offset(jitters, n * SIZE))


@entry()
def tones(signature: Float32s, jitter: Float32s) -> None:
    write_tones(signature, jitter)


@entry()
def without_gain(changes: Float32s, count: int) -> None:
    for n in range(count):
        remove_gain(offset(changes, n * SIZE))


@entry()
def compare(terms: Float32s, norms: int, signatures: Float32s, count: int, each: bool, out: Float32s) -> None:
    """Writes (count, norms) times the deviation of `each` column, or else the two surprises."""
    z = scratch(np.float32, SIZE)
    for n in range(count * norms):
        target = offset(out, n * SIZE) if each else z
        write_deviations(offset(terms, n % norms * TERMS), offset(signatures, n // norms * SIZE), target)
        if not each:
            write_surprise(z, offset(out, 2 * n))
