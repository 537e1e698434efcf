"""What a batch says on stderr: a progress bar on a terminal, warnings, and errors that do not stop it."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from soundpost.errors import SoundpostError


class Progress:
    def __init__(self) -> None:
        self.errors = 0
        self._on_terminal = sys.stderr.isatty()
        self._bar: Any = None
        self._files = 0

    @contextmanager
    def over(self, files: int) -> Iterator[None]:
        if files and self._on_terminal:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Its thread would keep workers from forking.
            layout = "{percentage:3.0f}%|{bar}| {n:.1f}/{total} files [{elapsed}<{remaining}]"
            self._bar = tqdm(total=files, bar_format=layout, leave=False, miniters=0, smoothing=0)
        self._files = 0
        try:
            yield
        finally:
            if self._bar is not None:
                self._bar.close()
            self._bar = None

    @contextmanager
    def busy(self, doing: str) -> Iterator[None]:
        """For a step of unknown length."""
        if not self._on_terminal:
            yield
            return
        from tqdm import tqdm

        with tqdm(desc=doing, bar_format="{desc}...", leave=False):
            yield

    def within_file(self, share: float) -> None:
        if self._bar is not None:
            self._bar.update(min(self._files + min(share, 1), self._bar.total) - self._bar.n)

    def next_file(self) -> None:
        self._files += 1
        self.within_file(0)

    def result(self, line: str) -> None:
        """Prints to stdout, clear of the bar."""
        if self._bar is not None and sys.stdout.isatty():
            self._bar.write(line, sys.stdout)
        else:
            print(line, flush=True)

    def results(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.result(line)

    def note(self, line: str) -> None:
        if self._bar is not None:
            self._bar.write(line, sys.stderr)
        else:
            print(line, file=sys.stderr)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def error(self, message: str) -> None:
        self.errors += 1
        self.note(f"error: {message}")

    def finish(self) -> None:
        """Exits with status 1 if there was an error."""
        sys.stdout.flush()  # At exit, a closed pipe would be reported with a traceback.
        if self.errors:
            raise SoundpostError(f"finished, but with {self.errors} error{'s' * (self.errors > 1)}; see above")


class QuietProgress(Progress):
    """For a program that calls us: it prints nothing, and what is wrong becomes Python's warnings."""

    def __init__(self) -> None:
        super().__init__()
        self._on_terminal = False
        self.causes: list[str] = []
        """Of the errors."""

    def result(self, line: str) -> None:
        pass

    def note(self, line: str) -> None:
        pass

    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)

    def error(self, message: str) -> None:
        self.errors += 1
        self.causes.append(message)
