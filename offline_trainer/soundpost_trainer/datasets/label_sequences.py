"""Raven's tables that name each row's file, but lack its `File Offset (s)`.

Raven's own times then run on through the files that were opened together. But a table that was joined from those of
single files looks the same. The recordings' lengths show which it is.
"""

from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from soundpost.batch.reading import Source
from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.labels import LabelsByFile
from soundpost_trainer.datasets.recording_index import RecordingIndex

_TOLERANCE_S = 0.05


def in_own_times(
    path: Path, recordings: RecordingIndex, warn: Callable[[str], None], table: LabelsByFile
) -> LabelsByFile:
    """The table at `path`, with each label's times counted from the start of its own recording."""
    found = {name: recordings.named(name, path) for name, labels in table.items() if name and labels}
    files = {name: paths[0] for name, paths in found.items() if paths}
    if not files or (len(found) == 1 and set(files.values()) <= set(recordings.beside(path))):
        return table
    named = [files[name] for name in sorted(files, key=lambda name: table[name][0].start)]
    neighbours = sorted({file for parent in {one.parent for one in named} for file in recordings.by_folder[parent]})
    neighbours = neighbours[: neighbours.index(max(named)) + 1]
    lengths_s = {file: _length_s(file) for file in neighbours}

    def offsets_in(sequence: list[Path]) -> tuple[float, ...]:
        starts_s = dict(zip(sequence, accumulate(map(lengths_s.__getitem__, sequence), initial=0.0), strict=False))
        return tuple(round(starts_s[file], 3) for file in files.values())

    def fit(offsets_s: tuple[float, ...]) -> bool:
        return all(
            -_TOLERANCE_S <= label.start - offset_s <= lengths_s[file] + _TOLERANCE_S
            for (name, file), offset_s in zip(files.items(), offsets_s, strict=True)
            for label in table[name]
        )

    # Each file was opened alone; or those that it names were opened together; or their whole folder was.
    readings = list(filter(fit, {(0.0,) * len(files), offsets_in(named), offsets_in(neighbours)}))
    if len(readings) != 1:
        raise SoundpostError(
            f"{path}: it has no `File Offset (s)` column, so it is unclear where in its recording each label lies. "
            "In Raven, add that measurement and export the table again"
        )
    if any(readings[0]):
        warn(f"{path}: it has no `File Offset (s)` column, so its times were taken to run on from file to file")
    return table | {
        name: [
            label._replace(start=max(round(label.start - offset_s, 6), 0), end=round(label.end - offset_s, 6))
            for label in table[name]
        ]
        for name, offset_s in zip(files, readings[0], strict=True)
    }


def _length_s(path: Path) -> float:
    try:
        with Source.of(path).open() as audio:
            return audio.duration_s or sum(map(len, audio.stored)) / audio.rate
    except SoundpostError:  # That is reported when its audio is read.
        return 0.0
