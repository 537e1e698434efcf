"""What a .tflite file says of itself, in TensorFlow Lite's metadata format, and lists of class names."""

import io
import zipfile
from pathlib import Path
from typing import Any, Final

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import MAX_LABEL
from soundpost.tables import decode, find_table

MAX_NAMES_BYTES: Final = 4_000_000

# The numbers of the fields in metadata_schema.fbs, for which LiteRT ships no reader.
_SUBGRAPHS, _INPUTS, _CONTENT, _KIND, _PROPERTIES, _RATE = 3, 2, 3, 0, 1, 0
_AUDIO = 4


def packed_rate_hz(model: bytes) -> int | None:
    from ai_edge_litert.schema_py_generated import Model
    from flatbuffers import Table, number_types  # type: ignore[import-untyped]

    root = Model.GetRootAs(model)
    for entry in map(root.Metadata, range(root.MetadataLength())):
        if entry.Name() == b"TFLITE_METADATA":
            table = Table(root.Buffers(entry.Buffer()).DataAsNumpy().tobytes(), 0)
            table.Pos = table.Indirect(0)
            if not (_enter(table, _SUBGRAPHS, first=True) and _enter(table, _INPUTS, first=True)):
                return None
            if _enter(table, _CONTENT) and table.GetSlot(_slot(_KIND), 0, number_types.Uint8Flags) == _AUDIO:
                stated = _enter(table, _PROPERTIES) and table.GetSlot(_slot(_RATE), 0, number_types.Uint32Flags)
                return stated or None
    return None


def _slot(field: int) -> int:
    return 4 + 2 * field


def _enter(table: Any, field: int, *, first: bool = False) -> bool:
    """Moves to the table in that field, or to the first of a list of them. False if there is none."""
    offset = table.Offset(_slot(field))
    if not offset or (first and not table.VectorLen(offset)):
        return False
    table.Pos = table.Indirect(table.Vector(offset) if first else table.Pos + offset)
    return True


def packed_names(model: bytes, name: str) -> tuple[str, ...] | None:
    """A model's own list is the first text file of a zip archive at its end."""
    if not zipfile.is_zipfile(io.BytesIO(model)):
        return None
    with zipfile.ZipFile(io.BytesIO(model)) as archive:
        for member in archive.namelist():
            if member.endswith((".txt", ".csv")):
                with archive.open(member) as file:
                    return _parse(file.read(MAX_NAMES_BYTES + 1), f"{member} in {name}")
    return None


def read_names(path: Path) -> tuple[str, ...]:
    """One name a line, or a CSV file with a `display_name` column, as AudioSet's class maps have."""
    with path.open("rb") as file:
        return _parse(file.read(MAX_NAMES_BYTES + 1), str(path))


def _parse(data: bytes, name: str) -> tuple[str, ...]:
    if len(data) > MAX_NAMES_BYTES:
        raise SoundpostError(f"{name}: over {MAX_NAMES_BYTES} bytes, which is too large for a list of class names")
    text = decode(data, name)
    lines = text.strip().splitlines()
    if table := find_table(text, name, lambda cells, _: _name_column(cells) is not None):
        column = _name_column(table.rows[0].cells) or 0
        lines = ["".join(row.cells[column : column + 1]) for row in table.rows[1:]]
    names = tuple(" ".join(line.split()) for line in lines)
    for number, label in enumerate(names, 1):
        if not 0 < len(label) <= MAX_LABEL:
            raise SoundpostError(f"{name}: name {number} is empty or over {MAX_LABEL} characters")
    return names


def _name_column(cells: list[str]) -> int | None:
    return next((n for n, cell in enumerate(cells) if cell.casefold().replace(" ", "_") == "display_name"), None)
