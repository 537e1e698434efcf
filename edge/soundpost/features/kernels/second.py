"""From a second of samples to its features."""

import numpy as np

from soundpost.features.blocks import FEATURES_WIDTH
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
from soundpost.features.kernels.pursuit import FOLDED, TOGETHER, choose_atoms, fold, gram_matrix, write_pursuit
from soundpost.features.kernels.spectrum import BATCH, PAIRS_SIZE, frame_start, power_spectra, take_frames
from soundpost.features.kernels.views import BATCHES, POWER_SIZE, write_views
from soundpost.features.layout import BANDS, FRAME, FRAMES, HOP, RATE
from soundpost.native.kernel import Int16s, Memory, entry, kernel
from soundpost.native.lanes import offset, prefetch, scratch, store, zeros

_POWERS_SIZE, _BANDS_SIZE, _FOLDED_SIZE = BATCHES * POWER_SIZE, BANDS * FRAMES, TOGETHER * FOLDED


@kernel
def write_spectral(audio: Memory, opening: bool, means: Memory, exponents: Memory, row: Memory) -> None:
    """Also each frame's mean and block exponent."""
    pairs, powers = scratch(np.int32, PAIRS_SIZE), scratch(np.int64, _POWERS_SIZE)
    bands, tonality = scratch(np.int64, _BANDS_SIZE), scratch(np.int64, RANGES)
    store(tonality, 0, zeros(np.int64, RANGES))
    for done in range(0, FRAMES, BATCH):
        frame = min(done, FRAMES - BATCH)  # The last batch may repeat some frames.
        power = offset(powers, done // BATCH * POWER_SIZE)
        take_frames(audio, frame, opening, pairs, offset(means, frame), offset(exponents, frame))
        power_spectra(pairs, offset(means, frame), offset(exponents, frame), power)
        add_bands(power, offset(bands, frame))
        add_tonality(power, done - frame, tonality)
    write_cepstra(bands, row)
    write_levels(bands, row)
    write_bursts(bands, row)
    write_tonality(tonality, row)
    write_views(powers, bands, row)


@kernel
def write_atoms(
    audio: Memory, opening: bool, means: Memory, exponents: Memory, gram: Memory, chosen: Memory, row: Memory
) -> None:
    folded = scratch(np.int16, _FOLDED_SIZE)
    for first in range(0, FRAMES, TOGETHER):
        for frame in range(first, first + TOGETHER):
            middle = offset(audio, frame_start(frame, opening) + (FRAME - WINDOW) // 2)
            for sample in range(0, HOP, 32):  # The CPU cannot foresee the order in which the next second is read.
                prefetch(audio, RATE + frame * HOP + sample)
            fold(middle, means[frame], exponents[frame], offset(folded, (frame - first) * FOLDED))
        choose_atoms(folded, gram, offset(chosen, first * PICKS))
    write_pursuit(chosen, row)


@entry(gram=gram_matrix)
def write_rows(
    gram: Int16s, first: Int16s, rest: Int16s, seconds: int, opening: bool, rows: Int16s, chosen: Int16s
) -> None:
    """The `first` second and the `rest` each begin HOP samples early. `chosen` is left with the last second's atoms."""
    means, exponents = scratch(np.int32, FRAMES), scratch(np.int32, FRAMES)
    for second in range(seconds):
        audio, row, opens = (
            audio_of(first, rest, second),
            offset(rows, second * FEATURES_WIDTH),
            opening and second == 0,
        )
        write_spectral(audio, opens, means, exponents, row)
        write_atoms(audio, opens, means, exponents, gram, chosen, row)
    write_loudness(first, rest, seconds, rows)
