"""The thread that reads audio. A file or a pipe waits for the analysis; a microphone cannot, and counts its loss."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Final, NamedTuple, TypeAlias

from soundpost.arrays import Floats
from soundpost.audio.camera import Camera
from soundpost.audio.devices import NoMicrophone, WrongMicrophone
from soundpost.audio.input import AudioInput
from soundpost.audio.microphone import STALL_S, Microphone, Stalled
from soundpost.protocol import messages

log = logging.getLogger(__name__)

_LONGEST_RETRY_S: Final = 5.0


class Block(NamedTuple):
    frames: Floats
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
    pace = 1.0
    """Seconds of the clock that a second of audio takes."""
    stall_s: float | None = None
    """How long a wait for the next block is a fault, if the feed cannot tell for itself."""

    def __init__(self, depth: int) -> None:
        self.items: queue.Queue[Item] = queue.Queue(depth)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="feed", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        try:
            self._read()
        except BaseException as error:
            self.items.put(End(error))
        else:
            self.items.put(End())

    def _read(self) -> None:
        raise NotImplementedError


class RecordingFeed(Feed):
    """A file or a WAV stream. `speed` is None for as fast as it comes."""

    def __init__(
        self, source: Callable[[], AbstractContextManager[AudioInput]], *, speed: float | None, live: bool
    ) -> None:
        super().__init__(depth=4)
        self._source, self._speed = source, speed
        self.pace = 1 / speed if speed else float(live)
        self.stall_s = STALL_S + (self.pace if speed else 0) if live else None

    def _read(self) -> None:
        with self._source() as audio:
            size = audio.rate // 4 if self._speed and self._speed < 4 else audio.rate
            due = time.monotonic()
            for block in audio.blocks():
                for start in range(0, len(block), size):
                    frames = block[start : start + size]
                    due += len(frames) / audio.rate / self._speed if self._speed else 0
                    if self._stopping.wait(max(due - time.monotonic(), 0)):
                        return
                    self.items.put(Block(frames, audio.rate, time.monotonic()))
        for warning in audio.warnings:
            log.warning("%s: %s", audio.name, warning)


class MicrophoneFeed(Feed):
    def __init__(self, microphone: Microphone | Camera, *, depth: int = 64) -> None:
        super().__init__(depth)  # Eight blocks a second.
        self._microphone = microphone
        self._last_heard: float | None = None

    def _read(self) -> None:
        retry_s = 0.5
        while not self._stopping.is_set():
            try:
                with self._microphone as microphone:
                    log.debug("listening to %s at %d Hz", microphone.name, microphone.rate)
                    retry_s = 0.5
                    self._listen(microphone)
            except (NoMicrophone, WrongMicrophone) as error:
                self.items.put(Outage("stalled" if isinstance(error, Stalled) else "missing", str(error)))
                # At the start, someone is there to read the error. Later, giving up would help nobody.
                if isinstance(error, WrongMicrophone) and self._last_heard is None:
                    raise
                self._stopping.wait(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _listen(self, microphone: Microphone | Camera) -> None:
        if self._last_heard is not None:
            self.items.put(Gap(time.monotonic() - self._last_heard, lost=False))
        self._last_heard = time.monotonic()
        lost_s, behind = 0.0, False
        while not self._stopping.is_set():
            frames, overflow_s = microphone.read()
            self._last_heard = time.monotonic()
            lost_s += overflow_s
            # Once behind, we drop until the analysis has caught up: one long gap harms less than many short ones.
            behind = self.items.qsize() >= (1 if behind else self.items.maxsize - 1)
            if behind:
                lost_s += len(frames) / microphone.rate
                continue
            if lost_s:
                self.items.put(Gap(lost_s, lost=True))
                lost_s = 0.0
            self.items.put(Block(frames, microphone.rate, self._last_heard))
