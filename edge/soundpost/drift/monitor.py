"""Turns the tracker's surprises into alerts, follows each alerted sound until it has gone, and times the states."""

from dataclasses import dataclass, field
from typing import Final, TypeAlias

import numpy as np

from soundpost.arrays import Floats
from soundpost.background.bank import FREQUENT_VISITS, NEW_SOUND_BLOCKS, HeardBlock, KnownState
from soundpost.background.norm import WINDOW, Norm, typical
from soundpost.background.states import Calibration, name_for
from soundpost.background.tracker import Tracker, blocks_in, rows_of
from soundpost.drift.durations import Overdue, Timers
from soundpost.drift.kd3 import KD3
from soundpost.drift.watch import StateWatch
from soundpost.drift.words import describe, describe_late
from soundpost.features.blocks import BLOCK_S, LEVELS
from soundpost.results import Drift, DriftEnd, DriftKind, Evidence, InForce, Standing
from soundpost.sounds.matcher import Matcher

GONE_S: Final = 120
"""A sound has gone by itself once the state that it changed has been heard for this long without it."""
UNHEARD_S: Final = 3600
"""It has also gone once it has not been heard for this long, though that may be because its machine is off."""
ROUTINE_DAYS: Final = 3
ANOTHER_DAY_S: Final = 18 * 3600
UNDER_WAY: Final = 0.25
"""The share of a creeping change that was there some minutes before its onset."""
STEP: Final = 5.0
"""A change within this distance of a state that creeps is one more step of that creep."""
BLUR: Final = 4.0
"""Slow changes recur with the same band levels, but never in the same detail, such as a cricket's pitch."""

Alert: TypeAlias = Drift | DriftEnd | Evidence


@dataclass(slots=True)
class Episode:
    """One drift, from its alert until it is over."""

    name: str
    kind: DriftKind
    state: str
    taught: bool = False
    collecting: bool = False
    """Its evidence is still to be given. The trainer needs none of a state that the model has."""
    evidence: list[HeardBlock] = field(default_factory=list)
    absent_s: int = 0
    """How long the state that it changed has been heard without it."""


@dataclass(slots=True)
class Visits:
    """Of a sound that needs an alert."""

    alerts: int = 0
    days: list[int] = field(default_factory=list)
    """When it went by itself, once for each day."""


