"""Rows in, seconds and events out.

An event that lasts is the background of whatever sounds within it. So the detector is a stack of layers: each has its
own running background and events, and listens for as long as the layer under it has an event open.
"""

from collections import deque
from functools import lru_cache
from typing import Final, Literal, TypeAlias

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import Quantile, profile_of, spectrum
from soundpost.detection.events import EventTracker, Novelty, probability
from soundpost.detection.learning import YOUNG_S
from soundpost.detection.network import Weights
from soundpost.detection.scorer import Scorer, Verdict
from soundpost.features import layout
from soundpost.gmm.paper import CM, PSM
from soundpost.model.model import Model
from soundpost.model.site import Site
from soundpost.results import EventEnd, EventStart, Second
from soundpost.sounds.matcher import Matcher

MethodName: TypeAlias = Literal["default", "cm", "psm"]
Detection: TypeAlias = Second | EventStart | EventEnd

SENSITIVITY_RANGE: Final = 6.0
"""In log-odds, from sensitivity 0 to 1."""
WITHIN_BIAS: Final = -1.0
"""To break up a long event is worse than to miss a faint sound within it, since that event has alerted already."""
WITHIN_AFTER_S: Final = 5
"""An event must be this old for another to begin within it."""
MOST_LAYERS: Final = 3
_SURE = 20.0
_RECENT_S = 16
_SAME_QUIET_DB, _TAUGHT_OVER_SAME_QUIET = 3.0, 0.1
"""If the quiet between sounds is as it was, only those sounds are left to learn, and this share of taught seconds
forbids it. Of another dog's barks only some match, and to learn the rest would make them all usual."""
_LEVEL_STEP = float(layout.STEP[layout.LEVEL])
_NO_PROFILE = np.zeros((len(Quantile), layout.WIDTH), np.float32)


@lru_cache(maxsize=2)  # A batch makes a detector for each file.
def matcher_of(model: Model) -> Matcher | None:
    return Matcher(model.sounds, model.site.background_rows if model.site else None) if model.sounds else None


class _Layer:
    def __init__(self, model: Model | None, novelty: Novelty, t: int, within: float | None = None) -> None:
        self.t, self.within = t, within
        """The second of the next verdict, and the start of the event that is this layer's background."""
        self.scorer = Scorer(*self._knowledge(model), within=within is not None)
        self.events = EventTracker(novelty, within=within)
        self.verdicts: list[Verdict] = []
        """Of the latest update."""
        self.waiting: list[Verdict] = []
        """Until the layer under it has decided whether its event goes on."""
        self._background: Floats = _NO_PROFILE
        self._take_sounds(model)

    def switch(self, model: Model | None) -> None:
        self.scorer.switch(*self._knowledge(model))
        self._take_sounds(model)

    def _knowledge(self, model: Model | None) -> tuple[Site | None, Weights | None]:
        return model.site if model and self.within is None else None, model.weights if model else None

    def _take_sounds(self, model: Model | None) -> None:
        self._matcher = matcher_of(model) if model else None
        # With no model of the place, what sounds in its first minute is its own, however like a taught sound it is.
        self._holds_from = 0 if model and model.site else YOUNG_S
        self.events.switch(self._matcher, ignores=bool(model and model.sounds and model.sounds.ignored))

    def rebase(self, rows: Rows) -> None:
        """A taught sound never becomes background, however long it has lasted or however often it has come."""
        if self._matcher and self.scorer.learning.learned and len(rows):
            old, new = self.scorer.profile, profile_of(layout.decode(rows))
            taught = self._matcher.taught(rows, spectrum(old))
            same_quiet = np.abs(new - old)[Quantile.LOWEST, layout.POWER].mean() < _SAME_QUIET_DB
            if taught.mean() > (_TAUGHT_OVER_SAME_QUIET if same_quiet else 0.5):
                return
            rows = rows[~taught]
        self.scorer.rebase(rows)

    def track(self, row: Rows, log_odds: float) -> list[EventStart | EventEnd]:
        if log_odds > 0:
            self._background = self.scorer.profile
        results = self.events.update(self.t, row, log_odds, self._background)
        if log_odds > 0 and not self.scorer.learning.keeps_out and self._is_taught(row):
            self.scorer.learning.keep_out()
        self.t += 1
        return results

    def _is_taught(self, row: Rows) -> bool:
        if self._matcher is None or self.t < self._holds_from:
            return False
        return bool(self._matcher.taught(row[None], spectrum(self._background))[0])


