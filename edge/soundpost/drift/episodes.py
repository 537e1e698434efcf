"""One visit of an unknown state: when it began, and the rows that the trainer gets of it."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from soundpost.arrays import Rows
from soundpost.background.history import HeardSecond, rows_of
from soundpost.background.signature import BEAT, POWER, STEP_S, WINDOW_S, Norm
from soundpost.features import layout

EVIDENCE_S: Final = 420


@dataclass(slots=True)
class Episode:
    name: str
    state: str
    rows: Rows
    until: int
    """When its latest row was heard."""

    @property
    def complete(self) -> bool:
        return len(self.rows) >= EVIDENCE_S

    def extend(self, seconds: list[HeardSecond]) -> None:
        self.rows = np.vstack([self.rows, rows_of([second for second in seconds if second.at > self.until])])
        self.until = seconds[-1].at


def since_onset(seconds: list[HeardSecond], before: Norm) -> list[HeardSecond]:
    """Of KD3's warning zone, the latest stretch in which most seconds are nearer its end than `before`."""
    rows = rows_of(seconds)
    change = Norm.of(rows[-WINDOW_S:]).mean - before.mean
    part, columns = max((POWER, layout.POWER), (BEAT, layout.PEAK), key=lambda pair: np.abs(change[pair[0]]).max())
    direction, levels = change[part] / before.spread[part] ** 2, layout.decode(rows)[::-1, columns]
    along = (levels - before.mean[part] - before.jitter[part] * (part is POWER)) @ direction
    nearer = np.sign(along - change[part] @ direction / 2) + 0.5  # A knock is in only some of its seconds.
    # A few doubtful seconds must not move the onset back into an earlier run.
    nearer[1:] -= STEP_S * (np.diff([second.at for second in seconds])[::-1] > 1)
    least = min(WINDOW_S + STEP_S, len(seconds))
    return seconds[-(least + int(np.cumsum(nearer)[least - 1 :].argmax())) :]
