"""The sample of a new sensor's first day."""

import numpy as np
from msgspec import Struct

from soundpost.arrays import Rows
from soundpost.features import layout

BLOCK_S = 40
MOST_BLOCKS = 120


class Enrolment(Struct):
    """Keeps evenly spaced blocks of rows: runs of seconds let the trainer tell events from background."""

    seconds: int
    rows: Rows
    heard: int = 0
    kept: int = 0
    drifted: bool = False

    @classmethod
    def lasting(cls, seconds: int) -> "Enrolment":
        return cls(seconds, np.zeros((min(seconds, BLOCK_S * MOST_BLOCKS), layout.WIDTH), np.int16))

    @property
    def done(self) -> bool:
        return self.heard >= self.seconds

    def update(self, row: Rows) -> None:
        block_start = self.kept // BLOCK_S * BLOCK_S * self.seconds // len(self.rows)
        if self.kept < len(self.rows) and self.heard >= block_start:
            self.rows[self.kept] = row
            self.kept += 1
        self.heard += 1
