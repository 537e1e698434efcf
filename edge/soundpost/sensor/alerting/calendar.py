"""The time by which budgets, waits and snoozes run out."""

import time


class Calendar:
    """The wall clock, except that it never runs back, and never more slowly than the audio.

    So a day passes while the sensor is off, and in a fast replay, and on a board whose clock starts in 1970 each time.
    A clock that leaps ahead can only make the sensor notify sooner.
    """

    def __init__(self, stopped_at: float | None) -> None:
        """`stopped_at` is its last reading before this run."""
        self._offset = max(stopped_at or 0, time.time())

    def update(self, t: float) -> None:
        """The audio has reached this second."""
        self._offset = max(self._offset, time.time() - t)

    def at(self, t: float) -> float:
        """The time of a second of the audio."""
        return self._offset + t
