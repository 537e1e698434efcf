"""Audio at any rate and with any channels, to the 16 kHz mono int16 that the features take."""

import numpy as np

from soundpost.arrays import Samples
from soundpost.audio.mixing import Frames, Gain, Mixer
from soundpost.audio.resampling import Resampler

FULL_SCALE = 32_768


class Converter:
    """The output does not depend on how the input is cut into blocks, and n whole seconds in give n out."""

    def __init__(self, rate: int, *, gain: Gain | None = None) -> None:
        self._mixer, self._resampler = Mixer(rate, gain), Resampler(rate)
        self.chunks_per_s = rate / self._mixer.chunk_size
        self.marks = b""
        """Of the chunks that the latest call mixed. The samples that it gave may lag a little behind them."""

    def update(self, block: Frames) -> Samples:
        mono, self.marks = self._mixer.update(block)
        return self._resampler.update(mono)

    def finish(self) -> Samples:
        mono, self.marks = self._mixer.finish()
        return np.concatenate([self._resampler.update(mono), self._resampler.finish()])
