import tempfile
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.features.blocks import FEATURES_WIDTH
from soundpost_trainer.datasets.recordings import Recording
from soundpost_trainer.datasets.store import RecordingStore


def test_recordings_come_back_whole_and_are_not_held_in_memory():
    hours = (
        Recording.from_labels(Path(), np.full((3_600, FEATURES_WIDTH), n, np.int16), [(n, n + 2, "dog")])
        for n in range(20)
    )
    tracemalloc.start()
    with closing(RecordingStore()) as store:
        store.extend(hours)
        assert [(one.rows[-1, -1], one.names.index("dog")) for one in store] == [(n, n) for n in range(20)]
        assert [one.labels for one in store] == [[(n, n + 2, "dog")] for n in range(20)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * 3_600 * 2 * FEATURES_WIDTH


def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with pytest.raises(SoundpostError, match="Set TMPDIR"), closing(RecordingStore()) as store:
        store.extend([Recording.from_labels(Path(), np.zeros((1, FEATURES_WIDTH), np.int16), None)])
