"""Every state that the sensor knows: the model's, and those that it has met since."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from soundpost.arrays import Floats
from soundpost.background.signature import EXPLAINED, Norm, Window, alike, without_gain
from soundpost.background.states import TrainedState, underlying
from soundpost.gmm.online import adapt
from soundpost.results import Standing

MOST_LEARNED: Final = 64
TRAINED_WINDOWS: Final = 60
"""What a model's state weighs against the windows that the sensor then hears of it."""
LEARNING_WINDOWS: Final = {True: 120, False: 30}
"""A normal state stands still after 20 minutes, and any other after 5, so that a creep adds up against it."""
RESTLESS: Final = 8, 12 * 3600
"""So many new states within so long are no run of faults, but a place that never sounds the same twice."""
STEADY_WINDOWS: Final = 1080
"""A state that has kept within its own bounds for three hours in all is judged by them, even at such a place."""
_MOST_FORMER_IDS = 4
_TIE_DB = 1.0
_FAMILIAR_WINDOWS = 30
_MOST_DEVIATIONS = 2.5
_WANDER_MARGIN = 2
"""On the variance. A few visits show the usual gaps, and not the rare wide ones."""


@dataclass(slots=True, eq=False)
class KnownState:
    id: str
    norm: Norm
    standing: Standing
    trained: TrainedState | None = None
    origin: str | None = None
    """The fingerprint of the model's state. What was learned on top of it holds for as long as that does."""
    parent: str | None = None
    """The state that it changed."""
    windows: int = 0
    """How many it has learned from at this sensor."""
    steady_windows: int = 0
    """Counts up to STEADY_WINDOWS for as long as its own bounds explain nine windows in ten."""
    active: bool = False
    """It has been alerted, and has not gone since."""
    last_heard: int = 0
    arrivals: list[int] = field(default_factory=list)
    """When its first and its latest visit began."""
    longest_visit_s: int = 0
    was: tuple[str, ...] = ()
    """Its ids from before a model had it. What the operator has set under those still holds."""

    @property
    def usual(self) -> bool:
        return self.standing in ("normal", "routine")

    @property
    def accepted(self) -> bool:
        """Whether it may be in force with no new alert."""
        return self.active or self.usual

    @property
    def frequent(self) -> bool:
        """Whether it may well come at any moment."""
        return self.active or (self.trained.frequent if self.trained else self.standing == "normal")

    @property
    def weight(self) -> int:
        return self.windows + TRAINED_WINDOWS * (self.trained is not None)

    @property
    def doubt(self) -> float:
        """How much wider it may be than it seems. Training is a glimpse of a place, and so is a first minute."""
        unfamiliar = max(1 - self.windows / _FAMILIAR_WINDOWS, 0)
        return float((1 + (self.norm.restlessness - 1) * unfamiliar) * (1 + 1 / (self.weight + 1)))

    def learn(self, window: Window) -> bool:
        """The online mixture's step, at the rate that makes a plain mean. False once it stands still."""
        if self.weight >= LEARNING_WINDOWS[self.standing == "normal"]:
            return False
        self.windows += 1
        norm, rate, change = self.norm, 1 / self.weight, window.signature - self.norm.mean
        residual, most = without_gain(change), _MOST_DEVIATIONS * self.doubt * norm.spread
        mean, variance = adapt(norm.mean, norm.variance, norm.mean + np.clip(residual, -most, most), rate)
        jitter = norm.jitter + rate * (np.minimum(window.jitter, 2 * norm.jitter + 0.5) - norm.jitter)
        self.norm = Norm(mean + rate * (change - residual), variance, jitter, norm.change)
        return True


