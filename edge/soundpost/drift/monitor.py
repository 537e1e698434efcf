"""Follows the background, and turns its lasting changes into drift episodes with their evidence."""

import hashlib
from typing import Final, NamedTuple

import numpy as np
from msgspec import Struct, field

from soundpost.arrays import Floats, Rows
from soundpost.drift.habits import Habits
from soundpost.drift.recent import BLOCK_S, BLOCKS, QUICK_BLOCKS, STEP_S, Recent
from soundpost.drift.reference import WINDOW_S, Reference
from soundpost.drift.signature import POWER, SIZE, apart, fall, resembles, rise, signature_of
from soundpost.drift.words import describe
from soundpost.features import layout
from soundpost.features.rows import thin
from soundpost.model.site import Site
from soundpost.results import Drift, Evidence

ALPHA: Final = 0.6
BETA: Final = 0.15
EVIDENCE_S: Final = 420
LEAST_EVIDENCE_S: Final = 120
SAME: Final = 0.7
"""Well under the size of a drift, so that a borderline one does not come and go."""
_CHANGE_S = QUICK_BLOCKS * STEP_S


class Moved(NamedTuple):
    """The background is now that of these rows, whether or not that is a drift."""

    rows: Rows


class _Episode(Struct):
    name: str
    onset: int
    change_db: Floats


class MonitorState(Struct):
    """All that must survive a restart. Times count heard seconds."""

    recent: Recent = field(default_factory=Recent)
    habits: Habits = field(default_factory=Habits)
    reference: Reference | None = None
    reference_until: int = 0
    """The end of the reference's latest block."""
    home: Floats | None = None
    """The first background heard. It counts as known for as long as it resembles one of the model's."""
    active: bool = False
    warning: float = 0.0
    collecting: _Episode | None = None


