"""Names a drift by what the tagger hears now and did not hear before."""

from collections import deque
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Final

from soundpost.arrays import Samples
from soundpost.audio.recent import RecentAudio
from soundpost.features.layout import RATE
from soundpost.results import Drift
from soundpost.tagger.events import MOST_TAGS, STEP_S, Tags
from soundpost.tagger.process import Scores

_EVERY_S: Final = 60
_KEPT: Final = 16
"""A quarter of an hour, in 1.5 MB. They are only scored if a drift comes."""
_ONSET_ERROR_S: Final = 10
_AFTER: Final = 6
"""How many of the latest stretches are scored."""
_RECENT_S: Final = 30


class DriftTagger:
    """A class that made a tag in any sample from before the drift is the place's own, and no tag of the drift.

    Otherwise `never_notify: [bird]` would hide an engine in a forest.
    """

    def __init__(self, score: Callable[[Samples], Scores], min_score: float) -> None:
        self._score, self._min_score = score, min_score
        self._audio = RecentAudio()
        self._earlier: deque[tuple[float, Samples]] = deque(maxlen=_KEPT)
        self._due: float | None = None
        self._given: deque[tuple[str | None, str]] = deque(maxlen=_KEPT * MOST_TAGS)
        """The latest tags, each with its drift's sound. A sound that returns keeps them, although the earlier samples
        may hold its last visit."""

    def hear(self, t: float, samples: Samples) -> None:
        self._audio.add(t, samples)
        self._audio.forget_before(t - _RECENT_S)
        self._due = t if self._due is None else max(self._due, t - STEP_S)
        while self._due + STEP_S <= t + len(samples) / RATE:
            self._earlier.append((self._due + STEP_S, self._audio.between(self._due, self._due + STEP_S)))
            self._due += _EVERY_S

    def tags(self, drift: Drift) -> Tags:
        """It raises as `score` does. A sound that has stopped, or a usual one that goes on, has none."""
        if drift.kind not in ("change", "recurring"):
            return ()
        latest = [drift.t - n * STEP_S for n in range(_AFTER, 0, -1)]
        after = self._scores([self._audio.between(t, t + STEP_S) for t in latest if t >= drift.onset])
        earlier = [samples for end, samples in self._earlier if end <= drift.onset - _ONSET_ERROR_S]
        before = self._scores(earlier or [samples for _, samples in self._earlier][:1])
        # A sound that keeps coming is in only some of the stretches.
        now = {name: max(row) if drift.kind == "recurring" else fmean(row) for name, row in after.items()}
        new = [
            (name, round(score, 3))
            for name, score in sorted(now.items(), key=lambda tag: -tag[1])
            if score >= self._min_score
            and (max(before.get(name, [0])) < self._min_score or (drift.sound, name) in self._given)
        ][:MOST_TAGS]
        self._given += [(drift.sound, name) for name, _ in new]
        return tuple(new)

    def _scores(self, stretches: Sequence[Samples]) -> dict[str, list[float]]:
        scored = [self._score(samples) for samples in stretches if len(samples)]
        return {name: [one.get(name, 0) for one in scored] for name in {name for one in scored for name in one}}
