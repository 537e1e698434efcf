"""Fetches an offered file a chunk at a time, into a file from whose end it can always go on."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Final, Generic, TypeAlias, TypeVar

from soundpost.errors import SoundpostError
from soundpost.mqtt.outbox import Send
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.settings import TaggerOffer
from soundpost.protocol.topics import Topic

_FIRST_WAIT_S: Final = 2.0
_LONGEST_WAIT_S: Final = 60.0
_ANSWERING_S: Final = 3.0
_ATTEMPTS: Final = 3


AnyOffer: TypeAlias = messages.Offer | TaggerOffer
OfferT = TypeVar("OfferT", bound=AnyOffer)


def is_whole(path: Path, offer: AnyOffer) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == offer.sha256
    return False


class Pull(Generic[OfferT]):
    def __init__(
        self, offer: OfferT, path: Path, stamp: Stamper, send: Send, on_disk_error: Callable[[OSError], None]
    ) -> None:
        self.offer = offer
        self._answered = time.monotonic()
        self._path, self._stamp, self._send, self._on_disk_error = path, stamp, send, on_disk_error
        self._size = path.stat().st_size if path.is_file() else 0
        self._attempts = 0
        self._wait_s = _FIRST_WAIT_S
        self._due = 0.0

    @property
    def is_answered(self) -> bool:
        """Whether it has just begun, or just got a chunk."""
        return time.monotonic() < self._answered + _ANSWERING_S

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
        """One that the disk refuses is asked for again later."""
        if (chunk.sha256, chunk.offset) != (self.offer.sha256, self._size):
            return
        data = chunk.data[: self.offer.size - self._size]
        try:
            self._path.parent.mkdir(exist_ok=True)
            # No flush: whatever a power cut leaves, the SHA-256 has the last word.
            with self._path.open("r+b" if self._size and self._path.exists() else "wb") as file:
                file.seek(self._size)
                file.write(data)
        except OSError as error:
            self._on_disk_error(error)
            return
        self._size += len(data)
        self._due, self._wait_s, self._answered = 0, _FIRST_WAIT_S, time.monotonic()

    def finished(self) -> bool:
        """Whether the bytes are all here and right. Wrong ones are pulled again, but not for ever."""
        if self._size < self.offer.size:
            return False
        if is_whole(self._path, self.offer):
            return True
        self._size = 0
        self._attempts += 1
        if self._attempts == _ATTEMPTS:
            raise SoundpostError("the bytes that came do not have the offer's SHA-256")
        return False
