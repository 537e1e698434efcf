"""Tables of text as people and spreadsheets save them: the one reader, and cells that are safe to write."""

import csv
import heapq
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from pathlib import Path
from typing import Final, NamedTuple

from soundpost.errors import SoundpostError

DELIMITERS: Final = "\t;,|"
NO_VALUE: Final = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-"})
"""What people, R and pandas write in an empty cell, in lower case."""
_MOST_TITLE_ROWS = 30
_END = "\n\0"  # Only a quotation mark that is left open takes this into another cell.
_QUOTED_CELL = re.compile(r'(?:^|\t)"[^"]{0,1000}"(?:\t|$)|""', re.MULTILINE)
_TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:ergebnis|summe)?|totaal|totale)(?: ?[:(\d].*)?"
    r"|total (?:time|duration|length|count|général|general)\b.*|.+ total",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].{1,20}[)\]]|m?s|m?secs?|(milli)?seconds|min(s|utes)?|h(ours)?|[hm]+:[ms:.]+|samples|frames|k?hz|db(fs|a)?|mb|%"
    r"|units?:?|text|string",
    re.IGNORECASE,
)
# A spreadsheet that expects another delimiter begins a cell after each of these too, quoted or not.
_CELL_START, _FORMULA = r"(^|[;,\t\r\n])", r'(?=[\s"]*[-=+@])'


class NotTextError(SoundpostError):
    """The file is of another kind altogether."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    unstripped: list[str]
    """With the spaces that a password may need."""


class Table(NamedTuple):
    delimiter: str
    titles: list[Row]
    """What stands above its first row."""
    rows: list[Row]
    """Without empty rows, and without totals at the end."""


def read_text(path: Path, *, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise SoundpostError(f"{path}: {error.strerror}") from error
    if len(data) > most_bytes:
        raise NotTextError(f"{path} is over {most_bytes >> 20} MB, which is too large")
    return decode(data, str(path))


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    from charset_normalizer import from_bytes

    # Judged by one character, the first encoding that fits is taken, however odd the text looks.
    text = from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=["utf_8", "utf_16", "cp1252"], preemptive_behaviour=False
    ).best()
    if text is None or "\0" in str(text):
        raise NotTextError(f"{name}: not text that can be read. Save it as UTF-8 (in Excel, 'CSV UTF-8')")
    return io.StringIO(str(text).replace("\ufeff", ""), newline=None).read()  # Joined files have several marks.


def find_table(
    text: str, name: object, begins: Callable[[list[str], str], object], *, delimiters: str = DELIMITERS
) -> Table | None:
    """From the earliest row for which `begins(cells, delimiter)` holds with any delimiter. Messages call it `name`."""
    openings = [
        zip(islice(_split(text[: 1 << 16], delimiter, quoted=False), _MOST_TITLE_ROWS), repeat(delimiter))
        for delimiter in delimiters
    ]
    readings = heapq.merge(*openings, key=lambda reading: reading[0].line)
    starts = ((row.line, mark) for row, mark in readings if begins([cell.strip('" ') for cell in row.cells], mark))
    first, delimiter = next(starts, (0, ""))
    if not first:
        return None
    *above, body = text.split("\n", first - 1)
    rows = list(_body(body, delimiter, first, name))
    while len(rows) > 1 and (is_total(rows[-1].cells) or _only_word(rows[-1].cells).casefold() == "average"):
        rows.pop()
    return Table(delimiter, list(_split("\n".join(above), delimiter, quoted=False)), rows)


def _split(text: str, delimiter: str, *, quoted: bool, first: int = 1) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    line = first
    for unstripped in reader:
        if any(cells := [cell.strip() for cell in unstripped]) and not cells[0].startswith("```"):  # Markdown's fence.
            yield Row(line, cells, unstripped)
        line = first + reader.line_num


def _body(text: str, delimiter: str, first: int, name: object) -> Iterator[Row]:
    # Audacity and Raven do not quote, so between tabs a lone quotation mark is part of a name.
    quoted = delimiter != "\t" or bool(_QUOTED_CELL.search(text))
    try:
        for row in _split(text + _END, delimiter, quoted=quoted, first=first):
            if row.cells == [_END[1:]]:
                return
            inner = [line for cell in row.cells for line in cell.split("\n")[1:]]
            if row.cells[-1].endswith(_END[1:]) or any(
                line.count(delimiter) >= max(len(row.cells) - 1, 1) for line in inner
            ):
                raise SoundpostError(f"{name}, line {row.line}: a quotation mark left open swallows other rows")
            yield row
    except csv.Error as error:
        raise SoundpostError(f"{name}: an overlong cell, or a quotation mark left open ({error})") from error


def is_units(cells: list[str]) -> bool:
    """Whether it is a row of units, such as `s, s, -`, as some people put under a header."""
    return all(cell.casefold() in NO_VALUE or _UNIT.fullmatch(cell) for cell in cells)


def is_total(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(_only_word(cells)))


def _only_word(cells: list[str]) -> str:
    words = [cell for cell in cells if any(map(str.isalpha, cell)) and not cell[0].isdigit()]
    return words[0] if len(words) == 1 else ""


def as_text(cell: str) -> str:
    """With an apostrophe wherever a spreadsheet would see the start of a formula."""
    return re.sub(_CELL_START + _FORMULA, r"\1'", cell)


def as_typed(cell: str) -> str:
    """Undoes `as_text`."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell)
