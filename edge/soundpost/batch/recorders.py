"""Sorting an archive into one stream for each recorder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from soundpost.batch.clock import frigate_camera, recorder_name, start_time
from soundpost.batch.reading import Source
from soundpost.errors import SoundpostError

SEAMLESS_S = 2.0
"""Recorders stamp whole seconds, and take a moment to open the next file."""
_DAILY = re.compile(r"/(?:19|20)\d\d[-_/]?[01]\d[-_/]?[0-3]\d(?:_[-+][-+.\d]+)?$")
"""Frontier Labs adds each day's GPS fix, which wanders."""


def as_streams(sources: Sequence[Source], *, continuous: bool) -> list[list[Source]]:
    """What is heard as one: each recorder's files, or else each file. Frigate's are always pieces of a longer one."""
    if continuous:
        return by_recorder(sources)
    pieces = dict.fromkeys(source for source in sources if frigate_camera(source.path))
    return [[source] for source in sources if source not in pieces] + by_recorder(pieces)


def by_recorder(sources: Iterable[Source]) -> list[list[Source]]:
    """Files are one recorder's if they share a folder, daily folders aside, and any name before their time."""
    groups: dict[tuple[Path, str], dict[Source, datetime | None]] = defaultdict(dict)
    for source in {source.path: source for source in sources}.values():
        if camera := frigate_camera(source.path):  # A day has 8,640 of them, so they are not opened twice.
            groups[camera][source] = start_time(source.path, b"")
        else:
            folder = Path(_DAILY.sub("", source.path.parent.as_posix()))
            groups[folder, recorder_name(source.path)][source] = _start(source)
    return [_in_time_order(starts) for starts in groups.values()]


def _start(source: Source) -> datetime | None:
    """What is wrong with a file is reported when its audio is read."""
    if source.path.is_file():  # Opening a pipe would consume it.
        with suppress(SoundpostError), source.open() as audio:
            return start_time(source.path, audio.metadata)
    return start_time(source.path, b"")


def _in_time_order(starts: dict[Source, datetime | None]) -> list[Source]:
    """Files with no time come last, by name."""
    zoned = all(start.tzinfo for start in starts.values() if start)

    def order(source: Source) -> tuple[datetime, list[str | int]]:
        start = starts[source] or datetime.max.replace(tzinfo=UTC)
        parts = re.split(r"([0-9]+)", str(source.path))  # So that 9.wav comes before 10.wav.
        return start if zoned else start.replace(tzinfo=UTC), [int(p) if n % 2 else p for n, p in enumerate(parts)]

    return sorted(starts, key=order)


def gap_s(earlier: datetime | None, duration_s: float, later: datetime | None) -> float | None:
    """From the end of one file to the start of the next, if both have a time."""
    if earlier is None or later is None:
        return None
    if not (earlier.tzinfo and later.tzinfo):
        earlier, later = earlier.replace(tzinfo=None), later.replace(tzinfo=None)
    return (later - earlier).total_seconds() - duration_s
