"""The latest rows of each state, however long ago it was in force."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from soundpost.arrays import Rows
from soundpost.features import layout

KEPT_S: Final = (360, 240, 60, 60, 60, 60)
"""For the state that was heard last, the one before, and so on."""
_SLACK_S = 120
_NO_ROW = np.empty(0, np.int16)


@dataclass(slots=True)
class HeardSecond:
    at: int
    """In seconds of audio that the sensor has heard in its life."""
    row: Rows
    state: str
    event: bool = False


class History:
    def __init__(self) -> None:
        self.seconds: list[HeardSecond] = []

    def add(self, second: HeardSecond) -> None:
        self.seconds.append(second)
        if second.at % _SLACK_S == 0:
            self.prune()

    def prune(self) -> None:
        room: dict[str, int] = {}
        kept, shares = [], iter(KEPT_S)
        for second in reversed(self.seconds):
            if (left := room.get(second.state)) is None:
                left = next(shares, 0)
            room[second.state] = left - 1
            if left > 0:
                kept.append(second)
        self.seconds = kept[::-1]

    def latest(self, state: str, most: int) -> list[HeardSecond]:
        found = [second for second in self.seconds[-most:] if second.state == state]
        return found if len(found) == most else [second for second in self.seconds if second.state == state][-most:]

    def take_after(self, at: int) -> list[HeardSecond]:
        """Removes and gives the seconds later than `at`."""
        taken = []
        while self.seconds and self.seconds[-1].at > at:
            taken.append(self.seconds.pop())
        return taken[::-1]

    def mark_event(self, at: int) -> None:
        for second in self.seconds[-4:]:
            second.event |= second.at == at


def rows_of(seconds: list[HeardSecond]) -> Rows:
    return np.concatenate([_NO_ROW, *[second.row for second in seconds]]).reshape(-1, layout.WIDTH)
