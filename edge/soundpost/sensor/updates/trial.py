"""Runs a new model beside the old one. Both hear the same audio, so a change of the background condemns neither."""

from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Flags, Rows
from soundpost.detection.scorer import Scorer
from soundpost.features.rows import is_silent
from soundpost.model.model import Model
from soundpost.model.site import Site

NOISIER: Final = 0.3
"""The share of all seconds that the new model may call foreground beyond those that the old one does."""
_SURE = 3.0


class TrialResult(NamedTuple):
    passed: bool
    reason: str


class Trial:
    def __init__(self, old: Model | None, new: Model, *, seconds: int = 600) -> None:
        self._old, self._new, self._seconds = old.site if old else None, new.site, seconds
        self._methods = Scorer(self._old), Scorer(self._new)
        self._log_odds: tuple[list[float], list[float]] = [], []
        self._rows: list[Rows] = []

    def update(self, row: Rows) -> TrialResult | None:
        """The result, once the trial has heard enough."""
        if not is_silent(row):
            self._rows.append(row)
            for method, log_odds in zip(self._methods, self._log_odds, strict=True):
                log_odds += [verdict.log_odds for verdict in method.update(row)]
        if len(self._rows) < max(self._seconds, 3):
            return None
        failure = self._worse_verdicts() or self._worse_fit()
        return TrialResult(not failure, failure or f"no worse than the old model over {len(self._rows)} s")

    def _worse_verdicts(self) -> str | None:
        old, new = map(np.array, self._log_odds)
        if (new > 0).mean() > (old > 0).mean() + NOISIER and not self._related():
            return f"it calls {(new > 0).mean():.0%} of the audio foreground, and the old model {(old > 0).mean():.0%}"
        sure = old > _SURE
        # Where the old model hears foreground nearly all the time, it is the one that lacks this background.
        if sure.sum() >= 20 and sure.mean() < 0.3 and (new[sure] > 0).mean() < 0.3 and not self._related():
            return f"it finds {(new[sure] > 0).mean():.0%} of the seconds that the old model is sure are foreground"
        return None

    def _worse_fit(self) -> str | None:
        if self._old is None or self._new is None or self._related():
            return None
        old, new = (_recognises(site, np.array(self._rows)) for site in (self._old, self._new))
        if old.mean() >= 0.4 and new[old].mean() < 0.05:
            return f"it knows {new[old].mean():.0%} of the seconds that the old model knows as background"
        return None

    def _related(self) -> bool:
        """Whether both grew from one training. They then differ by gated merges or by a person's choice, such as
        undoing a merge, after which the new one is meant not to know this background."""
        old, new = self._old, self._new
        return bool(old and new and np.array_equal(old.normalisation.centre, new.normalisation.centre))


def _recognises(site: Site, rows: Rows) -> Flags:
    own = site.classes.background.log_likelihood(site.background_vectors)
    foreground, background = site.classes.log_likelihoods(site.normalisation.vectors(rows))
    known: Flags = background > np.maximum(foreground, np.quantile(own, 0.02) - 20)
    return known
