"""What the compiling process hands over, and the cache keeps."""

import hashlib
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

SOURCES = Path(__file__).parent.parent
PREFIX = "soundpost_"
"""Of each entry's symbol."""
HEADER_BYTES = object.__basicsize__
"""Of a Python object."""
WIDE_CPU = "x86-64-v4"
"""AVX-512, on the chips from Ice Lake on, which have VNNI and do not slow down for it."""


class Signature(msgspec.Struct, frozen=True):
    """A number's type is its name in LLVM. An array's is "ptr", with its `dtype.str` in `dtypes`."""

    parameters: list[str]
    dtypes: list[str | None]
    result: str
    tables: list[memoryview]


class Compiled(msgspec.Struct, frozen=True):
    """`sources` has the digest of each of Soundpost's files that the kernels imported, by its path under SOURCES."""

    code: bytes
    entries: dict[str, Signature]
    sources: dict[str, bytes]

    def is_current(self) -> bool:
        try:
            return all(digest(name) == expected for name, expected in self.sources.items())
        except OSError:
            return False


def decode(content: bytes) -> Compiled:
    return msgspec.msgpack.decode(content, type=Compiled)


def digest(source: str) -> bytes:
    return hashlib.sha256((SOURCES / source).read_bytes()).digest()


@cache
def target_cpu() -> str:
    """A baseline, not this very chip, so that a card or a home folder can move between machines."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return WIDE_CPU if "AVX512_ICL" in found else "x86-64-v3" if {"X86_V3", "AVX2"} & found else "generic"
