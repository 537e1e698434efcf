"""Gives events their final taught names. The pipeline names only starts and ends, and knows nothing of the tagger."""

import logging
from collections.abc import Callable
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.results import EventEnd, EventStart, Result, Second
from soundpost.sounds.examples import Sounds
from soundpost.sounds.matcher import Heard, Matcher
from soundpost.tagger.events import Tagged, renamed
from soundpost.tagger.process import Scores

log = logging.getLogger(__name__)

ENOUGH_S: Final = 4
"""A start is named from a second or two. An event that got no name there is tried again with this much of it."""


class Naming:
    def __init__(self) -> None:
        self._sounds: Sounds | None = None
        self._fingerprint: str | None = None
        self._unnamed: dict[float, tuple[list[Rows], Floats]] = {}

    def prepare(self, sounds: Sounds | None, fingerprint: str | None) -> None:
        """`fingerprint` is the tagger's: empty if there is none, and None until it has loaded."""
        has_changed = sounds is not self._sounds or fingerprint != self._fingerprint
        if has_changed and sounds and fingerprint is not None and (note := sounds.without_tagger(fingerprint)):
            log.warning("%s", note)
        self._sounds, self._fingerprint = sounds, fingerprint

    def update(self, result: Result, tagged: Tagged | None) -> Result:
        """A start or an end gets its label from the head that was trained with this tagger, if there is one."""
        result = renamed(result, tagged, self._sounds, self._fingerprint or "")
        if isinstance(result, EventStart) and self._sounds and not result.label:
            self._unnamed[result.start] = list(result.rows), result.background_db
        elif isinstance(result, EventEnd):
            self._unnamed.pop(result.start, None)
        return result

    def named(self, second: Second, scores_of: Callable[[float], Scores | None]) -> tuple[tuple[float, str], ...]:
        """The open events that get a label with this second of foreground, by their start."""
        found = []
        for start, (rows, background_db) in list(self._unnamed.items()):
            rows.append(second.row)
            if len(rows) >= ENOUGH_S:
                del self._unnamed[start]
                if label := self._label(np.array(rows), background_db, scores_of(start)):
                    found.append((start, label))
        return tuple(found)

    def _label(self, rows: Rows, background_db: Floats, scores: Scores | None) -> str | None:
        heard = Heard(self._fingerprint, scores) if self._fingerprint and scores else None
        return Matcher(self._sounds).name(rows, background_db, heard=heard).label if self._sounds else None
