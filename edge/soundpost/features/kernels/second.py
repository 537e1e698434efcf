"""From a second of samples to its row."""

import numpy as np

from soundpost.features.dictionary import PICKS, WINDOW
from soundpost.features.kernels.bands import (
    RANGES,
    add_bands,
    add_tonality,
    write_cepstra,
    write_levels,
    write_tonality,
)
from soundpost.features.kernels.bursts import write_bursts
from soundpost.features.kernels.loudness import audio_of, write_loudness
from soundpost.features.kernels.pursuit import TOGETHER, choose_atoms, gram_matrix, write_pursuit
from soundpost.features.kernels.spectrum import BATCH, BINS, centre, power_spectra
from soundpost.features.layout import BANDS, FRAME, FRAMES, HOP, WIDTH
from soundpost.native.kernel import Int16s, Memory, entry, kernel
from soundpost.native.lanes import offset, scratch, store, zeros

CENTRED_SIZE = FRAMES * FRAME
_POWER_SIZE, _BANDS_SIZE = BINS * BATCH, BANDS * FRAMES


@kernel
def centre_frames(audio: Memory, opening: bool, centred: Memory, exponents: Memory) -> None:
    """Before an `opening` second nothing was heard. Made-up samples would click, so its first frame begins with it."""
    for frame in range(FRAMES):
        start = 0 if opening and frame == 0 else (frame + 1) * HOP - FRAME
        exponents[frame] = centre(offset(audio, start), offset(centred, frame * FRAME))


@kernel
def write_spectral(centred: Memory, exponents: Memory, row: Memory) -> None:
    power, bands = scratch(np.int64, _POWER_SIZE), scratch(np.int64, _BANDS_SIZE)
    tonality = scratch(np.int64, RANGES)
    store(tonality, 0, zeros(np.int64, RANGES))
    for done in range(0, FRAMES, BATCH):
        frame = min(done, FRAMES - BATCH)  # The last batch may repeat some frames.
        power_spectra(offset(centred, frame * FRAME), offset(exponents, frame), power)
        add_bands(power, offset(bands, frame))
        add_tonality(power, done - frame, tonality)
    write_cepstra(bands, row)
    write_levels(bands, row)
    write_bursts(bands, row)
    write_tonality(tonality, row)


@kernel
def write_atoms(centred: Memory, gram: Memory, chosen: Memory, row: Memory) -> None:
    for frame in range(0, FRAMES, TOGETHER):
        middles = offset(centred, frame * FRAME + (FRAME - WINDOW) // 2)
        choose_atoms(middles, FRAME, gram, offset(chosen, frame * PICKS))
    write_pursuit(chosen, row)


@entry(gram=gram_matrix)
def write_rows(
    gram: Int16s, first: Int16s, rest: Int16s, seconds: int, opening: bool, rows: Int16s, chosen: Int16s
) -> None:
    """The `first` second and the `rest` each begin HOP samples early. `chosen` is left with the last second's atoms."""
    centred, exponents = scratch(np.int32, CENTRED_SIZE), scratch(np.int64, FRAMES)
    for second in range(seconds):
        row = offset(rows, second * WIDTH)
        centre_frames(audio_of(first, rest, second), opening and second == 0, centred, exponents)
        write_spectral(centred, exponents, row)
        write_atoms(centred, gram, chosen, row)
    write_loudness(first, rest, seconds, rows)
