"""Which of a model's states a sound is, and how a verdict on it changes them."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Rows
from soundpost.background.signature import EXPLAINED, Norm, Window, alike, without_gain
from soundpost.background.states import MOST_STATES, TrainedState, underlying
from soundpost.drift.durations import usual_limits
from soundpost.gmm.mixture import Mixture
from soundpost_trainer.adaptation.cmgmm import reduce

SAME: Final = 1.4 * EXPLAINED
"""The surprise up to which two recordings are one sound. Another day's differs more than another minute's."""
WIDENS: Final = 2 * EXPLAINED
"""A new normal this near to a state widens it. A state of its own could not be told from that one second by second."""

States = tuple[TrainedState, ...]


def apart(a: Norm, b: Norm) -> float:
    """How surprising each is to the other, whichever is less."""
    return float(min(a.surprise(b.mean)[1], b.surprise(a.mean)[1]))


def match(states: Sequence[TrainedState], norm: Norm) -> TrainedState | None:
    """The likeliest of the states that have this sound. A known fault also has it at another strength."""
    near = [state for state in states if state.norm.surprise(norm.mean)[1] < (SAME if state.fault else EXPLAINED)]
    if near:
        return max(near, key=lambda state: float(state.norm.log_likelihood(norm.mean)))
    change = norm.against(parent_of(states, norm).norm).change
    return next((state for state in states if state.fault and alike(state.norm.change, change)), None)


def parent_of(states: Sequence[TrainedState], norm: Norm) -> TrainedState:
    normal = [state for state in states if not state.fault]
    return normal[underlying(norm, Norm.stack([state.norm for state in normal])).argmin()]


def as_normal(states: States, new: TrainedState) -> States:
    """Widens the nearest state or adds one, and takes back any verdict that this sound is a fault."""
    while (known := match(states, new.norm)) and known.fault:
        states = _without(states, known)
    nearest = min((state for state in states if not state.fault), key=lambda state: apart(state.norm, new.norm))
    if nearest.norm.surprise(new.norm.mean)[1] < WIDENS:
        return tuple(_widened(state, new) if state is nearest else state for state in states)
    parent = parent_of(states, new.norm)
    cycles = any(usual_limits(parent.durations.stays_s, parent.durations.absences_s))
    return _bounded((*states, replace(new, parent=(parent.parent or parent.id) if cycles else None)))


def as_fault(states: States, new: TrainedState, name: str | None) -> States:
    """A normal state that is this sound becomes the fault, unless it is the only one."""
    known = match(states, new.norm)
    if known and known.fault:
        return tuple(replace(state, name=name or state.name) if state is known else state for state in states)
    # A wide state has other sounds too, and stays beside the fault.
    if known and new.norm.surprise(known.norm.mean)[1] < EXPLAINED and sum(not state.fault for state in states) > 1:
        states, new = _without(states, known), replace(new, id=known.id)
    parent = parent_of(states, new.norm)
    return _bounded(
        (*states, replace(new, norm=new.norm.against(parent.norm), name=name, fault=True, parent=parent.id))
    )


def _without(states: States, gone: TrainedState) -> States:
    return tuple(state for state in states if state is not gone)


def _widened(state: TrainedState, other: TrainedState) -> TrainedState:
    """CMGMM's merge of two components, which keeps their moments. It takes the two at one gain."""
    a, b = state.norm, other.norm
    pair = Mixture(
        np.array([0.5, 0.5]),
        np.array([a.mean, a.mean + without_gain(b.mean - a.mean)]),
        np.array([a.variance, b.variance]) + 1e-6,
    )
    norm = Norm.around(Window((a.mean + b.mean) / 2, np.maximum(a.jitter, b.jitter)), reduce(pair, 1).variances[0])
    rows = np.vstack([state.rows[::2], other.rows[::2]])
    return replace(state, norm=norm, profile=(state.profile + other.profile) / 2, rows=rows)


def _bounded(states: States) -> States:
    """Merges the two most alike normal states, so that none is forgotten. Only a model of faults loses its oldest."""
    if len(states) <= MOST_STATES:
        return states
    normal = [state for state in states[:-1] if not state.fault]
    if len(normal) < 2:
        return _without(states, next(state for state in states if state.fault))
    norms = Norm.stack([state.norm for state in normal])
    sizes = norms.surprise(norms.mean[:, None])[..., 1] + np.diag(np.full(len(normal), np.inf))
    first, second = (normal[n] for n in sorted(divmod(int(sizes.argmin()), len(normal))))
    return tuple(_widened(first, second) if state is first else state for state in _without(states, second))


def same_sound(a: Rows, b: Rows, states: Sequence[TrainedState] = ()) -> bool:
    """Whether two episodes are one sound. With a model's states, it is also one at another strength."""
    norms = Norm.of(a), Norm.of(b)
    if apart(*norms) < SAME:
        return True
    return bool(states) and alike(*(norm.against(parent_of(states, norm).norm).change for norm in norms))
