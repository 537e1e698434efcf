"""Teaches a model a group of events: as a sound with a name, or as one to ignore."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Floats, Rows
from soundpost.errors import SoundpostError
from soundpost.features.rows import thin
from soundpost.gmm import em_lambda
from soundpost.gmm.em_lambda import Classes, Weighted
from soundpost.gmm.mixture import Mixture
from soundpost.gmm.vectors import VARIANCE_FLOOR
from soundpost.model.model import Model, Step
from soundpost.model.site import Site
from soundpost.sounds.examples import MOST_NAME_CHARACTERS, MOST_SOUNDS, Sound, Sounds, Summary
from soundpost_trainer.adaptation.cmgmm import combine
from soundpost_trainer.adaptation.findings import Candidate
from soundpost_trainer.adaptation.gate import examine_lesson
from soundpost_trainer.adaptation.merge import MOST_FOREGROUND_COMPONENTS
from soundpost_trainer.training.grouping import check_events
from soundpost_trainer.training.site import KEPT_FOREGROUND
from soundpost_trainer.training.sounds import tidy_name, varied

UNLABELLED_WEIGHT: Final = 0.5
STEPS: Final = 3
_REHEARSED = 1_000


def teach(model: Model, events: Sequence[Summary], *, name: str, ignore: bool) -> Candidate:
    """A name that the model knows, in any letter case, gains these examples, and `ignore` then holds for them all."""
    name = tidy_name(name)
    if not 0 < len(name) <= MOST_NAME_CHARACTERS or not name.isprintable():
        raise SoundpostError(f"a sound's name needs 1 to {MOST_NAME_CHARACTERS} printable characters")
    if not events:
        raise SoundpostError("there is no event to teach")
    check_events(events)
    if model.site is None:
        raise SoundpostError("the model has no background to teach against: train it, or let the sensor enrol")
    before = model.sounds.taught if model.sounds else ()
    known = [sound for sound in before if sound.name and sound.name.casefold() == name.casefold()]
    others = [sound for sound in before if sound not in known]
    if len(others) >= MOST_SOUNDS:
        raise SoundpostError(f"the model knows {MOST_SOUNDS} sounds, which is the limit: add these events to one")
    examples = varied([*(known[0].examples if known else ()), *events])
    sound = Sound.of(known[0].name if known else name, examples, ignored=ignore)
    site = _retrained(model.site, np.vstack([event.rows for event in varied(events)]), ignore=ignore)
    step = Step("ignore" if ignore else "teach", f"{name}, from {len(events)} event{'s' * (len(events) != 1)}")
    taught = replace(model, site=site, sounds=Sounds((*others, sound)), lineage=model.lineage_with(step))
    return Candidate(taught, examine_lesson(model, taught, sound, events))


def _retrained(site: Site, rows: Rows, *, ignore: bool) -> Site:
    """EM-λ from the present mixtures. Draws from them stand in for the audio that the model no longer holds.

    An ignored sound is foreground too. In P_bg it would dull the detector, and the drift monitor, to all that is
    like it; left in P_fg, it is still heard, and only its alert is held back.
    """
    old, rng = site.classes, np.random.default_rng(0)
    new = site.normalisation.vectors(rows)
    foreground, background = _draw(old.foreground, rng), _draw(old.background, rng)
    share = min(0.25, len(new) / KEPT_FOREGROUND + 0.05)
    widened = combine(
        old.foreground, foreground, new, new_share=share, new_components=2, most_components=MOST_FOREGROUND_COMPONENTS
    )
    classes = replace(old, foreground=widened)
    kept = site.foreground_vectors
    weights = np.r_[np.ones(len(kept)), np.full(len(new), share * (len(kept) + _REHEARSED / 2) / len(new))]
    labelled = Weighted(np.vstack([kept, new]), weights), Weighted(site.background_vectors)
    unlabelled = Weighted(np.vstack([foreground, background]), UNLABELLED_WEIGHT)
    for _ in range(STEPS):
        classes, _ = em_lambda.step(classes, *labelled, unlabelled, variance_floor=VARIANCE_FLOOR)
    # These samples say nothing of how common events are.
    site = replace(site, classes=Classes(classes.foreground, classes.background, old.foreground_prior))
    if ignore:
        return site
    added = thin(rows, KEPT_FOREGROUND // 5)
    return replace(site, foreground_rows=np.vstack([thin(site.foreground_rows, KEPT_FOREGROUND - len(added)), added]))


def _draw(mixture: Mixture, rng: np.random.Generator) -> Floats:
    """Some from every component, so that a rare one does not wither."""
    counts = np.maximum(np.rint(mixture.weights * _REHEARSED).astype(int), 20)
    return rng.normal(mixture.means.repeat(counts, axis=0), np.sqrt(mixture.variances).repeat(counts, axis=0))
