"""A lock between processes that dies with its holder. SQLite's own locking makes it work on every system."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from soundpost.errors import SoundpostError


class BusyError(SoundpostError):
    pass


@contextmanager
def exclusive(path: Path, busy: str, *, wait_s: float) -> Iterator[None]:
    """Raises BusyError with the message `busy` if another holds the lock for longer than `wait_s`."""
    try:
        lock = sqlite3.connect(path, timeout=wait_s, isolation_level=None)
    except sqlite3.OperationalError as error:
        raise SoundpostError(f"cannot open {path}: {error}") from error
    with closing(lock):
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise SoundpostError(f"cannot lock {path}: {error}") from error
            raise BusyError(busy) from error
        yield


def is_held(path: Path) -> bool:
    try:
        with exclusive(path, "", wait_s=0.05):
            return False
    except BusyError:
        return True
