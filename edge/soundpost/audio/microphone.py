"""A microphone, read through a child process that is killed rather than closed."""

import io
import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Final, Self, cast

import numpy as np
from numpy.typing import NDArray

from soundpost.audio.capture import BLOCK_HEADER
from soundpost.audio.devices import NoMicrophone, WrongMicrophone
from soundpost.audio.mixing import Frames

STALL_S: Final = 3.0
_OPEN_S: Final = 10.0
_PIPE_BYTES: Final = 2**20
"""A whole block then passes in one go."""


class Stalled(NoMicrophone):
    """It was open, and has stopped giving audio."""


class Microphone:
    """A context manager. Opened again, it takes the same device or none. No call waits for ever."""

    name: str
    rate: int
    channels: int

    def __init__(
        self, device: str | None, *, channel: int | None = None, rate: int | None = None, floats: bool = True
    ) -> None:
        """Without `floats` it gives int16, which is cheaper, and loses nothing unless a gain follows."""
        self._dtype = "float32" if floats else "int16"
        self._request = {"device": device, "channel": channel, "rate": rate, "dtype": self._dtype}

    def __enter__(self) -> Self:
        if os.name != "posix":
            raise WrongMicrophone("a microphone needs Linux or macOS; here, give a file or a WAV stream")
        import fcntl

        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "soundpost.audio.capture", json.dumps(self._request)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # PortAudio floods it when a USB device goes.
            bufsize=0,
            process_group=0,  # Ctrl-C is for the parent.
        )
        self._pipe = cast(io.FileIO, self._child.stdout)
        try:
            with suppress(OSError, AttributeError):  # Only Linux has it.
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            line = bytearray()
            while not line.endswith(b"\n"):
                line += self._take(1, _OPEN_S).data
            facts = json.loads(line)
            if "error" in facts:
                raise (WrongMicrophone if facts["lasting"] else NoMicrophone)(facts["error"])
            self.name, self.rate, self.channels = facts["name"], facts["rate"], facts["channels"]
            self._request["device"] = self.name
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

    def read(self) -> tuple[Frames, float]:
        """The next block, of shape (n, channels), and the seconds that were lost just before it."""
        size, lost_s = BLOCK_HEADER.unpack(self._take(BLOCK_HEADER.size).data)
        block = self._take(size).view(self._dtype).reshape(-1, self.channels)
        return block if block.dtype.kind == "i" or np.isfinite(block).all() else np.zeros_like(block), lost_s

    def _take(self, size: int, timeout_s: float = STALL_S) -> NDArray[np.uint8]:
        data, filled = np.empty(size, np.uint8), 0
        while filled < size:
            if not select.select([self._pipe], [], [], timeout_s)[0]:
                raise Stalled(f"it has given no audio for {timeout_s:g} s")
            if not (count := self._pipe.readinto(data.data[filled:])):
                raise NoMicrophone("its stream has ended, as when it is unplugged")
            filled += count
        return data
