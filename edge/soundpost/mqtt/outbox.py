"""Alerts wait here, on disk and in order, until the broker has taken them."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple, TypeAlias

import msgspec

from soundpost.mqtt.session import LOST, TOO_LARGE, Done
from soundpost.protocol import messages
from soundpost.protocol.topics import Topic
from soundpost.storage.store import Store

Send: TypeAlias = Callable[[Topic, bytes, Done], None]
"""Publishes on one of this sensor's topics. `Done` is called later, on the caller's thread."""

LATE_S: Final = 30.0
_WINDOW: Final = 16
_RETRY_REFUSED_S: Final = 30.0
_MAX_IN_MEMORY: Final = 2_000


def importance(message: messages.FromSensor) -> int:
    """A full outbox drops the oldest of the least important."""
    match message:
        case messages.EventStart() | messages.EventEnd():
            return 3 if message.notify else 0
        case messages.Report(status="refused"):  # A stranger can cause any number of these.
            return 1
        case messages.Health():
            return 2
        case _:
            return 4


def as_late(payload: bytes) -> bytes:
    return msgspec.json.encode(msgspec.json.decode(payload) | {"late": True})


class _Entry(NamedTuple):
    key: str
    topic: Topic
    importance: int
    made: float


class Outbox:
    def __init__(self, store: Store, send: Send, *, limit: int, on_drop: Callable[[], None]) -> None:
        self._store, self._send, self._limit, self._on_drop = store, send, limit, on_drop
        self._entries: dict[int, _Entry] = {}
        self._counts: Counter[int] = Counter()
        self._flying: set[int] = set()
        self._refused_until: dict[Topic, float] = {}
        self._last = 0
        for key in store.keys("outbox/"):
            _, place, rank, topic = key.split("/", 3)
            self._last = int(place)
            self._entries[self._last] = _Entry(key, Topic(topic), int(rank), 0)
            self._counts[int(rank)] += 1
        self._late_through = self._last

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def idle(self) -> bool:
        """Whether nothing is left but what the broker refuses."""
        return all(entry.topic in self._refused_until for entry in self._entries.values()) and not self._flying

    def add(self, message: messages.FromSensor) -> None:
        self._last = max(self._last + 1, message.seq)  # Above any in a database that could not be opened at first.
        topic, rank = messages.topic_of(message), importance(message)
        key = f"outbox/{self._last:016}/{rank}/{topic}"
        self._store.put(key, messages.encode(message))
        self._entries[self._last] = _Entry(key, topic, rank, time.monotonic())
        self._counts[rank] += 1
        # While the disk fails, new messages take memory, so past a point each one displaces another.
        if len(self) > self._limit or (self._store.error and len(self) > _MAX_IN_MEMORY):
            self._drop_one()
        while len(self) > self._limit:
            self._drop_one()

    def offline(self) -> None:
        """All that waits now will be late."""
        self._late_through = self._last
        self._refused_until.clear()

    def pump(self) -> None:
        now = time.monotonic()
        for place, entry in self._next(now):
            payload = self._store.get(entry.key)
            if payload is None:
                self._remove(place)
                self._on_drop()
                continue
            if place <= self._late_through or now - entry.made > LATE_S:
                payload = as_late(payload)
            self._flying.add(place)
            self._send(entry.topic, payload, partial(self._answered, place))

    def _next(self, now: float) -> list[tuple[int, _Entry]]:
        chosen: list[tuple[int, _Entry]] = []
        for place, entry in self._entries.items():
            if len(chosen) + len(self._flying) >= _WINDOW:
                break
            # A topic that is refused keeps its messages and holds up no other.
            if place not in self._flying and self._refused_until.get(entry.topic, 0) <= now:
                chosen.append((place, entry))
        return chosen

    def _answered(self, place: int, failure: str | None) -> None:
        self._flying.discard(place)
        entry = self._entries.get(place)
        if entry is None:
            return
        if failure is None:
            self._remove(place)
            self._refused_until.pop(entry.topic, None)
        elif failure == TOO_LARGE:
            self._remove(place)
            self._on_drop()
        elif failure != LOST:
            self._refused_until[entry.topic] = time.monotonic() + _RETRY_REFUSED_S

    def _drop_one(self) -> None:
        least = min(+self._counts)
        self._remove(next(place for place, entry in self._entries.items() if entry.importance == least))
        self._on_drop()

    def _remove(self, place: int) -> None:
        entry = self._entries.pop(place)
        self._counts[entry.importance] -= 1
        self._store.delete(entry.key)