class Bank:
    """An online mixture over signatures: a state that matches is adapted, and the stalest makes way for a new one."""

    def __init__(
        self, trained: Sequence[TrainedState], kept: Sequence[KnownState] = (), wander: Floats | None = None
    ) -> None:
        """`kept` is what the sensor knew under another model, or before a restart."""
        before = {known.id: known for known in kept}
        self.states = [_carried_over(state, before.get(state.id)) for state in trained]
        self.covered: list[KnownState] = []
        """Learned states that the model now has. They come back if that is undone."""
        self.wander = wander
        """The variance of each column from one visit to the next, at a restless place."""
        self.changes = 0
        self._norms: Norm | None = None
        for known in kept:
            if known.origin is not None:
                continue
            if cover := self._cover(known, len(trained)):
                cover.was = tuple(dict.fromkeys((*cover.was, known.id)))[:_MOST_FORMER_IDS]
                cover.active |= known.active and cover.standing == "fault"
            if not (trained and known.standing == "normal"):
                (self.covered if cover else self.states).append(known)

    @property
    def norms(self) -> Norm:
        """Stacked, in the order of `states`."""
        if self._norms is None:
            self._norms = Norm.stack([self._widened(known) for known in self.states])
        return self._norms

    def changed(self) -> None:
        self._norms, self.changes = None, self.changes + 1

    def find(self, state_id: str | None) -> KnownState | None:
        return next((known for known in self.states if known.id == state_id), None)

    def add(self, known: KnownState) -> KnownState:
        learned = [one for one in self.states + self.covered if not one.trained and one.standing != "normal"]
        if len(learned) >= MOST_LEARNED:
            stalest = min(learned, key=lambda one: one.last_heard)
            (self.covered if stalest in self.covered else self.states).remove(stalest)
        self.states.append(known)
        count, within_s = RESTLESS
        new = [one for one in learned if one.arrivals and one.arrivals[0] > known.last_heard - within_s]
        if len(new) >= count:
            self.wander = _wander(new)
        self.changed()
        return known

    def learn(self, known: KnownState, window: Window) -> None:
        """That state has explained this window."""
        if known.steady_windows < STEADY_WINDOWS:
            own = self.wander is None or known.norm.surprise(window.signature)[0] < EXPLAINED
            known.steady_windows = known.steady_windows + 1 if own else max(known.steady_windows - 9, 0)
            if known.learn(window) or known.steady_windows == STEADY_WINDOWS:
                self.changed()

    def is_steady(self, known: KnownState) -> bool:
        return self.wander is None or known.steady_windows >= STEADY_WINDOWS

    def parent_of(self, norm: Norm, likely: KnownState) -> KnownState:
        """The usual state that this is a change of. A tie goes to `likely`, or to the state that it changed."""
        likely = likely if likely.usual else self.find(likely.parent) or likely
        costs = underlying(norm, self.norms) - [_TIE_DB * (known is likely) for known in self.states]
        return self.states[np.where([known.usual for known in self.states], costs, np.inf).argmin()]

    def fault_like(self, known: KnownState) -> KnownState | None:
        """The known fault that this is, at whatever strength."""
        if known.standing == "fault" or known.trained:
            return known if known.standing == "fault" else None
        faults = (fault for fault in self.states if fault.standing == "fault")
        return next((fault for fault in faults if alike(fault.norm.change, known.norm.change)), None)

    def _widened(self, known: KnownState) -> Norm:
        """To the wander, and not by it: a state that training or merges have made wide has that in it already."""
        norm = known.norm
        if self.wander is None or self.is_steady(known):
            return norm
        return Norm(norm.mean, norm.variance + np.maximum(self.wander - norm.spread**2, 0), norm.jitter, norm.change)

    def _cover(self, known: KnownState, trained: int) -> KnownState | None:
        sizes = [float(state.norm.surprise(known.norm.mean)[1]) for state in self.states[:trained]]
        return self.states[int(np.argmin(sizes))] if sizes and min(sizes) < EXPLAINED else None


def _wander(new: list[KnownState]) -> Floats:
    """From how far each of these lies from the nearest of the others."""
    means = np.array([known.norm.mean for known in new])
    gaps = without_gain(means[:, None] - means)
    nearest = ((gaps**2).sum(axis=2) + np.diag(np.full(len(new), np.inf))).argmin(axis=1)
    wander: Floats = (gaps[np.arange(len(new)), nearest] ** 2).mean(axis=0) * _WANDER_MARGIN
    return wander


def _carried_over(state: TrainedState, before: KnownState | None) -> KnownState:
    known = KnownState(
        state.id, state.norm, "fault" if state.fault else "normal", state, state.fingerprint, state.parent
    )
    if before:
        known.last_heard, known.active, known.was = before.last_heard, before.active and state.fault, before.was
        if before.origin == known.origin:
            known.norm, known.windows, known.steady_windows = before.norm, before.windows, before.steady_windows
    return known
