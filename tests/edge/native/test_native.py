"""The whole way from source to running code, in fresh processes."""

import json
import os
import platform
import subprocess
import sys

import pytest

from soundpost.native.compiled import WIDE_CPU, target_cpu
from tests.edge.features.signals import GOLDEN_SHA256
from tests.edge.native.assembly import missing_instructions

PROGRAM = """
import hashlib, json, sys
from soundpost.features.extractor import extract
from tests.edge.features.signals import assorted
digest = hashlib.sha256(extract(assorted())).hexdigest()
print(json.dumps([digest, sorted({"numba", "llvmlite"} & set(sys.modules))]))
"""


@pytest.fixture
def start(pytestconfig):
    def start(**environment):
        command, folder = [sys.executable, "-c", PROGRAM], pytestconfig.rootpath
        return subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE)

    return start


def outcome(process):
    return json.loads(process.communicate()[0])


def test_processes_that_find_a_damaged_cache_all_run_without_numba_and_a_broken_linker_stops_none(start, tmp_path):
    name = f"soundpost.features.kernels.second-{sys.platform}-{platform.machine()}-{target_cpu()}"
    (tmp_path / name).write_bytes(b"what a power cut left")
    together = [start(SOUNDPOST_CACHE_DIR=str(tmp_path), NUMBA_DISABLE_JIT="1") for _ in range(3)]
    assert [outcome(process) for process in together] == [[GOLDEN_SHA256, []]] * 3

    written = (tmp_path / name).stat().st_ino
    (tmp_path / f"{name}.library").write_bytes(b"")
    (tmp_path / "ld").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "ld").chmod(0o755)
    assert outcome(start(SOUNDPOST_CACHE_DIR=str(tmp_path), PATH=str(tmp_path))) == [GOLDEN_SHA256, ["llvmlite"]]
    assert outcome(start(SOUNDPOST_CACHE_DIR=str(tmp_path))) == [GOLDEN_SHA256, []]
    assert (tmp_path / name).stat().st_ino == written


def test_the_width_of_the_vectors_changes_no_bit(start, tmp_path):
    narrow = start(SOUNDPOST_CACHE_DIR=str(tmp_path), NPY_DISABLE_CPU_FEATURES="AVX512_ICL AVX512_SPR")
    assert outcome(narrow) == [GOLDEN_SHA256, []]
    assert not list(tmp_path.glob(f"*{WIDE_CPU}"))


def test_without_a_child_it_compiles_here(pytestconfig):
    program = """
import sys, numpy
sys.executable = "/no/such/python"
from soundpost.native.library import load
values = numpy.ones(1, numpy.float32)
load("tests.edge.native.examples")["soften"](values, 1)
print(round(float(values[0]), 4), "numba" in sys.modules)
"""
    environment = os.environ | {"SOUNDPOST_CACHE_DIR": os.devnull}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=pytestconfig.rootpath, env=environment)
    assert printed.split() == [b"1.7616", b"True"]


def test_the_inner_loops_are_vector_code():
    assert missing_instructions() == []
