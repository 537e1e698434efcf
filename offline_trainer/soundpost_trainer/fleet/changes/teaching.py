"""A sensor's recent events in groups of similar sounds, and teaching it one."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.sounds.examples import Sounds, Summary, checked_name, tidy_name
from soundpost.sounds.matcher import Match, Matcher
from soundpost_trainer.fleet.changes import applying, lessons
from soundpost_trainer.fleet.changes.states import newest_model
from soundpost_trainer.fleet.registry import changes, history, limits, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.history import EventFeatures
from soundpost_trainer.fleet.registry.records import Change, Event
from soundpost_trainer.training.grouping import describe, group_events

MOST_IN_A_LESSON: Final = 100
_JUDGED = 7
_STANDING = ("queued", "held", "applied")


class SoundGroup(NamedTuple):
    events: list[Event]
    """The most typical first. Its id names the group."""
    summaries: list[Summary]
    """Of the same."""
    title: str
    """What it sounds like. No other group of the sensor's has the same."""
    lesson: Change | None
    """The latest lesson, applied or held, that was mostly made of these events."""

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
    def tags(self) -> list[tuple[str, int]]:
        """What the tagger took them for, the commonest first."""
        return Counter(event.tags[0] for event in self.events if event.tags).most_common()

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
    def sound_db(self) -> Floats:
        """The median over the events, for each band."""
        levels: Floats = np.median([layout.decode(rows)[:, layout.POWER].max(axis=0) for rows, _ in self.summaries], 0)
        return levels

    @property
    def background_db(self) -> Floats:
        levels: Floats = np.median([one.background_db for one in self.summaries], axis=0)
        return levels

    @property
    def peak_hz(self) -> float:
        """Where it stands out most."""
        return float(layout.BAND_CENTRES_HZ[(self.sound_db - self.background_db).argmax()])

    def known_as(self, sounds: Sounds | None) -> Match:
        """What a model with these sounds makes of most of its events."""
        if sounds is None:
            return Match()
        matcher, some = Matcher(sounds), self.summaries[:: -(-len(self.summaries) // _JUDGED)]
        return Counter(matcher.name(*event) for event in some).most_common(1)[0][0]


def groups(registry: Registry, sensor: str) -> list[SoundGroup]:
    """The largest first."""
    sensors.get(registry, sensor)
    heard = history.event_features(registry, sensor)
    taught = [change for change in of_sensor(registry, sensor) if change.kind == "teach"]
    found, titles = [], Counter[str]()
    for members in group_events(_summaries(heard)):
        events, summaries = [heard[n].event for n in members], _summaries([heard[n] for n in members])
        title = describe(summaries, float(np.median([event.duration_s or 0 for event in events])))
        titles[title] += 1
        title += f", kind {titles[title]}" * (titles[title] > 1)
        found.append(SoundGroup(events, summaries, title, _lesson_on({event.id for event in events}, taught)))
    return found


def _summaries(heard: Sequence[EventFeatures]) -> list[Summary]:
    return [Summary(one.rows, one.background_db) for one in heard]


def _lesson_on(ids: set[int], taught: Sequence[Change]) -> Change | None:
    for change in reversed(taught):
        if change.status in _STANDING and 2 * len(ids & set(change.details["events"])) > len(change.details["events"]):
            return change
    return None


def of_sensor(registry: Registry, sensor: str) -> list[Change]:
    """The changes to its taught sounds, oldest first."""
    return [change for change in changes.of_sensor(registry, sensor) if change.kind in lessons.KINDS]


def known(registry: Registry, sensor: str) -> Sounds | None:
    """What its newest model was taught, here or elsewhere."""
    return newest_model(registry, sensor).sounds


def teach(
    registry: Registry,
    sensor: str,
    event_ids: Collection[int],
    *,
    name: str,
    ignore: bool,
    left_out: Collection[int] = (),
) -> Change:
    """Retrains, gates and offers. A sound to ignore needs no name. Gives the lesson, applied or not.

    `left_out` are events of the same group that the operator says are something else, and that keep their name.
    """
    versions.get(registry, sensor)
    ids = sorted(set(event_ids))
    if not 0 < len(ids) <= MOST_IN_A_LESSON:
        raise SoundpostError(f"choose 1 to {MOST_IN_A_LESSON} events to teach from, not {len(ids)}")
    name = f"nuisance {ids[0]}" if ignore and not name.strip() else checked_name(name)
    heard = history.event_features(registry, sensor)
    chosen, others = (_summaries([one for one in heard if one.event.id in some]) for some in (ids, set(left_out)))
    if not chosen:
        raise SoundpostError(f"{sensor} has no such events, or their features are no longer kept")
    rows, details = lessons.pack(chosen, name=name, ignore=ignore)
    details |= {"events": ids, "spared": [event.fingerprint for event in others]}
    summary = f"{'ignore' if ignore else 'name'} “{name}”, from {counted(len(chosen), 'event')}"
    return _propose(registry, sensor, "teach", summary, details, rows)


def rename(registry: Registry, sensor: str, name: str, new_name: str) -> Change:
    details = {"name": _spelling(registry, sensor, name), "new_name": checked_name(new_name)}
    return _propose(registry, sensor, "rename", "rename “{name}” to “{new_name}”".format(**details), details)


def unteach(registry: Registry, sensor: str, name: str, *, ignored: bool) -> Change:
    """Stops naming or ignoring a sound, however long ago and wherever the model learned it."""
    name = _spelling(registry, sensor, name, ignored=ignored)
    summary = f"stop {'ignoring' if ignored else 'naming'} “{name}”"
    return _propose(registry, sensor, "unteach", summary, {"name": name, "ignore": ignored})


def take_back(registry: Registry, sensor: str, change_id: int, *, seen: float | None = None) -> Change:
    """As `applying.undo`, but an ignore that is too old for that is lifted by a new change."""
    change, newest = changes.get(registry, sensor, change_id), versions.head(registry, sensor)
    is_old = newest and any(link.change == change.id for link in newest.applied[: -limits.UNDO_DEPTH])
    if is_old and change.kind == "teach" and change.details["ignore"]:
        return unteach(registry, sensor, change.details["name"], ignored=True)
    applying.undo(registry, sensor, change_id, seen=seen)
    return changes.get(registry, sensor, change_id)


def _spelling(registry: Registry, sensor: str, typed: str, *, ignored: bool | None = None) -> str:
    versions.get(registry, sensor)
    sounds = known(registry, sensor)
    among = [sound for sound in (sounds.taught if sounds else ()) if sound.name and ignored in (None, sound.ignored)]
    if name := next((sound.name for sound in among if sound.is_called(tidy_name(typed))), None):
        return name
    verb = {None: "knows", True: "ignores", False: "names"}[ignored]
    others = ", ".join(sorted({f"“{sound.name}”" for sound in among})) or "none"
    raise SoundpostError(f"{sensor} {verb} no sound called “{typed}”; it {verb} {others}")


def _propose(
    registry: Registry, sensor: str, kind: str, summary: str, details: dict[str, Any], rows: Rows | None = None
) -> Change:
    with registry.writing():
        last = next(reversed(of_sensor(registry, sensor)), None)
        # A form that is sent twice teaches once.
        if not (last and last.status in _STANDING and last.details == details):
            last = changes.propose(registry, sensor, kind, rows, summary=summary, details=details)
    return applying.advance(registry, sensor, last.id)
