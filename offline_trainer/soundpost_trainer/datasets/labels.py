"""Label files: Audacity's, Raven's selection tables, and CSV or TSV with onset and offset columns."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.times import Times, is_time

MAX_BYTES = 256 << 20
_MAX_TITLE_ROWS = 30
_DELIMITERS = "\t;,| "
# The headings of each column, best first, as `_heading` leaves them.
_HEADINGS = {
    "start": ("onset", "begin", "start", "from", "tmin", "mint"),
    "end": ("offset", "end", "stop", "to", "tmax", "maxt"),
    "duration": ("duration", "delta", "length"),
    "file_offset": ("fileoffset",),
    "file": (
        "filename",
        "beginpath",
        "beginfile",
        "file",
        "filepath",
        "audiofile",
        "audiofilename",
        "path",
        "recording",
    ),
    "name": (
        *("label", "annotation", "species", "commonname", "class", "classname", "soundevent", "sound", "event"),
        *("labels", "category", "name", "tag", "tags", "calltype", "type", "description"),
    ),
}
_UNITS_S = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "milliseconds": 1e-3}
_UNITS_S |= {"min": 60, "mins": 60, "minutes": 60}
_NOT_TIME_UNITS = {"hz", "khz", "sample", "samples", "frame", "frames", "h", "hours", "us"}
_QUOTED_CELL = re.compile(r'(?:^|\t)"[^"]{0,1000}"(?:\t|$)|""', re.MULTILINE)
_MISSING = {"", "na", "n/a", "nan", "null", "-"}

_Row = tuple[int, list[str]]


class Label(NamedTuple):
    start: float
    end: float
    name: str
    """Empty if the interval has none."""

    @property
    def is_background(self) -> bool:
        return self.name.casefold().rstrip(".") == "background"


class NotLabelsError(SoundpostError):
    """The file is some other kind of text, rather than labels with a mistake in them."""


@dataclass(frozen=True)
class _Columns:
    places: dict[str, int]
    units_s: dict[str, float]
    width: int | None = None
    """How many the header names, if there is one."""


class _Layout(NamedTuple):
    delimiter: str
    columns: _Columns
    line: int
    """Of the header, or else of the first sound label."""
    doubtful: _Row | None = None
    """A row above that label which is no title: a header that we do not know, or a label with a mistake."""


def read_labels(path: Path) -> dict[str | None, list[Label]]:
    """The sorted labels of each recording that the file names, or under None if it has no such column."""
    text = _read_text(path)
    if not text.strip(_DELIMITERS + '\n"'):
        return {None: []}
    try:
        delimiter, columns, first_line, doubtful = _layout(text, path)
        first_line = doubtful[0] if doubtful else first_line
        # Audacity and Raven do not quote, so there a lone quotation mark is part of a name.
        quoted = delimiter != "\t" or bool(_QUOTED_CELL.search(text))
        rows = [row for row in _rows(text, delimiter, quoted=quoted) if row[0] >= first_line]
    except csv.Error as error:
        raise SoundpostError(f"{path}: broken quoting or an overlong cell ({error})") from error
    timed = [columns.places[key] for key in columns.units_s]
    times = Times((cells[place] for _, cells in rows for place in timed if place < len(cells)), delimiter)
    found: dict[str | None, set[Label]] = {} if "file" in columns.places else {None: set()}
    for line, cells in rows:
        if columns.width and (again := _header(cells)) and again.places == columns.places:
            continue  # The header, which comes again in tables that were joined end to end.
        try:
            file, label = _parse(cells, columns, times, delimiter)
        except ValueError as error:
            raise SoundpostError(f"{path}, line {line}: {error}") from error
        # A set, because Raven lists a selection once for each view and channel.
        found.setdefault(file, set()).update([label] if label else [])
    return {file: sorted(labels) for file, labels in found.items()} or {None: []}


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise NotLabelsError(f"{path}: a label file may hold at most {MAX_BYTES >> 20} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SoundpostError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise NotLabelsError(f"{path}: not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8')") from error
    if "\0" in text:
        raise NotLabelsError(f"{path}: not UTF-8 text, as it holds NUL bytes. Save it as UTF-8")
    return unicodedata.normalize("NFC", text)


def _rows(text: str, delimiter: str, *, quoted: bool) -> Iterator[_Row]:
    """Without empty rows, comments and Audacity's frequency rows."""
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
    )
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        inner_lines = [line for cell in cells if "\n" in cell for line in cell.split("\n")[1:]]
        if any(sum(map(is_time, line.split(delimiter))) > 1 for line in inner_lines):
            raise csv.Error(f"a quotation mark left open before line {reader.line_num} swallows other rows")
        if any(cells) and cells[0] != "\\" and not _is_comment(cells):
            yield reader.line_num, cells


