"""The audio path: a thread that touches neither disk nor network."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final

import numpy as np

from soundpost.arrays import Features, Samples
from soundpost.audio.conditioning import Conditioner
from soundpost.audio.health import CAUSES
from soundpost.audio.second import Piece
from soundpost.features.layout import RATE
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.protocol import messages
from soundpost.protocol.settings import StateSettings
from soundpost.results import Drift, DriftEnd, Evidence, Result, Second
from soundpost.sensor.feed import Block, End, Feed, Gap, Item, Outage
from soundpost.tagger.events import Stretch, Tagged
from soundpost.tagger.settings import TaggerConfig

_WAIT_S: Final = 1.5
"""Longer than the time between a microphone's blocks, so that waiting for one costs no wake-up."""
_REPLAY_BATCH_S: Final = 120
"""A replay at full speed is judged this much at a time, or its stages would keep evicting each other from the cache."""
_MENDED_S: Final = 2.0
"""A loss up to this long is mended as a drop-out is. A gap would cost the rest of its second, and end any event."""
_FIRST_BLOCK_S: Final = 10.0
_SNAPSHOT_S: Final = 3_600
_SNAPSHOT_BYTES: Final = 300_000
"""A larger one, as during enrolment, is saved less often, so the card wears at one rate."""


@dataclass
class Batch:
    """What the analysis has done since its last batch. One comes about every second, with or without audio."""

    results: list[Result] = field(default_factory=list)
    audio: list[tuple[float, Samples]] = field(default_factory=list)
    """The healthy samples, each piece with the pipeline's time at its start."""
    lost_s: float = 0.0
    t: float = 0.0
    heard: float = 0.0
    """`time.monotonic()` when the audio at `t` was heard."""
    microphone: messages.Microphone = "starting"
    cause: str = ""
    drift_active: bool = False
    enrolling: bool = False
    enrol_left_s: int = 0
    learning: bool = False
    broken_off: bool = False
    """No audio follows on from this batch's."""
    model_sha256: str | None = None
    snapshot: bytes | None = None
    """The pipeline just after these results, so it is saved only once they are."""
    tagged: dict[int, Tagged] = field(default_factory=dict)
    """By their place in `results`. alerting/tagging.py fills this and the rest."""
    stretches: dict[int, list[Stretch]] = field(default_factory=dict)
    """By the place of the result that had them scored, or one past the last."""
    tagger: TaggerConfig = field(default_factory=TaggerConfig)
    tagger_names: tuple[str, ...] = ()
    tagger_fault: str | None = None
    """Empty if the tagger works, and None if that is not known yet."""

    @cached_property
    def seconds(self) -> list[Second]:
        return [result for result in self.results if isinstance(result, Second)]


