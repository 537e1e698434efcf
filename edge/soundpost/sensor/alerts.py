"""Turns the pipeline's results into messages."""

import logging
import time
import zlib
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Final

from soundpost import results
from soundpost.arrays import Floats
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.fields import MAX_LABEL, MAX_TEXT, pack_rows
from soundpost.sensor.analysis import Batch
from soundpost.sensor.clips import Clips
from soundpost.sensor.notify import Budget
from soundpost.sensor.settings import ActiveSettings
from soundpost.sensor.uplink import Uplink
from soundpost.storage.store import Store
from soundpost.tagger.events import Tagged
from soundpost.tagger.rules import matches, may_hold, unknown

log = logging.getLogger(__name__)

_OPEN: Final = "event/open"
_BUDGET: Final = "event/budget"


class Alerts:
    def __init__(
        self,
        store: Store,
        stamp: Stamper,
        uplink: Uplink,
        settings: ActiveSettings,
        clips: Clips | None,
        *,
        review: messages.Review,
        pace: float,
        taught: Callable[[], list[str]],
    ) -> None:
        self._store, self._stamp, self._uplink, self._settings, self._clips = store, stamp, uplink, settings, clips
        self._review, self._pace, self._taught = review, pace, taught
        self._budget = Budget(settings.notify_per_day)
        if (saved := store.get(_BUDGET)) is not None:
            try:
                self._budget.restore(zlib.decompress(saved))
            except (SoundpostError, zlib.error) as error:
                store.damage.append(str(error))
        self.open: messages.EventStart | None = None
        if cut_off := store.load(_OPEN, messages.EventStart):
            self._close_interrupted(cut_off)

    def take(self, batch: Batch) -> None:
        if self._clips:
            for t, samples in batch.audio:
                self._clips.audio.hear(t, samples)
        for index, result in enumerate(batch.results):
            match result:
                case results.EventStart():
                    self._start(result, batch, batch.tagged.get(index))
                case results.EventEnd():
                    self._end(result, batch, batch.tagged.get(index))
                case results.Drift():
                    self._drift(result, batch)
                case results.Evidence():
                    self._uplink.evidence.add(result, model_sha256=batch.model_sha256, review=self._review)
        if batch.snapshot:
            self._save_budget(batch.t)

    def _start(self, event: results.EventStart, batch: Batch, tagged: Tagged | None) -> None:
        stamp = self._stamp()
        self.open = messages.EventStart(
            **stamp,
            event_id=stamp["id"],
            start_time=self._when(event.start, batch, stamp["time"]),
            start_s=round(event.start, 2),
            excess_db=_decibels(event.excess_db),
            unusualness=round(float(event.unusualness), 3),
            label=_label(event.label),
            tags=_tags(tagged),
            notify=self._notify(event, _names(event, tagged)),
        )
        self._store.save(_OPEN, self.open)
        self._uplink.publish(self.open)
        if self._clips:
            self._clips.audio.begin(event.start)

    def _notify(self, event: results.EventStart, names: list[str | None]) -> bool:
        rules = self._settings.rules
        if matches(rules.always_notify, names):
            return True
        if matches(rules.never_notify, names):
            return False
        self._budget.per_day = self._settings.notify_per_day
        notify = self._budget.update(event.start, round(float(event.unusualness), 3))
        if notify:  # The rest of what it knows can wait for the hourly snapshot.
            self._save_budget(event.start)
        return notify

    def _save_budget(self, t: float) -> None:
        self._store.put(_BUDGET, zlib.compress(self._budget.snapshot(t)))

    def _end(self, event: results.EventEnd, batch: Batch, tagged: Tagged | None) -> None:
        start, self.open = self.open, None
        assert start
        if tagged and tagged.in_clip is None:
            self._uplink.drops.add("tags")
        self._store.delete(_OPEN)
        self._uplink.publish(
            messages.EventEnd(
                **self._stamp(),
                event_id=start.event_id,
                start_time=start.start_time,
                start_s=start.start_s,
                notify=start.notify or matches(self._settings.rules.always_notify, _names(event, tagged)),
                tags=_tags(tagged),
                excess_db=_decibels(event.excess_db),
                unusualness=round(float(event.unusualness), 3),
                label=_label(event.label),
                duration_s=round(event.end - event.start, 2),
                score=round(float(event.score), 3),
                peak_dbfs=_decibels(event.peak_dbfs),
                feature_version=layout.VERSION,
                rows=pack_rows(event.rows),
                background_db=_bands(event.background_db),
                clip=self._clip(start, event, batch, tagged),
            )
        )

    def _clip(
        self, start: messages.EventStart, event: results.EventEnd, batch: Batch, tagged: Tagged | None
    ) -> str | None:
        if not self._clips:
            return None
        samples = self._clips.audio.end(event.end)
        if self._private([start.label, *_names(event, tagged)], batch, tagged):
            return None
        try:
            name = self._clips.keep(start.event_id, samples)
        except OSError as error:
            self._uplink.drops.add("clips")
            self._uplink.faults.report("clips", f"a clip cannot be written: {error.strerror}")
            return None
        if name:
            self._uplink.faults.clear("clips", "clips are written again")
        return name

    def _private(self, names: list[str | None], batch: Batch, tagged: Tagged | None) -> bool:
        """Whether a clip might hold a sound of `no_clip`. Where nothing could tell, it might."""
        rule = self._settings.rules.no_clip
        if not rule:
            return False
        if matches(rule, names) or (tagged and (tagged.in_clip is None or may_hold(rule, tagged.in_clip))):
            return True
        if strangers := unknown(rule, [*self._taught(), *batch.tagger_names]):
            cause = f"no clip is kept: `no_clip` names {strangers[0]!r}, which is no taught sound and no tagger's class"
            self._uplink.faults.report("clips", cause, kind="rule")
        return bool(strangers)

    def _close_interrupted(self, start: messages.EventStart) -> None:
        self._store.delete(_OPEN)
        self._uplink.publish(
            messages.EventEnd(
                **self._stamp(),
                event_id=start.event_id,
                start_time=start.start_time,
                start_s=start.start_s,
                notify=start.notify,
                excess_db=start.excess_db,
                unusualness=start.unusualness,
                label=start.label,
                tags=start.tags,
                duration_s=round(max((start.time - start.start_time).total_seconds(), 1.0), 2),
                interrupted=True,
                feature_version=layout.VERSION,
            )
        )

    def _drift(self, drift: results.Drift, batch: Batch) -> None:
        log.info("drift: %s", drift.change)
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
            )
        )

    def _when(self, t: float, batch: Batch, now: datetime) -> datetime:
        """Counted back from now, so that a step of the clock in between does no harm."""
        ago_s = time.monotonic() - batch.heard + (batch.t - t) * self._pace
        return now - timedelta(milliseconds=round(1000 * ago_s))


def _tags(tagged: Tagged | None) -> tuple[messages.Tag, ...]:
    return tuple(messages.Tag(*tag) for tag in tagged.tags) if tagged else ()


def _names(event: results.EventStart | results.EventEnd, tagged: Tagged | None) -> list[str | None]:
    return [event.label, *(tag.label for tag in _tags(tagged))]


def _label(label: str | None) -> str | None:
    return label[:MAX_LABEL] if label else None


def _decibels(level: float) -> float:
    return round(float(level), 1)


def _bands(levels: Floats) -> tuple[float, ...]:
    return tuple(map(_decibels, levels))
