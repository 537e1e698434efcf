import multiprocessing
import os
import signal
from pathlib import Path

import pytest

from soundpost.batch.jobs import Workers
from soundpost.errors import SoundpostError


def test_workers_stay_a_bounded_way_ahead_of_a_slow_reader():
    handed = []

    class Items(list):
        def __iter__(self):
            for item in super().__iter__():
                handed.append(item)
                yield item

    outputs = Workers(2).chain(range, Items(range(1, 100)))
    assert next(outputs) == 0
    assert len(handed) == 8
    assert list(outputs) == [n for size in range(2, 100) for n in range(size)]


@pytest.mark.parametrize("leave", ["close", "kill"])
def test_a_stuck_worker_does_not_outlive_the_batch(tmp_path, leave):
    (tmp_path / "ready").write_text("a")
    os.mkfifo(tmp_path / "stuck")
    others = set(multiprocessing.active_children())
    outputs = Workers(2).chain(Path.read_text, [tmp_path / "ready", tmp_path / "stuck"])
    assert next(outputs) == "a"
    workers = set(multiprocessing.active_children()) - others
    if leave == "close":
        outputs.close()
    else:
        for worker in workers:
            os.kill(worker.pid, signal.SIGKILL)
        with pytest.raises(SoundpostError, match="worker process was killed"):
            next(outputs)
    assert len(workers) == 2
    assert not workers & set(multiprocessing.active_children())
