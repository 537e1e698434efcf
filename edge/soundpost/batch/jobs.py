"""One generator function over many items: here, in worker processes or on a cluster, always in the same order."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from soundpost.errors import SoundpostError

Item = TypeVar("Item")
Output = TypeVar("Output")

_AHEAD = 4
"""How many items for each worker may be begun before the oldest is taken. It bounds the memory of waiting outputs."""
_CONNECT_S = 10
_task: Callable[[Any], Iterable[Any]]


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    """Processes on this machine. 0 is one for each core, and so is -1, as in scikit-learn."""
    cluster: str | None = None
    """A Dask scheduler's address."""

    def share(self, items: int) -> bool:
        """Whether that many items would go to other processes."""
        return bool(self.cluster) or self._processes(items) > 1

    @property
    def cores(self) -> int:
        return self.jobs if self.jobs > 0 else os.cpu_count() or 1

    def _processes(self, items: int) -> int:
        return min(self.cores, items)

    def chain(self, task: Callable[[Item], Iterable[Output]], items: Sequence[Item]) -> Generator[Output, None, None]:
        """Everything that `task` yields for each item. Only without workers does one item's output stream."""
        if self.cluster:
            yield from _on_cluster(task, items, self.cluster)
        elif self.share(len(items)):
            yield from _in_processes(task, items, self._processes(len(items)))
        else:
            for item in items:
                yield from task(item)


def _in_processes(task: Callable[[Item], Iterable[Output]], items: Sequence[Item], jobs: int) -> Iterable[Output]:
    import multiprocessing
    from concurrent.futures import Future
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # A forked worker starts at once, but forking is safe only on Linux, and only with no other thread.
    method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    others = set(multiprocessing.active_children())
    waiting: deque[Future[list[Output]]] = deque()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context(method), _start_worker, (task,)) as pool:
        try:
            for item in items:
                waiting.append(pool.submit(_work, item))
                if len(waiting) >= _AHEAD * jobs:
                    yield from waiting.popleft().result()
            while waiting:
                yield from waiting.popleft().result()
        except BrokenProcessPool as error:
            raise SoundpostError("a worker process was killed, perhaps for lack of memory. Try fewer --jobs") from error
        except BaseException:  # Ctrl-C or a closed pipe should not wait for hours of audio.
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _start_worker(task: Callable[[Any], Iterable[Any]]) -> None:
    """The task holds the model, so it is sent once for each worker."""
    import multiprocessing

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _work(item: Any) -> list[Any]:
    return list(_task(item))


def _on_cluster(task: Callable[[Item], Iterable[Output]], items: Sequence[Item], address: str) -> Iterable[Output]:
    try:
        import joblib
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise SoundpostError(
            f"--cluster needs the [cluster] extra, and {error.name} is missing. "
            "In Soundpost's source folder, run: pip install '.[cluster]'"
        ) from error

    # In the function, not an argument: joblib scatters large arguments, which are then lost with their worker.
    def work(item: Item) -> list[Output]:
        return list(task(item))

    try:
        client = Client(address, timeout=_CONNECT_S)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise SoundpostError(f"no Dask scheduler answers at {address}: {error}") from error
    with client, joblib.parallel_config(backend="dask", client=client):
        done = 0
        while done < len(items):
            # joblib runs ahead of its reader without limit, so it is given a round at a time.
            threads = sum(client.nthreads().values())  # type: ignore[no-untyped-call]
            batch = items[done : done + 8 * _AHEAD * max(threads, 1)]
            done += len(batch)
            parallel = joblib.Parallel(n_jobs=-1, return_as="generator", batch_size=1)
            try:
                for outputs in parallel(map(joblib.delayed(work), batch)):
                    yield from outputs
            except KilledWorker as error:
                raise SoundpostError(f"the cluster gave up on a file: {error}") from error
