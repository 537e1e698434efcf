"""A sensor's recent events in groups of similar sounds, and teaching it one."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Final, NamedTuple

import numpy as np

from soundpost.arrays import Floats, Rows
from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.model.file import loads
from soundpost.sounds.examples import Sound, Sounds, Summary, checked_name, tidy_name
from soundpost.sounds.matcher import Match, Matcher
from soundpost.tagger.rules import PIERCING
from soundpost_trainer.adaptation import teaching
from soundpost_trainer.fleet.changes import applying, lessons, rules
from soundpost_trainer.fleet.registry import changes, history, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.history import EventFeatures
from soundpost_trainer.fleet.registry.records import Change, Event
from soundpost_trainer.training.grouping import describe, group_events

MOST_IN_A_LESSON: Final = 100
_JUDGED_EVENTS: Final = 7
"""How many of a group's events are enough to tell what a model calls it."""
_IN_EFFECT_OR_DUE: Final = ("queued", "held", "applied")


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
        return Counter(tag for event in self.events for tag in taggers_tags(event)[:1]).most_common()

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
        matcher, some = Matcher(sounds), self.summaries[:: -(-len(self.summaries) // _JUDGED_EVENTS)]
        return Counter(matcher.name(*event) for event in some).most_common(1)[0][0]


def taggers_tags(event: Event) -> list[str]:
    """Without the one that a sensor gives by itself."""
    return [tag for tag in event.tags if tag != PIERCING]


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
        if change.status in _IN_EFFECT_OR_DUE and 2 * len(ids & set(change.details["events"])) > len(
            change.details["events"]
        ):
            return change
    return None


def of_sensor(registry: Registry, sensor: str) -> list[Change]:
    """The changes to its taught sounds, oldest first."""
    return [change for change in changes.of_sensor(registry, sensor) if change.kind in lessons.KINDS]


def known(registry: Registry, sensor: str) -> Sounds | None:
    """What its newest model was taught, here or elsewhere."""
    return versions.newest_model(registry, sensor).sounds


def teach(registry: Registry, sensor: str, event_ids: Collection[int], *, name: str | None, ignore: bool) -> Change:
    """Retrains, gates and offers. Gives the lesson, applied or not.

    A sound to ignore gets a name if it is given an empty one. With None, such events are to have no name.
    """
    sensors.get(registry, sensor)
    ids = sorted(set(event_ids))
    if not 0 < len(ids) <= MOST_IN_A_LESSON:
        raise SoundpostError(f"choose 1 to {MOST_IN_A_LESSON} events to teach from, not {len(ids)}")
    if name is not None:
        name = f"nuisance {ids[0]}" if ignore and not name.strip() else checked_name(name)
    chosen = [one for one in history.event_features(registry, sensor) if one.event.id in ids]
    if not chosen:
        raise SoundpostError(f"{sensor} has no such events, or their features are no longer kept")
    rows, details = lessons.pack(_summaries(chosen), name=name, ignore=ignore)
    details["events"] = ids
    called = (one for heard in chosen for one in (heard.event.label, *heard.event.tags))
    if ignore and (rule := rules.notifying(registry, sensor, [name, *called])):
        details["conflict"] = f"{rule}, but an ignored sound raises no event, so no rule can notify for these"
    what = f"{'ignore' if ignore else 'name'} “{name}”" if name else "give such sounds no name"
    return _propose(registry, sensor, "teach", f"{what}, from {counted(len(chosen), 'event')}", details, rows)


def correct(registry: Registry, event: Event, name: str | None) -> Change:
    """A lesson from one event: it has this name, or with None it is not what it was taken for."""
    sounds = known(registry, event.sensor)
    namesakes = [sound for sound in (sounds.taught if sounds else ()) if name and sound.is_called(tidy_name(name))]
    ignore = bool(namesakes) and all(sound.ignored for sound in namesakes)
    return teach(registry, event.sensor, [event.id], name=name, ignore=ignore)


def correction(registry: Registry, event: Event) -> Change | None:
    """The latest lesson that was made of this event."""
    taught = (one for one in reversed(of_sensor(registry, event.sensor)) if one.kind == "teach")
    return next((one for one in taught if one.status in _IN_EFFECT_OR_DUE and event.id in one.details["events"]), None)


def rename(registry: Registry, sensor: str, name: str, new_name: str) -> Change:
    """The rules that name it follow."""
    details = {"name": _spelling(registry, sensor, name), "new_name": checked_name(new_name)}
    change = _propose(registry, sensor, "rename", "rename “{name}” to “{new_name}”".format(**details), details)
    if change.status == "applied":
        rules.follow(registry, sensor, details["name"], details["new_name"])
    return change


def unteach(registry: Registry, sensor: str, name: str, *, ignored: bool) -> Change:
    """Forgets a sound, or with `ignored` has it alert again, however long ago and wherever the model learned it."""
    name = _spelling(registry, sensor, name, ignored=ignored)
    summary = f"stop {'ignoring' if ignored else 'naming'} “{name}”"
    details: dict[str, Any] = {"name": name, "ignore": ignored}
    if not ignored and (rule := rules.notifying(registry, sensor, [name])):
        details["conflict"] = f"{rule}, which only a tagger can match now"
    return _propose(registry, sensor, "unteach", summary, details)


def take_back(registry: Registry, sensor: str, change_id: int) -> Change:
    """Undoes a lesson, and leaves later ones as they are."""
    change = changes.get(registry, sensor, change_id)
    note, (before, after) = f"{change.kind} {change.id}", _around(registry, change)
    with registry.writing():
        applying.offer_edit(
            registry,
            sensor,
            lambda model: teaching.undo(model, before, after, note),
            origin="undo",
            note=note,
            undoes=change,
        )
        if change.kind == "rename" and not (before and change.details["new_name"] in before.names):
            rules.follow(registry, sensor, change.details["new_name"], change.details["name"])
    return changes.get(registry, sensor, change_id)


def _around(registry: Registry, change: Change) -> tuple[Sounds | None, Sounds | None]:
    """The sounds just before and after a change. Once those models are gone, a lesson still has its own examples."""
    for version in reversed(versions.of_sensor(registry, change.sensor)):
        if version.origin == change.kind and version.applied and (link := version.applied[-1]).change == change.id:
            with suppress(SoundpostError):
                before = loads(versions.read_file(registry, link.parent_sha256)).sounds if link.parent_sha256 else None
                return before, loads(versions.read_file(registry, version.sha256)).sounds
    if change.kind != "teach":
        raise SoundpostError(f"change {change.id} is too old to undo: rename or teach the sound again")
    return None, Sounds((Sound.of(None, lessons.events_of(registry, change)),))


def _spelling(registry: Registry, sensor: str, typed: str, *, ignored: bool = False) -> str:
    sensors.get(registry, sensor)
    sounds = known(registry, sensor)
    among = [sound for sound in (sounds.taught if sounds else ()) if sound.name and (sound.ignored or not ignored)]
    if name := next((sound.name for sound in among if sound.is_called(tidy_name(typed))), None):
        return name
    verb = "ignores" if ignored else "knows"
    others = ", ".join(sorted({f"“{sound.name}”" for sound in among})) or "none"
    raise SoundpostError(f"{sensor} {verb} no sound called “{typed}”; it {verb} {others}")


def _propose(
    registry: Registry, sensor: str, kind: str, summary: str, details: dict[str, Any], rows: Rows | None = None
) -> Change:
    with registry.writing():
        last = next(reversed(of_sensor(registry, sensor)), None)
        # A form that is sent twice teaches once.
        if not (last and last.status in _IN_EFFECT_OR_DUE and last.details == details):
            last = changes.propose(registry, sensor, kind, rows, summary=summary, details=details)
    return applying.advance(registry, sensor, last.id)
