"""An event is judged at its start, when a sound that approaches is still faint. One that swells is judged again."""

from dataclasses import replace
from typing import Final

from soundpost.features import layout
from soundpost.results import EventStart, Second
from soundpost.sensor.alerting.repeats import Names, Span

SWELL_DB: Final = 15.0
_WAIT_S: Final = 3
"""The detector may yet announce the louder sound as an event of its own, and the tagger name it."""


class Swell:
    """Follows an event that has woken nobody."""

    def __init__(self, event: EventStart, names: Names) -> None:
        self.names = list(names)
        """All that it has been called so far."""
        self.span = Span(event.start, event.start)
        """From its latest rise until it was last heard."""
        self._event = event
        self._start_dbfs = self._judged_dbfs = float(layout.decode(event.rows)[:, layout.LEVEL].max(initial=-200))
        self._rise: list[Second] = []

    def update(self, second: Second, *, hidden: bool) -> EventStart | None:
        """The event as it now sounds, if it has swollen. A `hidden` second belongs to an event within it."""
        if second.foreground:
            self.span.end = second.t + 1
        if hidden:
            self._rise = []
        elif self._rise or (second.foreground and second.level_dbfs >= self._judged_dbfs + SWELL_DB):
            self._rise.append(second)
        if len(self._rise) <= _WAIT_S:
            return None
        loudest = max(self._rise, key=lambda second: second.level_dbfs)
        self.span.start, self._judged_dbfs, self._rise = self._rise[0].t, loudest.level_dbfs, []
        event, rise_db = self._event, loudest.level_dbfs - self._start_dbfs
        return replace(
            event, excess_db=event.excess_db + rise_db, unusualness=event.unusualness + rise_db, rows=loudest.row[None]
        )
