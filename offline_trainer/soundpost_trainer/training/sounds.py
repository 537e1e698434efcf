"""From the names in label files to taught sounds."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from soundpost.arrays import Rows
from soundpost.background.profile import profile_of, spectrum
from soundpost.detection.events import PAUSE_S, SUMMARY_ROWS
from soundpost.features import layout
from soundpost.features.rows import is_silent
from soundpost.model.site import Site
from soundpost.sounds.embedding import distances, embed_events
from soundpost.sounds.examples import (
    MOST_EXAMPLES,
    MOST_NAME_CHARACTERS,
    MOST_SOUNDS,
    Sound,
    Sounds,
    Summary,
    tidy_name,
)
from soundpost.sounds.examples import checked_name as checked_name
from soundpost_trainer.datasets.recordings import FOREGROUND, Recording

AROUND_S = 150
LEAST_AROUND_S = 3
_MOST_CANDIDATES = 1_000


def train_sounds(recordings: Iterable[Recording], site: Site) -> Sounds | None:
    """None if nothing is labelled. Of too many names, the rarest are kept as events with no name."""
    spellings: dict[str | None, str | None] = {None: None}
    events: dict[str | None, list[Summary]] = {}
    for recording in recordings:
        for name, event in _labelled_events(recording, site):
            name = tidy_name(name or "")[:MOST_NAME_CHARACTERS] or None
            events.setdefault(spellings.setdefault(name and name.casefold(), name), []).append(event)
    for name in sorted(filter(None, events), key=lambda name: -len(events[name]))[MOST_SOUNDS - 1 :]:
        events.setdefault(None, []).extend(events.pop(name))
    return Sounds(tuple(Sound.of(name, varied(found)) for name, found in events.items())) if events else None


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
