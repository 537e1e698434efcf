import random
import sqlite3
from contextlib import closing

import pytest

from soundpost.errors import SoundpostError
from soundpost.storage.store import Store

ITEMS = {f"outbox/{n:03}": random.Random(n).randbytes(600) for n in range(100)} | {"vital/models": b"[1]"}


@pytest.fixture
def database(tmp_path):
    with closing(Store(tmp_path)) as store:
        for key, value in ITEMS.items():
            store.put(key, value)
        store.commit()
    return tmp_path / "sensor.db"


def content(store):
    return {key: value for key in store.keys("") if (value := store.get(key)) is not None}


def test_only_what_was_committed_lasts(database):
    with closing(Store(database.parent)) as store:
        store.put("new", b"1")
        store.delete("outbox/000")
        assert (store.get("new"), store.get("outbox/000"), len(store.keys("outbox/"))) == (b"1", None, 99)
    with closing(Store(database.parent)) as store:
        assert (content(store), store.damage) == (ITEMS, [])
    assert {path.stat().st_mode & 0o777 for path in database.parent.iterdir()} == {0o600}


@pytest.mark.parametrize("seed", range(40))
def test_damage_gives_no_wrong_value_and_spares_what_is_vital(database, seed):
    rng, data = random.Random(seed), bytearray(database.read_bytes())
    at, size = rng.choice([0, rng.randrange(100, 2048), rng.randrange(len(data))]), rng.choice([4, 200, 3000])
    data[at : at + size] = rng.randbytes(size)
    database.write_bytes(data[: len(data) // 2] if seed % 5 == 0 else data)
    with closing(Store(database.parent)) as store:
        found = content(store)
        assert found.items() <= ITEMS.items()
        assert "vital/models" in found
        assert found == ITEMS or store.damage
        store.put("new", b"1")
        store.commit()
        assert store.error is None
    with closing(Store(database.parent)) as store:
        assert content(store) == found | {"new": b"1"}


def test_most_alerts_are_saved_from_a_bad_page(database):
    data = bytearray(database.read_bytes())
    page = data.index(b"outbox/051") // 1024 * 1024
    data[page : page + 1024] = bytes(1024)
    database.write_bytes(data)
    with closing(Store(database.parent)) as store:
        assert 80 < len(content(store)) < len(ITEMS)


def test_a_newer_format_is_refused_and_left_alone(database):
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA user_version = 999")
    before = database.read_bytes()
    with pytest.raises(SoundpostError, match="newer Soundpost"):
        Store(database.parent)
    assert database.read_bytes() == before


def test_an_emptied_database_is_damage_once(database):
    database.write_bytes(b"")
    with closing(Store(database.parent)) as store:
        assert (content(store), "was emptied" in store.damage[0]) == ({"vital/models": b"[1]"}, True)
        store.commit()
    with closing(Store(database.parent)) as store:
        assert not store.damage
