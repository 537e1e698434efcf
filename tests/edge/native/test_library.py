import os
import threading

import msgspec
import numpy as np
import pytest

from soundpost.native import compiled
from soundpost.native.build import build
from soundpost.native.library import Library, load_all
from tests.edge.native.examples import STATE


@pytest.fixture(scope="module")
def content():
    return build("tests.edge.native.examples")


@pytest.fixture
def library(content, tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDPOST_CACHE_DIR", str(tmp_path))
    return Library("examples", content)


def test_an_entry_gets_tables_records_arrays_and_numbers(library):
    state, samples = np.zeros((), STATE), np.array([4, -3, 9, 0, 100, 1, -7, 25], np.int16)
    expected = np.where(samples > 0, np.sqrt(abs(samples) * 1.5), -1) * np.arange(8)
    assert library["weigh"](state, samples, 3.0, False) == pytest.approx(expected.sum())
    assert library["weigh"].bind(state, samples)(3.0, True) == pytest.approx(-expected.sum())
    assert state["calls"] == 2
    assert state["sums"][1] == pytest.approx(2 * expected)
    assert state["sums"][0, 1:3] == pytest.approx([expected.max(), -3])


def test_a_kernel_can_call_the_maths_library(library):
    values = np.linspace(-2, 2, 9, dtype=np.float32)
    expected = np.tanh(values) + values
    assert library["soften"](values, len(values)) is None
    assert values == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("values", [np.zeros(8), np.zeros(16, np.float32)[::2]], ids=["float64", "strided"])
def test_an_array_that_the_kernel_would_misread_is_refused(library, values):
    with pytest.raises(TypeError, match="contiguous array of float32"):
        library["soften"](values, 8)


def test_a_change_to_an_imported_file_outdates_the_code(content):
    built = compiled.decode(content)
    assert built.is_current()
    assert "native/lanes.py" in built.sources
    for changed in {"native/lanes.py": b"older"}, {"native/gone.py": b""}:
        assert not msgspec.structs.replace(built, sources=built.sources | changed).is_current()


@pytest.mark.parametrize(("gigabytes", "together"), [(0.5, 1), (1, 1), (2, 2), (8, 4)])
def test_modules_compile_side_by_side_as_far_as_the_memory_allows(gigabytes, together, tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDPOST_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": int(gigabytes * 2**18), "SC_PAGE_SIZE": 4096}.get)
    threads, all_began = set(), threading.Barrier(together)

    def load(module):
        if threading.current_thread() not in (*threads, threading.main_thread()):
            threads.add(threading.current_thread())
            all_began.wait(60)
        return module

    monkeypatch.setattr("soundpost.native.library.load", load)
    assert "soundpost.features.kernels.second" in load_all()
    assert len(threads) == together
