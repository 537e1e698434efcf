"""A lesson is a change of the kind `teach`: some events, their name, and whether to ignore them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from soundpost.arrays import Rows
from soundpost.features import layout
from soundpost.model.model import Model
from soundpost.sounds.examples import Summary
from soundpost_trainer.adaptation.findings import Candidate


def pack(events: Sequence[Summary], *, name: str, ignore: bool) -> tuple[Rows, dict[str, Any]]:
    """A change's rows and details. Each event's rows are followed by one that holds its background."""
    blocks = []
    for rows, background_db in events:
        background = np.zeros(layout.WIDTH, np.int16)
        background[layout.POWER] = np.clip(np.rint(background_db / layout.STEP[layout.POWER]), -32_768, 32_767)
        blocks.append(np.vstack([rows, background]))
    return np.vstack(blocks), {"name": name, "ignore": ignore, "lengths": list(map(len, blocks))}


def learn(model: Model, rows: Rows, details: dict[str, Any]) -> Candidate:
    from soundpost_trainer.adaptation.teaching import teach  # Its clustering is slow to import, and few commands teach.

    blocks = np.split(rows, np.cumsum(details["lengths"])[:-1])
    events = [Summary(block[:-1], layout.decode(block[-1])[layout.POWER]) for block in blocks]
    return teach(model, events, name=details["name"], ignore=details["ignore"])
