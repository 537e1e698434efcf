"""Follows which state is in force, gathers its seconds into blocks, and says how well its norm explains them."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Features, Floats, Rows
from soundpost.background.bank import Bank, HeardBlock, HeardSecond, KnownState
from soundpost.background.enrolment import Enrolment
from soundpost.background.norm import WINDOW, Norm, in_db, typical
from soundpost.background.states import SAMPLE_S, TrainedState, name_for
from soundpost.background.switching import SURE_S, SwitchFilter
from soundpost.features import layout
from soundpost.features.blocks import BLOCK_S, QUIET_RANKS, blocks_of

KEPT: Final = 30
"""Blocks of the two latest states, for the detector's background. Any other keeps those that it has yet to learn."""
HELD_BACK: Final = 12
"""A block is learned only once this many more have come with no drift, or a fault's first minutes would be learned.
A young state, which must learn quickly, waits for as few as a window."""
MOST_EVENT_S: Final = BLOCK_S - QUIET_RANKS.stop
"""With more seconds of events, a block's steady levels are an event's, and it is not learned. One long event would
otherwise widen a young norm so far that the same sound could later stay with no drift."""
FIRST_BLOCKS: Final = 3
"""With no model, the first state is made of these."""
RAMP_S: Final = 3
"""Seconds before a switch, which belong to neither state."""
CONFIRMED_S: Final = (WINDOW + 2) * BLOCK_S
"""By then the whole norm has judged a quick switch."""
LOUD_DB: Final = 4.0
"""In a new background, a second this far over three quarters of the others is taken for an event."""


class NewBackground(NamedTuple):
    """The detector's background is now that of these rows, and has been for some seconds."""

    rows: Rows
    since_s: int


