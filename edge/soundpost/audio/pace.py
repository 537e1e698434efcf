"""A live stream's true sample rate, from when its samples arrive. Some cameras state another."""

import math
from typing import Final

_RATES: Final = (8_000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 64_000, 88_200, 96_000)
_TOLERANCE: Final = 0.02
"""How well a rate must fit, as a share. The nearest two of those rates are 8% apart."""
_ROUGH_TOLERANCE, _FAR = 0.1, 1.3
"""On a link too unsteady for that, a rough fit will do for a rate that is far from the expected one."""
_CONFIRM_S, _OVERRULE_S, _GIVE_UP_S = 3.0, 9.0, 20.0
"""How long it measures before it accepts the expected rate, takes another, or makes do with a rough fit."""
_MOST_AUDIO_S: Final = 90
"""The caller holds the audio back meanwhile, so a server that sends its whole buffer must not fill the memory."""


class RateMeter:
    """Follows the first seconds of one connection.

    A network only ever delays audio. So at the true rate, the least delay is the same in each third of that time,
    whatever the jitter, and even if the server begins with a burst from its buffer.
    """

    def __init__(self, expected: int) -> None:
        self._expected = expected
        self._arrivals: list[tuple[float, int]] = []

    def update(self, now_s: float, frames: int) -> int | None:
        """`frames` more have arrived. Gives the rate once it is known, and the expected one if no other fits."""
        total = frames + (self._arrivals[-1][1] if self._arrivals else 0)
        self._arrivals.append((now_s, total))
        span_s = now_s - self._arrivals[0][0]
        if total > _MOST_AUDIO_S * self._expected:
            return self._expected
        if span_s >= _CONFIRM_S and self._misfit(self._expected, span_s) < _TOLERANCE:
            return self._expected
        if span_s < _OVERRULE_S:
            return None
        misfit, best = min((self._misfit(rate, span_s), rate) for rate in _RATES)
        if misfit < _TOLERANCE:
            return best
        if span_s < _GIVE_UP_S:
            return None
        is_far = max(best / self._expected, self._expected / best) > _FAR
        return best if is_far and misfit < _ROUGH_TOLERANCE else self._expected

    def _misfit(self, rate: int, span_s: float) -> float:
        """By what share the audio seems to come too fast or too slowly at this rate."""
        least_delays_s = [math.inf] * 3
        for at_s, total in self._arrivals:
            third = min(int(3 * (at_s - self._arrivals[0][0]) / span_s), 2)
            least_delays_s[third] = min(least_delays_s[third], at_s - total / rate)
        return (max(least_delays_s) - min(least_delays_s)) / (span_s * 2 / 3)
