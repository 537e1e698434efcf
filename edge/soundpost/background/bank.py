"""Every state that the sensor knows: the model's, and those that it has met since.

This is the online mixture of Chu, Narayanan and Kuo (2009), over blocks: the state that matches is adapted, a sound
that none explains becomes a new state, and the stalest state makes way for it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple, Protocol

import numpy as np

from soundpost.arrays import Blocks, Features, Floats, Rows
from soundpost.background.norm import SETTLED, WINDOW, Norm, in_db
from soundpost.background.states import MOST_STATES, TrainedState, recognise, underlying
from soundpost.features.blocks import LEVELS
from soundpost.results import Standing

FITTED_BLOCKS: Final = 24
"""Until it has this many blocks, a place's first norm is fitted to all of them afresh. The first ones may hold the
noise of whoever installed the sensor, and only a fit can tell that they are outliers."""
MOST_BATCH: Final = 60
"""A norm learns from this many blocks at a time, or from a quarter as many as it has had if that is less."""
NEW_SOUND_BLOCKS: Final = 42
"""A sound that needs alerts settles after these, so that it alerts again if it grows. They are also its evidence."""
MOST_FORMER_IDS: Final = 4
FREQUENT_VISITS: Final = 3
_CANDIDATES = 4
"""Only so many states are scored, so that the cost is bounded: the commonest, and the nearest by band levels."""


class StateSettings(Protocol):
    """A person's word on a state, as `protocol.settings.StateSettings` holds it."""

    @property
    def name(self) -> str | None: ...
    @property
    def standing(self) -> Standing | None: ...
    @property
    def longest_s(self) -> int | None: ...
    @property
    def away_s(self) -> int | None: ...


@dataclass(slots=True)
class HeardSecond:
    at: int
    """In seconds of audio that the sensor has heard in its life."""
    row: Rows
    event: bool = False


class HeardBlock(NamedTuple):
    block: Blocks
    seconds: list[HeardSecond]


@dataclass(slots=True, eq=False)
class KnownState:
    id: str
    own_norm: Norm
    """Of its own blocks."""
    own_standing: Standing
    """What it is without a verdict."""
    trained: TrainedState | None = None
    in_model: bool = False
    """Unlike `trained`, this outlasts a restart."""
    parent: str | None = None
    """The state that it changed."""
    grew_from: str | None = None
    """The state from which the place crept to this one, perhaps by way of others. None if it came at once."""
    former_ids: tuple[str, ...] = ()
    """Of the learned states that a model's state has replaced. What a person has set under those still holds."""
    last_heard: int = 0
    visits: int = 0
    """How often it has come into force at this sensor."""
    alerted: bool = False
    """A drift has announced it, and it has not gone since."""
    verdict: Standing | None = None
    name: str | None = None
    pending: list[tuple[HeardSecond, Features]] = field(default_factory=list)
    """Its seconds that are in no block yet."""
    heard: list[HeardBlock] = field(default_factory=list)
    """Its latest blocks, however long ago they were."""
    held_back: int = 0
    """How many of those are too recent to learn from."""
    batch: list[Blocks] = field(default_factory=list)
    """Those that its norm learns next."""
    norm: Norm = field(init=False)
    """What it is judged by: its own norm, over that of its parent."""

    def __post_init__(self) -> None:
        self.norm = self.own_norm

    @property
    def standing(self) -> Standing:
        return self.verdict or self.own_standing

    @property
    def usual(self) -> bool:
        return self.standing in ("normal", "routine")

    @property
    def accepted(self) -> bool:
        """Whether it may be in force with no new alert."""
        return self.alerted or self.usual

    @property
    def warned(self) -> bool:
        """A person wants it alerted, so it is looked for even within the bounds of a wide usual state."""
        return self.standing == "fault" or self.verdict == "unknown"

    @property
    def frequent(self) -> bool:
        """Whether it may well come at any moment."""
        return self.alerted or self.visits + (self.trained.visits if self.trained else 0) >= FREQUENT_VISITS


