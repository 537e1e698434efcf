"""Which labels belong to which recording."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from soundpost.audio.files import walk
from soundpost.batch.destination import DETECTED
from soundpost.batch.progress import Progress
from soundpost.batch.wording import first_of
from soundpost.errors import SoundpostError
from soundpost.tables import NotTextError
from soundpost_trainer.datasets import labels as label_files
from soundpost_trainer.datasets.label_sequences import in_own_times
from soundpost_trainer.datasets.label_tables import UnknownHeaderError
from soundpost_trainer.datasets.labels import Label, name_key, read_labels
from soundpost_trainer.datasets.recording_index import GENERIC, SAYS_LABELS, RecordingIndex, fold, stem_of

_NO_TEXT = frozenset({".xlsx", ".xls", ".ods", ".numbers", ".eaf", ".jams", ".sv", ".aup3", ".json", ".rtf", ".docx"})
"""Files that hold labels, but from which they must first be exported."""
_NO_LABELS = re.compile(r"(birdnet_analysis_params|gps_log|reclog|gps|(id|cluster)summary|.+\.(temp|accel))\.csv")
"""What BirdNET, Frontier Labs, Kaleidoscope and SoundTrap leave among the recordings."""
_AUDIOMOTH_GPS = b"PPS_NUMBER,"
"""Begins a CSV file that has its recording's very name."""
_WITH_LATIN = re.compile(r"[A-Z][a-z]+ [a-z]+(?:, |_)")
_VIDEO = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"})


@dataclass
class Pairing:
    labels: dict[Path, dict[Path, list[Label]]] = field(default_factory=lambda: defaultdict(dict))
    """For each labelled recording, the labels from each of its label files."""
    spoiled: set[Path] = field(default_factory=set)
    """Recordings whose labels could not be read."""
    lost: set[Path] = field(default_factory=set)
    """Label files of which some or all could not be used."""
    passed_over: set[Path] = field(default_factory=set)
    """Files that gave no labels, but may have been meant to."""


def pair_labels(audio: Sequence[Path], folders: Iterable[Path], tables: Iterable[Path], progress: Progress) -> Pairing:
    """A label file belongs to the recording that it is named after, or to those that its rows name.

    Label files are `tables`, all that lie in `folders`, and those beside a recording of their name. Paths are absolute.
    """
    recordings, pairing, given = RecordingIndex(audio), Pairing(), set(tables)
    loose = {file for folder in folders for file in walk(folder)}
    near = {file for folder in recordings.by_folder for file in folder.glob("[!.]*")} - loose
    files = loose | {file for file in near.difference(audio) if recordings.beside(file)}
    for file in sorted(given.union(filter(_is_label_file, files))):
        owners: list[Path] = []
        try:
            owners = recordings.beside(file) or (list(audio) if file in given and len(audio) == 1 else [])
            if file.suffix.lower() in label_files.SUBTITLES and _are_subtitles(owners) and file not in given:
                continue
            table = read_labels(file, progress.warn, partial(in_own_times, file, recordings, progress.warn))
            if None in table and not owners:
                owners = _far_owners(file, recordings, given=file in given)
            _assign(file, table, owners, recordings, pairing, progress, given=file in given)
        except SoundpostError as error:
            expected = file in given or _is_meant_as_labels(file, owners)
            if expected or not isinstance(error, NotTextError):
                progress.error(str(error))
                pairing.spoiled.update(owners)
                pairing.lost.add(file)
            elif file.suffix.lower() != ".txt" or isinstance(error, UnknownHeaderError):  # Otherwise it is notes.
                pairing.passed_over.add(file)
                progress.warn(f"{error}. It was not used")
    if unread := sorted(file for file in files if _may_need_export(file, recordings, pairing)):
        pairing.passed_over.update(unread)
        progress.warn(f"{first_of(unread)}: this format is not read. If it holds labels, export them as CSV or text")
    _unify_spelling(pairing)
    return pairing


