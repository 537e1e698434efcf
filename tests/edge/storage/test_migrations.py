import sqlite3
import subprocess
import sys
from contextlib import closing
from typing import ClassVar

import numpy as np
import pytest
from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.storage.migrations import Schema, TooNew
from soundpost.storage.packing import pack, unpack, version_of
from soundpost.storage.store import Store

FIRST = """CREATE TABLE parents (id INTEGER PRIMARY KEY);
CREATE TABLE children (parent REFERENCES parents ON DELETE CASCADE, note DEFAULT 'a;
b');
INSERT INTO parents VALUES (1);
INSERT INTO children (parent) VALUES (1);
-- The end.
"""
REBUILD = """CREATE TABLE new (id INTEGER PRIMARY KEY, name);
INSERT INTO new SELECT id, 'x' FROM parents;
DROP TABLE parents;
ALTER TABLE new RENAME TO parents;
"""


@pytest.fixture
def db(tmp_path):
    (tmp_path / "001_first.sql").write_text(FIRST)
    with closing(sqlite3.connect(tmp_path / "db")) as db:
        db.execute("PRAGMA foreign_keys = ON")
        Schema(tmp_path).migrate(db, "db")
        (tmp_path / "002_rebuild.sql").write_text(REBUILD)
        yield db


def contents(db):
    return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


def test_steps_run_once_in_order_and_a_rebuild_keeps_what_refers_to_it(db, tmp_path):
    (tmp_path / "010_last.sql").write_text("UPDATE parents SET name = name || 'y'")
    for _ in range(2):
        Schema(tmp_path).migrate(db, "db")
    assert db.execute("SELECT name, note FROM parents JOIN children").fetchall() == [("xy", "a;\nb")]
    assert db.execute("SELECT * FROM pragma_user_version, pragma_foreign_keys").fetchone() == (10, 1)
    (tmp_path / "010_last.sql").unlink()
    with pytest.raises(TooNew, match=r"db has format version 10, .* up to 2"):
        Schema(tmp_path).migrate(db, "db")


def test_a_step_that_fails_undoes_those_before_it(db, tmp_path):
    before = contents(db)
    (tmp_path / "003_bad.sql").write_text("DROP TABLE missing;")
    with pytest.raises(sqlite3.OperationalError):
        Schema(tmp_path).migrate(db, "db")
    assert contents(db) == before


def test_a_kill_midway_changes_nothing(db, tmp_path):
    before = contents(db)
    # More than the cache holds, so that the file itself is half written.
    (tmp_path / "003_die.sql").write_text("INSERT INTO parents VALUES (2, zeroblob(4000000));\nSELECT die();")
    script = """if True:
        import os, pathlib, sqlite3
        from soundpost.storage.migrations import Schema
        db = sqlite3.connect("db")
        db.create_function("die", 0, lambda: os.kill(os.getpid(), 9))
        Schema(pathlib.Path()).migrate(db, "db")"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    assert contents(db) == before


class Sound(Struct):
    name: str
    levels: np.ndarray
    peak: np.ndarray


def test_a_packed_tree_is_migrated_with_its_arrays():
    def rename(tree):
        return {"name": tree["name"], "levels": tree["rows"]}

    def add_peak(tree):
        return tree | {"peak": tree["levels"].max(axis=0)}

    old = pack({"name": "0000", "rows": np.array([[1, 5], [3, 2]])}, kind="sound", version=1)
    today = {"kind": "sound", "version": 3, "name": "it", "steps": (rename, add_peak)}
    sound = unpack(old, Sound, **today)
    assert (sound.name, sound.levels.tolist(), sound.peak.tolist()) == ("0000", [[1, 5], [3, 2]], [3, 5])
    assert version_of(old, kind="sound", name="it") == 1
    assert unpack(pack(sound, kind="sound", version=3), Sound, **today).peak.tolist() == [3, 5]
    with pytest.raises(SoundpostError, match="not a whole version 2"):
        unpack(pack({}, kind="sound", version=2), Sound, **today)


class Counts(Struct):
    MIGRATIONS: ClassVar = (lambda count: {"counts": [count]},)
    counts: list[int]


def test_an_old_record_is_migrated_and_a_newer_one_is_not_damage(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.save("count", 7)
        store.save("count", store.load("count", Counts))
        with pytest.raises(TooNew):
            store.load("count", int)
        assert (store.load("count", Counts), store.damage) == (Counts([7]), [])
