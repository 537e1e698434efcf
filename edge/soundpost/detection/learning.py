"""Which seconds the running background learns. A new sound must stay new, however often it comes."""

from typing import Final

from soundpost.detection.records import HISTORY_S, RECENT_S

CLEAR: Final = 2.0
"""The log-odds from which a second belongs to an event, and is not learned, so that a new sound stays new.

It is well over 0, since a wrong second costs little and a wrong alert much.
"""
GROWN_S: Final = 120
YOUNG_EVIDENCE: Final = 10.0
"""Until it has GROWN_S seconds, a background keeps out only a sound with this much evidence, which a brief one never
gives. A place's own sounds are all new once, and one that is kept out would alert for ever."""
YOUNG_S: Final = 60
"""In a first minute, loudness alone keeps nothing out: it may be usual here."""
TRUST: Final = 5
"""A background that was heard for n seconds before a sound gives way once that has lasted this many times n, unbroken.

That is 25 minutes at most. Without it, a recording that fades in would be one endless event.
"""


class Learning:
    """Seconds are numbered from 0. A verdict is on the second before the latest."""

    def __init__(self) -> None:
        self.heard = self.learned = self._decided = 0
        self._kept_out = self._last_of_sound = -RECENT_S - 1
        self._give_way_at = self._sounding_s = 0
        self._evidence = 0.0

    @property
    def keeps_out(self) -> bool:
        """Whether the second of the latest verdict will not be learned."""
        return self._kept_out == self.heard - 2

    def keep_out(self) -> None:
        """The second of the latest verdict is not to be learned, and nor is the rest of its sound."""
        self._kept_out = self._last_of_sound = self.heard - 2
        self._give_way_at = self._kept_out + TRUST * min(max(self.learned - self._sounding_s, 2), HISTORY_S)

    def weigh(self, log_odds: float, loud: bool) -> None:
        if log_odds <= 0 and not loud:
            self._sounding_s, self._evidence = 0, 0.0
            return
        self._sounding_s += 1
        self._evidence = max(self._evidence + log_odds - CLEAR, 0) if log_odds > 0 else 0
        second, needed = self.heard - 2, YOUNG_EVIDENCE if self.learned < GROWN_S else 0
        if second - self._last_of_sound <= 2:
            self._last_of_sound = second
            if second < self._give_way_at:
                self._kept_out = second
        elif self._evidence > needed or (loud and self.learned > YOUNG_S):
            self.keep_out()

    def due(self) -> int | None:
        """The next second to learn now, if any. One beside a second that is kept out may hold scraps of its sound.

        A second waits for the verdicts on the next ones, except while there is hardly any background.
        """
        while self.heard - self._decided > min(RECENT_S - 1, self.learned // 2):
            self._decided += 1
            if self._decided > self._kept_out + 2 or not self.learned:
                self.learned += 1
                return self._decided - 1
        return None
