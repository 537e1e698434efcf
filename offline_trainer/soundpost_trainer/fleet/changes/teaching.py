"""A sensor's recent events in groups of similar sounds, and teaching it one. `applying.undo` takes a lesson back."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats
from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.model.file import loads
from soundpost.sounds.examples import MOST_NAME_CHARACTERS, Sounds, Summary
from soundpost_trainer.fleet.changes import applying, lessons
from soundpost_trainer.fleet.registry import changes, history, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.history import EventFeatures
from soundpost_trainer.fleet.registry.records import Change, Event
from soundpost_trainer.training.sounds import tidy_name

MOST_IN_A_LESSON: Final = 100
_STANDING = ("queued", "held", "applied")


class Group(NamedTuple):
    events: list[Event]
    """The most typical first. Its id names the group."""
    sound_db: Floats
    background_db: Floats
    """Medians over the events, for each band."""
    lesson: Change | None
    """The latest lesson in force that was mostly made of these events."""

    @property
    def id(self) -> int:
        return self.events[0].id

    @property
    def sample(self) -> list[Event]:
        """As many as a lesson takes, from the typical to the odd."""
        return self.events[:: -(-len(self.events) // MOST_IN_A_LESSON)]

    @property
    def labels(self) -> list[tuple[str, int]]:
        """What the sensor called them, the commonest first."""
        return Counter(event.label for event in self.events if event.label).most_common()

    @property
    def latest(self) -> list[float]:
        return sorted((event.time for event in self.events), reverse=True)

    @property
    def duration_s(self) -> float:
        return float(np.median([event.duration_s or 0 for event in self.events]))

    @property
    def excess_db(self) -> float:
        return float(np.median([event.excess_db for event in self.events]))

    @property
    def peak_hz(self) -> float:
        """Where it stands out most."""
        return float(layout.BAND_CENTRES_HZ[(self.sound_db - self.background_db).argmax()])


def groups(registry: Registry, sensor: str) -> list[Group]:
    """The largest first."""
    from soundpost_trainer.training.grouping import group_events  # Slow to import, and few commands need it.

    sensors.get(registry, sensor)
    heard, taught = history.event_features(registry, sensor), of_sensor(registry, sensor)
    return [_group([heard[n] for n in members], taught) for members in group_events(_summaries(heard))]


def _summaries(heard: Sequence[EventFeatures]) -> list[Summary]:
    return [Summary(one.rows, one.background_db) for one in heard]


def _group(heard: Sequence[EventFeatures], taught: Sequence[Change]) -> Group:
    ids, lesson = {one.event.id for one in heard}, None
    for change in taught:
        if change.status in _STANDING and 2 * len(ids & set(change.details["events"])) > len(change.details["events"]):
            lesson = change
    sound_db = np.median([layout.decode(one.rows)[:, layout.POWER].max(axis=0) for one in heard], axis=0)
    background_db = np.median([one.background_db for one in heard], axis=0)
    return Group([one.event for one in heard], sound_db, background_db, lesson)


def of_sensor(registry: Registry, sensor: str) -> list[Change]:
    """Its lessons, oldest first."""
    return [change for change in changes.of_sensor(registry, sensor) if change.kind == "teach"]


def known(registry: Registry, sensor: str) -> Sounds | None:
    """What its newest model was taught, here or from label files."""
    head = versions.head(registry, sensor)
    return loads(versions.read_file(registry, head.sha256)).sounds if head else None


def teach(registry: Registry, sensor: str, event_ids: Collection[int], *, name: str, ignore: bool) -> Change:
    """Retrains, gates and offers. A sound to ignore needs no name. Gives the lesson, applied or not."""
    versions.get(registry, sensor)
    ids, name = sorted(set(event_ids)), tidy_name(name)
    if not 0 < len(ids) <= MOST_IN_A_LESSON:
        raise SoundpostError(f"choose 1 to {MOST_IN_A_LESSON} events to teach from, not {len(ids)}")
    if ignore and not name:
        name = f"nuisance {ids[0]}"
    if not name or len(name) > MOST_NAME_CHARACTERS or not name.isprintable():
        raise SoundpostError(f"give the sound a name, of 1 to {MOST_NAME_CHARACTERS} printable characters")
    if not (heard := [one for one in history.event_features(registry, sensor) if one.event.id in ids]):
        raise SoundpostError(f"{sensor} has no such events, or their features are no longer kept")
    rows, details = lessons.pack(_summaries(heard), name=name, ignore=ignore)
    details["events"] = ids
    summary = f"{'ignore' if ignore else 'name'} “{name}”, from {counted(len(heard), 'event')}"
    with registry.writing():
        last = of_sensor(registry, sensor)[-1:]
        # A form that is sent twice teaches once.
        repeated = last and last[0].status in _STANDING and last[0].details == details
        lesson = (
            last[0] if repeated else changes.propose(registry, sensor, "teach", rows, summary=summary, details=details)
        )
    return applying.advance(registry, sensor, lesson.id)
