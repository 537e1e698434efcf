"""The sensor's latest alerts and levels, numbered and on disk, so that a trainer can fetch any that it lacks."""

import time
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple, TypeVar, cast

import msgspec
from msgspec.structs import replace

from soundpost.mqtt.stamps import Stamp
from soundpost.protocol import messages
from soundpost.protocol.journal import MOST_ENTRIES, EntryKind, Fetch, JournalEntry, JournalPage, Position
from soundpost.storage.store import Store

PAGE_BYTES: Final = 48_000
"""A page ends with the entry that takes it past this."""

_LAZY_S: Final = 1_800.0

M = TypeVar("M", bound=messages.FromSensor)


class _Origin(NamedTuple):
    boot: str
    kind: EntryKind


_origin = lru_cache(_Origin)  # Entries share these, which keeps the index of a full journal small.


class Journal:
    """Whoever adds to it keeps it within its bounds."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._index: dict[int, _Origin] = {}
        self._unsaved: dict[int, bytes] = {}
        self._save_by = 0.0
        for key in store.keys("journal/"):
            _, number, boot, kind = key.split("/", 3)
            self._index[int(number)] = _origin(boot, cast(EntryKind, kind))
        self.last = max(self._index, default=0)

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[int]:
        return iter(self._index)

    def __contains__(self, number: int) -> bool:
        return number in self._index

    def add(self, message: M, kind: EntryKind) -> M:
        """Gives the message with its number. To spare the card, band levels wait a while for an alert's write."""
        self.last += 1
        message = replace(message, entry=self.last)
        self._index[self.last] = _origin(message.boot, kind)
        self._unsaved[self.last] = zlib.compress(messages.encode(message))
        # A boot's first entry never waits: by it, the next boot knows how much of this one a trainer can have.
        if kind != "bands" or time.monotonic() >= self._save_by:
            self.save()
        return message

    def save(self) -> None:
        for number, packed in self._unsaved.items():
            self._store.put(self._key(number), packed)
        self._unsaved, self._save_by = {}, time.monotonic() + _LAZY_S

    def kind(self, number: int) -> EntryKind:
        return self._index[number].kind

    def read(self, number: int) -> bytes | None:
        """None if it is damaged."""
        packed = self._unsaved.get(number) or self._store.get(self._key(number))
        return packed and zlib.decompress(packed)

    def remove(self, number: int) -> None:
        self._store.delete(self._key(number))
        self._unsaved.pop(number, None)
        del self._index[number]

    def page(self, fetch: Fetch, stamp: Stamp, *, sent_through: int) -> JournalPage:
        after, until = self._last_in_common(fetch.after), fetch.until or sent_through
        through = fetch.after if after == fetch.after.number else self._position(after)
        entries: list[JournalEntry] = []
        size = 0
        for number in (number for number in self._index if number > after):
            if through.number >= until or size > PAGE_BYTES or len(entries) == MOST_ENTRIES:
                break
            if payload := self.read(number):
                entries.append(JournalEntry(number, self.kind(number), msgspec.Raw(payload)))
                size += len(payload)
            through = self._position(number)
        else:  # Whatever came after these has been dropped.
            through = Position(max(through.number, min(until, self.last)), through.boot)
        return JournalPage(
            **stamp, asked=fetch.after, after=after, through=through, last=sent_through, entries=tuple(entries)
        )

    def _last_in_common(self, theirs: Position) -> int:
        """The trainer may have entries that never reached our disk, and whose numbers we have given again."""
        if self._position(theirs.number) == theirs:
            return theirs.number
        of_that_boot = (number for number in reversed(self._index) if self._index[number].boot == theirs.boot)
        before_all = next(iter(self._index), self.last + 1) - 1
        return min(theirs.number, next(of_that_boot, before_all))

    def _position(self, number: int) -> Position:
        return Position(number, self._index[number].boot if number in self._index else None)

    def _key(self, number: int) -> str:
        return f"journal/{number:016}/{'/'.join(self._index[number])}"
