"""Keeps the compiled kernels between runs. Whatever is wrong with the cache costs one compilation, and nothing else."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from soundpost.storage.files import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(name: str, key: bytes, make: Callable[[], bytes], is_current: Callable[[bytes], bool] = bool) -> bytes:
    """What `make` gives, from a file that was written whole and under the same `key` if there is one."""
    paths = [folder / name for folder in _folders()]
    if content := _read(paths, key, is_current):
        return content
    with _turn(paths):
        if content := _read(paths, key, is_current):
            return content
        content = make()
        for path in paths:
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, _digest(key, content) + content)
                break
        return content


def exists(name: str) -> bool:
    """Whole and current or not."""
    return any(os.access(folder / name, os.R_OK) for folder in _folders())


def _folders() -> list[Path]:
    """Never a shared temporary folder, where another user could plant code."""
    if chosen := os.environ.get("SOUNDPOST_CACHE_DIR"):
        return [Path(chosen)]
    folders = [Path(__file__).parent / "__pycache__"]
    with suppress(RuntimeError):  # A service's user may have no home.
        folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "soundpost")
    return folders


def _digest(key: bytes, content: bytes) -> bytes:
    digest = hashlib.sha256(key)
    digest.update(content)
    return digest.digest()


def _read(paths: list[Path], key: bytes, is_current: Callable[[bytes], bool]) -> bytes | None:
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            digest, content = file.read(_DIGEST_BYTES), file.read()
            if digest == _digest(key, content) and is_current(content):
                return content
    return None


@contextmanager
def _turn(paths: list[Path]) -> Iterator[None]:
    """Of processes that start together, one compiles and the rest wait. A lock ends with the process that holds it."""
    with ExitStack() as stack:
        for path in paths:
            with suppress(OSError, ImportError):
                import fcntl

                path.parent.mkdir(parents=True, exist_ok=True)
                fcntl.flock(stack.enter_context(path.with_name(f"{path.name}.lock").open("ab")), fcntl.LOCK_EX)
                break
        yield
