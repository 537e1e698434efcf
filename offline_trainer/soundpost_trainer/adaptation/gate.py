"""What a merge must show before it ships without a person."""

from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Rows
from soundpost.detection.scorer import Scorer
from soundpost.features import layout
from soundpost.features.rows import thin
from soundpost.model.site import Site
from soundpost.sounds.lasting import TAUGHT_SHARE, TaughtSounds
from soundpost_trainer.adaptation.overlay import overlay

MOST_LOST: Final = 0.1
LEAST_RECALL: Final = 0.6
MOST_PROBES: Final = 40


class Finding(NamedTuple):
    check: str
    passed: bool
    detail: str


def examine(old: Site, new: Site, seen: Rows, held_back: Rows, events: Rows) -> tuple[Finding, ...]:
    """The clean evidence that the merge has `seen`, the rest of it, and the `events` that were cleaned out of both."""
    return (
        _fits_better(old, new, held_back),
        _keeps_background(old, new),
        _keeps_taught(old, new),
        _is_not_taught(old, np.vstack([seen, held_back]), events),
        _finds_events(new, held_back, events),
    )


def _found(site: Site, rows: Rows) -> float:
    return float((site.classes.log_odds(site.normalisation.vectors(rows)) > 0).mean())


def _fits_better(old: Site, new: Site, held_back: Rows) -> Finding:
    x = old.normalisation.vectors(held_back)
    gain = float(np.median(new.classes.background.log_likelihood(x) - old.classes.background.log_likelihood(x)))
    share = 1 - _found(new, held_back)
    detail = f"{share:.0%} of the held-back seconds are now background, and their log-likelihood moves by {gain:+.1f}"
    return Finding("fits the new background", gain > 0 and share >= LEAST_RECALL, detail)


def _keeps_background(old: Site, new: Site) -> Finding:
    before, after = (1 - _found(site, old.background_rows) for site in (old, new))
    detail = f"{after:.0%} of the old background is still recognised, from {before:.0%}"
    return Finding("keeps the old background", after >= before - MOST_LOST, detail)


def _keeps_taught(old: Site, new: Site) -> Finding:
    check = "keeps the taught sounds"
    if not len(old.foreground_rows):
        return Finding(check, True, "nothing is taught")
    before, after = (_found(site, old.foreground_rows) for site in (old, new))
    detail = f"{after:.0%} of the taught seconds are still foreground, from {before:.0%}"
    return Finding(check, after >= before - MOST_LOST and after >= min(before, LEAST_RECALL), detail)


def _is_not_taught(old: Site, clean: Rows, events: Rows) -> Finding:
    # Also with the events: the revs of a chainsaw are cleaned out, and its idling alone may match nothing.
    taught = TaughtSounds(old).match(np.vstack([clean, events]))
    share = float(max(taught[: len(clean)].mean(), taught.mean()))
    detail = f"{share:.0%} of its seconds match a taught sound or a known fault"
    return Finding("is no taught sound", share < TAUGHT_SHARE, detail)


def _finds_events(new: Site, held_back: Rows, events: Rows) -> Finding:
    """Plays the detector the taught sounds over the new background, and the evidence's own clear events."""
    check = "finds events over the new background"
    clear = np.quantile(held_back[:, layout.LEVEL], 0.9) + 3 / layout.STEP[layout.LEVEL]
    probes = np.vstack([overlay(new.foreground_rows, held_back), events])
    probes = thin(probes[probes[:, layout.LEVEL] > clear], MOST_PROBES)
    if len(probes) < 10:
        return Finding(check, True, f"not tested: only {len(probes)} s of known events are clearly louder than it")
    method, found = Scorer(new), 0
    for n, probe in enumerate(probes):
        method.context.rebase(held_back)
        heard = [*held_back.take([2 * n, 2 * n + 1], axis=0, mode="wrap"), probe]
        verdicts = [verdict for row in heard for verdict in method.update(row)] + method.flush()
        found += verdicts[-1].log_odds > 0
    share = found / len(probes)
    return Finding(check, share >= LEAST_RECALL, f"{share:.0%} of {len(probes)} s of events are found")
