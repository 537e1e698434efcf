"""What the kernels and their callers agree on."""

from typing import Final

import numpy as np

MODULE: Final = "soundpost.audio.kernels.entries"

CHUNKS_PER_S: Final = 4
"""Channels are weighed, and their health is judged, this often."""
SHORTEST_CHUNK: Final = 800
"""The kernels read 16 samples at a time from each fiftieth of one."""
MOST_CHANNELS: Final = 256

# A chunk's marks. It has at most one of the first three.
DEAD, STUCK, CLIPPING = 1, 2, 4
FLAT: Final = 8
"""Some 5 ms of the mix hold no sound at all."""
FLAT_SWING: Final = 2
"""From peak to peak, in 16-bit steps: no more than dither."""

FRAME, FRAMES = 80, 200
"""Drop-outs and thumps are mended in steps of so many samples, of which a second has so many."""
FADES_IN: Final = -1

_BY_CHANNEL = (
    *("mark", "mean", "now_db", "tilt_db"),  # Of the latest chunk.
    *("level_db", "treble_db", "power", "covariance", "steady", "dead", "reversed", "halvings", "revivals"),
    *("weight", "old_weight"),
    *("swing", "last_swing", "offset", "replaced"),  # For garbage.py.
)
MIXER: Final = np.dtype([("judged", np.int64), *((name, np.int64, MOST_CHANNELS) for name in _BY_CHANNEL)])

KERNEL_RATES: Final = (32_000, 44_100, 48_000)
PERIODS_PER_S: Final = 100
"""After 10 ms, the resampler's input and output are in step again."""
TOGETHER: Final = 10
"""The most periods that are filtered at a time, so that each tap is loaded once for all of them."""
GROUP: Final = 16
"""Output samples that are summed side by side."""
