"""Decides which audio is kept as a clip, and which clips may leave the sensor."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final, NamedTuple

from msgspec import Struct

from soundpost import results
from soundpost.arrays import Samples
from soundpost.audio.recent import RecentAudio
from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.protocol.clips import Take
from soundpost.sensor.analysis import Batch
from soundpost.sensor.clips.background import SAMPLE_S, BackgroundSamples
from soundpost.sensor.clips.folder import Clips
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store
from soundpost.tagger.events import CLIP_MARGIN_S, Tagged
from soundpost.tagger.rules import matches, may_hold, unknown

_VETTED: Final = "clips/vetted"
_REMEMBERED_EVENTS: Final = 256
_RECENT_S: Final = 30.0
"""An event is announced some seconds after it began."""


class Kept(NamedTuple):
    """As in an event's end."""

    clip: str | None = None
    no_clip: str | None = None


_OFF: Final = Kept(no_clip="clips are turned off in its config")
_PRIVATE: Final = Kept(no_clip="it may hold a sound that `no_clip` names")


class _Vetted(Struct):
    """Every clip from this number on was checked for all of these sounds."""

    no_clip: tuple[str, ...] = ()
    number: int = 0


@dataclass
class _Event:
    start: float
    end: float = float("inf")
    private: bool = False
    clip: str | None = None


