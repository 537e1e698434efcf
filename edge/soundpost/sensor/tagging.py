"""Stands between the analysis and the service, on a thread of its own, and adds the tagger's labels to alerts."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Final

from soundpost.arrays import Samples
from soundpost.errors import SoundpostError
from soundpost.protocol.settings import Rules
from soundpost.results import Drift, Second
from soundpost.sensor.analysis import Batch
from soundpost.sounds.examples import Sounds
from soundpost.tagger.drifts import DriftTagger
from soundpost.tagger.events import EventTagger, Tagged
from soundpost.tagger.naming import Naming
from soundpost.tagger.process import Scores, TaggerProcess
from soundpost.tagger.rules import triggers
from soundpost.tagger.settings import TaggerConfig

LIVE_WAIT_S = 5.0
"""An alert goes out without its tags rather than later than this."""
REPLAY_WAIT_S: Final = 30.0
_LIVE_DEPTH: Final = 64
"""In batches, of about a second each. It is many times LIVE_WAIT_S, so live audio never waits for the tagger."""


class Tagging:
    """`take` and `end` are for the analysis. What they are given reaches `on_batch` and `on_end` in the same order.

    Until there is a tagger, it has no thread and hands them straight on.
    """

    def __init__(
        self,
        config: TaggerConfig,
        *,
        clip_s: float,
        live: bool,
        on_batch: Callable[[Batch], object],
        on_end: Callable[[BaseException | None], None],
        rules: Callable[[], Rules],
        sounds: Callable[[], Sounds | None] = lambda: None,
    ) -> None:
        self._sounds, self._naming = sounds, Naming()
        self._clip_s, self._live, self._rules = clip_s, live, rules
        self._on_batch, self._on_end = on_batch, on_end
        self._items: queue.Queue[Batch | BaseException | None] = queue.Queue(_LIVE_DEPTH if live else 2)
        self._thread = threading.Thread(target=self._run, name="tagging", daemon=True)
        self._swapper = ThreadPoolExecutor(1, "tagger-swap")
        self._tagger = self._candidate = _Tagger(config, clip_s=clip_s, live=live)

    def start(self) -> None:
        self._tagger.start()

    def swap(self, config: TaggerConfig) -> Future[None]:
        """The old tagger goes on until the new one works. If that never does, the future raises SoundpostError."""
        return self._swapper.submit(self._swap, config)

    def take(self, batch: Batch) -> None:
        tagger = self._tagger
        if tagger.config.model and not self._thread.ident:
            self._thread.start()
        if self._thread.ident:
            self._items.put(batch)
        else:
            self._tag(tagger, batch)

    def end(self, error: BaseException | None) -> None:
        (self._items.put if self._thread.ident else self._on_end)(error)

    def close(self) -> None:
        self._swapper.shutdown(wait=False, cancel_futures=True)
        self._candidate.close()
        self._tagger.close()

    def _swap(self, config: TaggerConfig) -> None:
        self._candidate = _Tagger(config, clip_s=self._clip_s, live=self._live)
        self._candidate.load()
        old, self._tagger = self._tagger, self._candidate
        with old.lock:
            old.close()

    def _run(self) -> None:
        try:
            while isinstance(item := self._items.get(), Batch):
                self._tag(self._tagger, item)
        except BaseException as crash:
            item = crash
        self._on_end(item)

    def _tag(self, tagger: "_Tagger", batch: Batch) -> None:
        batch.tagger = tagger.config
        sounds = self._sounds()
        if tagger.config.model:
            with tagger.lock:
                tagger.hear(batch, sampling=bool(triggers(self._rules(), tagger.config)))
                self._naming.prepare(sounds, tagger.fingerprint or None)
                for index in range(len(batch.results)):
                    tagger.tag(batch, index)
                    self._name(batch, index, tagger.scores_of)
                tagger.finish(batch)
        else:
            batch.tagger_fault = ""
            self._naming.prepare(sounds, "")
            for index in range(len(batch.results)):
                self._name(batch, index, lambda _: None)
        self._on_batch(batch)

    def _name(self, batch: Batch, index: int, scores_of: Callable[[float], Scores | None]) -> None:
        result = batch.results[index]
        if not isinstance(result, Second):
            batch.results[index] = self._naming.update(result, batch.tagged.get(index))
        elif result.foreground and (named := self._naming.named(result, scores_of)):
            batch.tagged[index] = Tagged(named=named)


class _Tagger:
    """One model's process, and the waiting for its answers."""

    def __init__(self, config: TaggerConfig, *, clip_s: float, live: bool) -> None:
        self.config, self.lock = config, threading.Lock()
        self._process = TaggerProcess(config)
        self._events = EventTagger(
            self._score, min_score=config.min_score, clip_s=clip_s, always=config.mode == "always"
        )
        self._drifts = DriftTagger(self._score, config.min_score)
        self._live, self._wait_s = live, LIVE_WAIT_S if live else REPLAY_WAIT_S
        self._asker = ThreadPoolExecutor(1, "tagger")
        self._asked: Future[Any] | None = None
        self._late = self._failed = self._closed = False
        self._fault: str | None = None

    @property
    def fingerprint(self) -> str:
        return self._process.fingerprint

    def scores_of(self, start: float) -> Scores | None:
        return self._events.scores_of(start)

    def start(self) -> None:
        if self.config.model:
            self._asked = self._asker.submit(self._process.start)

    def load(self) -> None:
        """As `start`, but it waits, and raises SoundpostError."""
        if self.config.model:
            self._process.start()
            self._fault = ""

    def close(self) -> None:
        self._closed = True
        self._asker.shutdown(wait=False, cancel_futures=True)
        self._process.close()

    def hear(self, batch: Batch, *, sampling: bool) -> None:
        self._failed, self._events.sampling = self._closed, sampling
        if self._asked and (self._asked.done() or not (self._live or self._late)):  # A replay waits for it to load.
            self._answer()
        for t, samples in batch.audio:
            self._events.hear(t, samples)
            self._drifts.hear(t, samples)

    def tag(self, batch: Batch, index: int) -> None:
        result = batch.results[index]
        if tagged := self._events.update(result):
            batch.tagged[index] = tagged
        elif isinstance(result, Drift):
            with suppress(SoundpostError):  # The tagger's fault is reported, and the drift goes without.
                batch.tagged[index] = Tagged(self._drifts.tags(result))
        if stretches := self._events.take_stretches():
            batch.stretches[index] = stretches

    def finish(self, batch: Batch) -> None:
        if batch.broken_off:
            self._events.finish()
            batch.stretches[len(batch.results)] = self._events.take_stretches()
        batch.tagger_fault, batch.tagger_names = self._fault, self._process.names

    def _score(self, samples: Samples) -> Scores:
        if self._asked and not self._late:  # It is still loading.
            self._answer()
        if not (self._asked or self._failed):  # A retry within the batch would hide the fault.
            self._asked = self._asker.submit(self._process.scores, samples)
            if (scores := self._answer()) is not None:
                return scores
        self._failed = True
        raise SoundpostError(self._fault)

    def _answer(self) -> Scores | None:
        """Waits for the open question. One that is late stays open, and no other is asked until it is answered."""
        assert self._asked
        try:
            scores: Scores | None = self._asked.result(self._wait_s)
        except TimeoutError:
            self._late, self._fault = True, f"it gave no answer in {self._wait_s:g} s"
            return None
        except SoundpostError as error:
            scores, self._fault = None, str(error)
        else:
            self._fault = self._fault if self._late else ""
        self._asked, self._late = None, False
        return scores