def _is_comment(cells: list[str]) -> bool:
    """Not a header whose first heading is #, nor a row that starts with a spreadsheet's #REF!."""
    return cells[0].startswith("#") and not _header(cells) and not any(map(is_time, cells[1:2]))


def _layout(text: str, path: Path) -> _Layout:
    """From the earliest row that any delimiter makes sense of."""
    layouts = [layout for delimiter in _DELIMITERS if (layout := _try_delimiter(text[: 1 << 16], delimiter))]
    if not layouts:
        raise NotLabelsError(
            f"{path}: no labels found. It needs rows of start, end and name, or a header with onset and offset columns"
        )
    layout = min(layouts, key=lambda layout: layout.line)
    if layout.doubtful and not any(map(is_time, layout.doubtful[1][:2])):
        header = ", ".join(layout.doubtful[1])[:100]
        raise NotLabelsError(f"{path}: its header, {header!r}, has no onset and offset columns in seconds")
    return layout


def _try_delimiter(text: str, delimiter: str) -> _Layout | None:
    doubtful = None
    for line, raw in islice(_rows(text, delimiter, quoted=False), _MAX_TITLE_ROWS):
        cells = [cell.strip('"') for cell in raw]
        sentence = delimiter == " " and len(cells) > 4
        if not sentence and (columns := _header(cells)):
            return _Layout(delimiter, columns, line)
        if columns := _headless(cells):
            return _Layout(delimiter, columns, line, doubtful)
        if is_time(cells[0]) or (delimiter != " " and sum(map(bool, cells)) > 1):
            doubtful = doubtful or (line, cells)
    return None


def _heading(cell: str) -> tuple[str, float]:
    """Both "Begin Time (s)" and "event_begin" give ("begin", 1)."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold())
    if _NOT_TIME_UNITS.intersection(words):
        return "", 1
    unit_s = _UNITS_S[words.pop()] if len(words) > 1 and words[-1] in _UNITS_S and words != ["t", "min"] else 1
    heading = "".join(words)
    return re.sub(r"^event(?=.)|^time(?=.)|time$", "", heading), unit_s


def _header(cells: list[str]) -> _Columns | None:
    if any(map(is_time, cells)):
        return None
    headings = [_heading(cell) for cell in cells]
    known = [heading for heading, _ in headings]
    places = {}
    for key, choices in _HEADINGS.items():
        if heading := next((choice for choice in choices if choice in known), None):
            places[key] = known.index(heading)
    if "start" not in places or not {"end", "duration"} & places.keys():
        return None
    if "end" in places:
        places.pop("duration", None)
    if "file" not in places:
        places.pop("file_offset", None)
    timed = {"start", "end", "duration", "file_offset"} & places.keys()
    return _Columns(places, {key: headings[places[key]][1] for key in timed}, len(cells))


def _headless(cells: list[str]) -> _Columns | None:
    """Start, end and name, perhaps after a file's name."""
    for first in (0, 1):
        named = not first or re.search(r"\.[a-zA-Z]\w{2,3}$", cells[0])
        if named and len(cells) >= first + 2 and is_time(cells[first]) and is_time(cells[first + 1]):
            places = {"start": first, "end": first + 1, "name": first + 2} | ({"file": 0} if first else {})
            return _Columns(places, {"start": 1, "end": 1})
    return None


def _parse(cells: list[str], columns: _Columns, times: Times, delimiter: str) -> tuple[str | None, Label | None]:
    cell = {key: cells[place] if place < len(cells) else "" for key, place in columns.places.items()}
    surplus = [extra for extra in cells[columns.width or columns.places["name"] + 1 :] if extra]
    if surplus and delimiter == "," and (columns.width or cell["name"].isdigit()):
        raise ValueError("more cells than columns. Put quotes around names and numbers that hold a comma")
    if surplus and delimiter == " ":
        cell["name"] = " ".join([cell.get("name", ""), *surplus])
    file = cell.get("file")
    if file == "":
        raise ValueError("it names no recording")
    if file and all(cell[key].casefold() in _MISSING for key in cell.keys() - {"file"}):
        return file, None  # A recording with no event in it.
    seconds = {key: times.seconds(cell[key], unit_s) for key, unit_s in columns.units_s.items()}
    start = seconds["start"]
    end = seconds["end"] if "end" in seconds else start + seconds["duration"]
    if end < start:
        raise ValueError(f"it ends at {end:g} s, before it starts at {start:g} s")
    if "file_offset" in seconds:  # Raven's own times run on through a sequence of files.
        start, end = seconds["file_offset"], seconds["file_offset"] + end - start
    if start < 0 and end <= 0:
        raise ValueError(f"it lies before the start of the recording, at {start:g} s")
    return file, Label(round(max(start, 0), 6), round(end, 6), " ".join(cell.get("name", "").split()))
