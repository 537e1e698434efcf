"""The sensor's lasting state: keys and values in SQLite, which stay in memory for as long as the disk refuses them."""

import errno
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Final, TypeVar

import msgspec

from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically
from soundpost.storage.migrations import Schema, TooNew, migrate_tree

_SCHEMA: Final = Schema(Path(__file__).with_name("schema"))
_VITAL: Final = "vital/"
_DAMAGE_CODES: Final = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

T = TypeVar("T")


class InUse(SoundpostError):
    pass


class Store:
    """Changes are seen at once, and reach the disk together at `commit`. One process has it, on one thread.

    Keys under `vital/` change rarely and are copied to a second file, so that they outlive a damaged database.
    """

    def __init__(self, folder: Path) -> None:
        self.error: str | None = None
        """Why the disk takes no writes."""
        self.damage: list[str] = []
        """What was found damaged, for the caller to report and clear."""
        self._path, self._copy = folder / "sensor.db", folder / "vital.copy"
        self._pending: dict[str, bytes | None] = {}
        self._copy_due = False
        self._db: sqlite3.Connection | None = None
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite takes an empty file for a new database. The copy is only written once there has been one.
            if self._copy.exists() and not (self._path.exists() and self._path.stat().st_size):
                self.damage.append(f"{self._path.name} was emptied or removed, with any alerts that waited in it")
            self._open()
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EROFS, errno.EIO, errno.EDQUOT):
                raise SoundpostError(f"cannot keep the sensor's state in {folder}: {error.strerror}") from error
            self.error = _plainly(error)
        self._restore_copy()

    def get(self, key: str) -> bytes | None:
        if key in self._pending:
            return self._pending[key]
        found = self._select("SELECT value, checksum FROM items WHERE key = ?", key)
        if not found:
            return None
        value, checksum = found[0]
        if isinstance(value, bytes) and _checksum(key, value) == checksum:
            return value
        self._damaged(key)
        return None

    def keys(self, prefix: str) -> list[str]:
        stored = {key for (key,) in self._select("SELECT key FROM items WHERE key GLOB ?", f"{prefix}*")}
        stored |= {key for key in self._pending if key.startswith(prefix)}
        return sorted(key for key in stored if self._pending.get(key, b"") is not None)

    def put(self, key: str, value: bytes) -> None:
        self._pending[key] = value
        self._copy_due |= key.startswith(_VITAL)

    def delete(self, key: str) -> None:
        if self._select("SELECT 1 FROM items WHERE key = ?", key):
            self._pending[key] = None
        else:
            self._pending.pop(key, None)

    def load(self, key: str, kind: type[T]) -> T | None:
        """A record whose shape has changed lists its steps in the class variable `MIGRATIONS`."""
        if (data := self.get(key)) is None:
            return None
        steps, mark = getattr(kind, "MIGRATIONS", ()), re.match(rb"v(\d+) ", data)
        found, data = (int(mark[1]), data[mark.end() :]) if mark else (1, data)
        if found > len(steps) + 1:
            raise TooNew(f"the item {key} in {self._path}", found, len(steps) + 1)
        try:
            tree = migrate_tree(msgspec.json.decode(data), found, steps)
            return msgspec.json.decode(msgspec.json.encode(tree), type=kind)
        except ValueError:
            self._damaged(key)
            return None

    def save(self, key: str, value: object) -> None:
        steps = getattr(value, "MIGRATIONS", ())
        self.put(key, (b"v%d " % (len(steps) + 1) if steps else b"") + msgspec.json.encode(value))

    @property
    def dirty(self) -> bool:
        return bool(self._pending)

    def commit(self) -> None:
        if not (self._pending or self._copy_due or self.error):
            return
        try:
            self._write(self._db or self._open())
            if self._copy_due:
                vital = {key: self.get(key) or b"" for key in self.keys(_VITAL)}
                write_atomically(self._copy, zlib.compress(msgspec.msgpack.encode(vital)), mode=0o600)
                self._copy_due = False
            self.error = None
        except (OSError, sqlite3.Error) as error:
            self.error = _plainly(error)
            with suppress(OSError, sqlite3.Error):
                if _is_damage(error):
                    self._set_aside()
                elif self._db:  # Lets the log start over, in space that it already has.
                    self._db.execute("PRAGMA wal_checkpoint(RESTART)")

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _write(self, db: sqlite3.Connection) -> None:
        puts = [(key, value, _checksum(key, value)) for key, value in self._pending.items() if value is not None]
        # A deletion that a power cut undoes only sends a message twice, so it is not worth a flush.
        db.execute(f"PRAGMA synchronous = {'FULL' if puts else 'NORMAL'}")
        with db:
            gone = [(key,) for key, value in self._pending.items() if value is None]
            db.executemany("DELETE FROM items WHERE key = ?", gone)
            db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", puts)
        self._pending.clear()

    def _open(self) -> sqlite3.Connection:
        try:
            self._db = self._connect()
        except sqlite3.Error as error:
            if not _is_damage(error):
                raise
            self._set_aside()
            self._db = self._connect()
        return self._db

    def _connect(self) -> sqlite3.Connection:
        os.close(os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600))
        db = sqlite3.connect(self._path, timeout=2)
        try:
            # The exclusive lock keeps a second sensor out, and dies with us. Small pages spare the card.
            db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 1024; PRAGMA journal_mode = WAL;"
                "PRAGMA cache_size = -256; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 2000000;"
            )
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it fails SQLite's check")
            _SCHEMA.migrate(db, self._path)
            db.execute("SELECT key, value, checksum FROM items LIMIT 1").fetchall()
        except BaseException as error:
            db.close()
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                raise InUse(
                    f"another sensor is running with the state folder {self._path.parent}: "
                    "stop it, or give this one its own with --state-dir"
                ) from error
            raise
        return db

    def _set_aside(self) -> None:
        self.close()
        aside = self._path.with_name("damaged.db")
        for suffix in ("-wal", ""):
            Path(f"{aside}{suffix}").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").replace(f"{aside}{suffix}")
        saved = dict(_salvage(aside))
        self._pending = {**saved, **self._pending}
        self.damage.append(f"{self._path.name} was damaged; {len(saved)} items were saved from it")

    def _restore_copy(self) -> None:
        try:
            copied = msgspec.msgpack.decode(zlib.decompress(self._copy.read_bytes()), type=dict[str, bytes])
        except (OSError, zlib.error, msgspec.DecodeError):
            copied = {}
        for key, value in copied.items():
            if self.get(key) is None:
                self._pending[key] = value
        self._copy_due = any(self.get(key) != copied.get(key) for key in self.keys(_VITAL))

    def _select(self, query: str, *values: str) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall() if self._db else []
        except sqlite3.Error as error:
            self.error = _plainly(error)
            return []

    def _damaged(self, key: str) -> None:
        self._pending[key] = None
        self.damage.append(f"the stored item {key} was damaged")


def _salvage(path: Path) -> Iterator[tuple[str, bytes]]:
    """Reads up to the damage from either end."""
    for order in ("ASC", "DESC"):
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA writable_schema = ON")  # Else SQLite refuses a file that was cut short.
            for key, value, checksum in db.execute(f"SELECT key, value, checksum FROM items ORDER BY key {order}"):
                if isinstance(key, str) and isinstance(value, bytes) and _checksum(key, value) == checksum:
                    yield key, value


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))


def _is_damage(error: Exception) -> bool:
    return (
        isinstance(error, sqlite3.Error)
        and getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE_CODES
    )


def _plainly(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
