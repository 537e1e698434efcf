"""A CSV of sensors. Only `name` is needed; an empty cell leaves the command's own option in force."""

import difflib
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import read_password
from soundpost.protocol.topics import check_name
from soundpost.tables import find_table, is_units, read_text
from soundpost_trainer.provisioning import profiles
from soundpost_trainer.provisioning.identity import SensorOptions

_MAX_BYTES: Final = 1 << 20
_PATHS: Final = ("model", "tagger", "tagger_labels", "boot", "password_file", "cert_file", "key_file", "camera_ca_file")
_PASSWORDS: Final = ("password", "camera_password")
_FIELDS: Final = ("name", "microphone", "camera", "preset", "username", *_PASSWORDS, *_PATHS)
_SYNONYMS: Final = {
    **dict.fromkeys(("id", "sensor", "sensor_name"), "name"),
    **dict.fromkeys(("camera_url", "camera.url"), "camera"),
    "mic": "microphone",
    "user": "username",
}


def read(path: Path, defaults: SensorOptions, warn: Callable[[str], None]) -> list[SensorOptions]:
    """Relative paths count from the file's folder."""
    table = find_table(read_text(path, most_bytes=_MAX_BYTES), path, lambda cells, _: "name" in map(_heading, cells))
    if table is None:
        raise SoundpostError(f"{path} needs a heading row with a `name` column, such as: name,microphone,preset")
    delimiter, (heading, *rows) = table.delimiter, table.rows
    columns = _columns(path, heading.cells, warn)
    if rows and is_units(rows[0].cells) and not re.fullmatch(r"\w+", _name_in(columns, rows[0].cells)):
        del rows[0]
    listed: list[SensorOptions] = []
    lines: dict[tuple[str, Any], int] = {}
    for line, _, cells in rows:
        if cells[0].startswith("#") and not _has_name(columns, cells):
            warn(f"{path}, line {line} starts with #, so it is left out")
            continue
        try:
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise SoundpostError(f"it has more cells than the heading; put quotes around one with a {delimiter!r}")
            values = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell.strip()}
            asked = _options(values, defaults, path.parent)
            for kind, value in (("name", asked.name.lower()), ("boot folder", asked.boot and asked.boot.resolve())):
                if value and lines.setdefault((kind, value), line) != line:
                    raise SoundpostError(f"line {lines[kind, value]} has the same {kind}")
        except SoundpostError as error:
            raise SoundpostError(f"{path}, line {line}: {error}") from None
        listed.append(asked)
    if not listed:
        raise SoundpostError(f"{path} lists no sensors")
    return listed


def _name_in(columns: list[str | None], cells: list[str]) -> str:
    return dict(zip(columns, cells, strict=False)).get("name", "")


def _has_name(columns: list[str | None], cells: list[str]) -> bool:
    """Whether a row that starts with # is a sensor's. `#3 pump` as a name is then refused, with the reason."""
    if columns[0] != "name":
        return bool(_name_in(columns, cells))
    return bool(re.match(r"#\d", cells[0]))


def _heading(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().lower())
    return _SYNONYMS.get(name, name)


def _columns(path: Path, heading: list[str], warn: Callable[[str], None]) -> list[str | None]:
    """Notes may have columns of their own. A misspelt `preset` must not pass for one."""
    known, columns = [*_FIELDS, *profiles.all_keys()], list[str | None]()
    for cell, name in zip(heading, map(_heading, heading), strict=True):
        if name in columns:
            raise SoundpostError(f"{path} has two columns for `{name}`")
        if name and name not in known:
            near = [key for key in known if key.endswith(f".{name}")] or difflib.get_close_matches(name, known, 1, 0.75)
            if near:
                raise SoundpostError(f"{path}: there is no column {cell[:80]!r}; did you mean `{near[0]}`?")
            warn(f"{path}: the column {cell[:80]!r} is ignored")
        columns.append(name if name in known else None)
    return columns


def _options(cells: dict[str, str], defaults: SensorOptions, folder: Path) -> SensorOptions:
    if "name" not in cells:
        raise SoundpostError("it has no name")
    fields: dict[str, Any] = {"settings": dict(defaults.settings)}
    for column, cell in cells.items():
        value = cell if column in _PASSWORDS else cell.strip()
        if (column, value.lower()) == ("tagger", "yamnet"):
            fields[column] = Path("yamnet")
        elif column in _FIELDS:
            fields[column] = folder / value if column in _PATHS else value
        else:
            fields["settings"] |= profiles.setting(column, value)
    if "password_file" in fields:
        fields["password"] = read_password(fields.pop("password_file"))
    if "camera" in fields:
        fields.setdefault("microphone", None)
    asked = replace(defaults, **fields)
    check_name(asked.name)
    if asked.microphone:
        profiles.profile("microphone", asked.microphone)
    profiles.presets(asked.preset or "")
    return asked
