"""Remembers a place's drifts, to tell an unusual one from the usual, and a first visit from a return."""

from typing import Final

from msgspec import Struct

from soundpost.results import Drift, InForce
from soundpost.sensor.alerting.budget import DAY_S, HISTORY_S

USUAL_SHARE: Final = 1 / 3
"""The least unusual of a place's changes. It is under a half, since those of the first day were measured against a
place that was only partly known, and since a missed machine costs more than a needless alert."""
_RARE_A_DAY: Final = 1
"""At a place with no more changes than this, none is usual."""
_MOST_A_DAY: Final = 3
"""At a restless place, a change is also usual if more unusual ones have notified at this rate."""
_TOO_FEW_TO_SAY: Final = 2
_MOST_SOUNDS: Final = 128
_MOST_EPISODES: Final = 64


class _Sound(Struct):
    heard: float
    unusualness: float = 0.0
    """Of its latest drift. A stop, an overrun and a known fault have none, and make no other drift usual."""
    times_told: int = 0
    told: float = 0.0


class Episode(Struct):
    """A drift that has yet to end."""

    sound: str | None
    label: str | None
    name: str | None
    """Its label, or else a tag."""
    change: str
    told: bool
    fault: bool
    held_by_tag_since: float | None = None

    @property
    def words(self) -> str:
        return f"drift ({self.name}, {self.change})" if self.name else f"drift ({self.change})"


class DriftHistory(Struct):
    """Times are the calendar's."""

    sounds: dict[str, _Sound] = {}
    """The latest last."""
    episodes: dict[str, Episode] = {}

    def is_usual(self, drift: Drift, now: float) -> bool:
        """A sound that has once been told is told again after a day, however usual: only its standing can end that."""
        own = self.sounds.get(_key(drift))
        if own and own.times_told and now - own.told >= DAY_S:
            return False
        recent = (one for one in self.sounds.values() if now - one.heard < HISTORY_S)
        others = [one for one in recent if one.unusualness and one is not own]
        days = (now - min((one.heard for one in others), default=now)) / DAY_S
        rare, most = (_TOO_FEW_TO_SAY + rate * days for rate in (_RARE_A_DAY, _MOST_A_DAY))
        above = [one for one in others if one.unusualness > drift.unusualness]
        told_above = sum(one.times_told > 0 for one in above)
        return len(above) > max((1 - USUAL_SHARE) * len(others), rare) or told_above > most

    def is_repeat(self, drift: Drift, now: float, first_wait_s: float) -> bool:
        """A sound's first return is news. After that, the wait doubles with each notification, up to a day.

        A sound that has grown clearly worse has a new id, and so is no repeat.
        """
        own = self.sounds.get(_key(drift))
        if own is None or own.times_told < 2:
            return False
        return bool(now - own.told < min(first_wait_s * 2 ** min(own.times_told - 2, 16), DAY_S))

    def sounding(self, state: InForce | None) -> Episode | None:
        """The episode whose sound is this state."""
        ids = (state.id, *state.former_ids) if state else ()
        return next((one for one in self.episodes.values() if one.sound in ids), None)

    def add(self, drift: Drift, now: float, episode: Episode) -> None:
        sound = self.sounds.pop(_key(drift), None) or _Sound(now)
        is_change = drift.sound and drift.standing != "fault"
        sound.heard, sound.unusualness = now, float(drift.unusualness) if is_change else 0.0
        if episode.told:
            sound.times_told, sound.told = sound.times_told + 1, now
        self.sounds = dict([*self.sounds.items(), (_key(drift), sound)][-_MOST_SOUNDS:])
        self.episodes = dict([*self.episodes.items(), (drift.episode, episode)][-_MOST_EPISODES:])


def _key(drift: Drift) -> str:
    return drift.sound or f"{drift.kind} {drift.state or drift.episode}"
