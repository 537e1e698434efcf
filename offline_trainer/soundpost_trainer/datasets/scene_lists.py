"""Which recording is of which scene: one folder a scene, or a list such as TUT's meta.txt and TAU's meta.csv."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Final, NamedTuple

from soundpost.audio.files import find_audio, walk
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Source
from soundpost.batch.wording import first_of
from soundpost.errors import SoundpostError
from soundpost.tables import DELIMITERS, NO_VALUE, find_table, read_text
from soundpost_trainer.datasets.label_columns import is_audio
from soundpost_trainer.datasets.labels import name_key

MAX_BYTES: Final = 64 << 20
_FILE_HEADINGS = ("file", "filename", "filenameaudio", "filepath", "path")
_SCENE_HEADINGS = ("scene", "scenelabel", "label")
_exists = os.path.exists  # Path.exists raises for a name that is too long.


class Entry(NamedTuple):
    source: Source
    scene: str
    place: str = ""
    """Recordings that share one are not independent: TUT's original recording, or TAU's location."""


def scene_name(text: str) -> str:
    """The same name whether a Mac's file system or a spreadsheet wrote it."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def find_scenes(path: Path, progress: Progress) -> list[Entry]:
    """From a list, a folder that holds `meta` lists, or a folder of scene folders."""
    if not path.is_dir():
        entries = _downloaded(path, read_list(path), progress)
    elif metas := _metas(path):
        entries = [entry for meta in metas for entry in _downloaded(meta, read_list(meta, within=path), progress)]
    else:
        entries = list(by_folder(path, progress))
    spellings: dict[str, str] = {}
    found: dict[Path, Entry] = {}
    for entry in entries:
        entry = entry._replace(scene=spellings.setdefault(name_key(entry.scene), entry.scene))
        if (first := found.setdefault(entry.source.path, entry)).scene != entry.scene:
            raise SoundpostError(f"{path}: {entry.source.name} is listed as both {first.scene!r} and {entry.scene!r}")
    return sorted(found.values(), key=lambda entry: (entry.scene, entry.source.path))


def by_folder(folder: Path, progress: Progress) -> Iterator[Entry]:
    """Each audio file under the name of the subfolder that it lies in."""
    loose = []
    for file in find_audio([folder]):
        first, *rest = file.relative_to(folder).parts
        if rest:
            yield Entry(Source.of(file), scene_name(first))
        else:
            loose.append(file)
    if loose:
        progress.warn(f"{first_of(loose)}: in no subfolder, so left out")


def read_list(path: Path, *, within: Path | None = None) -> list[Entry]:
    """Its rows in order. A data set's archives may each be unpacked to a folder of their own `within` one."""
    base = path.absolute().parent
    # The data sets' folds name their files from the folder above.
    bases = [base, base.parent] if base.name == "evaluation_setup" else [base]

    @cache
    def by_name() -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in walk(within) if within else ():
            files[file.name].append(file.absolute())
        return files

    def locate(name: str) -> Path:
        relative = Path(name.replace("\\", "/"))
        near = [folder / form for folder in bases for form in (name, relative)]
        if found := next((file for file in near if _exists(file)), None):
            return found
        far = [
            file for file in by_name().get(relative.name, ()) if file.parts[-len(relative.parts) :] == relative.parts
        ]
        return far[0] if len(far) == 1 else near[0]

    entries = [Entry(Source(file, locate(file)), *rest) for file, *rest in _parse(path)]
    if not entries:
        raise SoundpostError(f"{path} lists no recordings")
    return entries


def _metas(folder: Path) -> list[Path]:
    patterns = (f"{'*/' * depth}meta.{suffix}" for depth in range(3) for suffix in ("txt", "csv", "tsv"))
    return sorted(meta for pattern in patterns for meta in folder.glob(pattern))


def _downloaded(meta: Path, entries: list[Entry], progress: Progress) -> list[Entry]:
    """The audio comes in many archives, and a user may have fetched only some."""
    present = [entry for entry in entries if _exists(entry.source.path)]
    if missing := len(entries) - len(present):
        first = next(entry.source.name for entry in entries if not _exists(entry.source.path))
        if not present:
            raise SoundpostError(
                f"{meta}: none of its recordings is there, such as {first}. Unpack the audio beside it, "
                "or give the folder that holds both"
            )
        progress.warn(f"{meta}: {missing:,} of its {len(entries):,} files are missing: {first}, ...")
    return present


def _parse(path: Path) -> Iterator[tuple[str, str, str]]:
    table = find_table(read_text(path, most_bytes=MAX_BYTES), path, _begins, delimiters=f"{DELIMITERS} ")
    if table is None:
        raise SoundpostError(f"{path}: no scenes found. It needs the columns `file` and `scene`")
    first = table.rows[0]
    header = _headings(first.cells) if _is_header(first.cells) else []
    if not header and re.fullmatch(r"\d+[.,]\d+", first.cells[1]):
        raise SoundpostError(f"{path}, line {first.line}: {first.cells[1]} looks like an event's time, not a scene")
    columns = [_column(header, names) for names in (_FILE_HEADINGS, _SCENE_HEADINGS, ("identifier",))]
    for line, cells, _ in table.rows:
        file, scene, place = (
            cells[column] if column is not None and column < len(cells) else ""
            for column in (columns if header else range(3))
        )
        if _headings(cells) == header or (cells[0].startswith("#") and not is_audio(file)):
            continue
        if header and any(cells[len(header) :]):
            raise SoundpostError(
                f"{path}, line {line}: more cells than columns. Quote names that hold {table.delimiter!r}"
            )
        if not file:
            raise SoundpostError(f"{path}, line {line}: it names no file")
        if scene.casefold() in NO_VALUE:
            raise SoundpostError(f"{path}, line {line}: {file[:100]!r} has no scene")
        yield file, scene_name(scene), place


def _begins(cells: list[str], delimiter: str) -> bool:
    """A header, or a recording with its scene."""
    return _is_header(cells) or (delimiter != " " and is_audio(cells[0]) and any(cells[1:2]))


def _is_header(cells: list[str]) -> bool:
    return None not in (_column(_headings(cells), _FILE_HEADINGS), _column(_headings(cells), _SCENE_HEADINGS))


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]


def _column(header: list[str], names: tuple[str, ...]) -> int | None:
    return next((header.index(name) for name in names if name in header), None)
