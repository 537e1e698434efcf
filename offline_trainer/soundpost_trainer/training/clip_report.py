"""What cross-validation says of the sounds that were trained from clips."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

import numpy as np

from soundpost.arrays import Floats
from soundpost.batch.wording import printable
from soundpost.sounds.classifier import Classifier
from soundpost.sounds.examples import Sound

LIKE: Final = 0.6
"""A clip that scores this for another sound is probably of that."""
UNLIKE: Final = 0.05
"""A clip that scores less for its own sound is nothing like the others of it."""
_MOST_LISTED = 20


def lines(
    taught: Sequence[Sound], clips: Sequence[str], trials: Mapping[str, tuple[Classifier, Floats]]
) -> Iterator[str]:
    """`clips` has the file of each example. Each trial has a title, and a score of each example for each sound."""
    names = [printable(sound.shared_as or "") for sound in taught]
    truth, files = np.repeat(range(len(taught)), [len(sound.rows) for sound in taught]), np.array(clips)
    width = max(map(len, [*names, "SOUND"]))
    yield "Each clip was played near and far, faint and loud, to a classifier that was trained without it."
    for title, (classifier, scores) in trials.items():
        best = scores.argmax(axis=1)
        is_named = (scores.max(axis=1) >= classifier.thresholds[1, best]) & [not taught[n].negative for n in best]
        yield from ("", f"{title}:", f"  {'SOUND':{width}}  CLIPS  FOUND  THRESHOLD  CONFUSED WITH")
        for n, sound in enumerate(taught):
            own = truth == n
            said = Counter(best[own & is_named].tolist())
            found = (
                f"{'-':>5}  {'-':>9}"
                if sound.negative
                else f"{said.pop(n, 0) / own.sum():5.0%}  {classifier.thresholds[1, n]:9.2f}"
            )
            confused = ", ".join(f"{names[other]} {count / own.sum():.0%}" for other, count in said.most_common(3))
            yield f"  {names[n]:{width}}  {len(set(files[own])):5}  {found}  {confused or '-'}"
    if suspects := list(_suspects(taught, names, truth, clips, scores)):
        yield from ("", "Listen to these clips, which may be mislabelled:", *suspects[:_MOST_LISTED])
        yield from [f"  and {len(suspects) - _MOST_LISTED} more"] * (len(suspects) > _MOST_LISTED)


def _suspects(
    taught: Sequence[Sound], names: Sequence[str], truth: Floats, clips: Sequence[str], scores: Floats
) -> Iterator[str]:
    """Those that sound like another sound come first."""
    playings = defaultdict(list)
    for file, own, score in zip(clips, truth.tolist(), scores, strict=True):
        playings[file, own].append(score)
    means = [(file, own, np.mean(some, axis=0)) for (file, own), some in playings.items()]
    for file, own, mean in sorted(means, key=lambda clip: -np.delete(clip[2], clip[1]).max(initial=0)):
        best = int(mean.argmax())
        if best != own and mean[best] >= LIKE:
            yield f"  {printable(file)}: it sounds like {names[best]}"
        elif mean[own] < UNLIKE and not taught[own].negative:
            yield f"  {printable(file)}: it sounds like no other {names[own]}"
