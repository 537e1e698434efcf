"""A microphone, read through a child process that is killed rather than closed."""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Final, Self

import numpy as np

from soundpost.arrays import Floats
from soundpost.audio.capture import BLOCK_HEADER
from soundpost.audio.devices import NoMicrophone, WrongMicrophone

STALL_S: Final = 3.0
_OPEN_S: Final = 10.0
_SETTLE_S: Final = 0.5
"""Microphones thump as they power up."""


class Stalled(NoMicrophone):
    """It was open, and has stopped giving audio."""


class Microphone:
    """A context manager. Opened again, it takes the same device or none. No call waits for ever."""

    name: str
    rate: int
    channels: int

    def __init__(self, device: str | None, *, channel: int | None = None, rate: int | None = None) -> None:
        self._request = {"device": device, "channel": channel, "rate": rate}

    def __enter__(self) -> Self:
        if os.name != "posix":
            raise WrongMicrophone("a microphone needs Linux or macOS; here, give a file or a WAV stream")
        self._buffer = bytearray()
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "soundpost.audio.capture", json.dumps(self._request)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # PortAudio floods it when a USB device goes.
            bufsize=0,
            process_group=0,  # Ctrl-C is for the parent.
        )
        try:
            while b"\n" not in self._buffer:
                self._fill(_OPEN_S)
            facts = json.loads(self._take(self._buffer.index(b"\n") + 1))
            if "error" in facts:
                raise (WrongMicrophone if facts["lasting"] else NoMicrophone)(facts["error"])
            self.name, self.rate, self.channels = facts["name"], facts["rate"], facts["channels"]
            self._request["device"] = self.name
            settled = 0
            while settled < _SETTLE_S * self.rate:
                settled += len(self.read()[0])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        with suppress(subprocess.TimeoutExpired):  # A process stuck in a driver cannot even be killed.
            self._child.wait(1)
        for pipe in (self._child.stdin, self._child.stdout):
            if pipe:
                pipe.close()

    def read(self) -> tuple[Floats, float]:
        """The next block, of shape (n, channels), and the seconds that were lost just before it."""
        size, lost_s = BLOCK_HEADER.unpack(self._take(BLOCK_HEADER.size))
        block = np.frombuffer(self._take(size), np.float32).reshape(-1, self.channels)
        return block if np.isfinite(block).all() else np.zeros_like(block), lost_s

    def _take(self, size: int) -> bytearray:
        while len(self._buffer) < size:
            self._fill(STALL_S)
        taken = self._buffer[:size]
        del self._buffer[:size]
        return taken

    def _fill(self, timeout_s: float) -> None:
        pipe = self._child.stdout
        assert pipe
        if not select.select([pipe], [], [], timeout_s)[0]:
            raise Stalled(f"it has given no audio for {timeout_s:g} s")
        data = pipe.read(65_536)
        if not data:
            raise NoMicrophone("its stream has ended, as when it is unplugged")
        self._buffer += data