class DriftMonitor:
    def __init__(self, site: Site | None, state: MonitorState | None = None) -> None:
        self.state = state or MonitorState()
        self.switch(site)

    @property
    def active(self) -> bool:
        """Whether the background is one that the model does not know."""
        return self.state.active

    def switch(self, site: Site | None) -> None:
        state, self._site = self.state, site
        self._trained = signature_of(site.profiles) if site else np.zeros((0, SIZE), np.float32)
        self._list_known()
        if state.reference is None:
            return
        now = state.reference.signature
        size, _ = self._nearest(now)
        if size < SAME:
            state.active, state.collecting = False, None
        elif size >= 1 and state.habits.alerted(now):  # Its merge was undone, so it is unknown again.
            state.active = True

    def update(self, row: Rows, t: int, *, urgent: bool = False) -> list[Drift | Evidence | Moved]:
        """`t` is the time at the row's end. An `urgent` background is alerted however often it has come before."""
        state = self.state
        if not state.recent.update(row) or len(state.recent.blocks) < QUICK_BLOCKS:
            return []
        results = self._step(t, urgent)
        if state.collecting and state.recent.heard - state.collecting.onset >= EVIDENCE_S:
            results += self.finish()
        return results

    def finish(self, *, before_s: int = 0) -> list[Evidence]:
        """The evidence collected so far, but for its last `before_s` seconds."""
        episode, self.state.collecting = self.state.collecting, None
        if episode is None:
            return []
        rows = self.state.recent.rows(self.state.recent.heard - episode.onset)
        rows = rows[: max(len(rows) - before_s, 0)]
        return [Evidence("drift", episode.name, rows)] if len(rows) >= LEAST_EVIDENCE_S else []

    def _step(self, t: int, urgent: bool) -> list[Drift | Evidence | Moved]:
        state, recent = self.state, self.state.recent
        if state.reference is None:
            # The oldest blocks only: a drift may already have begun in the others.
            state.reference = Reference.of(recent.blocks[:4], recent.rows(recent.heard)[: BLOCK_S + 3 * STEP_S])
            state.reference_until, state.home = BLOCK_S + 3 * STEP_S, state.reference.signature
            self._list_known()
        reference = state.reference
        settled = recent.heard - state.reference_until >= _CHANGE_S
        if settled and recent.change(reference.signature) >= reference.margin:
            distance = reference.distance(recent.rows(WINDOW_S), self._site)
            state.warning = state.warning + distance if distance > BETA else 0.0
            return self._changed(reference.signature, distance, t, urgent) if state.warning >= ALPHA else []
        state.warning = 0.0
        if settled:
            self._follow(reference)

        if state.active:
            if self._nearest(recent.usual)[0] < SAME:
                state.habits.note(reference.signature, recent.heard)
                state.active = False
                self._anchor(_CHANGE_S)
                return list(self.finish(before_s=_CHANGE_S // 2))
        elif self._site and recent.unlike(self._known):
            # No change was heard: the sensor started, or got its model, with this background already there.
            distance = Reference.of(recent.blocks, thin(self._site.background_rows, WINDOW_S)).distance(
                recent.rows(WINDOW_S), self._site
            )
            return self._begin(self._nearest(recent.usual)[1], distance, BLOCK_S + (BLOCKS - 1) * STEP_S, t, urgent)
        return []

    def _follow(self, reference: Reference) -> None:
        """A known background's reference stops growing, so that a creep adds up against it. A drift's keeps
        following, so that the rest of one creep is not a second drift."""
        state = self.state
        state.reference_until = state.recent.heard - _CHANGE_S + STEP_S
        if state.active or not reference.complete:
            at_home = state.home is not None and np.array_equal(state.home, reference.signature)
            reference.add(state.recent.blocks[-QUICK_BLOCKS])
            if at_home and not state.active:
                state.home = reference.signature
                self._list_known()

    def _changed(self, before: Floats, distance: float, t: int, urgent: bool) -> list[Drift | Evidence | Moved]:
        state, now = self.state, self.state.recent.usual
        age_s = self._age_of_change(before, now)
        if (episode := state.collecting) and _alike((now - before)[POWER], episode.change_db):
            # The same change is still arriving: one alert, and the evidence of where it settles.
            state.habits.is_news(now, state.recent.heard)
            episode.onset = state.recent.heard - age_s
            return [self._anchor(age_s)]
        if state.active:
            state.habits.note(before, state.recent.heard)
        evidence = self.finish(before_s=age_s)
        if self._explains(before, now):
            state.habits.note(now, state.recent.heard)
            state.active = False
            return [*evidence, self._anchor(age_s)]
        return [*evidence, *self._begin(before, distance, age_s, t, urgent)]

    def _explains(self, before: Floats, now: Floats) -> bool:
        """Whether this change leads to a known background.

        One that matches loosely will do if it is another than the last, and far nearer. A change that adds sound
        may be the fault that the user listens for, so the known one must be about as loud wherever it rose.
        """
        sizes = apart(now, self._known)
        quieter = rise(now, before) < fall(now, before)
        covered = rise(now, np.maximum(self._known, before)) < SAME
        loosely = resembles(now, now, self._known) & (quieter | covered)
        other = (apart(before, self._known) >= 1) & (sizes < SAME * apart(now, before))
        return bool(((sizes < SAME) | loosely & other).any())

    def _begin(
        self, before: Floats, distance: float, age_s: int, t: int, urgent: bool
    ) -> list[Drift | Evidence | Moved]:
        state, now = self.state, self.state.recent.usual
        state.active = True
        moved = self._anchor(age_s)
        if not (state.habits.is_news(now, state.recent.heard) or urgent):
            return [moved]
        name = episode_name(moved.rows, state.recent.heard)
        state.collecting = _Episode(name, state.recent.heard - age_s, (now - before)[POWER])
        return [moved, Drift(t, t - age_s, name, distance, describe(before, now), before[POWER], now[POWER])]

    def _anchor(self, age_s: int) -> Moved:
        """Makes the latest seconds the reference."""
        state, rows = self.state, self.state.recent.rows(age_s)
        state.reference = Reference.of(state.recent.blocks[2 - QUICK_BLOCKS :], rows)
        state.reference_until, state.warning = state.recent.heard, 0.0
        return Moved(rows)

    def _age_of_change(self, before: Floats, now: Floats) -> int:
        """The length of the warning zone: the latest stretch in which most seconds are nearer `now` than `before`."""
        direction = (now - before)[POWER]
        levels = layout.decode(self.state.recent.rows(2 * _CHANGE_S))[::-1, layout.POWER]
        nearer = np.sign((levels - (now + before)[POWER] / 2) @ direction)
        least = _CHANGE_S + STEP_S
        return min(least + int(np.cumsum(nearer)[least - 1 :].argmax()), len(nearer))

    def _list_known(self) -> None:
        home = self.state.home
        counts = home is not None and (not self._site or resembles(home, home, self._trained).any())
        self._known = np.vstack([self._trained, home]) if home is not None and counts else self._trained

    def _nearest(self, signature: Floats) -> tuple[float, Floats]:
        sizes = apart(signature, self._known)
        return float(sizes.min()), self._known[sizes.argmin()]


def _alike(a: Floats, b: Floats) -> bool:
    """Whether two changes of the spectrum point the same way."""
    return bool(a @ b > 0.7 * np.linalg.norm(a) * np.linalg.norm(b))


def episode_name(rows: Rows, heard: int) -> str:
    """From the audio itself, so that a replay names its episodes as the sensor did."""
    return hashlib.sha256(f"{heard}".encode() + rows.tobytes()).hexdigest()[:12]
