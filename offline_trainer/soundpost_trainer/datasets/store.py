"""More recordings than fit in memory."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.recordings import Recording


class RecordingStore:
    """Keeps recordings in a temporary file, without their `features`, to be iterated over any number of times."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: list[int] = []

    def extend(self, recordings: Iterable[Recording]) -> None:
        for recording in recordings:
            try:
                self._starts.append(self._file.seek(0, 2))
                pickle.dump(replace(recording, features=None), self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise SoundpostError(
                    f"cannot keep the features in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR elsewhere"
                ) from error

    def __iter__(self) -> Iterator[Recording]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk it would fail to flush again, and hide the message above.
            self._file.close()
