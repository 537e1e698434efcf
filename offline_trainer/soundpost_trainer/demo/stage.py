"""The demo's folder, and the real commands that it runs there."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from soundpost.errors import SoundpostError
from soundpost_trainer import locks

_MARK = ".soundpost-demo"
_FOLDERS = ("recordings", "trainer", "sensor", "logs")
_REDIRECTS = ("SOUNDPOST_BROKER", "SOUNDPOST_CONSOLE_URL")
PATIENCE_S = 300


@contextmanager
def cleared(folder: Path) -> Iterator[None]:
    """Deletes what an earlier demo left there, and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _MARK).exists():
        raise SoundpostError(f"{folder} holds files that are not a demo's: choose another folder with --output")
    with locks.exclusive(folder / _MARK, f"another demo is running in {folder}", wait_s=1):
        for name in _FOLDERS:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder / name)
        for name in ("recordings", "logs"):
            (folder / name).mkdir(mode=0o700)  # The trainer logs a login link.
        yield


class Subprocess:
    """A `soundpost` command in a process of its own, which ends with `stack`."""

    def __init__(self, stack: ExitStack, folder: Path, *words: str | Path) -> None:
        self._name, self._log = words[0], folder / "logs" / f"{words[0]}.log"
        print(f"  $ soundpost {shlex.join(map(str, words))}", flush=True)
        with self._log.open("wb") as log:
            # In a session of its own, Ctrl-C reaches only the demo, which then stops each in turn.
            self.process = subprocess.Popen(
                [sys.executable, "-m", "soundpost", *words],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={key: value for key, value in os.environ.items() if key not in _REDIRECTS},
                start_new_session=True,
            )
        stack.callback(self._stop)

    @property
    def output(self) -> str:
        return self._log.read_text("utf-8", "replace")

    def write(self, data: bytes) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(data)
            self.process.stdin.flush()
        except BrokenPipeError:
            raise self._failure() from None

    def wait_for(self, pattern: str) -> str:
        deadline = time.monotonic() + PATIENCE_S
        while not (match := re.search(pattern, self.output)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self._failure()
            time.sleep(0.05)
        return match[0]

    def finish(self) -> None:
        """Ends its input, and waits for it to end well."""
        self.process.communicate()
        if self.process.returncode:
            raise self._failure()

    def _failure(self) -> SoundpostError:
        return SoundpostError(f"`soundpost {self._name}` failed. The end of {self._log}:\n{self.output[-1_000:]}")

    def _stop(self) -> None:
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.communicate(timeout=15)
            except subprocess.TimeoutExpired:
                self.process.kill()
