"""The day's notifications, for the events that no rule decides."""

import zlib
from typing import Final

from msgspec import Struct

from soundpost.storage.packing import unpack

DAY_S: Final = 86_400
HISTORY_S: Final = 7 * DAY_S
_MOST_EVENTS: Final = 128


class Budget(Struct):
    """At most `per_day` in any 24 hours. Times are the calendar's, in whole seconds.

    An event must rank among the most unusual of the last week, and the less is left, the higher it must rank. So a
    noisy morning does not spend the day's budget, and at a quiet place every event is told.
    """

    events: list[tuple[int, float]] = []
    """The time and unusualness of the most unusual ones of the last week. The others decide no rank that matters."""
    notified: list[int] = []

    def spend(self, now: int, unusualness: float, per_day: int) -> bool:
        rank = self.remember(now, unusualness, per_day)
        self.notified = [time for time in self.notified if now - time < DAY_S]
        left = per_day - len(self.notified)
        days = (now - min(time for time, _ in self.events)) / DAY_S + 1 / 8
        if left <= 0 or rank > min(max(3 * left * days, 1), len(self.events)):
            return False
        self.notified.append(now)
        return True

    def remember(self, now: int, unusualness: float, per_day: int) -> int:
        """An event that later ones are ranked against. Gives its own rank, from 1."""
        unusualness = round(unusualness, 2)
        events = [event for event in self.events if now - event[0] < HISTORY_S]
        most = max(_MOST_EVENTS, 12 * per_day)
        self.events = sorted([*events, (now, unusualness)], key=lambda event: -event[1])[:most]
        return 1 + sum(other >= unusualness for _, other in events)


class _Released(Budget):
    now: int = 0


def released_budget(stored: bytes, now: int) -> Budget:
    """Releases 0.1.0 and 0.2.0 kept it apart, and counted its times in seconds of listening."""
    old = unpack(zlib.decompress(stored), _Released, kind="notify budget", version=1, name="the saved notify budget")
    shift = now - old.now
    return Budget([(time + shift, score) for time, score in old.events], [time + shift for time in old.notified])
