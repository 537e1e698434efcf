"""Writes that survive a power cut."""

import os
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, mode: int = 0o644) -> None:
    """Leaves `path` holding either its old content or all of `data`."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename and str(path)  # The user has never heard of the partial file.
        raise
    finally:
        with suppress(OSError):
            partial.unlink()
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """A rename or a removal lasts only once its folder is on disk."""
    if os.name == "posix":  # Windows cannot open a folder.
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
