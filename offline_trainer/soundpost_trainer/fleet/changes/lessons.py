"""The changes to a model's taught sounds, as they are stored."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from soundpost.arrays import Rows
from soundpost.features import layout
from soundpost.model.model import Model
from soundpost.sounds.examples import Summary
from soundpost_trainer.adaptation.findings import Candidate
from soundpost_trainer.fleet.registry import changes
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change

KINDS: Final = ("teach", "rename", "unteach")


def pack(events: Sequence[Summary], *, name: str | None, ignore: bool) -> tuple[Rows, dict[str, Any]]:
    """The rows and details of a `teach`. Each event's rows are followed by one that holds its background."""
    blocks = []
    for rows, background_db in events:
        background = np.zeros(layout.WIDTH, np.int16)
        background[layout.POWER] = np.clip(np.rint(background_db / layout.STEP[layout.POWER]), -32_768, 32_767)
        blocks.append(np.vstack([rows, background]))
    return np.vstack(blocks), {"name": name, "ignore": ignore, "lengths": list(map(len, blocks))}


def events_of(registry: Registry, change: Change) -> list[Summary]:
    """Those that a `teach` was packed from."""
    blocks = np.split(changes.evidence(registry, change).rows, np.cumsum(change.details["lengths"])[:-1])
    return [Summary(block[:-1], layout.decode(block[-1])[layout.POWER]) for block in blocks]


def apply(registry: Registry, model: Model, change: Change) -> Candidate:
    from soundpost_trainer.adaptation import teaching  # Slow to import.

    name, ignore = change.details["name"], change.details.get("ignore", False)
    if change.kind == "teach":
        return teaching.teach(model, events_of(registry, change), name=name, ignore=ignore)
    if change.kind == "rename":
        return Candidate(teaching.rename(model, name, change.details["new_name"]))
    return Candidate((teaching.unignore if ignore else teaching.unteach)(model, name))
