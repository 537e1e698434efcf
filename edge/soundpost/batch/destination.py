"""Where the labels or plot of each recording go."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from soundpost.batch.reading import Source
from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically

DETECTED = ".soundpost"
"""Before the suffix of each file that is written to a folder, so that `train` never takes it for a person's labels."""


class Destination:
    """One file if `path` ends in one of `suffixes`, and otherwise a folder that mirrors the recordings' folders."""

    def __init__(
        self, path: Path, suffixes: Sequence[str], sources: Sequence[Source], *, overwrite: bool, shared: bool = False
    ) -> None:
        """With `shared`, one file may stand for several recordings."""
        self._overwrite, self.is_shared = overwrite, False
        suffix = path.suffix.lower()[1:]
        if suffix in suffixes and not path.is_dir():
            if len(sources) > 1 and not shared:
                raise SoundpostError(f"{path} can hold one recording, and there are {len(sources)}. Give a folder")
            self.is_shared = len(sources) > 1
            self.suffix = suffix
            self._paths = dict.fromkeys(sources, path)
        elif not path.is_dir() and (path.exists() or (suffix.isalpha() and len(suffix) <= 4)):
            raise SoundpostError(f"{path}: give a folder, or a file that ends in .{' or .'.join(suffixes)}")
        else:
            self.suffix = suffixes[0]
            self._paths = {source: path / f"{name}{DETECTED}.{self.suffix}" for source, name in _names(sources).items()}
        inputs = {source.path.resolve() for source in sources}
        for target in dict.fromkeys(self._paths.values()):
            if target.exists() and target.resolve() in inputs:
                raise SoundpostError(f"{target} is one of the inputs")
            self._check(target)

    def write(self, source: Source, data: bytes) -> None:
        target = self._paths[source]
        self._check(target)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, data)
        except OSError as error:
            raise SoundpostError(f"cannot write {target}: {error.strerror}") from error

    def _check(self, target: Path) -> None:
        if not self._overwrite and target.exists():
            raise SoundpostError(f"{target} already exists. Choose another place, or add --overwrite")


def _names(sources: Sequence[Source]) -> dict[Source, Path]:
    """Paths from the folder that they share. Only files that would clash, as a.wav and a.flac do, keep their suffix."""
    paths = {source: Path(os.path.normpath(source.path)) for source in sources}
    root = os.path.commonpath([path.parent for path in paths.values()])
    stems = Counter(str(path.with_suffix("")).casefold() for path in set(paths.values()))
    return {
        source: (path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("")).relative_to(root)
        for source, path in paths.items()
    }
