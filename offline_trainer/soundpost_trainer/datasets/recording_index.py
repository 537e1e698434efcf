"""Finds a recording from the name of a label file, or from a name in a table."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from soundpost.audio.files import SUFFIXES
from soundpost.errors import SoundpostError

_WORDS = r"labels?|label track|annotations?|annot|audacity|raven|birdnet|selections?|regions?|events?|detections?"
_WORDED_ENDING = re.compile(rf"(?<=.)[-_ ]+(?:{_WORDS})(?:[-_ ]?\d{{1,2}})?$")
GENERIC = re.compile(rf"(?:{_WORDS})(?:[-_ ]?\d{{1,2}})?")
"""The name that a program offers for any file of labels, such as Audacity's `Labels 1`."""
SAYS_LABELS = re.compile(rf"(?<![a-z])(?:{_WORDS})(?![a-z])")
_KINDS = frozenset(
    {"audio", "wav", "wavs", "flac", "recordings", "data", "results", "out", "output", "tables", "textgrids"}
)
_NOT_IN_PRAAT = re.compile(r"[^\w+=-]")
"""Praat saves the TextGrid of `pond 1.wav` as `pond_1.TextGrid`."""
_Key = tuple[tuple[str, ...], str]
"""Folders, and a recording's stem."""
_is_file = os.path.isfile  # Path.is_file raises for a name that is too long.


class RecordingIndex:
    """A look-up takes no longer for there being many recordings of one name."""

    def __init__(self, audio: Sequence[Path]) -> None:
        self.by_folder: dict[Path, list[Path]] = defaultdict(list)
        # Each finds recordings by their stem, and by:
        self._beside: dict[_Key, set[Path]] = defaultdict(set)  # their folder;
        self._praat: dict[_Key, set[Path]] = defaultdict(set)  # the same, with the stem as Praat writes it;
        self._under: dict[_Key, set[Path]] = defaultdict(set)  # any folder above them;
        self._ending: dict[_Key, set[Path]] = defaultdict(set)  # the last folders of their path;
        self._mirrored: dict[_Key, set[Path]] = defaultdict(set)  # their path without folders such as `audio`.
        for path in audio:
            folders, stem = path.parts[:-1], stem_of(path.name)
            folded = tuple(map(fold, folders))
            self.by_folder[path.parent].append(path)
            self._beside[folders, stem].add(path)
            self._praat[folders, _NOT_IN_PRAAT.sub("_", stem)].add(path)
            self._mirrored[_places(folders), stem].add(path)
            for depth in range(len(folders) + 1):
                self._under[folders[:depth], stem].add(path)
                self._ending[folded[depth:], stem].add(path)

    def beside(self, file: Path) -> list[Path]:
        """Those that a label file is named after, in its own folder."""
        found = _first(self._beside, file.parts[:-1], file)
        if not found and file.suffix.lower() == ".textgrid":
            found = _first(self._praat, file.parts[:-1], file)
        return [path for path in found if file.stem in (path.stem, path.name)] or found

    def elsewhere(self, file: Path, *, anywhere: bool) -> list[Path]:
        """Those that a label file is named after, as `labels/north/a.txt` is after `audio/north/a.wav`."""
        places = _places(file.parts[:-1])
        found = _first(self._mirrored, places, file)
        if not found and (anywhere or file.parent not in self.by_folder):
            found = _first(self._under, (), file)
            # Recorders give files the same names, so north/a.txt is not for south/a.wav.
            apart = found and any(a != b for a, b in zip(places, _places(found[0].parts[:-1]), strict=False))
            found = [] if apart and not anywhere else found
        return _in_one_folder(found, f"{file}: its recording", "Put it beside the right one")

    def named(self, name: str, table: Path) -> list[Path]:
        """Those that a row names. Among namesakes, folders decide: those in the name, and then the table's own."""
        written = PurePosixPath(fold(name).replace("\\", "/"))
        folders, stem = written.parts[:-1], stem_of(written.name)
        ending = next((folders[n:] for n in range(len(folders)) if (folders[n:], stem) in self._ending), ())
        found = self._ending.get((ending, stem), set())
        own = table.parent / name
        if not ending and own not in found and _is_file(own):  # It is there, but not among those given.
            return sorted(self._beside.get((own.parts[:-1], stem), ()))
        found = found & self._under.get((table.parts[:-1], stem), set()) or found
        return _in_one_folder(sorted(found), f"{table}: {name}", "Give its folder too")


def _first(index: dict[_Key, set[Path]], folders: tuple[str, ...], file: Path) -> list[Path]:
    return sorted(next(filter(None, (index.get((folders, stem)) for stem in _stems(file))), ()))


def _in_one_folder(found: list[Path], what: str, remedy: str) -> list[Path]:
    if other := next((path for path in found if path.parent != found[0].parent), None):
        raise SoundpostError(f"{what} could be {found[0]} or {other}. {remedy}")
    return found


@lru_cache(maxsize=64)
def _places(folders: tuple[str, ...]) -> tuple[str, ...]:
    """Without the folders that only say what kind of file they hold."""
    return tuple(folder for folder in map(fold, folders) if not (SAYS_LABELS.search(folder) or folder in _KINDS))


def _stems(file: Path) -> Iterator[str]:
    """What a label file may be named after, longest first: `a.BirdNET.results.txt` and `a_labels.csv` give `a`."""
    name = fold(file.stem)
    yield stem_of(name)
    for dot in reversed(list(re.finditer(r"(?<=.)\.(?=[^\W\d])", name))):
        yield stem_of(name[: dot.start()])
    while (ending := _WORDED_ENDING.search(name)) is not None:
        yield stem_of(name := name[: ending.start()])


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def stem_of(name: str) -> str:
    """Without an audio suffix, so that labels outlive a conversion to FLAC."""
    stem, _, suffix = fold(name).rpartition(".")
    return stem if stem and f".{suffix}" in SUFFIXES else fold(name)
