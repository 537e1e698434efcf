"""Names an event after the taught sound that it matches, and tells which seconds hold only an ignored sound."""

from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Flags, Floats, Rows
from soundpost.features import layout
from soundpost.sounds.embedding import Embedded, distances, embed_seconds, pool
from soundpost.sounds.examples import EXAMPLE_S, Sound, Sounds

NEIGHBOURS: Final = 2
"""The distance to a sound is the mean over this many of its nearest examples, so one stray example misleads less."""
NAME_WITHIN: Final = 0.85
IGNORE_WITHIN: Final = (0.65, 0.9)
"""The first for a sound whose examples are all alike, such as one beeper, and up to the second for a varied one."""
IGNORE_NEARER: Final = 0.8
"""Seconds are ignored only if they are this much nearer to an ignored sound than to any other that was taught."""

# One second is judged too, or a new sound could hide among the seconds of an ignored one.
_SECOND_WITHIN, _FAINT_SECOND_WITHIN, _FAINT_DB = 1.15, 1.5, 3.0
_SURELY_TAUGHT = 0.7


class Match(NamedTuple):
    label: str | None = None
    ignored: bool = False
    """All of it is ignored. An event that is only somewhat like an ignored sound has its label, and alerts."""


class Namer:
    def __init__(self, sounds: Sounds) -> None:
        self._sounds = sounds.taught
        placed = list(map(_place, self._sounds))
        self._examples = list(map(pool, placed))
        self._reach = list(map(_reach, self._examples))
        self._wanted = np.array([not sound.ignored for sound in self._sounds])
        self._seconds = np.vstack([np.concatenate(seconds.places) for seconds in placed])
        self._wanted_seconds = self._wanted.repeat([EXAMPLE_S * len(sound.rows) for sound in self._sounds])

    def name(self, rows: Rows, background_db: Floats, *, example_of: Sound | None = None) -> Match:
        """From one or more seconds of an event, and the level of each band of the background under it.

        To test a model on one of its own examples, give `example_of`: the example then does not vouch for itself.
        """
        seconds = embed_seconds(rows, background_db)
        apart = self._apart(seconds, example_of)
        ignored = self._sounds_ignored(apart) and (example_of is not None or bool(self.ignores(seconds).all()))
        return Match(self._sounds[apart.argmin()].name if ignored or apart.min() <= NAME_WITHIN else None, ignored)

    def ignores(self, seconds: Embedded) -> Flags:
        """Which of these neighbouring seconds hold nothing but an ignored sound."""
        faint = seconds.excess_db < seconds.excess_db.max() - _FAINT_DB
        within = np.where(faint, _FAINT_SECOND_WITHIN, _SECOND_WITHIN)
        return (self._from_ignored(seconds) <= within) & self._sounds_ignored(self._apart(seconds))

    def may_ignore(self, seconds: Embedded) -> Flags:
        """False for a second that is not ignored whatever comes after it."""
        return self._from_ignored(seconds) <= _FAINT_SECOND_WITHIN

    def _apart(self, seconds: Embedded, example_of: Sound | None = None) -> Floats:
        place, apart = pool(seconds)[None], np.empty(len(self._sounds))
        for n, examples in enumerate(self._examples):
            own = int(self._sounds[n] is example_of and len(examples) > 1)
            apart[n] = np.sort(distances(place, examples)[0])[own : own + NEIGHBOURS].mean()
        return apart

    def _sounds_ignored(self, apart: Floats) -> bool:
        best = int(apart.argmin())
        limit = min(self._reach[best], IGNORE_NEARER * apart[self._wanted].min(initial=np.inf))
        return self._sounds[best].ignored and bool(apart[best] <= limit)

    def _from_ignored(self, seconds: Embedded) -> Floats:
        """How far each is from the nearest ignored second: endlessly far if it is plainly a taught one."""
        apart = distances(seconds.places, self._seconds)
        wanted, ignored = (
            apart[:, of].min(axis=1, initial=np.inf) for of in (self._wanted_seconds, ~self._wanted_seconds)
        )
        return np.where(wanted < np.minimum(_SURELY_TAUGHT, IGNORE_NEARER * ignored), np.inf, ignored)


def _place(sound: Sound) -> Embedded:
    places, excess_db = embed_seconds(sound.rows.reshape(-1, layout.WIDTH), sound.backgrounds_db.repeat(EXAMPLE_S, 0))
    return Embedded(places.reshape(len(sound.rows), EXAMPLE_S, -1), excess_db.reshape(-1, EXAMPLE_S))


def _reach(examples: Floats) -> float:
    """A good deal more than its examples typically lie from each other."""
    spread = np.median(distances(examples, examples).sum(axis=1)) / max(len(examples) - 1, 1)
    return float(np.clip(1.5 * spread, *IGNORE_WITHIN))
