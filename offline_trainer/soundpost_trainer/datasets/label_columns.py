"""Which column of a table of labels means what: by its heading or, with no header, by the shape of the rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TypeAlias

from soundpost.audio.files import SUFFIXES
from soundpost.tables import NO_VALUE
from soundpost_trainer.datasets.label_verdicts import Verdicts, find_verdicts
from soundpost_trainer.datasets.times import is_time

Cells: TypeAlias = list[str]

# The headings of each column, best first, as `_heading` leaves them.
_HEADINGS = {
    "start": "onset begin start from startoffset tstart tmin mint xmin",
    "end": "offset end stop to endoffset tend tstop tmax maxt xmax",
    "duration": "duration delta length",
    "file_offset": "fileoffset",
    "file": "filename beginpath beginfile infile file filepath audiofile audiofilename path recording",
    "folder": "folder",
    "root": "indir",
}
_VAGUE_NAMES = "category name tag text call calltype type description"
_NAMES = {
    "name": "manualid label annotation species commonname class classname soundevent sound event labels speciesname "
    f"scientificname speciescode {_VAGUE_NAMES}",
    "automatic_name": "autoid top1match tags",  # A program's guess, for rows that no person has named.
}
_NEVER_NAMES = re.compile(
    r"(selection|view|channel|tier|id|within|date|indir|site|location|(end|out)(file|path)\w*|\w*(date|clock)\w*"
    r"|(annotat|observ|review|record|label+)[eo]r|user(id)?|author|quality|confidence|certainty)?"
)
_TAKEN = "it has no `label` column, so the names are those under"
_UNITS_S = {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 1e-3, "msec": 1e-3, "milliseconds": 1e-3}
_UNITS_S |= {"min": 60, "mins": 60, "minutes": 60}
_NOT_TIME_UNITS = {"hz", "khz", "sample", "samples", "frame", "frames", "h", "hours", "us"}
_PRESENCE = (
    {"0", "1"},
    {"0.0", "1.0"},
    {"false", "true"},
    {"no", "yes"},
    {"n", "y"},
    {"absent", "present"},
    {"neg", "pos", "unk"},
)
"""What a column for each sound holds, as in OpenSoundscape's tables and DCASE's few-shot ones."""
_NANOSECONDS = re.compile(r"-?\d+\.\d{9}")
"""How Sonic Visualiser writes a time, and no other number."""


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]
    """The index of the `start` column, and of any others of _HEADINGS and _NAMES."""
    units_s: dict[str, float]
    """Of those that hold times."""
    width: int
    is_kaleidoscope: bool = False
    may_run_on: bool = False
    """Whether its times may count from the first of several files, as Raven's do."""
    verdicts: tuple[Verdicts, ...] = ()


def is_header(cells: Cells) -> bool:
    return not any(map(is_time, cells)) and "start" in _timed_places(cells)


def is_label(cells: Cells) -> bool:
    """A start and an end, perhaps after a file's name; or a moment as Sonic Visualiser writes it."""
    first = int(bool(re.search(r"\.[a-zA-Z]\w{1,3}$", cells[0])))
    return (len(cells) > first + 1 and all(map(is_time, cells[first : first + 2]))) or _is_nanoseconds(cells[0])


def by_heading(header: Cells, rows: list[Cells], warn: Callable[[str], None]) -> Columns:
    """Raises ValueError where the columns could mean two things."""
    headings, units_s = zip(*map(_heading, header), strict=True)
    places = _timed_places(header)
    values = [{cell for cell in _column(rows, n) if cell.casefold() not in NO_VALUE} for n in range(len(header))]
    files = [n for n, cells in enumerate(values) if cells and all(map(is_audio, cells)) and headings[n] != "within"]
    if "file" not in places and files:
        places["file"] = files[0]
    if "file" not in places:
        places.pop("file_offset", None)
    places |= _places(_NAMES, [heading if cells else "" for heading, cells in zip(headings, values, strict=True)])
    is_named, is_kaleidoscope = bool({"name", "automatic_name"} & places.keys()), "infile" in headings

    # Of the columns that are left, some may say whether a row's sound is there, and another may hold the names.
    verdicts, spare = [], {}
    for n, cells in enumerate(values):
        if cells and n not in {*places.values(), *files} and not (header[n] and _NEVER_NAMES.fullmatch(headings[n])):
            if found := find_verdicts(n, header[n][:40], headings[n], cells, is_named=is_named, warn=warn):
                verdicts.append(found)
            else:
                spare[header[n][:40]] = n
    worded = [heading for heading, n in spare.items() if any(map(_is_word, values[n]))]
    worded = list(filter(None, worded)) or worded  # One with a heading outranks those with none.
    if (name := places.get("name")) is not None:
        if set(map(str.casefold, values[name])) in _PRESENCE:
            raise ValueError(
                f"{header[name]!r} seems to say whether a sound is there, rather than name it. "
                "If so, head that column `present`. If not, write names in it"
            )
        if worded and headings[name] in _VAGUE_NAMES.split():
            warn(f"{_TAKEN} {header[name]!r}, and not those under {worded[0]!r}")
    elif not (is_named or is_kaleidoscope):
        _check_unnamed({heading: values[n] for heading, n in spare.items()}, worded, warn)
        places |= {"name": spare[worded[0]]} if worded else {}

    units = {key: units_s[places[key]] for key in {"start", "end", "duration", "file_offset"} & places.keys()}
    may_run_on = bool({"beginfile", "beginpath"} & set(headings)) and "file_offset" not in places
    return Columns(places, units, len(header), is_kaleidoscope, may_run_on, tuple(verdicts))


