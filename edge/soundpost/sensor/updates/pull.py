"""Fetches an offered model a chunk at a time, into a file from whose end it can always go on."""

import hashlib
import time
from pathlib import Path
from typing import Final

from soundpost.errors import SoundpostError
from soundpost.mqtt.outbox import Send
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.topics import Topic

_FIRST_WAIT_S: Final = 2.0
_LONGEST_WAIT_S: Final = 60.0
_ATTEMPTS: Final = 3


class Pull:
    def __init__(self, offer: messages.Offer, path: Path, stamp: Stamper, send: Send) -> None:
        self.offer = offer
        self.answered = time.monotonic()
        """When it began, or last got a chunk."""
        self._path, self._stamp, self._send = path, stamp, send
        self._size = path.stat().st_size if path.is_file() else 0
        self._attempts = 0
        self._wait_s = _FIRST_WAIT_S
        self._due = 0.0

    def hurry(self) -> None:
        self._due, self._wait_s = 0, _FIRST_WAIT_S

    def pump(self) -> None:
        now = time.monotonic()
        if now < self._due or self._size >= self.offer.size:
            return
        self._due, self._wait_s = now + self._wait_s, min(1.5 * self._wait_s, _LONGEST_WAIT_S)
        request = messages.Request(
            **self._stamp(),
            version=self.offer.version,
            sha256=self.offer.sha256,
            offset=self._size,
            length=min(messages.CHUNK_BYTES, self.offer.size - self._size),
        )
        self._send(Topic.REQUEST, messages.encode(request), lambda _: None)

    def take(self, chunk: messages.Chunk) -> None:
        """Raises OSError if the disk refuses it; it is then asked for again later."""
        if (chunk.sha256, chunk.offset) != (self.offer.sha256, self._size):
            return
        data = chunk.data[: self.offer.size - self._size]
        self._path.parent.mkdir(exist_ok=True)
        # No flush: whatever a power cut leaves, the SHA-256 has the last word.
        with self._path.open("r+b" if self._size and self._path.exists() else "wb") as file:
            file.seek(self._size)
            file.write(data)
        self._size += len(data)
        self._due, self._wait_s, self.answered = 0, _FIRST_WAIT_S, time.monotonic()

    def finished(self) -> bool:
        """Whether the bytes are all here and right. Wrong ones are pulled again, but not for ever."""
        if self._size < self.offer.size:
            return False
        data = self._path.read_bytes() if self._path.is_file() else b""
        if len(data) == self.offer.size and hashlib.sha256(data).hexdigest() == self.offer.sha256:
            return True
        self._size = 0
        self._attempts += 1
        if self._attempts == _ATTEMPTS:
            raise SoundpostError("the bytes that came do not have the offer's SHA-256")
        return False
