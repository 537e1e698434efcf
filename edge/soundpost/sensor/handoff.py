"""How other threads hand work to the service's thread, which alone touches the sensor's state."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Final

_MOST_AT_ONCE: Final = 32


class Handoff:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def post(self, job: Callable[[], None]) -> None:
        """Never waits, and is safe in a signal handler."""
        self._jobs.put(job)

    def run(self, wait_s: float) -> None:
        with suppress(queue.Empty):
            self._jobs.get(timeout=wait_s)()
            for _ in range(_MOST_AT_ONCE):
                self._jobs.get_nowait()()


class BoundedHandoff:
    """One producer's bounded share of a handoff, so that it can neither fill memory nor starve another."""

    def __init__(self, handoff: Handoff, depth: int) -> None:
        self._handoff = handoff
        self._room = threading.Semaphore(depth)

    def post(self, job: Callable[[], None], *, timeout_s: float | None = None) -> bool:
        def run() -> None:
            self._room.release()
            job()

        if not self._room.acquire(timeout=timeout_s):
            return False
        self._handoff.post(run)
        return True