class Tracker:
    def __init__(self, trained: Sequence[TrainedState] = ()) -> None:
        self.bank = Bank()
        self.bank.switch(trained)
        self.now = 0
        """The seconds heard in the sensor's life."""
        self.current: KnownState | None = None
        self.enrolment: Enrolment | None = None
        self.moved: NewBackground | None = None
        """Set when the detector's background must follow. The caller clears it."""
        self.corrected = False
        """The latest change of state showed that the quick switch before it went to the wrong state."""
        self._switched_at = -math.inf
        self._filter: SwitchFilter | None = None
        self._latest: deque[HeardSecond] = deque(maxlen=SURE_S)
        self._first: list[tuple[HeardSecond, Features]] = []
        self._settling_s = 0

    @property
    def settling(self) -> bool:
        """Whether the place may be on its way to another state."""
        return self._settling_s > 0

    def switch(self, trained: Sequence[TrainedState]) -> None:
        """To another model's states."""
        self.bank.switch(trained)
        self.current = self.bank.find(self.current.id) if self.current else None
        self.corrected = False
        self.reconsider()

    def reconsider(self) -> None:
        """Call it when a state is added, or its norm or standing changes."""
        self._filter = None

    def update(self, features: Features, row: Rows) -> Floats | None:
        """With each new block, the latest window's surprise in each view: infinite if its state needs an alert."""
        self.now += 1
        self._latest.append(second := HeardSecond(self.now, row))
        if (current := self.current or self._begin(second, features)) is None:
            return None
        current.pending.append((second, features))
        if len(self.bank.states) > 1 and current.accepted:
            switching = self._switching()
            if other := switching.update(row, current):
                self._switch_to(other, current)
                current = other
            self._settling_s = self._settling_s + 1 if switching.settling and not other else 0
            if switching.votes:
                return None
        if len(current.pending) < BLOCK_S:
            return None
        self._close_block(current)
        return self._judge(current) if len(current.heard) >= WINDOW else None

    def mark_event(self, at: int) -> None:
        for second in self._latest:
            second.event |= second.at == at

    def enter(self, known: KnownState, blocks: int, *, new_background: bool = True) -> None:
        """The latest blocks of the state in force were that state's, which now takes over."""
        before = self.current
        assert before
        if known is not before:
            known.heard, before.heard = before.heard[-blocks:], before.heard[:-blocks]
            known.held_back, before.held_back = len(known.heard), max(before.held_back - blocks, 0)
            known.pending, before.pending = before.pending, []
            self._take_over(known)
            self.corrected, self._switched_at = self.now - self._switched_at <= CONFIRMED_S, -math.inf
        if new_background:
            seconds = _seconds_of(known)
            levels = np.array([second.row[layout.LEVEL] for second in seconds]) * layout.STEP[layout.LEVEL]
            for second, loud in zip(seconds, levels > np.quantile(levels, 0.75) + LOUD_DB, strict=True):
                second.event = bool(loud)
            unbroken_s = sum(second.at == self.now - back for back, second in enumerate(reversed(seconds)))
            self.moved = NewBackground(self.background(), unbroken_s)  # The others are from an earlier run.

    def learn(self, known: KnownState, held_back: int = 0) -> None:
        """From the blocks that the state has heard, all but that many of the latest."""
        while known.held_back > held_back:
            heard, known.held_back = known.heard[-known.held_back], known.held_back - 1
            if self.enrolment:
                self.enrolment.add(known.id, heard.block, rows_of(heard.seconds))
            if sum(second.event for second in heard.seconds) <= MOST_EVENT_S and self.bank.learn(known, heard.block):
                self.reconsider()

    def background(self) -> Rows:
        """The latest seconds of the state in force without their events, topped up from the model's sample."""
        seconds = _seconds_of(self.current) if self.current else [second for second, _ in self._first]
        rows = rows_of([second for second in seconds if not second.event])
        if self.current and self.current.trained and len(rows) < SAMPLE_S:
            return np.vstack([self.current.trained.rows, rows])
        return rows

    def _begin(self, second: HeardSecond, features: Features) -> KnownState | None:
        if self.bank.states:
            self.current = SwitchFilter(self.bank.states).likeliest(second.row)
        elif len(self._first) + 1 < FIRST_BLOCKS * BLOCK_S:
            self._first.append((second, features))
        else:  # With no model, the first state heard is the normal one.
            blocks = blocks_of(np.array([*(heard for _, heard in self._first), features]))
            self.current = self.bank.add(KnownState(name_for(blocks), Norm.fit(in_db(blocks), young=True), "normal"))
            self.current.pending, self._first = self._first, []
        return self.current

    def _switching(self) -> SwitchFilter:
        self._filter = self._filter or SwitchFilter([known for known in self.bank.states if known.accepted])
        return self._filter

    def _switch_to(self, known: KnownState, before: KnownState) -> None:
        arriving_s = max(self._settling_s + 1, SURE_S)
        known.pending += before.pending[1 - RAMP_S :]
        before.pending = [heard for heard in before.pending if heard[0].at <= self.now - arriving_s - RAMP_S]
        for second, _ in known.pending:
            second.event &= second.at <= self.now - RAMP_S
        self._take_over(known)
        self.corrected, self._switched_at = False, self.now
        self.moved = NewBackground(self.background(), arriving_s + RAMP_S)

    def _take_over(self, known: KnownState) -> None:
        for other in self.bank.states:
            if other not in (known, self.current) and len(other.heard) > HELD_BACK:
                other.heard, other.held_back = other.heard[-HELD_BACK:], min(other.held_back, HELD_BACK)
        self.current, known.last_heard, known.visits = known, self.now, known.visits + 1
        self.reconsider()

    def _close_block(self, known: KnownState) -> None:
        while len(known.pending) >= BLOCK_S:
            (seconds, features), known.pending = zip(*known.pending[:BLOCK_S], strict=True), known.pending[BLOCK_S:]
            known.heard = [*known.heard[1 - KEPT :], HeardBlock(blocks_of(np.array(features))[0], list(seconds))]
            known.held_back = min(known.held_back + 1, KEPT)

    def _judge(self, current: KnownState) -> Floats:
        window = blocks_in(current.heard[-WINDOW:])
        surprises = current.norm.surprise(window)
        explained = max(surprises.tolist()) < 1
        steady = explained and current.usual
        others = (known for known in self.bank.states if known is not current)
        rivals = [known for known in others if known.warned or (known.accepted and not steady)]
        heard = (self.bank.recognise(typical(window), [current, *rivals]) if rivals else None) or current
        if not heard.accepted:
            return surprises + np.inf
        if heard is not current:
            self.enter(heard, WINDOW // 2 + 1, new_background=not explained)
            return surprises * 0
        if explained:
            current.last_heard = self.now
            held_back = min(max(current.norm.count // 4, WINDOW), HELD_BACK)
            # Two blocks at most, so that a backlog shrinks slowly. It builds up while the norm is surprised, and may
            # hold a faint fault that has only paused.
            self.learn(current, max(held_back, current.held_back - 2))
        return surprises


def blocks_in(heard: Sequence[HeardBlock]) -> Floats:
    return in_db([one.block for one in heard])


def rows_of(seconds: Sequence[HeardSecond]) -> Rows:
    return np.array([second.row for second in seconds], np.int16).reshape(-1, layout.WIDTH)


def _seconds_of(known: KnownState) -> list[HeardSecond]:
    return [second for heard in known.heard for second in heard.seconds] + [second for second, _ in known.pending]
