"""Turns the tracker's surprises into alerts, and decides which unknown states have become routine."""

from collections.abc import Callable
from typing import Final

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.bank import KnownState
from soundpost.background.history import HeardSecond, rows_of
from soundpost.background.signature import NEARLY, POWER, STEP_S, WINDOW_S, Norm, alike
from soundpost.background.states import name_for
from soundpost.background.tracker import Tracker
from soundpost.drift.durations import Overdue, Timers
from soundpost.drift.episodes import EVIDENCE_S, Episode, since_onset
from soundpost.drift.kd3 import KD3
from soundpost.drift.watch import StateWatch
from soundpost.drift.words import describe, describe_late
from soundpost.results import Drift, Evidence, InForce

GONE_S: Final = 120
"""An unknown state has gone once the state that it changed has been heard for this long without it."""
UNHEARD_S: Final = 3600
"""Or once it has not been heard for this long, whatever was."""
ANOTHER_DAY_S: Final = 18 * 3600
FIRST_DAY_S: Final = 86_400
"""With no model, the first day stands in for training: what cycles regularly in it is normal."""

Taught = Callable[[Rows, Floats], bool]
"""Whether these seconds, over that spectrum, are a sound that a person has taught."""


class DriftMonitor:
    def __init__(self, tracker: Tracker, taught: Taught, *, manual: bool = False, enrolling: bool = False) -> None:
        """With `manual`, nothing becomes routine. A cycle does become normal if a person will review its enrolment."""
        self._tracker, self._taught, self._manual = tracker, taught, manual
        self._learns_cycles = enrolling or not manual
        self.timers = Timers()
        self.watches: dict[str, StateWatch] = {}
        self.episode: Episode | None = None
        self.healthy_s: dict[str, int] = {}
        """For each active state, how long the state that it changed has been heard since it was."""
        self.in_force: InForce | None = None
        self._timed: KnownState | None = None

    @property
    def active(self) -> bool:
        return any(known.active for known in self._tracker.bank.states)

    def update(self, surprises: Floats | None, t: int) -> list[Drift | Evidence]:
        """Call it after the tracker's update, with what that gave. `t` is the time at the row's end."""
        tracker = self._tracker
        results: list[Drift | Evidence] = []
        if surprises is not None and (current := tracker.current):
            results += self._follow(current)
            if current.id not in self.watches:
                self.watches[current.id] = StateWatch(current.trained.calibration if current.trained else None)
            if kd3 := self.watches[current.id].update(surprises):
                del self.watches[current.id]
                results += self._changed(current, kd3, t)
        if tracker.current is not self._timed:
            self.refresh(since_s=tracker.moved.since_s if tracker.moved else 0)
        if late := self.timers.late(tracker.now):
            results.append(self._late(late, t))
        return results

    def refresh(self, *, since_s: int = 0) -> None:
        """After a change of the state in force, of the model or of the operator's settings."""
        bank, current, before = self._tracker.bank, self._tracker.current, self._timed
        self._timed, self.in_force = current, None
        if current:
            hidden = before is not None and before is not current and not before.usual
            self.timers.update(bank, current, self._tracker.now - since_s, hidden=hidden)
            named = bank.fault_like(current) or current
            self.in_force = InForce(current.id, self.timers.name(named), named.standing, current.was)

    def switched(self) -> None:
        """The bank is another model's."""
        bank = self._tracker.bank
        self.watches.clear()
        self._timed = bank.find(self._timed.id) if self._timed else None
        self.refresh()

    def finish(self) -> list[Evidence]:
        """The evidence collected so far."""
        episode, self.episode = self.episode, None
        return [Evidence("drift", episode.name, episode.rows[:EVIDENCE_S])] if episode else []

    def _follow(self, current: KnownState) -> list[Evidence]:
        """Notes which alerted states have gone, and collects the evidence of one that has not."""
        tracker = self._tracker
        explained = current.last_heard == tracker.now
        for known in [known for known in tracker.bank.states if known.active]:
            if known is current:
                self.healthy_s[known.id] = 0
                known.longest_visit_s = max(known.longest_visit_s, tracker.now - (known.arrivals or [tracker.now])[-1])
                continue
            # One unknown state also takes over from another.
            replaced = current.id == known.parent or (current.active and current.parent == known.parent)
            self.healthy_s[known.id] = self.healthy_s.get(known.id, 0) + STEP_S * (explained and replaced)
            if self.healthy_s[known.id] >= GONE_S or tracker.now - known.last_heard > UNHEARD_S:
                known.active = False
                del self.healthy_s[known.id]
                tracker.reconsider()
        if episode := self.episode:
            state = tracker.bank.find(episode.state)
            if state is current and explained:
                episode.extend(tracker.history.latest(current.id, WINDOW_S))
            if episode.complete or not (state and state.active):
                return self.finish()
        return []

    def _changed(self, current: KnownState, kd3: KD3, t: int) -> list[Drift | Evidence]:
        tracker, bank = self._tracker, self._tracker.bank
        seconds = since_onset(tracker.history.latest(current.id, WINDOW_S + kd3.zone * STEP_S), current.norm)
        rows = rows_of(seconds)
        norm = Norm.of(rows)
        parent = bank.parent_of(norm, current)
        norm = norm.against(parent.norm)
        arriving = bank.find(self.episode.state) if self.episode else None
        if self.episode and arriving and not arriving.trained and alike(norm.change, arriving.norm.change):
            # The same change is still arriving: one alert, and the evidence of where it settles.
            arriving.norm, arriving.windows = norm, 0
            bank.changed()
            self.episode.rows, self.episode.until = rows, tracker.now
            self._enter(arriving, seconds)
            return []
        known = self._returning(norm) or bank.add(
            KnownState(name_for(rows), norm, "unknown", parent=parent.id, last_heard=tracker.now)
        )
        results = list[Drift | Evidence](self.finish())
        self._promote(known, rows, parent)
        known.arrivals = [*known.arrivals[:1], seconds[0].at]
        known.active = not known.usual
        self._enter(known, seconds)
        if known.usual:
            return results
        self.episode = Episode(name_for(rows, tracker.now), known.id, rows, tracker.now)
        said, fault = describe(parent.norm, norm), bank.fault_like(known)
        drift = Drift(
            t=t,
            onset=t - (tracker.now - seconds[0].at + 1),
            episode=self.episode.name,
            distance=kd3.distance,
            change=said.words,
            before_db=parent.norm.mean[POWER],
            after_db=norm.mean[POWER],
            kind="recurring" if said.recurring else "change",
            peak_hz=said.peak_hz,
            state=parent.id,
            label=(self.timers.name(fault) or "unnamed") if fault else None,
        )
        return [*results, drift]

    def _enter(self, known: KnownState, seconds: list[HeardSecond]) -> None:
        known.last_heard = self._tracker.now
        self._tracker.enter(known, seconds)
        self._tracker.reconsider()
        self._timed = None if self._timed is known else self._timed

    def _returning(self, norm: Norm) -> KnownState | None:
        """The state that this is, if it has been here before. Another day's visit differs more than another minute."""
        states = self._tracker.bank.states
        sizes = self._tracker.bank.norms.surprise(norm.mean)[:, 1] / norm.restlessness**0.5
        near = [n for n, known in enumerate(states) if not known.accepted and sizes[n] < NEARLY]
        return states[min(near, key=lambda n: (states[n].standing != "fault", sizes[n]))] if near else None

    def _promote(self, known: KnownState, rows: Rows, parent: KnownState) -> None:
        """Makes a returning state one that needs no alert, if it has earned that."""
        bank = self._tracker.bank
        if not known.arrivals or bank.fault_like(known) or self._taught(rows, parent.norm.mean[POWER]):
            return
        first_day = self._tracker.now < FIRST_DAY_S and not bank.states[0].trained
        if first_day and self._learns_cycles and self.timers.cycles(known):
            known.standing, known.parent, known.windows = "normal", None, 0
            known.norm = Norm.of(rows)
            bank.changed()
        elif not self._manual and known.arrivals[-1] - known.arrivals[0] >= ANOTHER_DAY_S:
            # A fault also goes whenever its machine is switched off, so the machine must have been heard without it.
            changed = bank.find(known.parent) or parent
            if changed.last_heard > known.arrivals[0] + GONE_S or not (changed.trained or self.timers.cycles(changed)):
                known.standing = "routine"

    def _late(self, late: Overdue, t: int) -> Drift:
        tracker = self._tracker
        assert tracker.current
        name = name_for(np.array([tracker.now, late.lasted_s]), late.state.id + str(tracker.history.seconds[-1].row))
        return Drift(
            t=t,
            onset=t - (late.lasted_s - late.limit_s),
            episode=name,
            distance=0.0,
            change=describe_late(late, self.timers.name(late.state)),
            before_db=late.state.norm.mean[POWER],
            after_db=tracker.current.norm.mean[POWER],
            kind=late.kind,
            state=late.state.id,
            lasted_s=late.lasted_s,
        )
