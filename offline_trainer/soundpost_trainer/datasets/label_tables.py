"""Labels in rows: Audacity's, Raven's, BirdNET's, Kaleidoscope's, Sonic Visualiser's, and a spreadsheet's."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from soundpost.errors import SoundpostError
from soundpost.tables import DELIMITERS, NO_VALUE, NotTextError, Row, Table, as_typed, find_table, is_total, is_units
from soundpost.tagger.classes import most_telling
from soundpost_trainer.datasets.label_columns import (
    Cells,
    Columns,
    by_heading,
    by_shape,
    is_audio,
    is_header,
    is_label,
    is_numbered,
    is_time_unit,
)
from soundpost_trainer.datasets.times import Times, is_time


class NotLabelsError(NotTextError):
    """The file is some other kind of text, rather than labels with a mistake in them."""


class UnknownHeaderError(NotLabelsError):
    """Its rows look like labels."""


class Interval(NamedTuple):
    """A label as its file gives it."""

    where: str
    """In that file, for a message."""
    file: str | None
    times: tuple[float, float] | None
    """None says only that the recording was listened to."""
    name: str
    may_run_on: bool = False
    """Whether its times may count from the start of an earlier file."""


def read_table(text: str, path: Path, warn: Callable[[str], None]) -> Iterator[Interval]:
    if not text.strip(DELIMITERS + ' \n"'):
        return
    table = find_table(text, path, _begins, delimiters=f"{DELIMITERS} ")
    if table is None:
        lines = (re.split(f"[{DELIMITERS}]", line.replace('"', "")) for line in text[:4096].splitlines())
        alike = any(any(map(is_audio, cells)) and sum(map(is_time, cells)) > 1 for cells in lines)
        raise (UnknownHeaderError if alike else NotLabelsError)(
            f"{path}: no labels found. It needs rows of start, end and name, or a header with onset and offset columns"
        )
    header = table.rows[0].cells if is_header(table.rows[0].cells) else []
    rows = [row for row in (table.rows if header else _with_titles(table, path)) if _is_content(row.cells, header)]
    if header and rows and _gives_units(rows[0].cells):
        header = _with_units(header, rows.pop(0), path)
    cells = [row.cells for row in rows]
    if header and is_numbered(cells) and all(len(row) > len(header) and is_time(row[2]) for row in cells):
        header = ["", *header]  # R gives its row numbers no heading.
    try:
        if header:
            columns = by_heading(header, cells, lambda message: warn(f"{path}: {message}"))
        else:
            columns = by_shape(cells, table.delimiter)
    except ValueError as error:
        raise SoundpostError(f"{path}: {error}") from error
    if columns.is_kaleidoscope and rows and "automatic_name" not in columns.places:
        # It lists every file, and only a name says that someone has listened to one.
        rows = [row for row in rows if _cells(row, columns).get("name")]
        if not rows:
            raise NotLabelsError(f"{path}: Kaleidoscope's list has no `MANUAL ID`, so it holds no labels")
    timed = [columns.places[key] for key in columns.units_s]
    times = Times((row[place] for row in cells for place in timed if place < len(row)), table.delimiter)
    absent: Counter[str] = Counter()
    for row in rows:
        try:
            interval = _interval(row, columns, times, table.delimiter, headed=bool(header))
            denial = interval.times and next((one for one in columns.verdicts if not one.says_there(row.cells)), None)
        except ValueError as error:
            raise SoundpostError(f"{path}, line {row.line}: {error}") from error
        if denial:
            absent[denial.heading] += 1
        yield interval._replace(times=None if denial else interval.times, may_run_on=columns.may_run_on)
    for heading, count in absent.items():
        warn(f"{path}: {count:,} of its rows are left out, as {heading!r} says that their sound is not there")


def _gives_units(cells: Cells) -> bool:
    return is_units(cells) or (sum(map(is_time_unit, cells)) > 1)


def _with_units(header: Cells, units: Row, path: Path) -> Cells:
    """A row of units under the header says what `start (ms)` would."""
    joined = [
        f"{heading} ({unit})" if is_time_unit(unit) else heading
        for heading, unit in zip_longest(header, units.cells[: len(header)], fillvalue="")
    ]
    if not is_header(joined):
        raise SoundpostError(f"{path}, line {units.line}: times must be in s, ms or min")
    return joined


def _begins(cells: Cells, delimiter: str) -> bool:
    sentence = delimiter == " " and len(cells) > 4
    return is_label(cells) or (not sentence and is_header(cells))


def _with_titles(table: Table, path: Path) -> list[Row]:
    """Above rows with no header, what is no mere title is a header that we do not know, or a label with a mistake."""
    for n, (_, cells, _) in enumerate(table.titles):
        if any(map(is_time, cells[:2])) and (is_time(cells[0]) or table.delimiter != " "):
            return table.titles[n:] + table.rows
        if table.delimiter != " " and sum(map(bool, cells)) > 1 and _is_content(cells, []):
            header = ", ".join(cells)[:100]
            raise UnknownHeaderError(f"{path}: its header, {header!r}, has no onset and offset columns in seconds")
    return table.rows


def _is_content(cells: Cells, header: Cells) -> bool:
    """Not a frequency row of Audacity's, a comment, a total, or the header, which comes again in joined tables."""
    comment = cells[0].startswith("#") and not any(map(is_time, cells[1:2]))  # A spreadsheet's #REF! is none.
    again = bool(header) and all(a.casefold() == b.casefold() for a, b in zip(cells, header, strict=False))
    return not (cells[0] == "\\" or comment or again or is_total(cells))


def _cells(row: Row, columns: Columns) -> dict[str, str]:
    return {key: row.cells[place] if place < len(row.cells) else "" for key, place in columns.places.items()}


def _interval(row: Row, columns: Columns, times: Times, delimiter: str, *, headed: bool) -> Interval:
    cell = _cells(row, columns)
    name, surplus = cell.get("name", ""), [extra for extra in row.cells[columns.width :] if extra]
    if surplus and delimiter == "," and (headed or is_time(name)):
        raise ValueError(
            "more cells than columns. Put quotes around names and numbers that hold a comma"
            + ("" if headed else ", or add a header that names the columns")
        )
    if surplus and headed and "name" not in cell and delimiter != " " and not is_time(surplus[0]):
        raise ValueError(f"{surplus[0][:40]!r} stands under no heading. Head its column `label`")
    if delimiter == " ":
        name = " ".join([name, *surplus])
    if name.casefold() in NO_VALUE:
        noted = next((other for other in row.cells if other.casefold() == "background"), "")
        name = noted or most_telling(cell.get("automatic_name", "").split("; ")) or ""
    file = as_typed(cell["file"]) if "file" in cell else None
    if file == "":
        raise ValueError("it names no recording")
    if file:
        file = "/".join(filter(None, [cell.get("root"), cell.get("folder"), file]))
    where = f"line {row.line}"
    if file and not name and all(cell[key].casefold() in NO_VALUE for key in columns.units_s):
        return Interval(where, file, None, "")
    if columns.is_kaleidoscope and name.casefold() == "noise":  # Its word for a file with no call in it.
        return Interval(where, file, None, "")
    seconds = {key: times.seconds(cell[key], unit_s) for key, unit_s in columns.units_s.items()}
    start = seconds["start"]
    length = seconds["end"] - start if "end" in seconds else seconds.get("duration", 0)
    if length >= 0:
        start = seconds.get("file_offset", start)  # Raven's own times run on through a sequence of files.
    return Interval(where, file, (start, start + length), re.sub(r";[01]\.\d+$", "", as_typed(name)))  # BirdNET's score
