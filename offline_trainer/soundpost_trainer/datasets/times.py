"""Times in a label file, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

_PLAIN = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[.,'\u2019 ])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
"""1,234 may be about one, or over a thousand."""


def is_time(cell: str) -> bool:
    text = _bare(cell)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text) or _CLOCK.fullmatch(text))


def _bare(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-").removesuffix("s").strip()


class Times:
    """Reads the times of one file. All of them together show which mark is its decimal point."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        self._decimal_marks = set()
        self._whole_numbers = False
        for cell in map(_bare, cells):
            marks = re.findall(r"[.,]", cell)
            self._whole_numbers |= not marks and cell.strip("0").isdigit()
            if marks and marks.count(marks[-1]) == 1 and not _EITHER.fullmatch(cell):
                self._decimal_marks.add(marks[-1])
        if delimiter == ";" and not self._decimal_marks:  # Spreadsheets use semicolons where the comma is decimal.
            self._whole_numbers = False

    def seconds(self, cell: str, unit_s: float = 1) -> float:
        text = _bare(cell)
        if clock := _CLOCK.fullmatch(text):
            return float(clock[1] or 0) * 3600 + float(clock[2]) * 60 + float(clock[3].replace(",", "."))
        if (either := _EITHER.fullmatch(text)) and either[1] not in self._decimal_marks:
            other_mark_is_decimal = bool(self._decimal_marks)
            if other_mark_is_decimal or (either[1] == "," and self._whole_numbers):
                raise ValueError(
                    f"{cell!r} could be {text.replace(',', '.')} or {text.replace(either[1], '')}. "
                    "Write times with one kind of decimal mark and no thousands separator"
                )
        if not _PLAIN.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
            text = text.replace(grouped["group"], "")
        if not _PLAIN.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise ValueError(f"{cell[:40]!r} is not a time in seconds" if cell else "a start or end time is missing")
        return value * unit_s
