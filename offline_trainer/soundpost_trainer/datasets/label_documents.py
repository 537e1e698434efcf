"""Label files that are no tables."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from soundpost.errors import SoundpostError
from soundpost_trainer.datasets.label_tables import Interval

# Praat reads only quoted texts and free-standing numbers, so its long and short forms are one.
_PRAAT_VALUE = re.compile(r'"(?:[^"]|"")*+"|!.*|(?<![^\s=])-?\.?\d[\d.eE+-]*+(?!\S)')
_PRAAT_PAUSES = frozenset({"", "_", "sil", "<sil>", "<p:>"})
_CUE_TIME = r"(?:(\d+):)?(\d\d):(\d\d[.,]\d+)"
_CUE = re.compile(rf"^{_CUE_TIME} *--> *{_CUE_TIME}.*((?:\n.+)*)", re.MULTILINE)


def read_textgrid(text: str, path: Path) -> Iterator[Interval]:
    """From every tier of a Praat TextGrid. An interval with no text is the space between two labels."""
    values = (match[0] for match in _PRAAT_VALUE.finditer(text) if match[0][0] != "!")

    def word() -> str:
        if not (value := next(values, "")).startswith('"'):
            raise ValueError(value)
        return value[1:-1].replace('""', '"').strip()

    def number() -> float:
        return float(next(values, ""))

    def tier() -> tuple[bool, str]:
        """Whether it holds points, and its name."""
        return (word() == "TextTier", word(), number(), number())[:2]

    def places() -> Iterator[tuple[bool, str]]:
        """Before each interval or point: which of the two it is, and where."""
        chronological = "chronological" in word()
        if not chronological and word() != "TextGrid":
            raise SoundpostError(f"{path}: a Praat file, but no TextGrid")
        number(), number()
        tiers = (tier() for _ in range(0 if "<absent>" in text[:200] else int(number())))
        if chronological:
            known = dict(enumerate(tiers, 1))
            for n, value in enumerate(values, 1):
                yield known[int(value)][0], f"entry {n}"
        for points, name in tiers:
            for n in range(int(number())):
                yield points, f"{'point' if points else 'interval'} {n + 1} of the tier {name[:40]!r}"

    where = "its header"
    try:
        for points, where in places():
            start = number()
            end, name = start if points else number(), word()
            if points or name not in _PRAAT_PAUSES:
                yield Interval(where, None, (start, end), name)
        if next(values, None):
            raise ValueError("more than it counts")
    except (KeyError, ValueError, OverflowError) as error:
        raise SoundpostError(f"{path}: the TextGrid is damaged or cut short at {where}") from error


def read_layer(text: str, path: Path) -> Iterator[Interval]:
    """The instants, regions or boxes of a Sonic Visualiser layer, which counts in samples."""
    try:
        root = ElementTree.fromstring(text)
        rates = {model.get("dataset"): float(model.attrib["sampleRate"]) for model in root.iter("model")}
        for dataset in root.iter("dataset"):
            rate = rates[dataset.get("id")]
            for n, point in enumerate(dataset.iter("point"), 1):
                start, length = float(point.attrib["frame"]) / rate, float(point.get("duration", 0)) / rate
                yield Interval(f"point {n}", None, (start, start + length), point.get("label", ""))
    except (ElementTree.ParseError, ArithmeticError, KeyError, ValueError) as error:
        raise SoundpostError(f"{path}: not a whole Sonic Visualiser layer ({error})") from error
    if root.tag != "sv":
        raise SoundpostError(f"{path}: not a Sonic Visualiser layer")


def read_subtitles(text: str, path: Path) -> Iterator[Interval]:
    """SubRip and WebVTT, which Audacity can export its labels as."""
    cues = _CUE.findall(re.sub(r"(?m)^[ \t]+$", "", text))
    if len(cues) != text.count("-->"):
        raise SoundpostError(f"{path}: {text.count('-->') - len(cues)} of its times are not written as 00:01:02.500")
    for n, (*parts, name) in enumerate(cues, 1):
        numbers = [float(part.replace(",", ".") or 0) for part in parts]
        start, end = (3600 * hours + 60 * minutes + seconds for hours, minutes, seconds in (numbers[:3], numbers[3:]))
        yield Interval(f"cue {n}", None, (start, end), name.strip())
