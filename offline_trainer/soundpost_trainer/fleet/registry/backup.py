"""A whole trainer in one file: the registry, the signing key and the broker's set-up."""

import hashlib
import logging
import os
import secrets
import shutil
import sqlite3
import time
import zipfile
import zlib
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from soundpost.batch.wording import first_of, printable
from soundpost.errors import SoundpostError
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.registry import keys, notices, settings
from soundpost_trainer.fleet.registry.database import FILE_NAME, Registry

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_MARK = b"soundpost backup "


def back_up(registry: Registry, path: Path) -> None:
    """Safe while `serve` runs. The file holds secrets, so only its owner can read it."""
    if path.exists():
        raise SoundpostError(f"{path} exists already")
    if not path.parent.is_dir():
        raise SoundpostError(f"there is no folder {path.parent}")
    with TemporaryDirectory(prefix=".backup-", dir=path.parent) as scratch:
        key = keys.key_path(registry, keys.signing_key(registry).public)
        with closing(sqlite3.connect(Path(scratch, FILE_NAME))) as copy:
            registry.connection.backup(copy)
        if damage := _damage(Path(scratch, FILE_NAME)):
            raise SoundpostError(
                f"{registry.path} is damaged ({damage}), so no backup was written. "
                "Restore an earlier one into a new folder"
            )
        partial = Path(scratch, "partial")
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
                archive.comment = _MARK + str(FORMAT_VERSION).encode()
                archive.write(Path(scratch, FILE_NAME), FILE_NAME)
                # A rotation meanwhile has deleted this file, so a backup never pairs a registry with another key.
                for member in (key, *mosquitto.files_to_back_up(registry.data_dir, path.parent)):
                    archive.write(member, member.relative_to(registry.data_dir))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    with suppress(sqlite3.OperationalError):  # A full disk is a good reason to back up to another.
        registry.record_action("backup", None, printable(f"backed up to {path}"))


def restore(path: Path, data_dir: Path) -> Registry:
    """Into a folder that is new or empty: nothing is ever overwritten."""
    data_dir = data_dir.resolve()
    if data_dir.exists() and any(data_dir.iterdir()):
        raise SoundpostError(f"{data_dir} is not empty: restore into a new folder")
    partial = data_dir / f".restoring-{secrets.token_hex(4)}"
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial.mkdir(mode=0o700)
    try:
        _unpack(path, partial)
        if damage := _damage(partial / FILE_NAME):
            raise SoundpostError(f"the registry in {path} is damaged ({damage}): use an earlier backup")
        registry = Registry(partial)
        keys.ensure(registry)
        settings.hold_all(registry)
        _call_off_what_was_under_way(registry)
        notices.after_restore(registry)
        registry.set_fact("restored", time.time())
        registry.record_action("restore", None, printable(f"restored from {path}"))
        registry.close()
        removed, restored = mosquitto.after_restore(partial, path.parent)
        for member in sorted(partial.iterdir(), key=lambda member: member.name == FILE_NAME):
            member.replace(data_dir / member.name)
    finally:
        shutil.rmtree(partial)
    mosquitto.rewrite_files(data_dir)
    if removed:
        log.warning(
            "These were cut off after the backup, and still are until provisioned again: %s", first_of(removed, 50)
        )
    if restored:
        log.warning(
            "These sensors' accounts are back: %s. If one was retired or got a new card since then, do that again",
            first_of(restored, 50),
        )
    return Registry(data_dir)


def _call_off_what_was_under_way(registry: Registry) -> None:
    """Since the backup, an order may have been obeyed, and a rollout cancelled or followed by newer models."""
    registry.run("UPDATE orders SET status = 'expired' WHERE status = 'pending'")
    registry.run("UPDATE rollout_members SET status = 'skipped' WHERE status = 'pending'")
    reason = "the trainer was restored from a backup"
    registry.update("rollouts", {"status": "running"}, status="stopped", reason=reason)


def _damage(path: Path) -> str | None:
    """What is wrong with a registry. SQLite checks its own structure, and not what is inside a value."""
    try:
        with closing(sqlite3.connect(path)) as db:
            if (found := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                return " ".join(found.split())
            columns = """SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                         WHERE t.type = 'table' AND c.type = 'JSON'"""
            for table, column in db.execute(columns):
                if db.execute(f'SELECT 1 FROM "{table}" WHERE NOT json_valid(coalesce("{column}", 0))').fetchone():
                    return f"{table}.{column} cannot be read"
            for sha256, data in db.execute("SELECT sha256, CAST(data AS BLOB) FROM models"):
                if hashlib.sha256(data).hexdigest() != sha256:
                    return f"the model {sha256[:12]} has changed"
    except sqlite3.DatabaseError as error:
        return str(error)
    return None


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            version = archive.comment.removeprefix(_MARK)
            if not archive.comment.startswith(_MARK) or not version.isdigit():
                raise SoundpostError(f"{path} is not a Soundpost backup")
            if int(version) > FORMAT_VERSION:
                raise SoundpostError(f"{path} has format {int(version)}, from a newer Soundpost. Upgrade this one")
            if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(folder).free:
                raise SoundpostError(f"there is no room for {path} in {folder.parent}")
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise SoundpostError(f"{path} is damaged, or is not a Soundpost backup: {error}") from error
    for member in folder.rglob("*"):
        member.chmod(0o700 if member.is_dir() else 0o600)
