"""The features' two halves, each as an entry of its own, for tests/benchmarks/stages.py."""

import numpy as np

from soundpost.features.blocks import FEATURES_WIDTH
from soundpost.features.kernels.pursuit import gram_matrix
from soundpost.features.kernels.second import write_atoms, write_spectral
from soundpost.features.kernels.spectrum import BATCH, PAIRS_SIZE, take_frames
from soundpost.features.layout import FRAMES, HOP, RATE
from soundpost.native.kernel import Int16s, entry
from soundpost.native.lanes import offset, scratch


@entry()
def spectra_alone(samples: Int16s, seconds: int, rows: Int16s) -> None:
    means, exponents = scratch(np.int32, FRAMES), scratch(np.int32, FRAMES)
    for second in range(seconds):
        write_spectral(
            offset(samples, HOP + second * RATE), False, means, exponents, offset(rows, second * FEATURES_WIDTH)
        )


@entry(gram=gram_matrix)
def pursuit_alone(gram: Int16s, samples: Int16s, seconds: int, rows: Int16s, chosen: Int16s) -> None:
    pairs, means, exponents = scratch(np.int32, PAIRS_SIZE), scratch(np.int32, FRAMES), scratch(np.int32, FRAMES)
    for second in range(seconds):
        audio = offset(samples, HOP + second * RATE)
        for done in range(0, FRAMES, BATCH):
            frame = min(done, FRAMES - BATCH)
            take_frames(audio, frame, False, pairs, offset(means, frame), offset(exponents, frame))
        write_atoms(audio, False, means, exponents, gram, chosen, offset(rows, second * FEATURES_WIDTH))
