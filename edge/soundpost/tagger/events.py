"""Chooses the audio that the tagger hears: all of each event, and as much of the rest as is asked for."""

import math
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple, TypeAlias

from soundpost.arrays import Samples
from soundpost.audio.recent import RecentAudio
from soundpost.errors import SoundpostError
from soundpost.results import EventEnd, EventStart, Result, Second
from soundpost.sounds.examples import Sounds
from soundpost.sounds.matcher import Heard, Matcher
from soundpost.tagger.process import Scores

Tags: TypeAlias = tuple[tuple[str, float], ...]
"""Best first."""

MOST_TAGS: Final = 16
CLIP_MARGIN_S: Final = 1.0
STEP_S: Final = 3
"""Audio is scored this much at a time, which fills the window of a model such as BirdNET."""
SAMPLE_EVERY_S: Final = 10
_OVERLAP_S = 0.4
LAG_S: Final = 6
"""Audio outside events waits this long, so that the detector is first to announce what it finds."""
_RECENT_S = 60
_OUTSCORED_BY = 0.3


class Tagged(NamedTuple):
    tags: Tags = ()
    in_clip: Scores | None = None
    """At an event's end, all that may be in its clip. None if any of that audio went unheard."""
    scores: Scores | None = None
    """Of the event so far, for a head to name it by. None if any of its audio went unheard."""
    named: tuple[tuple[float, str], ...] = ()
    """At a second: the open events that it has given a label, by their start."""


class Stretch(NamedTuple):
    """A few seconds that were scored together."""

    start: int
    end: int
    tags: Tags


@dataclass
class _Event:
    start: float
    done: int
    """It is scored up to this second."""
    end: int
    scores: Scores = field(default_factory=dict)
    in_clip: Scores = field(default_factory=dict)
    whole: bool = True


class EventTagger:
    """An event is scored as it goes on, and each second only once, however many events hold it.

    `score` may raise SoundpostError, and the event then has fewer tags. With `clip_s`, a clip's margins are scored
    too. With `always`, so is all audio between events.
    """

    def __init__(
        self, score: Callable[[Samples], Scores], *, min_score: float, clip_s: float = 0, always: bool = False
    ) -> None:
        self._score, self._min_score, self._clip_s, self._always = score, min_score, clip_s, always
        self.sampling = False
        """Whether to score one second in ten between events, which finds a sound that has become the background."""
        self._audio = RecentAudio()
        self._scored: dict[int, Scores | None] = {}
        self._stretches: deque[Stretch] = deque(maxlen=_RECENT_S)
        self._events: dict[float, _Event] = {}
        self._judged = self._swept = 0

    def hear(self, t: float, samples: Samples) -> None:
        """Audio must come before the results that it led to."""
        oldest = self._judged - _RECENT_S
        self._audio.add(t, samples)
        self._audio.forget_before(oldest)
        self._scored = {second: scores for second, scores in self._scored.items() if second >= oldest}

    def update(self, result: Result) -> Tagged | None:
        """Answers the start and the end of an event."""
        match result:
            case Second():
                self._judged = result.t + 1
                for event in self._events.values():
                    event.end = self._judged if result.foreground else event.end
                    if event.end - event.done >= STEP_S:
                        self._catch_up(event)
                self._sweep(self._judged - LAG_S - STEP_S)
            case EventStart():
                event = self._events[result.start] = _Event(result.start, math.floor(result.start), self._judged)
                self._catch_up(event)
                if self._clip_s:
                    self._check_margin(event, event.start - CLIP_MARGIN_S, event.start + _OVERLAP_S)
                return Tagged(self._tags(event.scores), scores=dict(event.scores) if event.whole else None)
            case EventEnd() if result.start not in self._events:  # It began before there was a tagger.
                return Tagged()
            case EventEnd():
                event = self._events.pop(result.start)
                event.end = math.ceil(result.end)
                self._catch_up(event)
                if result.end < event.start + self._clip_s:
                    self._check_margin(event, result.end - _OVERLAP_S, result.end + CLIP_MARGIN_S)
                return Tagged(self._tags(event.scores), *((event.in_clip, event.scores) if event.whole else ()))
        return None

    def scores_of(self, start: float) -> Scores | None:
        """Of an open event so far. None if any of its audio went unheard."""
        event = self._events.get(start)
        return event.scores if event and event.whole else None

    def finish(self) -> None:
        """The audio ends or breaks off, so nothing is left to wait for."""
        self._sweep(self._judged - 1)

    def take_stretches(self) -> list[Stretch]:
        """What was scored since the last call."""
        stretches = list(self._stretches)
        self._stretches.clear()
        return stretches

    def _sweep(self, latest: int) -> None:
        """Scores the due stretches between events that begin no later than `latest`."""
        self._swept = max(self._swept, self._judged - _RECENT_S)
        while self._swept <= latest:
            if self._always or self.sampling:
                self._cover(self._swept, min(self._swept + (STEP_S if self._always else 1), self._judged))
            self._swept += STEP_S if self._always else SAMPLE_EVERY_S

    def _catch_up(self, event: _Event) -> None:
        self._cover(event.done, event.end)
        for second in range(event.done, event.end):
            scores = self._scored[second]
            _keep_highest(event.scores, scores or {})
            if second < event.start + self._clip_s:
                _keep_highest(event.in_clip, scores or {})
            event.whole &= scores is not None
        event.done = max(event.done, event.end)

    def _cover(self, first: int, last: int) -> None:
        for start in range(first, last):
            if start in self._scored:
                continue
            end = start + 1
            while end < min(start + STEP_S, last) and end not in self._scored:
                end += 1
            # A sound that straddles two stretches is whole in one window of the second.
            scores = self._listen(start - _OVERLAP_S * (start - 1 in self._scored), end)
            self._scored |= dict.fromkeys(range(start, end), scores)
            if scores is not None:
                self._stretches.append(Stretch(start, end, self._tags(scores)))

    def _check_margin(self, event: _Event, first: float, last: float) -> None:
        scores = self._listen(first, last)
        _keep_highest(event.in_clip, scores or {})
        event.whole &= scores is not None

    def _listen(self, first: float, last: float) -> Scores | None:
        samples = self._audio.between(first, last)
        try:
            return self._score(samples) if len(samples) else {}
        except SoundpostError:
            return None

    def _tags(self, scores: Scores) -> Tags:
        best = sorted(scores.items(), key=lambda item: -item[1])[:MOST_TAGS]
        return tuple((name, round(score, 3)) for name, score in best if score >= self._min_score)


def renamed(result: Result, tagged: Tagged | None, sounds: Sounds | None, fingerprint: str) -> Result:
    """An event's start or end gets its label from the head that was trained with this tagger, if there is one."""
    if not (sounds and sounds.heads and tagged and tagged.scores and isinstance(result, EventStart | EventEnd)):
        return result
    heard, ended = Heard(fingerprint, tagged.scores), isinstance(result, EventEnd)
    return replace(
        result, label=Matcher(sounds).name(result.rows, result.background_db, ended=ended, heard=heard).label
    )


def own_tags(tags: Tags, outer: Collection[str | None]) -> Tags:
    """Of a sound within a longer one: without that one's tags, where another has clearly outscored them."""
    return tuple((name, score) for name, score in tags if name not in outer or score > tags[0][1] - _OUTSCORED_BY)


def _keep_highest(kept: Scores, scores: Scores) -> None:
    kept.update({name: score for name, score in scores.items() if score > kept.get(name, 0)})
