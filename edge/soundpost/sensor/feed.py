"""Where the audio comes from. A file or a pipe waits for the analysis; a microphone cannot, and counts its loss."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Final, NamedTuple, TypeAlias

import numpy as np

from soundpost.audio.camera import Camera
from soundpost.audio.devices import NoMicrophone, WrongMicrophone
from soundpost.audio.input import AudioInput
from soundpost.audio.microphone import STALL_S, Microphone, Stalled
from soundpost.audio.mixing import Frames
from soundpost.protocol import messages

log = logging.getLogger(__name__)

_LONGEST_RETRY_S: Final = 5.0


class Block(NamedTuple):
    frames: Frames
    rate: int
    heard: float
    """`time.monotonic()` at its end."""


class Gap(NamedTuple):
    seconds: float
    lost: bool
    """The microphone gave this audio, and we could not take it."""


class Outage(NamedTuple):
    kind: messages.Microphone
    cause: str


class End(NamedTuple):
    error: BaseException | None = None


Item: TypeAlias = Block | Gap | Outage | End


class Feed:
    """It reads on a thread of its own, so that the analysis notices when the reading hangs."""

    pace = 1.0
    """Seconds of the clock that a second of audio takes."""
    stall_s: float | None = None
    """How long a wait for the next block is a fault, if the feed cannot tell for itself."""

    def __init__(self, depth: int) -> None:
        self._items: queue.Queue[Item] = queue.Queue(depth)
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="feed", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        with suppress(queue.Full):
            self._items.put_nowait(End())

    def get(self, wait_s: float) -> Item | None:
        try:
            return self._items.get(timeout=wait_s)
        except queue.Empty:
            return None

    def _run(self) -> None:
        for item in self._to_the_end():
            self._items.put(item)

    def _to_the_end(self) -> Iterator[Item]:
        try:
            yield from self._read()
        except (Exception, SystemExit) as error:
            yield End(error)
        else:
            yield End()

    def _read(self) -> Iterator[Item]:
        raise NotImplementedError


class RecordingFeed(Feed):
    """A file, or a `live` WAV stream. `speed` is None for as fast as it comes."""

    def __init__(
        self, source: Callable[[], AbstractContextManager[AudioInput]], *, speed: float | None, live: bool
    ) -> None:
        super().__init__(depth=4)
        self._source, self._speed = source, speed
        self.pace = 1 / speed if speed else float(live)
        self.stall_s = STALL_S + (self.pace if speed else 0) if live else None
        # A file at full speed never keeps the analysis waiting, and a thread would only cost.
        self._direct = None if self.pace else self._to_the_end()

    def start(self) -> None:
        if not self._direct:
            super().start()

    def get(self, wait_s: float) -> Item | None:
        return next(self._direct) if self._direct else super().get(wait_s)

    def _read(self) -> Iterator[Item]:
        with self._source() as audio:
            blocks, due = audio.checked(), time.monotonic()
            for frames in blocks if self._direct else _regrouped(blocks, audio.rate // 2, split=bool(self._speed)):
                due += len(frames) / audio.rate / self._speed if self._speed else 0
                if self._speed and self._stopping.wait(max(due - time.monotonic(), 0)):
                    return
                yield Block(frames, audio.rate, time.monotonic())
        for warning in audio.warnings:
            log.warning("%s: %s", audio.name, warning)


def _regrouped(blocks: Iterator[Frames], size: int, *, split: bool) -> Iterator[Frames]:
    """Blocks that end at multiples of `size`, so that a pipe's many small writes wake the analysis seldom."""
    held: list[Frames] = []
    count = 0
    for block in blocks:
        held.append(block)
        count += len(block)
        if count >= size:
            frames, count = np.concatenate(held), count % size
            whole = len(frames) - count
            yield from np.split(frames[:whole], whole // size if split else 1)
            held = [frames[whole:]]
    if count:
        yield np.concatenate(held)


class MicrophoneFeed(Feed):
    def __init__(self, microphone: Microphone | Camera, *, behind_s: float = 8.0) -> None:
        """Audio is dropped once the analysis is `behind_s` behind."""
        super().__init__(depth=0)
        self._microphone, self._behind_s = microphone, behind_s
        self._last_heard: float | None = None

    def _read(self) -> Iterator[Item]:
        retry_s = 0.5
        while not self._stopping.is_set():
            try:
                with self._microphone as microphone:
                    log.debug("listening to %s at %d Hz", microphone.name, microphone.rate)
                    retry_s = 0.5
                    yield from self._listen(microphone)
            except (NoMicrophone, WrongMicrophone) as error:
                yield Outage("stalled" if isinstance(error, Stalled) else "missing", str(error))
                # At the start, someone is there to read the error. Later, giving up would help nobody.
                if isinstance(error, WrongMicrophone) and self._last_heard is None:
                    raise
                self._stopping.wait(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _listen(self, microphone: Microphone | Camera) -> Iterator[Item]:
        reopened, lost_s, behind = self._last_heard is not None, 0.0, False
        while not self._stopping.is_set():
            frames, overflow_s = microphone.read()
            now, block_s = time.monotonic(), len(frames) / microphone.rate
            if reopened and self._last_heard is not None:
                yield Gap(max(now - block_s - self._last_heard, 0), lost=False)
            reopened, self._last_heard = False, now
            lost_s += overflow_s
            # Once behind, we drop until the analysis has caught up: one long gap harms less than many short ones.
            waiting_s = self._items.qsize() * block_s
            behind = waiting_s > 0 if behind else waiting_s >= self._behind_s
            if behind:
                lost_s += block_s
                continue
            if lost_s:
                yield Gap(lost_s, lost=True)
                lost_s = 0.0
            yield Block(frames, microphone.rate, now)