class Recorder:
    """Events may overlap. One that `no_clip` names keeps every clip that would hold a part of it from being kept."""

    def __init__(
        self,
        config: Config,
        store: Store,
        uplink: Uplink,
        settings: ActiveSettings,
        taught: Callable[[], Sequence[str]],
    ) -> None:
        self._store, self._uplink, self._settings, self._taught = store, uplink, settings, taught
        self._max_s, self._shares = config.clips.max_s, config.clips.share
        self._clips = None
        if config.clips.kept:
            folder = config.clips.folder or config.folder / "clips"
            self._clips = Clips(config.clips, folder, config.name, partial(uplink.drops.add, "clips"))
        else:
            uplink.faults.clear("clips", "they are turned off")
        self._audio = RecentAudio()
        self._background = BackgroundSamples(self._audio)
        self._open: dict[float, _Event] = {}
        self._audio_of: dict[float, RecentAudio] = {}
        """Of each open event, which may last longer than the recent audio reaches back."""
        self._ended: deque[_Event] = deque(maxlen=_REMEMBERED_EVENTS)
        self._tagger_names: tuple[str, ...] = ()

    def hear(self, batch: Batch) -> None:
        """Before the batch's events and drifts."""
        if not self._clips:
            return
        self._tagger_names = batch.tagger_names
        if batch.audio:
            self._audio.forget_before(batch.audio[0][0] - _RECENT_S)
        for t, samples in batch.audio:
            self._audio.add(t, samples)
            for start, audio in self._audio_of.items():
                if t < start + self._max_s:
                    audio.add(t, samples)
        if self._shares:
            for second in batch.seconds:
                self._background.hear(second)

    def begin(self, event: results.EventStart, tagged: Tagged | None) -> None:
        if self._clips:
            self._open[event.start], self._audio_of[event.start] = _Event(event.start), self._audio.copy()
            self.name(event.start, event.label, tagged)

    def name(self, start: float, label: str | None, tagged: Tagged | None = None) -> None:
        """For each name that an open event gets. By then, other clips may already hold a part of it."""
        names = [label, *(tag for tag, _ in (tagged.tags if tagged else ()))]
        if self._clips and matches(self._settings.rules.no_clip, names):
            self._open[start].private = True
            for other in self._ended:
                if other.clip and self._holds(other, self._open[start]):
                    self._clips.delete(other.clip)

    def end(self, event: results.EventEnd, event_id: str, tagged: Tagged | None) -> Kept:
        if not self._clips:
            return _OFF
        self._open[event.start].end = event.end
        self.name(event.start, event.label, tagged)
        self._ended.append(ended := self._open.pop(event.start))
        audio = self._audio_of.pop(event.start)
        others = (*self._open.values(), *self._ended)
        if any(other.private and self._holds(ended, other) for other in others) or self._may_be_private(tagged):
            return _PRIVATE
        kept = self._keep(self._clips, event_id, "event", audio.between(*self._extent(event.start, event.end)))
        ended.clip = kept.clip
        return kept

    def excerpt(self, event_id: str, start: float, end: float) -> Kept:
        """The clip of an event that the detector did not begin. Nothing checks it for the sounds of `no_clip`."""
        if not self._clips or self._settings.rules.no_clip:
            return _PRIVATE if self._clips else _OFF
        samples = self._audio.between(*self._extent(start, end))
        if not len(samples):
            return Kept(no_clip="its audio had passed")
        return self._keep(self._clips, event_id, "event", samples)

    def drift(self, drift: results.Drift) -> None:
        """Nothing checks the background for the sounds of `no_clip`, so under that rule none of it is kept."""
        if self._clips and self._shares and not self._settings.rules.no_clip:
            # A state that has lasted too long has its onset at this very moment.
            since = min(drift.onset, drift.t - 2 * SAMPLE_S)
            takes: dict[Take, Samples | None] = {
                "before": self._background.nearest(drift.before_db, until=drift.onset),
                "after": self._background.nearest(drift.after_db, since=since),
            }
            for take, samples in takes.items():
                if samples is not None:
                    self._keep(self._clips, drift.episode, take, samples)

    def share(self, subject: str, take: Take) -> bytes:
        """The WAV file, if it may leave."""
        if not (self._clips and self._shares):
            raise SoundpostError("its own config does not have `clips.share: true`")
        if take != "event" and self._settings.rules.no_clip:
            raise SoundpostError("it has a `no_clip` rule, and nothing checks a background for those sounds")
        if not (clip := self._clips.find(subject, take)):
            raise SoundpostError("it kept no such clip, or has since deleted it")
        if clip.number < self._vetted(self._clips).number:
            raise SoundpostError("the clip is older than its `no_clip` rule, so it was not checked for those sounds")
        try:
            return clip.path.read_bytes()
        except OSError as error:
            raise SoundpostError(f"the clip cannot be read: {error.strerror}") from error

    def _extent(self, start: float, end: float) -> tuple[float, float]:
        """Of the clip of an event with these times."""
        first = start - CLIP_MARGIN_S
        return first, min(end + CLIP_MARGIN_S, first + self._max_s)

    def _holds(self, clipped: _Event, sound: _Event) -> bool:
        first, last = self._extent(clipped.start, clipped.end)
        return sound.end > first and sound.start < last

    def _may_be_private(self, tagged: Tagged | None) -> bool:
        """Whether a clip might hold a sound of `no_clip`. Where nothing could tell, it might."""
        rule = self._settings.rules.no_clip
        if rule and tagged and (tagged.in_clip is None or may_hold(rule, tagged.in_clip)):
            return True
        if strangers := unknown(rule, [*self._taught(), *self._tagger_names] if rule else ()):
            cause = f"no clip is kept: `no_clip` names {strangers[0]!r}, which is no taught sound and no tagger's class"
            self._uplink.faults.report("clips", cause, kind="rule")
        return bool(strangers)

    def _vetted(self, clips: Clips) -> _Vetted:
        old, rule = self._store.load(_VETTED, _Vetted) or _Vetted(), self._settings.rules.no_clip
        new = _Vetted(rule, old.number if set(rule) <= set(old.no_clip) else clips.next_number)
        if new != old:
            self._store.save(_VETTED, new)
        return new

    def _keep(self, clips: Clips, subject: str, take: Take, samples: Samples) -> Kept:
        self._vetted(clips)
        try:
            name = clips.keep(subject, samples, take)
        except OSError as error:
            self._uplink.drops.add("clips")
            self._uplink.faults.report("clips", f"a clip cannot be written: {error.strerror}")
            return Kept(no_clip=f"it could not be written ({error.strerror})")
        if name:
            self._uplink.faults.clear("clips", "clips are written again")
        return Kept(name) if name else Kept(no_clip="there was no room")
