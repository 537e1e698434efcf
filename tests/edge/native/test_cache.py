import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from soundpost.native import cache
from soundpost.native.cache import cached


class Maker:
    def __init__(self):
        self.calls = 0

    def __call__(self):
        self.calls += 1
        return b"machine code" * 10


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDPOST_CACHE_DIR", str(tmp_path / "cache"))
    return Maker()


def test_it_is_made_once_for_each_key(make):
    assert cached("kernel", b"one", make) == cached("kernel", b"one", make) == Maker()()
    assert make.calls == 1
    cached("kernel", b"two", make)
    assert make.calls == 2


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"!", lambda data: bytes(len(data))],
    ids=["emptied", "cut", "changed", "zeroed"],
)
def test_damage_is_repaired(make, tmp_path, damage):
    cached("kernel", b"", make)
    path = tmp_path / "cache/kernel"
    path.write_bytes(damage(path.read_bytes()))
    assert cached("kernel", b"", make) == cached("kernel", b"", make) == Maker()()
    assert make.calls == 2


@pytest.mark.parametrize("obstacle", ["cache", "cache/kernel/file", "cache/kernel.lock/file"])
def test_a_folder_that_cannot_be_used_stops_nothing(make, tmp_path, obstacle):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).touch()
    assert cached("kernel", b"", make) == Maker()()


def test_a_read_only_cache_is_still_read(make, monkeypatch):
    cached("kernel", b"", make)
    real_open = Path.open

    def read_only(path, mode="r"):  # Permissions would not hold back root.
        if mode != "rb":
            raise OSError(30, "Read-only file system")
        return real_open(path, mode)

    monkeypatch.setattr(Path, "open", read_only)
    assert cached("kernel", b"", make) == Maker()()
    assert make.calls == 1


def test_the_users_cache_stands_in_for_a_package_that_cannot_be_written(make, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    monkeypatch.delenv("SOUNDPOST_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    assert cached("kernel", b"", make) == cached("kernel", b"", make)
    assert make.calls == 1
    assert (tmp_path / "user/soundpost/kernel").exists()


def test_of_many_that_start_together_one_compiles(make):
    start = threading.Barrier(8)

    def slowly():
        time.sleep(0.1)
        return make()

    def load(_):
        start.wait()
        return cached("kernel", b"", slowly)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(load, range(8))) == {Maker()()}
    assert make.calls == 1
