"""Follows which state is in force, and says how well each half minute of it is explained."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.bank import Bank, KnownState
from soundpost.background.history import HeardSecond, History, rows_of
from soundpost.background.signature import EXPLAINED, NEARLY, STEP_S, WINDOW_S, Norm, Window, window_of
from soundpost.background.states import TrainedState, name_for
from soundpost.background.switching import SURE_S, SwitchFilter
from soundpost.features import layout

BACKGROUND_S: Final = 300
LASTING_S: Final = 120
_RAMP_S = 3
"""Seconds around a switch, which belong to neither state."""
_OVER_DB = 4.0
_UNNAMED = ""


class NewBackground(NamedTuple):
    """The running background is now that of these rows, and has been for some seconds."""

    rows: Rows
    since_s: int


class Tracker:
    def __init__(self, trained: Sequence[TrainedState] = ()) -> None:
        self.bank, self.history = Bank(trained), History()
        self.now = 0
        """The seconds heard in the sensor's life."""
        self.current: KnownState | None = None
        self.moved: NewBackground | None = None
        """Set when the detector's background must follow. The caller clears it."""
        self._filter: SwitchFilter | None = None
        self._filtered = 0
        """How many changes the bank had had when the filter was made."""
        self._unjudged_s = self._settling_s = 0

    @property
    def settling(self) -> bool:
        return self._settling_s > 0

    def switch(
        self, trained: Sequence[TrainedState], kept: Sequence[KnownState] | None = None, current: str | None = None
    ) -> None:
        """To another model's states. What is sounding stays in force, with no new alert."""
        if kept is None:
            kept, current = self.bank.states + self.bank.covered, self.current.id if self.current else None
        self.bank, self._filter = Bank(trained, kept, self.bank.wander), None
        self.current = self.bank.find(current)
        if not any(known.usual for known in self.bank.states):
            self.bank, self.current = Bank(trained), None
        elif (
            self.current is None and len(seconds := self.history.latest(current or _UNNAMED, BACKGROUND_S)) >= WINDOW_S
        ):
            sizes = self.bank.norms.surprise(Norm.of(rows_of(seconds)).mean)[:, 1]
            nearest = self.bank.states[sizes.argmin()]
            if sizes.min() < EXPLAINED * nearest.doubt:
                self._adopt(nearest, seconds)
        if self.current and not self.current.usual:
            self.current.active = True

    def update(self, row: Rows) -> Floats | None:
        """Now and then: the surprise of the state in force, without and with the sounds that recur."""
        self.now += 1
        if self.current is None and self.bank.states:
            alone = len(self.bank.states) == 1
            self.current = self.bank.states[0] if alone else self._accepted().likeliest(row)
        self.history.add(HeardSecond(self.now, row, self.current.id if self.current else _UNNAMED))
        self._unjudged_s += 1
        if self.current and len(self.bank.states) > 1:
            switching = self._accepted()
            if other := switching.update(row, self.current):
                self._switch_to(other)
            self._settling_s = self._settling_s + 1 if switching.settling and not other else 0
            if switching.votes:
                return None
        return self._judge() if self._unjudged_s >= STEP_S else None

    def enter(self, known: KnownState, seconds: list[HeardSecond]) -> None:
        """These latest seconds were that state's, and are the running background from now on."""
        self._adopt(known, seconds)
        levels = rows_of(seconds)[:, layout.LEVEL] * layout.STEP[layout.LEVEL]
        for second, loud in zip(seconds, levels > np.quantile(levels, 0.75) + _OVER_DB, strict=True):
            second.event = bool(loud)
        unbroken_s = sum(second.at == self.now - back for back, second in enumerate(reversed(seconds)))
        self.moved = NewBackground(self.background(), unbroken_s)  # The others are from an earlier run.

    def reconsider(self) -> None:
        """A state was added, or has changed its standing."""
        self._filter = None

    def background(self) -> Rows:
        """The latest seconds of the state in force without their events, topped up from the model's sample."""
        seconds = self.history.latest(self.current.id if self.current else _UNNAMED, BACKGROUND_S)
        rows = rows_of([second for second in seconds if not second.event])
        if self.current and self.current.trained and len(rows) < 2 * WINDOW_S:
            return np.vstack([self.current.trained.rows, rows])
        return rows

    def _accepted(self) -> SwitchFilter:
        if self._filter is None or self._filtered != self.bank.changes:
            self._filtered = self.bank.changes
            self._filter = SwitchFilter([known for known in self.bank.states if known.accepted])
        return self._filter

    def _adopt(self, known: KnownState, seconds: list[HeardSecond]) -> None:
        for second in seconds:
            second.state = known.id
        self.current = known

    def _switch_to(self, known: KnownState) -> None:
        arriving_s = max(self._settling_s + 1, SURE_S)
        seconds = self.history.take_after(self.now - min(arriving_s, WINDOW_S) - _RAMP_S)[1 - _RAMP_S :]
        self._adopt(known, seconds)
        for second in seconds:
            second.event = False
            self.history.add(second)
        self._unjudged_s, known.last_heard = len(seconds), self.now
        self.moved = NewBackground(self.background(), arriving_s + _RAMP_S)

    def _judge(self) -> Floats | None:
        seconds = self.history.latest(self.current.id if self.current else _UNNAMED, WINDOW_S)
        if len(seconds) < WINDOW_S:
            return None
        self._unjudged_s, rows = 0, rows_of(seconds)
        if self.current is None:  # With no model, the first state heard is the normal one.
            self._adopt(self.bank.add(KnownState(name_for(rows), Norm.of(rows), "normal")), seconds)
        return self._explain(window_of(rows), seconds)

    def _explain(self, window: Window, seconds: list[HeardSecond]) -> Floats:
        states, current = self.bank.states, self.current
        assert current
        surprises, here = self.bank.norms.surprise(window.signature), states.index(current)
        surprises[here] /= current.doubt
        sizes = surprises[:, 1].tolist()
        explaining = [n for n, size in enumerate(sizes) if size < NEARLY]
        explaining = [n for n in explaining if states[n].usual or states[n].norm.is_heard_in(window.signature)]
        # A fault or a drift may lie within the bounds of a wide state, and then the likelier of the two counts.
        if any(states[n].standing == "fault" or states[n].active for n in explaining):
            likelihoods = self.bank.norms.log_likelihood(window.signature)
            awaited = [n for n in explaining if states[n].accepted or states[n].standing == "fault"]
            explaining = [max(awaited, key=lambda n: likelihoods[n])]
            if not states[explaining[0]].accepted:
                return np.full(2, np.inf)
        explaining = [n for n in explaining if states[n].accepted]
        if not explaining:
            least: Floats = surprises[[known.accepted for known in states]].min(axis=0)
            return least
        best = min(explaining, key=lambda n: (sizes[n] >= EXPLAINED, not states[n].usual, n != here, sizes[n]))
        if best != here:
            self._adopt(states[best], seconds)
            if sizes[here] >= NEARLY:
                self.enter(states[best], seconds[-2 * STEP_S :])
        if any(second.event for second in seconds[-5:]) and self._outlasts(states[best]):
            return np.full(2, np.inf)
        states[best].last_heard = self.now
        self.bank.learn(states[best], window)
        explained: Floats = surprises[best]
        return explained

    def _outlasts(self, state: KnownState) -> bool:
        """Whether an event has gone on for so long that it is a change, however wide the state that explains it."""
        seconds = self.history.latest(state.id, 2 * LASTING_S)
        if sum(second.event for second in seconds[-LASTING_S:]) < 0.9 * LASTING_S:
            return False
        if state.usual and self.bank.is_steady(state) and len(seconds) == 2 * LASTING_S:
            return True
        # It is a restless place's sway, or stands out only from the model's old sample.
        self.enter(state, seconds[-LASTING_S:])
        return False