class DriftMonitor:
    def __init__(self, tracker: Tracker, *, manual: bool = False) -> None:
        """With `manual`, nothing becomes routine."""
        self._tracker, self._bank, self._manual = tracker, tracker.bank, manual
        self.matcher: Matcher | None = None
        """Of the taught sounds."""
        self.learning = False
        """While it is true, what comes and goes is the place's own."""
        self.timers = Timers(tracker.bank)
        self.episodes: list[Episode] = []
        self.visits: dict[str, Visits] = {}
        self.in_force: InForce | None = None
        self._watches: dict[KnownState, StateWatch] = {}
        self._timed: KnownState | None = None

    @property
    def active(self) -> bool:
        return any(known.alerted and not known.usual for known in self._bank.states)

    def update(self, surprises: Floats | None, t: int) -> list[Alert]:
        """Call it after the tracker's update, with what that gave. `t` is the time at the row's end."""
        tracker = self._tracker
        alerts: list[Alert] = []
        if surprises is not None and (current := tracker.current):
            if current not in self._watches:
                self._watches[current] = StateWatch(current.trained.calibration if current.trained else Calibration())
            if self._timed and self._timed is not current:
                self._watches.pop(self._timed, None)  # What surprised it has proved to be this state.
            elif kd3 := self._watches[current].update(surprises):
                del self._watches[current]
                alerts += self._changed(current, kd3, t)
            alerts += [alert for episode in self.episodes[:] for alert in self._follow(episode, t)]
        if tracker.current is not self._timed:
            self.refresh(since_s=tracker.moved.since_s if tracker.moved else 0)
        if late := self.timers.late(tracker.now):
            alerts.append(self._late(late, t))
        return alerts

    def refresh(self, *, since_s: int = 0) -> None:
        """After a change of the state in force, of the model or of a person's settings."""
        current, before = self._tracker.current, self._timed
        self._tracker.reconsider()
        self._timed, self.in_force = current, None
        self._watches = {known: watch for known, watch in self._watches.items() if known in self._bank.states}
        if current:
            self.in_force = InForce(current.id, current.name, current.standing, current.former_ids)
            hidden = before is not None and not before.usual
            clear = before is None or before is current or not _overlap(before.norm, current.norm)
            at = self._tracker.now - since_s
            if before is not current:
                at = self.timers.switch(at, corrects=self._tracker.corrected and before is not None)
            self.timers.update(current, at, hidden=hidden, clear=clear)

    def finish(self) -> list[Evidence]:
        """The evidence collected so far."""
        return [_take_evidence(episode) for episode in self.episodes if episode.evidence]

    def _changed(self, current: KnownState, kd3: KD3, t: int) -> list[Drift]:
        tracker, bank = self._tracker, self._bank
        heard = _since_onset(current.heard[-(WINDOW + kd3.zone) :], current.norm)
        blocks, rows = blocks_in(heard), rows_of([second for one in heard for second in one.seconds])
        sound = typical(blocks)
        known = bank.recognise(sound, [one for one in bank.states if one.accepted or one.warned])
        if known and known.accepted:
            tracker.enter(known, len(heard), new_background=known is not current)
            return []
        known = known or bank.recognise(sound, [one for one in bank.states if not one.accepted])
        unusualness = min((float(one.norm.distance(sound)) for one in bank.states if one.usual), default=0.0)
        parent = (bank.find(known.parent) if known else None) or bank.parent_of(sound)
        if known is None:
            known = bank.add(KnownState(name_for(rows), Norm.fit(blocks, young=True), "unknown", parent=parent.id))
            known.grew_from = self._grew_from(current, known, len(heard))
        known.alerted = True
        tracker.enter(known, len(heard))
        self._timed = None
        before_db, said = parent.norm.mean[LEVELS], describe(parent.norm, blocks, rows)
        taught = self.matcher.lasting(rows, before_db) if self.matcher else None
        self.visits = {state: visits for state, visits in self.visits.items() if bank.find(state)}
        visits = self.visits.setdefault(known.id, Visits())
        visits.alerts += 1
        episode = Episode(name_for(rows, tracker.now), said.kind, known.id, taught is not None)
        episode.collecting, episode.evidence = not known.trained, [] if known.trained else heard[:]
        self.episodes.append(episode)
        drift = Drift(
            t=t,
            onset=t - (tracker.now - heard[0].seconds[0].at + 1),
            episode=episode.name,
            distance=kd3.distance,
            change=said.words,
            before_db=before_db,
            after_db=sound[LEVELS],
            kind=said.kind,
            peak_hz=said.peak_hz,
            state=parent.id,
            label=known.name or taught or ("unnamed" if known.standing == "fault" else None),
            sound=known.id,
            standing=known.standing,
            visit=visits.alerts,
            unusualness=unusualness,
            learning=self.learning,
        )
        return [drift]

    def _grew_from(self, current: KnownState, new: KnownState, blocks: int) -> str | None:
        """A change has crept in if it lies near a state that is known to creep, or was under way before its onset."""
        roots = [known for known in self._bank.states if any(one.grew_from == known.id for one in self._bank.states)]
        if near := [root for root in roots if root.norm.distance(new.norm.mean) < STEP]:
            return max(near, key=lambda root: root.norm.count).id
        earlier = current.heard[:-blocks][:WINDOW]
        crept = earlier and np.median(current.norm.progress(blocks_in(earlier), new.norm)) > UNDER_WAY
        return (current.grew_from or current.id) if crept else None

    def _follow(self, episode: Episode, t: int) -> list[Alert]:
        """With each block: collects the evidence, and notices the end."""
        tracker, known, current = self._tracker, self._bank.find(episode.state), self._tracker.current
        assert current
        if known is None:
            return self._end(episode, t)
        if episode.kind in ("stopped", "overrun"):
            timer = self.timers.timers.get(known.id)
            return [] if timer and timer.alerted else self._end(episode, t)
        explained = current.last_heard == tracker.now
        if known is current:
            episode.absent_s = 0
            if episode.collecting and explained and not any(one is current.heard[-1] for one in episode.evidence):
                episode.evidence.append(current.heard[-1])
        elif explained and self._shows_absence(current, known):
            episode.absent_s += BLOCK_S
        cycles = self.learning and known.visits >= FREQUENT_VISITS and episode.absent_s > 0 and not known.usual
        if cycles or episode.absent_s >= GONE_S:
            self._came_and_went(known, episode)
        elif tracker.now - known.last_heard <= UNHEARD_S or known is current:
            return [_take_evidence(episode)] if len(episode.evidence) >= NEW_SOUND_BLOCKS else []
        known.alerted = False
        self.refresh()
        return self._end(episode, t)

    def _shows_absence(self, current: KnownState, known: KnownState) -> bool:
        """A fault is also absent whenever its machine is off, so the state that it changed must be heard without it.

        A place such as a forest never returns to quite the same state. While it is learned, moving on counts too.
        """
        if known.parent in (current.id, current.parent, *current.former_ids):
            return True
        return self.learning and (current.alerted or known.grew_from is not None)

    def _came_and_went(self, known: KnownState, episode: Episode) -> None:
        now, days = self._tracker.now, self.visits.setdefault(known.id, Visits()).days
        if not days or now - days[-1] >= ANOTHER_DAY_S:
            days[:] = [*days, now][-ROUTINE_DAYS:]
        if known.standing != "unknown" or known.verdict or episode.taught:
            return
        if self.learning:
            self._adopt(known, "normal")
        elif len(days) == ROUTINE_DAYS and not self._manual:
            self._adopt(known, "routine")

    def _adopt(self, known: KnownState, standing: Standing) -> None:
        """Makes it usual. If it crept in, it is a way in which the state that it grew from varies, and widens that."""
        known.own_standing, known.parent = standing, None
        self._bank.refit(known, known.own_norm)
        if root := self._bank.find(known.grew_from):
            self._bank.refit(root, root.own_norm.merged(known.own_norm, blur=BLUR))

    def _end(self, episode: Episode, t: int) -> list[Alert]:
        self.episodes.remove(episode)
        evidence: list[Alert] = [_take_evidence(episode)] if episode.evidence else []
        return [*evidence, DriftEnd(t, episode.name, episode.kind, episode.state)]

    def _late(self, late: Overdue, t: int) -> Drift:
        tracker = self._tracker
        assert tracker.current
        name = name_for(tracker.background()[-1:], (tracker.now, late.lasted_s, late.state.id))
        self.episodes.append(Episode(name, late.kind, late.state.id))
        return Drift(
            t=t,
            onset=t - (late.lasted_s - late.limit_s),
            episode=name,
            distance=0.0,
            change=describe_late(late),
            before_db=late.state.norm.mean[LEVELS],
            after_db=tracker.current.norm.mean[LEVELS],
            kind=late.kind,
            state=late.state.id,
            label=late.state.name,
            lasted_s=late.lasted_s,
            learning=self.learning,
        )


def _overlap(a: Norm, b: Norm) -> bool:
    return bool(a.distance(b.mean) < 1 or b.distance(a.mean) < 1)


def _since_onset(heard: list[HeardBlock], before: Norm) -> list[HeardBlock]:
    """Of KD3's warning zone, the latest blocks that on the whole are nearer to its end than to `before`."""
    blocks = blocks_in(heard)
    progress = before.progress(blocks, Norm.fit(blocks[-WINDOW:]))
    votes = np.cumsum(np.sign(progress[::-1] - 0.5))
    return heard[-(WINDOW + int(votes[WINDOW - 1 :].argmax())) :]


def _take_evidence(episode: Episode) -> Evidence:
    heard, episode.evidence, episode.collecting = episode.evidence, [], False
    rows, blocks = rows_of([second for one in heard for second in one.seconds]), np.array([one.block for one in heard])
    return Evidence("drift", episode.name, rows, blocks=blocks, states=(episode.state,) * len(heard))
