"""The stored form of what a pipeline has learned of its place, and the migrations from its earlier versions."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from msgspec import Struct, convert
from msgspec.structs import asdict

from soundpost.arrays import Flags, Floats, Rows
from soundpost.background.bank import KnownState
from soundpost.background.enrolment import Enrolment
from soundpost.background.history import HeardSecond, rows_of
from soundpost.background.signature import BEAT, FLOOR, POWER, RECURRING, SIZE, TONE, Norm, with_tones
from soundpost.background.states import TrainedState, name_for
from soundpost.background.tracker import Tracker
from soundpost.drift.durations import Timer
from soundpost.drift.episodes import Episode
from soundpost.drift.monitor import DriftMonitor
from soundpost.features import layout
from soundpost.features.rows import widen
from soundpost.results import Standing
from soundpost.storage.packing import pack, unpack

VERSION: Final = 2
_KIND = "detector state"


class _State(Struct):
    id: str
    norm: Floats  # (4, SIZE)
    standing: Standing
    origin: str | None = None
    """For a model's state, the fingerprint of what it was learned on top of."""
    parent: str | None = None
    windows: int = 0
    steady_windows: int = 0
    active: bool = False
    last_heard: int = 0
    arrivals: list[int] = []
    longest_visit_s: int = 0
    was: tuple[str, ...] = ()


class _Timer(Struct):
    since: int
    present: bool
    whole: bool
    alerted: bool
    lateness: float
    stays_s: list[int]
    absences_s: list[int]


class _Run(Struct):
    """Consecutive seconds of one state."""

    state: str
    first: int
    rows: Rows
    events: Flags


class _Episode(Struct):
    name: str
    state: str
    rows: Rows
    until: int


class _Enrolment(Struct):
    seconds: int
    rows: Rows
    heard: int
    kept: int
    drifted: bool


class _Snapshot(Struct):
    now: int
    states: list[_State]
    current: str | None
    history: list[_Run]
    episode: _Episode | None
    enrolment: _Enrolment | None
    timers: dict[str, _Timer] = {}
    wander: Floats | None = None


def dumps(tracker: Tracker, monitor: DriftMonitor, enrolment: Enrolment | None) -> bytes:
    tracker.history.prune()
    episode, bank = monitor.episode, tracker.bank
    stored = _Snapshot(
        tracker.now,
        [_stored(known) for known in bank.states + bank.covered if known.last_heard or known.was or not known.trained],
        tracker.current.id if tracker.current else None,
        _runs(tracker.history.seconds),
        _Episode(episode.name, episode.state, episode.rows, episode.until) if episode else None,
        _Enrolment(enrolment.seconds, enrolment.rows, enrolment.heard, enrolment.kept, enrolment.drifted)
        if enrolment
        else None,
        {name: convert(timer, _Timer, from_attributes=True) for name, timer in monitor.timers.timers.items()},
        bank.wander,
    )
    return pack(stored, kind=_KIND, version=VERSION)


def load_into(
    data: bytes, trained: Sequence[TrainedState], tracker: Tracker, monitor: DriftMonitor
) -> Enrolment | None:
    stored = unpack(data, _Snapshot, kind=_KIND, version=VERSION, name="the saved detector state", steps=(_to_states,))
    tracker.now, tracker.bank.wander = stored.now, stored.wander
    tracker.history.seconds = [
        HeardSecond(run.first + n, row, run.state, bool(event))
        for run in stored.history
        for n, (row, event) in enumerate(zip(widen(run.rows), run.events, strict=True))
    ]
    tracker.switch(trained, list(map(_known, stored.states)), stored.current)
    monitor.timers.timers = {name: Timer(**asdict(timer)) for name, timer in stored.timers.items()}
    if episode := stored.episode:
        monitor.episode = Episode(episode.name, episode.state, widen(episode.rows), episode.until)
    monitor.switched()
    sample = stored.enrolment
    return Enrolment(sample.seconds, widen(sample.rows), sample.heard, sample.kept, sample.drifted) if sample else None


def _stored(known: KnownState) -> _State:
    norm = known.norm
    return _State(
        known.id,
        np.array([norm.mean, norm.variance, norm.jitter, norm.change], np.float32),
        known.standing,
        known.origin,
        known.parent,
        known.windows,
        known.steady_windows,
        known.active,
        known.last_heard,
        known.arrivals,
        known.longest_visit_s,
        known.was,
    )


def _known(state: _State) -> KnownState:
    return KnownState(
        state.id,
        Norm(*state.norm),
        state.standing,
        origin=state.origin,
        parent=state.parent,
        windows=state.windows,
        steady_windows=state.steady_windows,
        active=state.active,
        last_heard=state.last_heard,
        arrivals=state.arrivals,
        longest_visit_s=state.longest_visit_s,
        was=state.was,
    )


def _runs(seconds: list[HeardSecond]) -> list[_Run]:
    runs: list[list[HeardSecond]] = []
    for second in seconds:
        if runs and (runs[-1][-1].state, runs[-1][-1].at + 1) == (second.state, second.at):
            runs[-1].append(second)
        else:
            runs.append([second])
    return [_Run(run[0].state, run[0].at, rows_of(run), np.array([second.event for second in run])) for run in runs]


def _to_states(tree: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had the first background heard, the one in force, and the levels of those that had come lately."""
    monitor = tree["monitor"]
    now, ring = monitor["recent"]["heard"], widen(monitor["recent"]["ring"])
    recent = ring.take(np.arange(now - min(now, len(ring)), now), axis=0, mode="wrap")
    background = widen(tree["background"])
    states, current, episode = [], None, None
    if reference := monitor["reference"]:
        norm = Norm.of(background if monitor["active"] else widen(reference["rows"]))
        home = _norm_of(monitor["home"]) if monitor["active"] else norm
        current = first = name_for(monitor["home"])
        states.append(_stored(KnownState(first, home, "normal", windows=len(reference["blocks"]), last_heard=now)))
        if monitor["active"]:
            current = name_for(background)
            states.append(
                _stored(KnownState(current, norm.against(home), "unknown", parent=first, active=True, last_heard=now))
            )
        for habit in monitor["habits"]["habits"]:
            heard = KnownState(name_for(habit["signature"]), _norm_of(habit["signature"]).against(home), "unknown")
            heard.parent, heard.last_heard, heard.arrivals = first, habit["last_s"], [habit["first_s"], habit["last_s"]]
            states.append(_stored(heard))
    if (collecting := monitor["collecting"]) and current:
        episode = _Episode(collecting["name"], current, recent[collecting["onset"] - now :], now)
    history = [_Run(current or "", now - len(background) + 1, background, np.zeros(len(background), bool))]
    return {
        "now": now,
        "states": states,
        "current": current,
        "history": history,
        "episode": episode,
        "enrolment": tree["enrolment"],
    }


def _norm_of(levels: Floats) -> Norm:
    """From version 1's floor, power and spread of each band. What it did not record may lie anywhere near."""
    floor, power, spread = levels[: 3 * layout.BANDS].reshape(3, -1)
    mean, jitter, variance = np.ones(TONE.start, np.float32), np.zeros(TONE.start, np.float32), np.full(SIZE, 16.0)
    mean[FLOOR], mean[POWER], mean[BEAT], mean[RECURRING] = floor, power, power + spread + 3, power + spread + 5
    variance[FLOOR] = variance[POWER] = variance[TONE] = 0
    jitter[FLOOR] = jitter[POWER] = spread
    return Norm.around(with_tones(mean, jitter), variance)
