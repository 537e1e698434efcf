"""Brings what an earlier release stored up to date, by ordered steps. What a later release stored is refused."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from soundpost.errors import SoundpostError

if TYPE_CHECKING:
    import sqlite3

Migration: TypeAlias = Callable[[Any], Any]
"""Takes a plain tree of one version, which it may change, and gives that of the next. The first takes version 1."""


class TooNew(SoundpostError):
    """Never a reason to discard what is stored: it is whole, and the release that wrote it can read it."""

    def __init__(self, name: object, found: int, latest: int) -> None:
        super().__init__(
            f"{name} has format version {found}, from a newer Soundpost; this one reads up to {latest}: "
            "upgrade Soundpost"
        )


def migrate_tree(tree: Any, found: int, steps: Sequence[Migration]) -> Any:
    """Raises ValueError if the tree is not what its version says."""
    try:
        for step in steps[found - 1 :]:
            tree = step(tree)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a whole version {found}: {error!r}") from error
    return tree


class Schema:
    """A folder of files such as `002_journal.sql`. A database's `user_version` is the last number that it has."""

    def __init__(self, folder: Path) -> None:
        self._steps = sorted((int(path.name.partition("_")[0]), path) for path in folder.glob("*.sql"))
        self.version = self._steps[-1][0]

    def migrate(self, db: "sqlite3.Connection", name: object) -> None:
        """Creates or updates the database in one transaction, so a kill leaves it as it was or as it should be."""
        if not self._due(db, name):
            return
        # With foreign keys on, a step that rebuilds a table would delete every row that refers to it.
        (foreign_keys,) = db.execute("PRAGMA foreign_keys").fetchone()
        db.execute("PRAGMA foreign_keys = OFF")
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                for number, path in self._due(db, name):  # Another process may have been first.
                    for statement in _statements(path.read_text("utf-8")):
                        db.execute(statement)
                    db.execute(f"PRAGMA user_version = {number}")
        finally:
            db.execute(f"PRAGMA foreign_keys = {foreign_keys}")

    def _due(self, db: "sqlite3.Connection", name: object) -> list[tuple[int, Path]]:
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > self.version:
            raise TooNew(name, found, self.version)
        return [(number, path) for number, path in self._steps if number > found]


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first."""
    import sqlite3  # Reading a model needs this module, and should not pay a megabyte for SQLite.

    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
