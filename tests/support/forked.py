"""`soundpost` commands that start in milliseconds, because they are forked from a process that has imported them."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
import warnings
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

from tests.support.waiting import DEADLINE_S, wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
# Each child imports the main module again, which is quick only if that was imported before.
warnings.filterwarnings("ignore", ".* found in sys.modules", RuntimeWarning)


def warm_up(*modules):
    """Before the first start."""
    _CONTEXT.set_forkserver_preload([__name__, "soundpost.cli", *modules])


def cpu_s():
    """Used by this process, its children, and the commands that have ended."""
    stat = Path(f"/proc/{forkserver._forkserver._forkserver_pid}/stat").read_text().rpartition(")")[2].split()
    return sum(os.times()[:4]) + sum(map(int, stat[11:15])) / os.sysconf("SC_CLK_TCK")


def _run(words, stdin, stdout, stderr):
    from soundpost.cli import main

    for number, pipe in enumerate((stdin, stdout, stderr)):
        os.dup2(pipe.fileno(), number)
    sys.stdin, sys.stdout, sys.stderr = open(0), open(1, "w"), open(2, "w", buffering=1)  # noqa: SIM115
    sys.argv = ["soundpost", *words]
    main()


class Forked:
    """It can be started again and again. `lines` is all that it has printed, and `log` its errors since its start."""

    def __init__(self, *words):
        self.words, self.process, self.lines, self._log = list(map(str, words)), None, [], []

    def start(self):
        (stdin, self.stdin), (lines, stdout), (log, stderr) = (_CONTEXT.Pipe(duplex=False) for _ in range(3))
        self.process = _CONTEXT.Process(target=_run, args=(self.words, stdin, stdout, stderr))
        self.process.start()
        for theirs in (stdin, stdout, stderr):
            theirs.close()
        self._log = []
        self._readers = [
            threading.Thread(target=_read, args=pair, daemon=True) for pair in ((lines, self.lines), (log, self._log))
        ]
        for reader in self._readers:
            reader.start()

    @property
    def log(self):
        return "".join(self._log)

    def wait_for(self, text, count=1):
        wait_until(lambda: self.log.count(text) >= count or not self.process.is_alive(), lambda: f"{text}: {self.log}")
        assert self.process.is_alive(), self.log

    def limit_files(self, size):
        """With 0, every write fails as on a full disk."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def end(self, number=signal.SIGKILL):
        """Gives its exit status."""
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)
        self.process.join(DEADLINE_S)
        for reader in self._readers:
            reader.join(DEADLINE_S)
        return self.process.exitcode


def _read(pipe, lines):
    with pipe, open(pipe.fileno(), errors="replace", closefd=False) as file:
        lines.extend(line for line in file if line.endswith("\n"))
