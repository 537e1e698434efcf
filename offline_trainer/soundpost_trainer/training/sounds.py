"""From the names in label files to taught sounds, and joining sets of them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Rows
from soundpost.background.profile import profile_of, spectrum
from soundpost.detection.events import PAUSE_S, SUMMARY_ROWS
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.rows import is_silent
from soundpost.model.site import Site
from soundpost.sounds.embedding import distances, embed_events
from soundpost.sounds.examples import MOST_EXAMPLES, MOST_SOUNDS, Head, Kind, Sound, Sounds, Summary
from soundpost.sounds.learning import learn
from soundpost_trainer.datasets.labels import name_key
from soundpost_trainer.datasets.recordings import FOREGROUND, Recording

AROUND_S = 150
LEAST_AROUND_S = 3
_MOST_CANDIDATES = 1_000


def train_sounds(recordings: Iterable[Recording], site: Site) -> Sounds | None:
    """None if nothing is labelled."""
    events: dict[str | None, list[Summary]] = {}
    for recording in recordings:
        for name, event in _labelled_events(recording, site):
            events.setdefault(name, []).append(event)
    return gathered([Sound.of(name, varied(found)) for name, found in events.items()])


def gathered(taught: Iterable[Sound], heads: Sequence[Head] = ()) -> Sounds | None:
    """Fits their classifier. A sensor's own examples of one kind become one sound, in which each counts once."""
    shared: list[Sound] = []
    own: dict[Kind, dict[int, Summary]] = {}
    for sound in taught:
        if sound.shared_as:
            shared.append(sound)
        else:
            own.setdefault(sound.kind, {}).update({example.fingerprint: example for example in sound.examples})
    if len({*own, *(sound.kind for sound in shared)}) > MOST_SOUNDS:
        raise SoundpostError(f"that would be over {MOST_SOUNDS} sounds, which is a model's limit: forget or join some")
    joined = [
        Sound.of(name, varied(list(examples.values())), ignored=ignored, negative=negative)
        for (name, ignored, negative), examples in own.items()
    ]
    return learn(shared + joined, heads) if shared or joined else None


def added(old: Sounds | None, new: Sounds) -> Sounds | None:
    """A sound from clips replaces its earlier version. A sensor's own examples, renamings and ignorings all stay."""
    if old is None:
        return new
    coming = {name_key(sound.shared_as) for sound in new.taught if sound.shared_as}

    def is_replaced(shared_as: str | None) -> bool:
        return shared_as is not None and name_key(shared_as) in coming

    def as_known_here(sound: Sound) -> Sound:
        earlier = (
            one for one in old.taught if one.shared_as and name_key(one.shared_as) == name_key(sound.shared_as or "")
        )
        namesakes = (one for one in old.taught if sound.name and one.is_called(sound.name))
        known = next(earlier, None) or min(namesakes, key=lambda one: one.ignored, default=sound)
        return replace(sound, name=known.name, ignored=known.ignored)

    heads = [
        replace(head, shared_as=tuple(None if is_replaced(name) else name for name in head.shared_as))
        for head in old.heads
    ]
    kept = [sound for sound in old.taught if not is_replaced(sound.shared_as)]
    arrived = list(map(as_known_here, new.taught))
    if not kept and [sound.kind for sound in arrived] == [sound.kind for sound in new.taught]:
        return new
    return gathered(kept + arrived, [*heads, *new.heads])


def varied(events: Sequence[Summary], most: int = MOST_EXAMPLES) -> list[Summary]:
    """At most that many, which between them lie as near as can be to all: rare variants stay, and repeats go."""
    if len(events) <= most:
        return list(events)
    events = events[:: -(-len(events) // _MOST_CANDIDATES)]
    vectors = embed_events(events)
    apart = distances(vectors, vectors)
    chosen, nearest = [], np.full(len(events), apart.max())
    for _ in range(most):
        chosen.append(int((np.minimum(apart, nearest) ** 2).sum(axis=1).argmin()))
        nearest = np.minimum(nearest, apart[chosen[-1]])
    return [events[n] for n in sorted(set(chosen))]


def _labelled_events(recording: Recording, site: Site) -> Iterator[tuple[str | None, Summary]]:
    """A long event gives several."""
    heard = ~is_silent(recording.rows)
    calm = heard & (recording.kinds != FOREGROUND)
    times: dict[str | None, list[int]] = {}
    for t in np.flatnonzero(heard & ~calm).tolist():
        times.setdefault(recording.names[t], []).append(t)
    for name, seconds in times.items():
        for event in np.split(seconds, np.flatnonzero(np.diff(seconds) > PAUSE_S) + 1):
            around = slice(max(event[0] - AROUND_S, 0), event[-1] + AROUND_S)
            background: Rows = recording.rows[around][calm[around]]
            if len(background) < LEAST_AROUND_S:  # A clip that is all event.
                background = site.background_rows
            background_db = spectrum(profile_of(layout.decode(background)))
            for part in np.array_split(event, -(-len(event) // SUMMARY_ROWS)):
                yield name, Summary(recording.rows[part], background_db)
