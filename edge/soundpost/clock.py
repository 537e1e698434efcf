"""The wall clock, which on a board without a battery is only a claim. Timers never use it."""

import ctypes
import sys
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Final

_EARLIEST_YEAR: Final = 2026
_TIMESYNCD: Final = Path("/run/systemd/timesync")
_TIME_ERROR: Final = 5


class Clock:
    """`synced_file`, if given, exists while the clock can be trusted. Otherwise systemd or the kernel is asked."""

    def __init__(self, synced_file: Path | None = None) -> None:
        self._synced_file = synced_file

    def now(self) -> datetime:
        now = datetime.now(UTC)
        return now.replace(microsecond=now.microsecond // 1000 * 1000)

    def synced(self) -> bool:
        if self.now().year < _EARLIEST_YEAR:
            return False
        if self._synced_file:
            return self._synced_file.exists()
        if _TIMESYNCD.is_dir():
            return (_TIMESYNCD / "synchronized").exists()
        # A zeroed `struct timex` only reads. Where nobody can say, certificates' dates stay enforced.
        return sys.platform != "linux" or bool(_libc().adjtimex(ctypes.create_string_buffer(512)) != _TIME_ERROR)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