def _may_need_export(file: Path, recordings: RecordingIndex, pairing: Pairing) -> bool:
    if file.suffix.lower() not in _NO_TEXT:
        return False
    if owners := recordings.beside(file):
        return any(path not in pairing.labels for path in owners)
    exported = any(file.with_suffix(suffix).exists() for suffix in (".csv", ".txt", ".tsv"))
    return not exported and bool(SAYS_LABELS.search(fold(file.stem)) or not (pairing.labels or file.suffix == ".json"))


def _far_owners(file: Path, recordings: RecordingIndex, *, given: bool) -> list[Path]:
    """The recordings of a label file that lies beside none of its own name."""
    neighbours = recordings.by_folder.get(file.parent, [])
    if len(neighbours) == 1 and GENERIC.fullmatch(fold(file.stem)):
        return neighbours
    return recordings.elsewhere(file, anywhere=given)


def _assign(
    file: Path,
    table: dict[str | None, list[Label]],
    owners: list[Path],
    recordings: RecordingIndex,
    pairing: Pairing,
    progress: Progress,
    *,
    given: bool,
) -> None:
    """If the file was `given` by name, it is enough that some of the recordings that it names are here."""
    targets = {name: owners if name is None else recordings.named(name, file) for name in table}
    if len(table) == 1 and not any(targets.values()) and recordings.beside(file):
        targets = dict.fromkeys(table, owners)  # Both were renamed since it was made.
    for name, labels in table.items():
        for target in targets[name]:
            pairing.labels[target][file] = sorted({*pairing.labels[target].get(file, []), *labels})
    if owners and table == {None: []} and ".birdnet." not in fold(file.name):
        progress.warn(f"{file}: it holds no labels, so all of {owners[0].name} counts as background")
    if not owners and table == {None: []}:
        pairing.passed_over.add(file)
    missing = [name for name in table if table[name] and not targets[name]]
    if missing == [None]:
        raise SoundpostError(
            f"{file}: its labels match no recording. Put it beside its own, under that name, or move it away"
        )
    if missing:
        message = f"{file}: {len(missing)} of the recordings that it names are not here, such as {missing[0]}"
        if not any(targets.values()):
            raise SoundpostError(message)
        if not given:
            raise SoundpostError(f"{message}. To use only the others' labels, give it with --labels")
        progress.warn(message)


def _unify_spelling(pairing: Pairing) -> None:
    """`Dog`, `dog.` and `DOG` are one name, spelled as it most often is.

    So are `Turdus merula, Blackbird` and `Blackbird`, which BirdNET writes to its different kinds of file.
    """
    lists = [labels for files in pairing.labels.values() for labels in files.values()]
    counts = Counter(label.name for labels in lists for label in labels)
    spelling = {name_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    for name in counts:
        if (latin := _WITH_LATIN.match(name)) and name[latin.end() :] in counts:
            spelling[name_key(name)] = spelling[name_key(name[latin.end() :])]
    for labels in lists:
        labels[:] = sorted({label._replace(name=spelling[name_key(label.name)]) for label in labels})


def _is_label_file(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix not in label_files.SUFFIXES or DETECTED in file.suffixes or _NO_LABELS.fullmatch(file.name.lower()):
        return False
    if suffix == ".csv" and file.is_file():
        with suppress(OSError), file.open("rb") as opened:
            return opened.read(len(_AUDIOMOTH_GPS)) != _AUDIOMOTH_GPS
    return True


def _is_meant_as_labels(file: Path, owners: list[Path]) -> bool:
    """By its name. A recorder's own `a.log.csv` is not."""
    same_name = any(stem_of(file.stem) == stem_of(owner.name) for owner in owners)
    only_labels = file.suffix.lower() in (".textgrid", ".svl")
    return same_name or only_labels or bool(SAYS_LABELS.search(fold(file.stem)) and (owners or file.suffix != ".txt"))


def _are_subtitles(owners: list[Path]) -> bool:
    """Beside a video they are its captions, or a drone's position."""
    return all(owner.suffix.lower() in _VIDEO for owner in owners)
