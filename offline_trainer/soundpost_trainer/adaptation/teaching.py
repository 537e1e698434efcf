"""Changes a model's taught sounds: teaches it a group of events, to name or to ignore, and renames or removes one."""

from collections.abc import Collection, Sequence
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
from soundpost.sounds.examples import MOST_SOUNDS, Sound, Sounds, Summary, checked_name
from soundpost_trainer.adaptation.cmgmm import MOST_FOREGROUND_COMPONENTS, combine
from soundpost_trainer.adaptation.findings import Candidate
from soundpost_trainer.adaptation.gate import examine_lesson
from soundpost_trainer.training.grouping import check_events, group_events
from soundpost_trainer.training.site import KEPT_FOREGROUND
from soundpost_trainer.training.sounds import varied

UNLABELLED_WEIGHT: Final = 0.5
STEPS: Final = 3
_REHEARSED = 1_000


def teach(
    model: Model, events: Sequence[Summary], *, name: str, ignore: bool, spared: Collection[int] = ()
) -> Candidate:
    """A name that the model knows, in any letter case, gains these examples.

    The latest lesson on a sound holds, so other names lose their examples of it, but for those whose fingerprints are
    `spared`. A name that has none left is gone.
    """
    name = checked_name(name)
    if not events:
        raise SoundpostError("there is no event to teach")
    check_events(events)
    if model.site is None:
        raise SoundpostError("the model has no background to teach against: train it, or let the sensor enrol")
    before = model.sounds.taught if model.sounds else ()
    name = next((sound.name for sound in before if sound.is_called(name)), None) or name
    lesson = Sound.of(name, events, ignored=ignore)
    kept = [sound if _is_one(sound, lesson) else _without(sound, lesson, spared) for sound in before]
    sounds = _joined([*filter(None, kept), lesson])
    if len(sounds.taught) > MOST_SOUNDS:
        raise SoundpostError(f"the model knows {MOST_SOUNDS} sounds, which is the limit: add these events to one")
    site = _retrained(model.site, np.vstack([event.rows for event in varied(events)]), ignore=ignore)
    step = Step("ignore" if ignore else "teach", f"{name}, from {len(events)} event{'s' * (len(events) != 1)}")
    taught = replace(model, site=site, sounds=sounds, lineage=model.lineage_with(step))
    return Candidate(taught, examine_lesson(model, taught, lesson, events))


def rename(model: Model, name: str, new_name: str) -> Model:
    """If the new name is taken, the two sounds become one."""
    new_name, sounds = checked_name(new_name), model.sounds.taught if model.sounds else ()
    if not any(sound.is_called(name) for sound in sounds):
        raise SoundpostError(f"the model knows no sound named “{name}”")
    renamed = [replace(s, name=new_name) if s.is_called(name) or s.is_called(new_name) else s for s in sounds]
    return replace(model, sounds=_joined(renamed), lineage=model.lineage_with(Step("rename", f"{name} to {new_name}")))


def unteach(model: Model, name: str, *, ignored: bool) -> Model:
    """The sound is an event like any other again, whichever lesson or label file taught it."""
    sounds = model.sounds.taught if model.sounds else ()
    kept = tuple(sound for sound in sounds if not (sound.is_called(name) and sound.ignored == ignored))
    if len(kept) == len(sounds):
        raise SoundpostError(f"the model {'ignores' if ignored else 'names'} no sound called “{name}”")
    return replace(model, sounds=Sounds(kept) if kept else None, lineage=model.lineage_with(Step("unteach", name)))


def _is_one(a: Sound, b: Sound) -> bool:
    return (a.name, a.ignored) == (b.name, b.ignored)


def _joined(sounds: Sequence[Sound]) -> Sounds:
    examples: dict[tuple[str | None, bool], list[Summary]] = {}
    for sound in sounds:
        examples.setdefault((sound.name, sound.ignored), []).extend(sound.examples)
    return Sounds(tuple(Sound.of(name, varied(some), ignored=ignored) for (name, ignored), some in examples.items()))


def _without(sound: Sound, lesson: Sound, spared: Collection[int]) -> Sound | None:
    """Less the lesson's own events, and the examples that a person would be shown in one group with most of them."""
    count, own = len(lesson.rows), {event.fingerprint for event in lesson.examples}
    group = set(max(group_events(lesson.examples + sound.examples), key=lambda group: sum(n < count for n in group)))
    kept = [
        example
        for n, example in enumerate(sound.examples, count)
        if example.fingerprint not in own and (n not in group or example.fingerprint in spared)
    ]
    return Sound.of(sound.name, kept, ignored=sound.ignored) if kept else None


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
