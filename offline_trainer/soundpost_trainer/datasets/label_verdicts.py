"""Columns that say whether a row's sound is really there, such as `presence` = 0 or `correct` = no."""

import re
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from soundpost.tables import NO_VALUE

# Headings, as label_columns leaves them: in lower case, with their words joined.
_ASKS_IF_THERE: Final = re.compile(
    r"(is|was|species|sound|call|target|manual|human)?"
    r"(presen(t|ce)(absence)?|occurrence|detected|heard|correct|right|true(positive)?|tp|positive|valid(ated|ation)?"
    r"|verifi(ed|cation)|confirm(ed|ation)?|accept(ed)?|approved?|keep|include[d]?|use|ok)(yn|yesno|01|10|id|label)?"
)
_ASKS_IF_ABSENT: Final = re.compile(
    r"(is)?(absen(t|ce)|incorrect|wrong|false(positive|alarm)?|fp|negative|invalid|reject(ed)?|exclude[d]?|ignore[d]?"
    r"|deleted?|discard(ed)?|removed?|skip)(yn|yesno|01|10)?"
)
_ANSWERS: Final = {
    **dict.fromkeys(("1", "yes", "y", "true", "t", "x", "+", "ok", "ja", "wahr", "oui", "vrai", "sí", "✓", "✔"), True),
    **dict.fromkeys(("0", "no", "n", "false", "f", "nein", "falsch", "non", "faux", "✗", "✘"), False),
}
_VERDICTS: Final = {
    **dict.fromkeys(("present", "presence", "correct", "confirmed", "accepted", "valid", "verified"), True),
    **dict.fromkeys(("pos", "positive", "truepositive", "tp"), True),
    **dict.fromkeys(("absent", "absence", "notpresent", "incorrect", "wrong", "rejected", "invalid"), False),
    **dict.fromkeys(("neg", "negative", "falsepositive", "fp", "falsealarm"), False),
}
"""These mean the same under any heading."""
_UNCLEAR: Final = ("?", "-1", "maybe", "unk", "unknown", "unsure", "uncertain", "unverified", "unchecked", "pending")


class Verdicts(NamedTuple):
    """One such column."""

    place: int
    heading: str
    meanings: dict[str, bool]
    """Whether the sound is there, for each cell's text that says so."""

    def says_there(self, cells: Sequence[str]) -> bool:
        cell = cells[self.place] if self.place < len(cells) else ""
        if (there := self.meanings.get(_plain(cell))) is None:
            raise ValueError(
                f"{cell[:40]!r} under {self.heading!r} does not say whether the sound is there. "
                "Write yes or no, or delete the row or that column"
            )
        return there


def find_verdicts(
    place: int, written: str, heading: str, cells: set[str], *, is_named: bool, warn: Callable[[str], None]
) -> Verdicts | None:
    """`written` is the column's heading as typed, and `cells` its values. `is_named`: another column has the names."""
    marks = set(map(_plain, cells)) - {""}
    answered = any(mark in _ANSWERS or mark in _VERDICTS or mark in _UNCLEAR for mark in marks)
    if answered and _ASKS_IF_THERE.fullmatch(heading):
        counts = {mark: True for mark in marks if mark.isdigit()}  # Such as 2, for two animals.
        meanings = counts | _ANSWERS | _VERDICTS
    elif answered and _ASKS_IF_ABSENT.fullmatch(heading):
        meanings = {mark: not answer for mark, answer in _ANSWERS.items()} | _VERDICTS
    elif is_named and False in map(_VERDICTS.get, marks):
        notes = marks - {*_VERDICTS, *_UNCLEAR}
        meanings = dict.fromkeys([*notes, ""] if notes else (), True) | _VERDICTS
    else:
        if is_named and marks <= {*_ANSWERS} and False in map(_ANSWERS.get, marks):
            warn(f"every row counts. If {written!r} says whether the sound is there, head that column `present`")
        return None
    if not any(meanings.get(mark) for mark in marks):  # Only the wrong rows were marked.
        meanings[""] = True
    return Verdicts(place, written, meanings)


def _plain(cell: str) -> str:
    """Both "False-positive" and "false positive" give "falsepositive". "-1.0" gives "-1", which is no answer."""
    return "" if cell.casefold() in NO_VALUE else re.sub(r"[.,]0+$|[\s_]|-(?!\d)", "", cell.casefold())
