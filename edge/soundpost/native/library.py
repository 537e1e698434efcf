"""Runs compiled kernels through ctypes, so that numba's 100 MB are needed only by a child that compiles them."""

import ctypes
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from soundpost.native.cache import cached, exists
from soundpost.native.compiled import HEADER_BYTES, PREFIX, SOURCES, Signature, decode, digest, target_cpu
from soundpost.native.linking import link, open_library, open_object
from soundpost.native.memory import aligned_zeros

_C_TYPES = {
    "void": None,
    "ptr": ctypes.py_object,
    "i8": ctypes.c_bool,
    "i64": ctypes.c_int64,
    "float": ctypes.c_float,
}
_MEMORY_FOR_A_COMPILER = 768 * 2**20
_SETTINGS = {"NUMBA_OPT": "0"}
"""`build` optimises once, at the end. numba would also do it for each function, which takes several times as long."""


class CompiledFunction:
    """It takes numbers and C-contiguous arrays. It checks their types.

    It cannot know their lengths, so each kernel has one Python function that checks its input and makes its output.
    """

    def __init__(self, long: Callable[..., Any], brief: Callable[..., Any], dtypes: list[np.dtype[Any] | None]) -> None:
        self._long, self._dtypes = long, dtypes
        self.brief = brief
        """For a call that takes microseconds and no more arrays: it checks nothing, and keeps Python's lock."""

    def __call__(self, *arguments: Any) -> Any:
        self._check(arguments)
        return self._long(*arguments)

    def bind(self, *arguments: Any) -> "CompiledFunction":
        """With its first arguments fixed, and checked once."""
        self._check(arguments)
        long, brief = partial(self._long, *arguments), partial(self.brief, *arguments)
        return CompiledFunction(long, brief, self._dtypes[len(arguments) :])

    def _check(self, arguments: tuple[Any, ...]) -> None:
        for array, dtype in zip(arguments, self._dtypes, strict=False):
            if dtype is None:
                continue
            fits = isinstance(array, np.ndarray) and array.flags.c_contiguous
            if not (fits and (array.dtype is dtype or array.dtype.str == dtype.str)):
                raise TypeError(f"the kernel takes a contiguous array of {dtype}, not this one of {array.dtype}")


class Library:
    """A module's entries, by name. `linked` says whether they run as a shared library, which takes least memory."""

    def __init__(self, name: str, content: bytes) -> None:
        compiled = decode(content)
        code = compiled.code
        try:
            self._find = open_library(cached(f"{name}.library", code, lambda: link(code)))
            self.linked = True
        except OSError:
            self._find = open_object(code)
            self.linked = False
        self._entries = {entry: self._open(entry, signature) for entry, signature in compiled.entries.items()}

    def __getitem__(self, entry: str) -> CompiledFunction:
        return self._entries[entry]

    def _open(self, entry: str, signature: Signature) -> CompiledFunction:
        kinds: list[Any] = [_C_TYPES[kind] for kind in (signature.result, *signature.parameters)]
        long, brief = (kind(*kinds)(self._find(PREFIX + entry)) for kind in (ctypes.CFUNCTYPE, ctypes.PYFUNCTYPE))
        long.library = brief.library = self._find  # type: ignore[attr-defined]  # The code lasts as long as that.
        dtypes = [np.dtype(name) if name else None for name in signature.dtypes]
        tables = (_copied(np.frombuffer(*table)) for table in zip(signature.tables, dtypes, strict=False))
        return CompiledFunction(long, brief, dtypes).bind(*tables)


def _copied(table: NDArray[Any]) -> NDArray[Any]:
    """The copy lets the rest of the cache's content go."""
    copy = aligned_zeros(table.shape, table.dtype)
    copy[:] = table
    return copy


@cache
def load(module: str) -> Library:
    """Takes milliseconds from the cache, and otherwise compiles: seconds on a workstation, minutes on a small board."""
    return Library(_cache_name(module), compiled(module))


def compiled(module: str) -> bytes:
    key = digest("native/compiled.py") + bytes([HEADER_BYTES])  # Another version's content could not be decoded.
    return cached(_cache_name(module), key, lambda: _compile(module), lambda content: decode(content).is_current())


def _cache_name(module: str) -> str:
    return f"{module}-{sys.platform}-{platform.machine()}-{target_cpu()}"


def load_all() -> list[Library]:
    """Every module under a `kernels` folder that has entries. After this, nothing waits for a compilation."""
    paths = [path for path in sorted(SOURCES.glob("*/kernels/*.py")) if b"\n@entry(" in path.read_bytes()]
    modules = [".".join(path.relative_to(SOURCES.parent).with_suffix("").parts) for path in paths]
    if missing := [module for module in modules if not exists(_cache_name(module))]:
        with ThreadPoolExecutor(_compilers()) as pool:
            list(pool.map(load, missing))
    return list(map(load, modules))


def _compilers() -> int:
    """How many may run at once. Each takes 240 MB, so a board with under 1.5 GB gets one."""
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows has no sysconf.
        return 1
    return max(min(os.cpu_count() or 1, memory // _MEMORY_FOR_A_COMPILER), 1)


def _compile(module: str) -> bytes:
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stderr.write(f"Compiling {module}. This happens once, and can take minutes on a Pi.\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {**_SETTINGS, "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-m", "soundpost.native.build", module]
    try:
        child = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        decode(child.stdout)  # A start-up hook that prints must not get its text into the cache.
    except (OSError, subprocess.CalledProcessError, msgspec.DecodeError):
        os.environ |= _SETTINGS
        from soundpost.native.build import build

        return build(module)  # Costs memory, but works, or else shows the true error.
    return child.stdout
