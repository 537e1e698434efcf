"""How long each state usually stays and stays away, and whether one is now taking too long."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Final, Literal, NamedTuple, Protocol

from soundpost.background.bank import Bank, KnownState
from soundpost.background.states import Durations

KEPT: Final = 12
LEAST_CYCLES: Final = 4
MOST_CYCLE_S: Final = 6 * 3600
"""What comes once a day hangs on the weather and the weekday, and only an operator knows when it is late."""
_REGULAR = 2.0
"""The longest may be this many times the lower quartile."""
_LEAST_S = 20
_MOST_LATE = 3
"""A late stay or absence is not learned. When so many of the last ones were late, though, the state is not regular."""
_MARGIN, _SLACK_S = 1.5, 30
_ROUTINE_SLACK_S = 1800


class OperatorLimits(Protocol):
    """The operator's word on a state, as `protocol.settings.StateSettings` holds it."""

    @property
    def name(self) -> str | None: ...
    @property
    def longest_s(self) -> int | None: ...
    @property
    def away_s(self) -> int | None: ...


class Overdue(NamedTuple):
    kind: Literal["stopped", "overrun"]
    state: KnownState
    lasted_s: int
    limit_s: int


@dataclass(slots=True)
class Timer:
    """Times one state's present stay or absence."""

    since: int
    present: bool = False
    whole: bool = False
    """Whether its start was heard, and nothing unknown has hidden the place since."""
    alerted: bool = False
    lateness: float = 0.0
    """Rises by one with each alert, and falls as stays and absences end in time."""
    stays_s: list[int] = field(default_factory=list)
    absences_s: list[int] = field(default_factory=list)


def usual_limits(stays_s: Sequence[int], absences_s: Sequence[int]) -> tuple[int | None, int | None]:
    """For a stay and for an absence, where they are regular. One alone may be so by chance, and needs more cycles."""
    regular = [
        len(times) >= LEAST_CYCLES
        and (low := sorted(times)[len(times) // 4]) >= _LEAST_S
        and max(times) <= min(_REGULAR * low, MOST_CYCLE_S)
        for times in (stays_s, absences_s)
    ]
    longest, away = (
        int(_MARGIN * max(times)) + _SLACK_S if own and (all(regular) or len(times) >= 2 * LEAST_CYCLES) else None
        for times, own in zip((stays_s, absences_s), regular, strict=True)
    )
    return longest, away


class Timers:
    def __init__(self) -> None:
        self.timers: dict[str, Timer] = {}
        self.settings: Mapping[str, OperatorLimits] = {}
        """By a state's id or name."""
        self._due: list[tuple[int, Overdue]] = []

    def name(self, known: KnownState) -> str | None:
        names = (self.settings[key].name for key in (known.id, *known.was) if key in self.settings)
        return next(filter(None, names), known.trained.name if known.trained else None)

    def cycles(self, known: KnownState) -> bool:
        """Whether it comes and goes regularly."""
        return None not in usual_limits(*self._times(known))

    def update(self, bank: Bank, current: KnownState, at: int, *, hidden: bool = False) -> None:
        """Call it when the state in force or any limit changes. `hidden` says that an unknown state has been here."""
        # A variant that a person has accepted is the same machine running.
        states, here = bank.states, (current.id, current.parent if current.standing == "normal" else None)
        self.timers = {known.id: self.timers.get(known.id) or Timer(at, known.id in here) for known in states}
        for known in states:
            timer, present = self.timers[known.id], known.id in here
            if hidden and known.usual:
                timer.since, timer.present, timer.whole = at, present, False
                timer.alerted &= not present
            elif present != timer.present:
                timer.lateness = timer.lateness + 1 if timer.alerted else max(timer.lateness - 2 / KEPT, 0)
                if timer.whole and (not timer.alerted or timer.lateness > _MOST_LATE):
                    times = timer.stays_s if timer.present else timer.absences_s
                    times[:] = [*times, at - timer.since][-KEPT:]
                timer.since, timer.present, timer.whole, timer.alerted = at, present, True, False
        quietest = min(states, key=lambda known: known.norm.level_db)
        timed = [known for known in states if known.usual and current.usual]
        lates = [self._late(known, learned=bank.is_steady(known), quietest=known is quietest) for known in timed]
        due = [(self.timers[late.state.id].since + late.limit_s, late) for late in lates if late]
        self._due = sorted(due, key=itemgetter(0))

    def late(self, now: int) -> Overdue | None:
        """Once for each stay: when one state stays, all others stay away."""
        if not self._due or (first := self._due[0])[0] >= now:
            return None
        for _, late in self._due:
            self.timers[late.state.id].alerted |= late is first[1] or late.kind != first[1].kind
        self._due = [due for due in self._due if not self.timers[due[1].state.id].alerted]
        return first[1]._replace(lasted_s=now - self.timers[first[1].state.id].since)

    def _times(self, known: KnownState) -> tuple[list[int], list[int]]:
        timer = self.timers.get(known.id) or Timer(0)
        trained = known.trained.durations if known.trained else Durations()
        return [*trained.stays_s, *timer.stays_s][-KEPT:], [*trained.absences_s, *timer.absences_s][-KEPT:]

    def _late(self, known: KnownState, *, learned: bool, quietest: bool) -> Overdue | None:
        """Only a steady state has `learned` limits. A long stay of the `quietest` is told as another's absence."""
        timer = self.timers[known.id]
        longest, away = usual_limits(*self._times(known)) if learned and not quietest else (None, None)
        if learned and known.standing == "routine":
            longest, away = 2 * known.longest_visit_s + _ROUTINE_SLACK_S, None
        for settings in filter(None, map(self.settings.get, (self.name(known) or "", *known.was, known.id))):
            longest, away = settings.longest_s or longest, settings.away_s or away
        limit = longest if timer.present else away
        return (
            Overdue("overrun" if timer.present else "stopped", known, 0, limit) if limit and not timer.alerted else None
        )
