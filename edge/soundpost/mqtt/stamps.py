"""The keys that every message from a sensor carries."""

import secrets
from datetime import datetime
from typing import Final, TypedDict

from soundpost.clock import Clock
from soundpost.storage.store import Store

_KEY: Final = "vital/seq"
_RESERVED: Final = 10_000


class Stamp(TypedDict):
    sensor: str
    id: str
    time: datetime
    clock_synced: bool
    boot: str
    seq: int


class Stamper:
    """With a store, `seq` rises across restarts too. It is reserved in blocks, so that a message costs no write."""

    def __init__(self, sensor: str, clock: Clock, store: Store | None = None) -> None:
        self.sensor, self.clock = sensor, clock
        self.boot = secrets.token_hex(8)
        self._store = store
        self.seq = self._limit = (store.load(_KEY, int) if store else None) or 0
        """The last one given."""

    def __call__(self) -> Stamp:
        self.seq += 1
        if self._store and self.seq > self._limit:
            self._limit += _RESERVED
            self._store.save(_KEY, self._limit)
        return Stamp(
            sensor=self.sensor,
            id=f"{self.boot}-{self.seq}",
            time=self.clock.now(),
            clock_synced=self.clock.synced(),
            boot=self.boot,
            seq=self.seq,
        )
