"""Sums up the band levels of each minute and state, for the trainer."""

import math
import time
from collections.abc import Callable
from itertools import groupby
from statistics import fmean
from typing import Final, NamedTuple

import numpy as np

from soundpost.features import layout
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.bands import MOST_STRETCHES, STEP_DB, STRETCH_S, BandLevels, StateMinute
from soundpost.protocol.base import MOST_FORMER_IDS
from soundpost.protocol.fields import MAX_LABEL
from soundpost.results import InForce, Second
from soundpost.sensor.analysis import Batch

MESSAGE_S: Final = 5 * STRETCH_S
_STRETCHES_A_MINUTE: Final = 2
"""This keeps a day's levels under 1 MB however often the state changes."""


class _Heard(NamedTuple):
    at: float
    """`time.monotonic()`, so that a step of the clock does no harm."""
    seconds: list[Second]


class BandLog:
    def __init__(
        self, stamp: Stamper, publish: Callable[[messages.FromSensor], None], interval_s: int = MESSAGE_S
    ) -> None:
        """A longer `interval_s` gives fewer and larger messages, which cost a metered link less."""
        self._stamp, self._publish = stamp, publish
        self._minutes = min(max(interval_s, MESSAGE_S) // STRETCH_S, MOST_STRETCHES // _STRETCHES_A_MINUTE)
        self._heard: dict[tuple[int, str | None], _Heard] = {}
        """By minute and state."""
        self._states: dict[str, InForce] = {}
        self._runs: list[str | None] = []
        """The state of each second."""
        self._microphone = "starting"

    def take(self, batch: Batch) -> None:
        for second in batch.seconds:
            if state := second.state:
                self._states[state.id] = state
            key = len(self._runs) // STRETCH_S, state.id if state else None
            if key not in self._heard:
                self._heard[key] = _Heard(batch.heard, [])
            self._heard[key].seconds.append(second)
            self._runs.append(key[1])
            if len(self._runs) == self._minutes * STRETCH_S:
                self.flush()
        # The rest of these minutes may be long in coming. Only once, since a microphone that clips is still heard.
        if batch.microphone not in ("ok", self._microphone):
            self.flush()
        self._microphone = batch.microphone

    def flush(self) -> None:
        if not self._heard:
            return
        longest = sorted(self._heard, key=lambda key: -len(self._heard[key].seconds))[
            : self._minutes * _STRETCHES_A_MINUTE
        ]
        stretches = tuple(_stretch(key[1], heard) for key, heard in self._heard.items() if key in longest)
        named = {stretch.state for stretch in stretches}
        states = tuple(background(state) for state in self._states.values() if state.id in named)
        runs = tuple((state, len(list(run))) for state, run in groupby(self._runs))
        self._heard, self._states, self._runs = {}, {}, []
        self._publish(BandLevels(**self._stamp(), stretches=stretches, states=states, runs=runs))


def background(state: InForce) -> messages.Background:
    name = state.name[:MAX_LABEL] if state.name else None
    return messages.Background(state.id, name, state.standing, state.former_ids[:MOST_FORMER_IDS])


def _stretch(state: str | None, heard: _Heard) -> StateMinute:
    """The median, which the events within the minute do not move."""
    levels_db = np.median(layout.decode(np.array([second.row for second in heard.seconds]))[:, layout.POWER], axis=0)
    levels = np.round(levels_db / STEP_DB).astype("<i2").tobytes()
    leq_dbfs = 10 * math.log10(fmean(10 ** (second.level_dbfs / 10) for second in heard.seconds))
    return StateMinute(round(time.monotonic() - heard.at, 1), len(heard.seconds), state, levels, round(leq_dbfs, 1))
