"""Turns the pipeline's results into messages."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Final, Literal

from soundpost import results
from soundpost.arrays import Floats
from soundpost.features import layout
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.fields import MAX_LABEL, MAX_TEXT, pack_rows
from soundpost.sensor.alerting.notify import NotifyPolicy
from soundpost.sensor.alerting.piercing import is_piercing
from soundpost.sensor.alerting.repeats import Span, names_of
from soundpost.sensor.alerting.swells import Swell
from soundpost.sensor.analysis import Batch
from soundpost.sensor.clips.recorder import Recorder
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store
from soundpost.tagger.events import Tagged, Tags, own_tags
from soundpost.tagger.rules import PIERCING

log = logging.getLogger(__name__)

_OPEN: Final = "event/open"
"""Begins the key of each open event."""
NAMING_S: Final = 8
"""The longest that a start waits for the name of a taught sound that a rule may hold back."""


@dataclass
class _Open:
    """One of the detector's events."""

    event: results.EventStart
    tags: Tags
    label: str | None
    """The latest."""
    start: messages.EventStart | None = None
    """None while it waits for its name."""
    swell: Swell | None = None


class Alerts:
    def __init__(
        self,
        store: Store,
        stamp: Stamper,
        uplink: Uplink,
        settings: ActiveSettings,
        recorder: Recorder,
        *,
        review: messages.Review,
        pace: float,
        taught: Callable[[], Sequence[str]],
    ) -> None:
        self._store, self._stamp, self._uplink, self._recorder = store, stamp, uplink, recorder
        self._review, self._pace = review, pace
        self._policy = NotifyPolicy(store, settings, uplink.faults, taught)
        self.open: dict[float, _Open] = {}
        """By their start."""
        self._judged = 0
        """The seconds of audio whose results have come."""
        self._close_interrupted()

    @property
    def snoozed(self) -> tuple[str, ...]:
        return self._policy.snoozed

    def take(self, batch: Batch) -> None:
        self._recorder.hear(batch)
        self._policy.prepare(batch)
        state = batch.seconds[-1].state if batch.seconds else None
        for text in self._policy.summaries(self._judged, state, self._stamp.clock.synced):
            self._follow_up("summary", text, notify=True)
        for index, result in enumerate(batch.results):
            tagged = batch.tagged.get(index)
            match result:
                case results.Second():
                    for start, label in tagged.named if tagged else ():
                        self.open[start].label = label
                        self._recorder.name(start, label)
                    self._second(result, batch)
                case results.EventStart():
                    self._begin(result, batch, tagged)
                case results.Drift():
                    self._drift(result, batch, tagged.tags if tagged else ())
                case results.DriftEnd():
                    notify, text = self._policy.drift_end(result)
                    self._follow_up("over", text, notify=notify, episode=result.episode)
                case results.Evidence():
                    self._uplink.evidence.add(result, model_sha256=batch.model_sha256, review=self._review)
            for start, end, tags in batch.stretches.get(index, ()):
                self._hear(Span(start, end), None, tags, batch)
            if isinstance(result, results.EventEnd):  # After its last audio, in which a rule may yet match.
                self._end(result, batch, tagged)
        for start, end, tags in batch.stretches.get(len(batch.results), ()):
            self._hear(Span(start, end), None, tags, batch)
        if batch.snapshot:
            self._policy.save(batch.t)

    def _second(self, second: results.Second, batch: Batch) -> None:
        self._judged = second.t + 1
        if label := self._policy.lasting(second.state):
            self._hear(Span(second.t, self._judged), label, (), batch)
        if not self.open:
            return
        now = Span(second.t, self._judged)
        for one in self.open.values():
            if one.label or self._judged - one.event.start >= NAMING_S:
                self._start(one, batch)
            if one.label and second.foreground:
                self._hear(now, one.label, (), batch)
            hidden = any(other.event.within == one.event.start for other in self.open.values())
            louder = one.swell and one.swell.update(second, hidden=hidden)
            if one.swell and louder and self._policy.swell(louder, one.swell.names):
                self._interject(one.swell.span, batch, within=one, notify=True, **_measures(louder))
                one.swell = None
        onset_db = max(one.event.excess_db for one in self.open.values())
        if second.foreground and batch.tagger.notify_alarms and is_piercing(second.row, onset_db):
            self._hear(now, None, ((PIERCING, 1.0),), batch)

    def _begin(self, event: results.EventStart, batch: Batch, tagged: Tagged | None) -> None:
        self._recorder.begin(event, tagged)
        one = self.open[event.start] = _Open(event, tagged.tags if tagged else (), event.label)
        if not self._policy.awaits_name(event, one.tags):
            self._start(one, batch)

    def _start(self, one: _Open, batch: Batch) -> messages.EventStart:
        """Decides and announces the event, if that has not been done."""
        if one.start:
            return one.start
        event = replace(one.event, label=one.label)
        outer = None if event.within is None else self.open.get(event.within)
        within = self._start(outer, batch).event_id if outer else None
        own = names_of(one.label, own_tags(one.tags, [name for name, _ in outer.tags] if outer else ()))
        decision = self._policy.start(event, self._judged, names_of(one.label, one.tags), own)
        one.swell = Swell(event, own) if decision.held else None
        keys = _measures(event) | _named(one.label, one.tags) | decision.fields
        one.start = self._announce(event.start, batch, within=within, **keys)
        return one.start

    def _hear(self, heard: Span, label: str | None, tags: Tags, batch: Batch) -> None:
        """Audio that no start has announced, and in which a rule may be met."""
        names, events = names_of(label, tags), [one for one in self.open.values() if one.event.start < heard.end]
        for one in events:
            if one.swell:
                one.swell.names += [name for name in names if name not in one.swell.names]
        loudest = max((one.event for one in events), key=lambda event: event.excess_db, default=None)
        if found := self._policy.hear(heard, names, loudest):
            span, decision = found
            within = next((one for one in events if one.event.start <= span.start), None)
            keys = _measures(loudest) if loudest else {"excess_db": 0.0, "unusualness": 0.0}
            self._interject(span, batch, within=within, excerpt=heard, **keys, **_named(label, tags), **decision.fields)

    def _interject(
        self, span: Span, batch: Batch, *, within: _Open | None, excerpt: Span | None = None, **keys: Any
    ) -> None:
        """Consumers act on a start. So audio that is found to notify only later is sent as a whole, brief event."""
        outer = self._start(within, batch).event_id if within else None
        start, excerpt = self._announce(span.start, batch, within=outer, **keys), excerpt or span
        kept = self._recorder.excerpt(start.event_id, excerpt.start, excerpt.end)
        self._close(start, span.end - span.start, **kept._asdict())

    def _announce(self, t: float, batch: Batch, **keys: Any) -> messages.EventStart:
        stamp = self._stamp()
        start = messages.EventStart(
            **stamp,
            **keys,
            event_id=stamp["id"],
            start_time=self._when(t, batch, stamp["time"]),
            start_s=round(float(t), 2),
        )
        self._store.save(f"{_OPEN}/{start.event_id}", start)
        self._uplink.publish(start)
        return start

    def _end(self, event: results.EventEnd, batch: Batch, tagged: Tagged | None) -> None:
        one, tags = self.open[event.start], tagged.tags if tagged else ()
        one.label = event.label or one.label
        start = self._start(one, batch)
        if event.label and event.label != start.label:
            self._hear(Span(event.start, event.end), event.label, (), batch)
        del self.open[event.start]
        self._policy.end(event)
        if tagged and tagged.in_clip is None:
            self._uplink.drops.add("tags")
        self._close(
            start,
            event.end - start.start_s,
            **_measures(event),
            **_named(event.label, tags),
            matched=tuple(dict.fromkeys((*start.matched, *self._policy.matched(names_of(event.label, tags))))),
            score=round(float(event.score), 3),
            peak_dbfs=_decibels(event.peak_dbfs),
            rows=pack_rows(event.rows),
            background_db=_bands(event.background_db),
            **self._recorder.end(event, start.event_id, tagged)._asdict(),
        )

    def _close_interrupted(self) -> None:
        starts = []
        for key in self._store.keys(_OPEN):
            starts.append(self._store.load(key, messages.EventStart))
            self._store.delete(key)
        for start in sorted(filter(None, starts), key=lambda start: -start.seq):
            heard_s = (start.time - start.start_time).total_seconds()
            self._close(start, heard_s, interrupted=True, no_clip="the sensor stopped during it")

    def _close(self, start: messages.EventStart, duration_s: float, **keys: Any) -> None:
        """What `keys` leave out is as it was at the start."""
        shared = "event_id", "within", "start_time", "start_s", "notify", "held"
        described = "excess_db", "unusualness", "label", "tags", "matched"
        keys = {key: getattr(start, key) for key in shared + described} | keys
        self._store.delete(f"{_OPEN}/{start.event_id}")
        self._uplink.publish(
            messages.EventEnd(
                **self._stamp(), **keys, duration_s=round(max(duration_s, 1.0), 2), feature_version=layout.VERSION
            )
        )

    def _drift(self, drift: results.Drift, batch: Batch, tags: Tags) -> None:
        log.info("drift: %s", drift.change)
        decision = self._policy.drift(drift, tags)
        self._recorder.drift(drift)
        stamp = self._stamp()
        self._uplink.publish(
            messages.Drift(
                **stamp,
                episode=drift.episode,
                onset=self._when(drift.onset, batch, stamp["time"]),
                onset_s=round(drift.onset, 2),
                distance=round(float(drift.distance), 3),
                change=drift.change[:MAX_TEXT],
                before_db=_bands(drift.before_db),
                after_db=_bands(drift.after_db),
                kind=drift.kind,
                peak_hz=None if drift.peak_hz is None else round(float(drift.peak_hz), 1),
                state=drift.state,
                lasted_s=drift.lasted_s,
                at_s=round(float(drift.t), 2),
                sound=drift.sound,
                standing=drift.standing,
                visit=drift.visit,
                unusualness=round(float(drift.unusualness), 3),
                **_named(drift.label, tags),
                **decision.fields,
            )
        )

    def _follow_up(self, kind: Literal["over", "summary"], text: str, **keys: Any) -> None:
        log.info("%s", text)
        self._uplink.publish(messages.Followup(**self._stamp(), kind=kind, text=text[:MAX_TEXT], **keys))

    def _when(self, t: float, batch: Batch, now: datetime) -> datetime:
        """Counted back from now, so that a step of the clock in between does no harm."""
        ago_s = time.monotonic() - batch.heard + (batch.t - t) * self._pace
        return now - timedelta(milliseconds=round(1000 * ago_s))


def _measures(event: results.EventStart | results.EventEnd) -> dict[str, Any]:
    return {"excess_db": _decibels(event.excess_db), "unusualness": round(float(event.unusualness), 3)}


def _named(label: str | None, tags: Tags) -> dict[str, Any]:
    return {"label": label[:MAX_LABEL] if label else None, "tags": tuple(messages.Tag(*tag) for tag in tags)}


def _decibels(level: float) -> float:
    return round(float(level), 1)


def _bands(levels: Floats) -> tuple[float, ...]:
    return tuple(map(_decibels, levels))
