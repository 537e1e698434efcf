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
from soundpost.sounds.matcher import Match, Namer
from soundpost_trainer.adaptation.cmgmm import combine
from soundpost_trainer.adaptation.gate import MOST_LOST, Finding
from soundpost_trainer.adaptation.merge import MOST_FOREGROUND_COMPONENTS, Merge
from soundpost_trainer.training.grouping import check_events
from soundpost_trainer.training.site import KEPT_FOREGROUND
from soundpost_trainer.training.sounds import tidy_name, varied

UNLABELLED_WEIGHT: Final = 0.5
STEPS: Final = 3
LEAST_RECOGNISED: Final = 0.5
_REHEARSED = 1_000


def teach(model: Model, events: Sequence[Summary], *, name: str, ignore: bool) -> Merge:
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
    sounds = Sounds((*others, Sound.of(known[0].name if known else name, examples, ignored=ignore)))
    site = _retrained(model.site, np.vstack([event.rows for event in varied(events)]), ignore=ignore)
    findings = (
        _recognises(sounds, events),
        _loses_no_event(model.sounds, sounds, others),
        _keeps("keeps the taught sounds", "taught", model.site, site, model.site.foreground_rows, foreground=True),
        _keeps("keeps the background", "background", model.site, site, model.site.background_rows, foreground=False),
        *(() if ignore else (_is_not_background(model.site, varied(events)),)),
    )
    step = Step("ignore" if ignore else "teach", f"{name}, from {len(events)} event{'s' * (len(events) != 1)}")
    return Merge(replace(model, site=site, sounds=sounds, lineage=model.lineage_with(step)), findings)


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


def _recognises(sounds: Sounds, events: Sequence[Summary]) -> Finding:
    namer, sound = Namer(sounds), sounds.taught[-1]
    count = sum(namer.name(*event) == Match(sound.name, sound.ignored) for event in events)
    detail = f"{count} of the {len(events)} events are now {'ignored' if sound.ignored else 'named'}"
    return Finding("learns the sound", count >= LEAST_RECOGNISED * len(events), detail)


def _loses_no_event(old: Sounds | None, new: Sounds, others: Sequence[Sound]) -> Finding:
    """Each taught example is judged as a new event would be: by the other examples, not by itself."""
    check, lost, total = "loses no taught event", [], 0
    namers = Namer(old or new), Namer(new)
    for sound in others:
        if not sound.ignored:
            total += len(sound.rows)
            for example in sound.examples:
                before, after = (namer.name(*example, example_of=sound).ignored for namer in namers)
                lost += [sound.name or "events with no name"] * (after and not before)
    if lost:
        names = ", ".join(sorted(set(lost)))
        return Finding(check, False, f"{len(lost)} of {total} taught events would be ignored: {names}")
    return Finding(check, True, f"none of {total} taught events would be ignored" if total else "no other is taught")


def _is_not_background(site: Site, events: Sequence[Summary]) -> Finding:
    """A name on what is always there would be on every false alert, and tell nobody anything."""
    rows = np.vstack([event.rows for event in events])
    fit = site.classes.background.log_likelihood
    share = float((fit(site.normalisation.vectors(rows)) > np.quantile(fit(site.background_vectors), 0.25)).mean())
    return Finding("stands out", share < 0.5, f"{share:.0%} of its seconds are typical of the background")


def _keeps(check: str, kind: str, old: Site, new: Site, rows: Rows, *, foreground: bool) -> Finding:
    if not len(rows):
        return Finding(check, True, "nothing is taught")
    x = old.normalisation.vectors(rows)
    before, after = (float(((site.classes.log_odds(x) > 0) == foreground).mean()) for site in (old, new))
    detail = f"{after:.0%} of the {kind} seconds are still recognised, from {before:.0%}"
    return Finding(check, after >= before - MOST_LOST, detail)
