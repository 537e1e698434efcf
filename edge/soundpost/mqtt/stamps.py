"""The keys that every message from a sensor carries."""

import hashlib
import secrets
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Final, TypedDict

from soundpost.clock import Clock
from soundpost.storage.store import Store

_KEY: Final = "vital/seq"
_RESERVED: Final = 10_000
_CARD: Final = "vital/card"
_MACHINE_IDS: Final = (Path("/proc/device-tree/serial-number"), Path("/etc/machine-id"))


class Stamp(TypedDict):
    sensor: str
    id: str
    time: datetime
    clock_synced: bool
    boot: str
    seq: int
    device: str | None
    uptime_s: float


def device_id(store: Store, folder: Path) -> str:
    """Lasts as long as this state folder is in this place, so a copy of a card or a folder is another device."""
    if (card := store.load(_CARD, str)) is None:
        store.save(_CARD, card := secrets.token_hex(8))
    return hashlib.sha256(repr((card, _machine_id(), str(folder.resolve()))).encode()).hexdigest()[:12]


def _machine_id() -> bytes:
    for path in _MACHINE_IDS:
        with suppress(OSError):
            return path.read_bytes()
    return b""


class Stamper:
    """With a store, `seq` rises across restarts too. It is reserved in blocks, so that a message costs no write."""

    def __init__(self, sensor: str, clock: Clock, store: Store | None = None, device: str | None = None) -> None:
        self.sensor, self.clock, self.device = sensor, clock, device
        self._began = time.monotonic()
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
            device=self.device,
            uptime_s=round(time.monotonic() - self._began, 3),
        )