class Detector:
    def __init__(self, model: Model | None, *, method: MethodName = "default", sensitivity: float = 0.5) -> None:
        self.sensitivity = sensitivity
        self._method = method
        self._novelty = Novelty()
        self._recent: deque[Rows] = deque(maxlen=_RECENT_S)
        self._layers: list[_Layer] = []
        self.switch(model)
        self._layers.append(_Layer(model, self._novelty, 0))

    def switch(self, model: Model | None) -> None:
        """Keeps the open events and the running background."""
        self._model = model
        for layer in self._layers:
            layer.switch(model)
        self._paper = None
        if self._method != "default":
            self._paper = {"cm": CM, "psm": PSM}[self._method](model.site.prior if model and model.site else None)

    def rebase(self, rows: Rows, *, since_s: int = 0) -> None:
        """Makes these rows the running background, which they have been for the last `since_s` seconds."""
        first = self._layers[0]
        first.rebase(rows)
        if since_s:
            first.events.retract(first.t - since_s, first.scorer.profile)
            while len(self._layers) > 1 and not self._layers[-1].events.open:  # Nor is it an event within another.
                self._layers.pop()

    def update(self, row: Rows, *, settling: bool = False) -> list[Detection]:
        """While `settling`, the place may be switching to another known state, and a new event waits to alert."""
        self._recent.append(row)
        for last in self._layers:
            last.events.settling = settling
            last.verdicts = last.scorer.update(row)
        if self._paper is not None:  # The scorer still runs, as events are described against its background.
            last.verdicts = [(row, _SURE if self._paper.update(row) else -_SURE)]
            return self._settle()
        results = self._settle()
        last = self._layers[-1]
        if (
            (event := last.events.open)
            and last.t + 1 - event.start >= WITHIN_AFTER_S
            and len(self._layers) < MOST_LAYERS
            and not (last.waiting or last.events.undecided)
        ):
            layer = _Layer(self._model, self._novelty, last.t + 1, event.start)
            layer.scorer.rebase(np.array(self._recent)[int(event.start) - layer.t :])
            self._layers.append(layer)
        return results

    def mute(self, row: Rows) -> list[Detection]:
        """A second of digital silence. It is no background to learn, and what follows it is no event."""
        self._flush()
        for layer in self._layers:
            layer.verdicts.append((row, -100.0))
        return self._settle()

    def skip(self, t: int) -> list[Detection]:
        """The audio stops here, and goes on at second `t`."""
        self._flush()
        results = [*self._settle(), *self._close_over(0), *self._layers[0].events.close()]
        self._layers[0].t = t
        return results

    def _flush(self) -> None:
        self._recent.clear()
        for layer in self._layers:
            owed = layer.scorer.flush()
            layer.verdicts = owed if self._paper is None else []

    def _settle(self) -> list[Detection]:
        """From each layer's verdicts. An event starts before the events within it, and ends after them."""
        results: list[Detection] = []
        layers, shift = self._layers, (self.sensitivity - 0.5) * SENSITIVITY_RANGE
        for layer in layers:
            layer.waiting += layer.verdicts
        for depth, layer in enumerate(layers):
            due, layer.waiting = layer.waiting, []
            inner = layers[depth + 1].verdicts if layer is not layers[-1] else None
            for row, log_odds in due:
                log_odds += shift + WITHIN_BIAS if depth else shift
                if not depth:
                    level_dbfs = row.item(layout.LEVEL) * _LEVEL_STEP
                    results.append(Second(layer.t, log_odds > 0, probability(log_odds), level_dbfs, row))
                if inner and any(odds > 0 for _, odds in inner):
                    layer.events.share(layer.t)
                for result in layer.track(row, log_odds):
                    if isinstance(result, EventEnd):
                        results += self._close_over(depth)
                    results.append(result)
            if layer is layers[-1] or layer.events.undecided:
                break
        return results

    def _close_over(self, depth: int) -> list[Detection]:
        results: list[Detection] = []
        while len(self._layers) > depth + 1:
            results += self._layers.pop().events.close()
        return results