def _check_unnamed(spare: dict[str, set[str]], worded: list[str], warn: Callable[[str], None]) -> None:
    """Of a table in which no heading says where the names are. It may have one column of words."""
    for heading, cells in spare.items():
        marks = set(map(str.casefold, cells))
        if heading and worded in ([], [heading]) and len(marks) > 1 and any(marks <= kind for kind in _PRESENCE):
            raise ValueError(
                f"{heading!r} says whether a sound is there. Keep only the rows where it is, and name it under `label`"
            )
    if len(worded) > 1:
        choice = " or ".join(map(repr, worded[:5]))
        raise ValueError(f"the names could be those under {choice}. Change that heading to `label`")
    if worded:
        warn(f"{_TAKEN} {worded[0]!r}")
    elif numbered := [heading for heading, cells in spare.items() if heading[1:] and all(map(str.isdigit, cells))]:
        warn(f"its events have no names. If the numbers under {numbered[0]!r} are names, head that column `label`")


def by_shape(rows: list[Cells], delimiter: str) -> Columns:
    """Start, end and name, as in Audacity, perhaps after a file's name; or one of Sonic Visualiser's layers."""
    stamped = [n for n in range(3) if all(map(_is_nanoseconds, _column(rows, n)))]
    rounded = 1 not in stamped and any(re.search(r"\.\d{7}", cell) for cell in _column(rows, 1))  # By a spreadsheet.
    if stamped[:1] == [0] and stamped != [0, 1, 2] and not rounded:
        # Regions and notes have a value and a duration, boxes an end and two frequencies, and the rest neither.
        places = {"start": 0} | {{1: "end", 2: "duration"}[n]: n for n in stamped[1:]}
        last = max(places.values())
        name = next(n for n in range(last + 1, 6) if n == 5 or not all(map(is_time, _column(rows, n))))
        return Columns(places | {"name": name}, dict.fromkeys(places, 1), name + 1)
    first = int(not any(map(is_time, _column(rows, 0))))
    thirds, more = (set(_column(rows, first + n)) - {""} for n in (2, 3))
    # Audacity's labels may well be numbers, and its times have six decimals.
    audacity = all(re.fullmatch(r"-?\d+[.,]\d{6}", cell) for cell in _column(rows, first))
    measured = not audacity and (not all(map(str.isdigit, thirds)) or is_numbered(rows))
    if thirds and all(map(is_time, thirds)) and (delimiter not in ", " if more else measured):
        raise ValueError(
            "each row begins with three numbers, so its times are unclear. Add a header, such as: start, value, "
            "duration, label"
        )
    places = {"start": first, "end": first + 1, "name": first + 2} | ({"file": 0} if first else {})
    return Columns(places, {"start": 1, "end": 1}, first + 3)


def is_time_unit(unit: str) -> bool:
    """Whether it is one that `_heading` converts or refuses."""
    return unit.strip("()[] ").casefold() in {*_UNITS_S, *_NOT_TIME_UNITS}


def is_numbered(rows: list[Cells]) -> bool:
    return len(rows) > 1 and all(cells[0] == str(n) for n, cells in enumerate(rows, 1))


def _timed_places(header: Cells) -> dict[str, int]:
    """Empty unless the header gives intervals or moments."""
    headings = [_heading(cell)[0] for cell in header]
    places = _places(_HEADINGS, headings)
    moments = "label" in headings and set(headings) <= {"time", "value", "label", ""}
    if "start" not in places and "duration" in places and "offset" in headings:  # Kaleidoscope
        places["start"] = places.pop("end")
    elif "start" not in places and "time" in headings and "date" not in headings:  # Sonic Visualiser
        return (
            places | {"start": headings.index("time")} if moments or "duration" in places or "end" in headings else {}
        )
    if "end" in places:
        places.pop("duration", None)
    return places if {"end", "duration"} & places.keys() else {}


def _places(known: dict[str, str], headings: list[str]) -> dict[str, int]:
    found = {key: [choice for choice in choices.split() if choice in headings] for key, choices in known.items()}
    return {key: headings.index(choices[0]) for key, choices in found.items() if choices}


@lru_cache(maxsize=1024)  # An archive has thousands of tables with one header.
def _heading(cell: str) -> tuple[str, float]:
    """Both "Begin Time (s)" and "event_begin" give ("begin", 1)."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold()
    text = re.sub(r"\b(?:h+:)?(?:m+|min):(?:s+|sec)(?:\.\w+)?\b|(?<=.)\bin\b(?=.)", "", text)
    words = re.findall(r"[^\W_]+", text)
    if _NOT_TIME_UNITS.intersection(words):
        return "", 1
    if len(words) > 2 and _UNITS_S.get(words[-1], 0) == _UNITS_S.get(words[-2]):  # In the heading and under it.
        words.pop()
    unit_s = _UNITS_S[words.pop()] if len(words) > 1 and words[-1] in _UNITS_S and words != ["t", "min"] else 1
    return re.sub(r"^event(?=.)|^time(?=.)|(?<=.)time$", "", "".join(words)), unit_s


def _column(rows: list[Cells], n: int) -> list[str]:
    return [cells[n] if n < len(cells) else "" for cells in rows]


def _is_nanoseconds(cell: str) -> bool:
    return bool(_NANOSECONDS.fullmatch(cell))


def is_audio(cell: str) -> bool:
    return "." in cell and PurePosixPath(cell).suffix.lower() in SUFFIXES


def _is_word(cell: str) -> bool:
    """Not a number, a date or a flag."""
    return any(map(str.isalpha, cell)) and not (
        is_time(cell) or re.match(r"\d+[-/.]\w+[-/.]\d+", cell) or cell.casefold() in ("true", "false", "inf", "-inf")
    )
