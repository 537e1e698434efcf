"""More recordings than fit in memory: all of them on disk, and excerpts to fit on."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Self, overload

import numpy as np

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.recordings import Recording


class RecordingStore(Sequence[Recording]):
    """A context manager. It keeps recordings in a file with no name, about 1 MB an hour, and reads one when asked."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def extend(self, recordings: Iterable[Recording]) -> None:
        for recording in recordings:
            try:
                self._starts.append(self._file.seek(0, 2))
                pickle.dump(recording, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise SoundpostError(
                    f"cannot keep the features in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR elsewhere"
                ) from error

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Recording: ...
    @overload
    def __getitem__(self, index: slice) -> list[Recording]: ...
    def __getitem__(self, index: int | slice) -> Recording | list[Recording]:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        self._file.seek(self._starts[index])
        recording: Recording = pickle.load(self._file)
        return recording


def excerpts(recordings: Sequence[Recording], *, most_s: int = 20_000, run_s: int = 600) -> list[Recording]:
    """Evenly spaced runs of consecutive seconds, in their true order. Runs that adjoin stay one recording.

    Runs with foreground, those with labelled background and those with neither each get about `most_s` seconds, so a
    few labels are not lost in much unlabelled audio.
    """
    runs: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for n, recording in enumerate(recordings):
        for first in range(0, len(recording.kinds), run_s):
            kinds = recording.kinds[first : first + run_s]
            runs[int(kinds.max())].append((n, first, first + len(kinds)))
    chosen: dict[int, list[list[int]]] = defaultdict(list)
    for n, first, last in sorted(run for alike in runs.values() for run in _evenly(alike, most_s)):
        if chosen[n] and chosen[n][-1][1] == first:
            chosen[n][-1][1] = last
        else:
            chosen[n].append([first, last])
    kept, ended = [], None
    for n, spans in chosen.items():
        whole = recordings[n]
        for first, last in spans:
            rows, kinds, names = whole.rows[first:last].copy(), whole.kinds[first:last].copy(), whole.names[first:last]
            labels = whole.labels and [
                label._replace(start=label.start - first, end=label.end - first)
                for label in whole.labels
                if label.end >= first and label.start < last
            ]
            kept.append(
                Recording(whole.path, rows, kinds, names, labels, whole.follows and (ended, first) == (n - 1, 0))
            )
            ended = n if last == len(whole.kinds) else None
    return kept


def _evenly(runs: list[tuple[int, int, int]], most_s: int) -> list[tuple[int, int, int]]:
    share = min(most_s / sum(last - first for _, first, last in runs), 1)
    return [runs[n] for n in np.linspace(0, len(runs) - 1, max(round(share * len(runs)), 1)).round().astype(int)]