class Bank:
    def __init__(self) -> None:
        self.states: list[KnownState] = []
        self._settings: Mapping[str, StateSettings] = {}

    def find(self, state_id: str | None) -> KnownState | None:
        return next((known for known in self.states if state_id and state_id in (known.id, *known.former_ids)), None)

    def add(self, known: KnownState) -> KnownState:
        learned = [one for one in self.states if not (one.trained or one.verdict or one.name or one.alerted)]
        if len(learned) >= MOST_STATES:
            self.states.remove(min(learned, key=lambda one: one.last_heard))
        self.states.append(known)
        self.refit(known, known.own_norm)
        self.configure(self._settings)
        return known

    def learn(self, known: KnownState, block: Blocks) -> bool:
        """Whether its norm has changed."""
        known.batch.append(block)
        if known.usual and known.norm.young and known.norm.count < FITTED_BLOCKS:
            return self._fit_afresh(known)
        if len(known.batch) < min(max(known.norm.count // 4, WINDOW), MOST_BATCH):
            return False
        settles_at = SETTLED if known.usual else NEW_SOUND_BLOCKS
        self.refit(known, known.own_norm.updated(in_db(known.batch), settles_at=settles_at))
        known.batch = []
        return True

    def _fit_afresh(self, known: KnownState) -> bool:
        """The batch keeps every block so far. The norm is replaced each time that the batch has a window more."""
        if len(known.batch) < known.norm.count + WINDOW:
            return False
        self.refit(known, Norm.fit(in_db(known.batch), young=True))
        if len(known.batch) >= FITTED_BLOCKS:
            known.batch = []
        return True

    def refit(self, known: KnownState, own_norm: Norm) -> None:
        parent = self.find(known.parent)
        known.own_norm, known.norm = own_norm, own_norm.over(parent.own_norm) if parent else own_norm

    def switch(self, trained: Sequence[TrainedState]) -> None:
        """To another model's states. One of them takes the place of any other state that it explains."""
        before = {known.id: known for known in self.states}
        # A model that grew from this sensor's enrolment adds to what it knows. Any other says afresh what is normal.
        afresh = bool(trained) and not any(state.id in before for state in trained)
        self.states = [_with_model(before.pop(state.id, None), state) for state in trained]
        heirs = [known for known in self.states if known.own_standing != "unknown"]
        for known in before.values():
            gives_way = (afresh or not known.in_model) and known.verdict not in ("fault", "unknown")
            if gives_way and (heir := self.recognise(known.norm.mean, heirs)):
                heir.former_ids = (*heir.former_ids, known.id)[:MOST_FORMER_IDS]
                heir.heard, heir.last_heard = heir.heard or known.heard, max(heir.last_heard, known.last_heard)
                heir.alerted |= known.alerted
            elif known.verdict or known.own_standing != "normal" or not (trained and (afresh or known.in_model)):
                known.trained, known.in_model = None, False
                self.states.append(known)
        for known in self.states:
            self.refit(known, known.own_norm)
        self.configure(self._settings)

    def configure(self, settings: Mapping[str, StateSettings]) -> None:
        """By a state's id, or for limits also by its name."""
        self._settings = settings
        for known in self.states:
            given = [settings[key] for key in (known.id, *known.former_ids) if key in settings]
            known.verdict = next((one.standing for one in given if one.standing), None)
            known.name = next((one.name for one in given if one.name), known.trained.name if known.trained else None)

    def settings_of(self, known: KnownState) -> list[StateSettings]:
        """The most particular first."""
        return [self._settings[key] for key in (known.id, *known.former_ids, known.name or "") if key in self._settings]

    def recognise(self, sound: Floats, among: Sequence[KnownState]) -> KnownState | None:
        if len(among) > _CANDIDATES:
            means = np.array([known.norm.mean[LEVELS] for known in among])
            variances = np.array([known.norm.variance[LEVELS] for known in among])
            distances = ((sound[LEVELS] - means) ** 2 / (variances + 1)).sum(axis=1)
            distances[np.argmax([known.norm.count for known in among])] = 0
            among = [among[n] for n in np.argsort(distances)[:_CANDIDATES]]
        among = sorted(among, key=lambda known: -known.norm.count)
        found = recognise(sound, [known.norm for known in among])
        return None if found is None else among[found]

    def parent_of(self, sound: Floats) -> KnownState:
        """The usual state that a new sound is a change of."""
        usual = [known for known in self.states if known.usual] or self.states
        return usual[underlying(sound, [known.norm for known in usual])]


def _with_model(known: KnownState | None, state: TrainedState) -> KnownState:
    known = known or KnownState(state.id, state.norm, state.standing)
    known.trained, known.in_model, known.parent = state, True, state.parent or known.parent
    # A merge says nothing of a sound's standing, and the sensor may have heard more of it than the trainer.
    if state.standing != "unknown" or known.own_standing == "fault":
        known.own_standing = state.standing
    known.own_norm = known.norm = max(state.norm, known.own_norm, key=lambda norm: norm.count)
    return known
