"""Clips of normal and faulty machines, named as in task 2 of the DCASE challenge, or laid out as in MIMII."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from soundpost.batch.progress import Progress
from soundpost.batch.reading import Source
from soundpost.batch.wording import first_of

_UNIT = re.compile(r"(?<![a-z])(?:id|section)_\d+")
_FAULTY = frozenset({"anomaly", "anomalous", "abnormal", "faulty"})
_LAYOUT = re.compile(rf"(?:source_|target_)?(?:train|test)|normal|{'|'.join(_FAULTY)}|{_UNIT.pattern}")
"""The folders between a kind of machine's and its clips."""


class MachineClip(NamedTuple):
    source: Source
    faulty: bool
    for_training: bool
    domain: str | None
    """`source` or `target`, since 2021."""


class Machine(NamedTuple):
    name: str
    """Such as `fan/id_00` or `valve/section_02`."""
    clips: list[MachineClip]


def find_machines(sources: Sequence[Source], progress: Progress) -> list[Machine]:
    """None at all unless there are both normal and faulty clips."""
    found: dict[Path, list[MachineClip]] = defaultdict(list)
    unnamed = []
    for source in sources:
        path = Path(os.path.normpath(source.path))
        folder, text = path.parent, path.stem.lower()
        while _LAYOUT.fullmatch(folder.name.lower()):
            folder, text = folder.parent, f"{folder.name.lower()}_{text}"
        words = re.split(r"[\W_]+", text)
        # The first of each: attributes follow, and may hold any word.
        condition, split, domain = (
            next((word for word in words if word in choices), None)
            for choices in ({"normal", *_FAULTY}, {"train", "test"}, {"source", "target"})
        )
        if condition is None:
            unnamed.append(source.name)
            continue
        unit = _UNIT.search(text)
        clip = MachineClip(source, condition != "normal", split == "train", domain)
        found[folder / unit[0] if unit else folder].append(clip)
    if len({clip.faulty for clips in found.values() for clip in clips}) < 2:
        return []
    if unnamed:
        progress.warn(f"{first_of(unnamed)}: named neither normal nor anomaly, so left out")
    root = os.path.commonpath([path.parents[bool(_UNIT.fullmatch(path.name))] for path in found])
    return [Machine(path.relative_to(root).as_posix(), found[path]) for path in sorted(found)]
