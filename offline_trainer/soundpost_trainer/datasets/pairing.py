"""Which labels belong to which recording."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from soundpost.audio.files import SUFFIXES, walk
from soundpost.batch.destination import DETECTED
from soundpost.batch.progress import Progress
from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.labels import Label, NotLabelsError, read_labels

_LABEL_SUFFIXES = {".txt", ".csv", ".tsv"}
_RAVEN_ENDING = re.compile(r"\.(?:table\.\d+\.)?selections$")


@dataclass
class Pairing:
    labels: dict[Path, dict[Path, list[Label]]] = field(default_factory=lambda: defaultdict(dict))
    """For each labelled recording, the labels from each of its label files."""
    spoiled: set[Path] = field(default_factory=set)
    """Recordings whose labels could not be read."""


def pair_labels(audio: Sequence[Path], folders: Iterable[Path], tables: Iterable[Path], progress: Progress) -> Pairing:
    """A label file belongs to the audio beside it of the same stem, or to the recordings that its rows name.

    Files of the second kind are `tables`, and any that lie in `folders`. Paths are absolute.
    """
    by_stem: dict[str, list[Path]] = defaultdict(list)
    beside: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in audio:
        by_stem[_stem(path.name)].append(path)
        beside[path.parent, _stem(path.name)].append(path)
    given = set(tables)
    loose = {file for folder in folders for file in walk(folder) if _is_label_file(file)}
    near = {file for folder in {path.parent for path in audio} for file in folder.glob("*") if _is_label_file(file)}
    pairing = Pairing()
    for file in sorted(given | loose | near):
        stem = _stem(_RAVEN_ENDING.sub("", _fold(file.stem)))
        owners = beside.get((file.parent, stem), [])
        owners = [path for path in owners if path.stem == file.stem] or owners
        if file in given and not owners:
            owners = list(audio) if len(audio) == 1 else by_stem.get(stem, [])
        if not owners and file not in given | loose:
            continue
        try:
            _assign(file, owners, by_stem, pairing, progress)
        except SoundpostError as error:
            # A stray .txt file is most likely notes, or a recorder's settings.
            table = file.suffix.lower() != ".txt" or _RAVEN_ENDING.search(_fold(file.stem))
            mistaken = not isinstance(error, NotLabelsError)
            if owners or file in given or (table and mistaken):
                progress.error(str(error))
                pairing.spoiled.update(owners)
            elif table or mistaken:
                progress.warn(f"{error}. It was not used")
    _unify_spelling(pairing)
    return pairing


def _assign(
    file: Path, owners: list[Path], by_stem: dict[str, list[Path]], pairing: Pairing, progress: Progress
) -> None:
    unmatched = []
    table = read_labels(file)
    for named, labels in table.items():
        targets = owners if named is None else _named(named, file, by_stem)
        if not targets and len(table) == 1 and owners and _stem(file.stem).startswith(_stem(owners[0].name)):
            targets = owners  # Both were renamed since it was made.
        for target in targets:
            pairing.labels[target][file] = sorted({*pairing.labels[target].get(file, []), *labels})
        if not targets and labels:
            unmatched.append(named)
    if owners and table == {None: []}:
        progress.warn(f"{file}: it holds no labels, so all of {owners[0].name} counts as background")
    elif unmatched == [None]:
        progress.warn(f"{file}: no recording beside it has the same name, so its labels were not used")
    elif unmatched:
        progress.warn(f"{file}: {len(unmatched)} of the recordings that it names are not here, such as {unmatched[0]}")


def _named(name: str, table: Path, by_stem: dict[str, list[Path]]) -> list[Path]:
    """Recorders give files the same names, so folders decide: those in the row, and then the table's own."""
    written = PurePosixPath(_fold(name).replace("\\", "/"))

    def closeness(path: Path) -> tuple[int, bool]:
        pairs = zip(reversed(written.parent.parts), reversed(path.parent.parts), strict=False)
        same = [ours == _fold(theirs) for ours, theirs in pairs]
        return [*same, False].index(False), path.is_relative_to(table.parent)

    candidates = by_stem.get(_stem(written.name), [])
    best = max(map(closeness, candidates), default=None)
    chosen = [path for path in candidates if closeness(path) == best]
    if len({path.parent for path in chosen}) > 1:
        raise SoundpostError(f"{table}: {name} could be {chosen[0]} or {chosen[-1]}. Give its folder too")
    if best and not best[0] and (table.parent / name).is_file() and table.parent / name not in chosen:
        return [path for path in chosen if path.parent == (table.parent / name).parent]
    return chosen


def _unify_spelling(pairing: Pairing) -> None:
    """Dog, dog and DOG are one name, spelled as it most often is."""
    lists = [labels for files in pairing.labels.values() for labels in files.values()]
    counts = Counter(label.name for labels in lists for label in labels)
    spelling = {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    for labels in lists:
        labels[:] = sorted({label._replace(name=spelling[label.name.casefold()]) for label in labels})


def _is_label_file(file: Path) -> bool:
    name = file.name.lower()
    return file.suffix.lower() in _LABEL_SUFFIXES and not name.startswith(".") and not name.endswith(f"{DETECTED}.txt")


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _stem(name: str) -> str:
    """Without an audio suffix, so that labels outlive a conversion to FLAC."""
    path = PurePosixPath(_fold(name))
    return path.stem if path.suffix in SUFFIXES else path.name
