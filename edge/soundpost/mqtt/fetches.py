"""Answers the trainer's fetches from the journal, one page at a time."""

import time
from typing import Final

from soundpost.mqtt.outbox import Outbox, Send
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.journal import Fetch
from soundpost.protocol.topics import Topic

_FIRST_FETCH_S: Final = 1.0
_NEXT_FETCH_S: Final = 3.0


class Fetches:
    def __init__(self, outbox: Outbox, stamp: Stamper, send: Send) -> None:
        self._outbox, self._stamp, self._send = outbox, stamp, send
        self._fetch: Fetch | None = None
        self._flying = self._has_trainer = False
        self._told_through = self._served_through = 0
        self._expected_until = 0.0

    @property
    def expecting(self) -> bool:
        """Whether a trainer may be about to fetch something."""
        unserved = self._served_through < self._outbox.sent_through
        return self._flying or (unserved and time.monotonic() < self._expected_until)

    def connected(self) -> None:
        self._expected_until = time.monotonic() + _FIRST_FETCH_S

    def take(self, fetch: Fetch) -> None:
        self._fetch, self._has_trainer = fetch, True

    def pump(self) -> None:
        sent_through = self._outbox.sent_through
        if self._has_trainer and (self._fetch or sent_through != self._told_through):
            self._told_through, self._expected_until = sent_through, time.monotonic() + _NEXT_FETCH_S
        if self._fetch and not self._flying:
            page = self._outbox.journal.page(self._fetch, self._stamp(), sent_through=sent_through)
            self._fetch, self._flying, self._served_through = None, True, page.through.number
            self._send(Topic.JOURNAL, messages.encode(page), self._answered)

    def _answered(self, _failure: str | None) -> None:
        self._flying = False
