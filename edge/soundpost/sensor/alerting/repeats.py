"""Remembers what a person has been told of, so that one sound wakes them once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final, TypeAlias

import numpy as np

from soundpost.arrays import Floats
from soundpost.protocol.settings import Rules
from soundpost.results import EventEnd, EventStart
from soundpost.sounds.embedding import distances, embed_seconds, pool
from soundpost.tagger.events import SAMPLE_EVERY_S, Tags
from soundpost.tagger.rules import Trigger, matches

Names: TypeAlias = list[str | None]
"""A taught label, if there is one, and the tags."""

SAME_WITHIN: Final = 0.95
"""The distance between two events' vectors within which they are one sound. Between other kinds, 3% are this near."""
LOUDER_DB: Final = 10.0
"""A sound that has become this much louder is news again."""
_MOST_VECTORS: Final = 16


def names_of(label: str | None, tags: Tags) -> Names:
    return [label, *(name for name, _ in tags)]


@dataclass
class Span:
    start: float
    end: float


def _is_news(told: Span | None, start: float, quiet_s: float, remind_s: float) -> bool:
    """`told` runs from a sound's last notification until it was last heard."""
    return told is None or max(start - told.end, 0) >= quiet_s or start - told.start >= remind_s


def _pause_s(trigger: Trigger) -> float:
    """The longest break after which a sound is still going on."""
    return max(SAMPLE_EVERY_S, trigger.after_s / 10)


class NamedSounds:
    """The sounds that rules name: how long each has gone on, and when it last notified."""

    def __init__(self) -> None:
        self._spans: dict[Trigger, Span] = {}
        """The latest stretch of time in which each was heard without a pause."""
        self._told: dict[str, Span] = {}
        self._loudest_db: dict[str, float] = {}

    def hear(
        self, triggers: Iterable[Trigger], rules: Rules, heard: Span, names: Names, *, new: bool, excess_db: float = 0
    ) -> dict[Trigger, Span | None]:
        """Each trigger that is met, and if it notifies now, the audio to tell of. `new` audio starts an event."""
        met: dict[Trigger, Span | None] = {}
        for trigger in triggers:
            if not matches(trigger.sounds, names):
                continue
            span = self._spans.get(trigger)
            if span is None or heard.start - span.end > _pause_s(trigger):
                span = self._spans[trigger] = Span(heard.start, heard.end)
            span.end = max(span.end, heard.end)
            if not self.has_lasted(trigger):
                continue
            # Even with a `quiet_s` of 0, a sound that goes on is not news each second.
            least_quiet_s = 0 if new and not trigger.after_s else _pause_s(trigger) + 1
            told = self._told.get(trigger.name)
            is_reminder = told is not None and told.start >= span.start
            since = span.start if trigger.after_s and not is_reminder else heard.start
            loudness_db = 0 if trigger.after_s else excess_db
            news = self._tell(trigger.name, heard, max(rules.quiet_s, least_quiet_s), rules.remind_s, loudness_db)
            met[trigger] = Span(since, heard.end) if news else None
        return met

    def has_lasted(self, trigger: Trigger) -> bool:
        span = self._spans.get(trigger)
        return span is not None and span.end - span.start >= trigger.after_s

    def _tell(self, name: str, heard: Span, quiet_s: float, remind_s: float, excess_db: float) -> bool:
        """Whether it is news. Loudness counts, or a far siren would make the smoke alarm in the room a repeat."""
        news = _is_news(self._told.get(name), heard.start, quiet_s, remind_s)
        if news := news or excess_db >= self._loudest_db[name] + LOUDER_DB:
            self._told[name], self._loudest_db[name] = Span(heard.start, heard.end), excess_db
        self._told[name].end = max(self._told[name].end, heard.end)
        self._loudest_db[name] = max(self._loudest_db[name], excess_db)
        return news


@dataclass(eq=False)
class _Sound:
    told: Span
    label: str | None = None
    excess_db: float = -math.inf
    vectors: list[Floats] = field(default_factory=list)
    """Of its first events only, or a chain of small differences could lead to any other sound."""

    def distance(self, label: str | None, vector: Floats) -> float:
        if label and self.label:
            return 0.0 if label == self.label else math.inf
        return float(distances(vector[None], np.array(self.vectors)).min())


class Repeats:
    """Tells whether an event is a sound that has notified lately, by its taught label or by how it sounds."""

    def __init__(self) -> None:
        self._sounds: list[_Sound] = []
        self._open: dict[float, _Sound] = {}

    def is_repeat(self, event: EventStart, rules: Rules) -> bool:
        for sound in self._open.values():
            sound.told.end = event.start
        self._sounds = [s for s in self._sounds if not _is_news(s.told, event.start, rules.quiet_s, rules.remind_s)]
        rivals = [sound for sound in self._sounds if event.excess_db < sound.excess_db + LOUDER_DB]
        if not rivals:
            return False
        vector = _vector(event)
        nearest = min(rivals, key=lambda sound: sound.distance(event.label, vector))
        if repeat := nearest.distance(event.label, vector) <= SAME_WITHIN:
            self._open[event.start] = nearest
        return repeat

    def add(self, event: EventStart) -> None:
        """It has notified."""
        sound = self._open[event.start] = _Sound(Span(event.start, event.start), vectors=[_vector(event)])
        sound.label, sound.excess_db = event.label, event.excess_db
        self._sounds.append(sound)

    def end(self, event: EventEnd) -> None:
        if sound := self._open.pop(event.start, None):
            sound.told.end = event.end
            if len(sound.vectors) < _MOST_VECTORS:
                sound.vectors.append(_vector(event))
                sound.label, sound.excess_db = sound.label or event.label, max(sound.excess_db, event.excess_db)


def _vector(event: EventStart | EventEnd) -> Floats:
    return pool(embed_seconds(event.rows, event.background_db))
