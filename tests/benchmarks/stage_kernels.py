"""The features' two halves, each as an entry of its own, for tests/benchmarks/stages.py."""

import numpy as np

from soundpost.features.kernels.pursuit import gram_matrix
from soundpost.features.kernels.second import CENTRED_SIZE, centre_frames, write_atoms, write_spectral
from soundpost.features.layout import FRAMES, HOP, RATE, WIDTH
from soundpost.native.kernel import Int16s, entry
from soundpost.native.lanes import offset, scratch


@entry()
def spectra_alone(samples: Int16s, seconds: int, rows: Int16s):
    centred, exponents = scratch(np.int32, CENTRED_SIZE), scratch(np.int64, FRAMES)
    for second in range(seconds):
        centre_frames(offset(samples, HOP + second * RATE), False, centred, exponents)
        write_spectral(centred, exponents, offset(rows, second * WIDTH))


@entry(gram=gram_matrix)
def pursuit_alone(gram: Int16s, samples: Int16s, seconds: int, rows: Int16s, chosen: Int16s):
    centred, exponents = scratch(np.int32, CENTRED_SIZE), scratch(np.int64, FRAMES)
    for second in range(seconds):
        centre_frames(offset(samples, HOP + second * RATE), False, centred, exponents)
        write_atoms(centred, gram, chosen, offset(rows, second * WIDTH))
