"""The trainer's database."""

import copy
import os
import shutil
import sqlite3
import time
from pathlib import Path
from typing import Self

from soundpost.errors import SoundpostError
from soundpost.storage.migrations import Schema
from soundpost_trainer import locks
from soundpost_trainer.fleet.registry.sql import Database

FILE_NAME = "registry.db"
SERVE_LOCK = "serve.lock"
SCHEMA = Schema(Path(__file__).with_name("schema"))


class Registry(Database):
    """The handle that every fleet function takes.

    `actor` is who the record of operator actions says did them.
    """

    def __init__(self, data_dir: Path, *, create: bool = False) -> None:
        super().__init__(data_dir / FILE_NAME)
        self.data_dir = data_dir
        self.actor: str | None = None
        """None is whoever runs this process."""
        if not self.path.exists():
            if not create:
                raise SoundpostError(
                    f"{data_dir} holds no trainer. Check --data-dir, or start one with `soundpost hub`"
                )
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            if shutil.disk_usage(data_dir).free < 2**20:  # SQLite may call that an I/O error.
                raise SoundpostError(
                    f"the disk of {data_dir} is full: free some space. Sensors keep their alerts meanwhile"
                ) from error
            raise SoundpostError(
                f"cannot open {self.path}: {error}. If it is damaged, `soundpost fleet restore` brings back a backup"
            ) from error

    @property
    def is_served(self) -> bool:
        """Whether `serve` or `hub` is running on this folder."""
        return locks.is_held(self.data_dir / SERVE_LOCK)

    def acting_as(self, actor: str) -> Self:
        """Another handle on the same connections."""
        other = copy.copy(self)
        other.actor = actor
        return other

    def _prepare(self) -> None:
        if not (found := self.value("PRAGMA user_version")):
            self.run("PRAGMA auto_vacuum = INCREMENTAL")
            self.run("PRAGMA journal_mode = WAL")
        elif found < SCHEMA.version and self.is_served:  # It would go on writing rows of the old form.
            raise SoundpostError(
                f"an older `soundpost serve` is using {self.data_dir}: restart it, so that this release takes over"
            )
        SCHEMA.migrate(self.connection, self.path)
        if self.fact("old verdicts"):
            from soundpost_trainer.fleet.registry import old_verdicts  # Slow to import, and needed once.

            with self.writing():
                if self.run("DELETE FROM facts WHERE name = 'old verdicts'").rowcount:
                    old_verdicts.migrate(self)

    def record_action(self, action: str, sensor: str | None, text: str, **about: int | None) -> None:
        """Call it in the transaction that makes the change. `about` are the numbers of records.Action."""
        user = os.environ.get("SUDO_USER") or os.environ.get("USER")
        actor = self.actor or (f"{user} (command line)" if user else "command line")
        self.insert("actions", time=time.time(), actor=actor, sensor=sensor, action=action, text=text, **about)
