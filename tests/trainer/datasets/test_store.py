from dataclasses import replace
from pathlib import Path

import numpy as np

from soundpost_trainer.datasets.recordings import FOREGROUND, Recording
from soundpost_trainer.datasets.store import RecordingStore, excerpts


def hours(count):
    """Each row holds its hour and its second, and only one hour has a label."""
    for hour in range(count):
        rows = np.c_[np.full(3_600, hour), np.arange(3_600)].astype(np.int16)
        yield replace(Recording.from_labels(Path(), rows, [(700, 703, "dog")] if hour == 2 else None), follows=hour > 0)


def test_few_recordings_are_their_own_excerpts():
    with RecordingStore() as store:
        store.extend(hours(3))
        for kept, whole in zip(excerpts(store), hours(3), strict=True):
            assert np.array_equal(kept.rows, whole.rows)
            assert (kept.names, kept.labels, kept.follows) == (whole.names, whole.labels, whole.follows)


def test_excerpts_are_bounded_spread_in_order_and_keep_rare_labels():
    kept = excerpts(list(hours(100)), most_s=6_000)
    times = [recording.rows.astype(int) @ [3_600, 1] for recording in kept]
    assert all((np.diff(run) == 1).all() for run in times)
    assert (np.diff(np.concatenate(times)) > 0).all()
    assert (sum(map(len, times)), times[0][0], times[-1][-1]) == (6_000 + 3_600, 0, 100 * 3_600 - 1)
    assert sum((recording.kinds == FOREGROUND).sum() for recording in kept) == 3
    assert not any(recording.follows for recording in kept)