class Analysis:
    """`switch`, `set_sensitivity` and `configure` are for another thread, and take effect between two blocks."""

    def __init__(
        self,
        pipeline: Pipeline,
        conditioner: Conditioner,
        feed: Feed,
        *,
        model_sha256: str | None,
        on_batch: Callable[[Batch], object],
        on_end: Callable[[BaseException | None], None],
    ) -> None:
        self._pipeline, self._conditioner, self._feed = pipeline, conditioner, feed
        self._model_sha256 = model_sha256
        self._on_batch, self._on_end = on_batch, on_end
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._batch = Batch()
        self._outage: Outage | None = None
        self._last_block: Block | None = None
        self._waiting: list[Features] = []
        """Of the seconds that the pipeline has yet to judge."""
        self._t = self._heard = self._unsaved_s = self._waited_s = 0.0
        self._has_heard = self._switched = False
        self._drift_active = pipeline.drift_active
        self._snapshot_s: float = _SNAPSHOT_S
        self.crashed = False
        """Whether it ended by an error of its own, rather than the input's."""

    def start(self) -> None:
        self._heard = time.monotonic()
        self._feed.start()
        threading.Thread(target=self._run, name="analysis", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._feed.stop()

    def switch(self, model: Model | None, sha256: str | None) -> None:
        with self._lock:
            self._pipeline.switch(model)
            self._model_sha256, self._switched = sha256, True

    def enrol(self) -> None:
        with self._lock:
            self._pipeline.enrol()
            self._switched = True

    def set_sensitivity(self, sensitivity: float) -> None:
        with self._lock:
            self._pipeline.sensitivity = sensitivity

    def configure(self, states: Mapping[str, StateSettings]) -> None:
        with self._lock:
            self._pipeline.configure(states)

    def settle(self) -> Batch | None:
        """Once the thread has ended: the state to keep, if a model came after the last batch."""
        return self._close_batch(save=True) if self._switched and not self.crashed else None

    def _run(self) -> None:
        try:
            error = self._listen()
        except BaseException as crash:
            self.crashed, error = True, crash
        self._on_end(error)

    def _listen(self) -> BaseException | None:
        posted, microphone = time.monotonic(), self._health()[0]
        batch_s = 1 if self._feed.pace else _REPLAY_BATCH_S
        while True:
            item = self._next()
            with self._lock:
                self._take(item)
                ended, full = isinstance(item, End), len(self._waiting) >= batch_s
                news = self._batch.results or self._batch.lost_s or self._switched or self._health()[0] != microphone
                due = ended or full or news or time.monotonic() > posted + 0.9
                batch = self._close_batch(save=ended) if due else None
            if batch:
                self._on_batch(batch)  # Waits if the service is behind, so never under the lock.
                posted, microphone = time.monotonic(), batch.microphone
            if isinstance(item, End):
                return item.error

    def _next(self) -> Item | None:
        if self._stopping.is_set():
            return End()
        item = self._feed.get(_WAIT_S)
        self._waited_s = self._waited_s + _WAIT_S if item is None else 0
        return item

    def _take(self, item: Item | None) -> None:
        match item:
            case Block(frames, rate, heard):
                self._last_block = item
                self._analyse(self._conditioner.update(frames, rate))
                self._heard = heard - self._conditioner.held_s * self._feed.pace
                if self._has_heard or self._conditioner.gate.defect:  # Coming back dead is no recovery.
                    self._outage = None
            case Gap(seconds, lost=True) if seconds <= _MENDED_S and (last := self._last_block):
                self._batch.lost_s += seconds
                silence = np.zeros_like(last.frames, shape=(round(seconds * last.rate), last.frames.shape[1]))
                self._analyse(self._conditioner.update(silence, last.rate))
            case Gap(seconds, lost):
                self._batch.lost_s += seconds if lost else 0
                self._analyse([*self._conditioner.finish(), seconds])
            case Outage():
                if not self._outage:
                    self._analyse([*self._conditioner.finish(), 0.0])
                    self._outage, self._has_heard = item, False
            case End():
                self._analyse(self._conditioner.finish(pad=True))
                self._judge_waiting()
                self._batch.results += self._pipeline.finish()
            case None:  # A pipe that pauses has lost nothing, so its audio goes on unbroken.
                limit_s = self._feed.stall_s
                if limit_s and self._waited_s >= (limit_s if self._last_block else max(limit_s, _FIRST_BLOCK_S)):
                    self._outage = Outage("stalled", "its stream is open but gives no audio")

    def _analyse(self, pieces: Iterable[Piece | float]) -> None:
        for piece in pieces:
            if isinstance(piece, int | float):
                self._judge_waiting()
                self._batch.results += self._pipeline.skip(piece)
                self._t = self._pipeline.t
            elif len(piece):
                self._waiting.extend(self._pipeline.extract(piece))
                self._batch.audio.append((self._t, piece))
                self._t += len(piece) / RATE
                self._unsaved_s += len(piece) / RATE
                self._has_heard = True

    def _judge_waiting(self) -> None:
        if self._waiting:
            self._batch.results += self._pipeline.update_features(np.array(self._waiting))
            self._waiting.clear()

    def _health(self) -> tuple[messages.Microphone, str]:
        if self._outage:
            return self._outage
        if defect := self._conditioner.gate.defect:
            return defect, CAUSES[defect]
        return ("ok", "") if self._has_heard else ("starting", "")

    def _close_batch(self, *, save: bool) -> Batch:
        self._judge_waiting()
        batch, self._batch = self._batch, Batch()
        batch.t, batch.heard, batch.model_sha256 = self._t, self._heard, self._model_sha256
        batch.microphone, batch.cause = self._health()
        batch.drift_active, batch.enrolling = self._pipeline.drift_active, self._pipeline.enrolling
        batch.enrol_left_s, batch.broken_off = self._pipeline.enrol_left_s, save or bool(batch.cause)
        batch.learning = self._pipeline.learning
        if (
            save
            or self._switched
            or batch.drift_active != self._drift_active
            or any(isinstance(result, Drift | DriftEnd | Evidence) for result in batch.results)
            or self._unsaved_s >= self._snapshot_s
        ):
            batch.snapshot = self._pipeline.snapshot()
            self._snapshot_s = _SNAPSHOT_S * max(len(batch.snapshot) / _SNAPSHOT_BYTES, 1)
            self._unsaved_s, self._switched, self._drift_active = 0, False, batch.drift_active
        return batch
