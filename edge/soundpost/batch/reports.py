"""Results as text: a table for people, JSON Lines, CSV, a Raven selection table and Audacity labels."""

import csv
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Final, Literal, TypeAlias

from soundpost.batch.detections import Detected, DetectedDrift, DetectedEvent, DetectedSecond, DetectedTags, Tag
from soundpost.batch.reading import Closed
from soundpost.batch.wording import counted, hms, printable
from soundpost.tables import as_text
from soundpost.tagger.classes import most_telling

Format: TypeAlias = Literal["table", "json", "csv", "raven"]
Span: TypeAlias = tuple[float, float, str | None]
"""The start, end and name of what lies of an event in one file."""
Change: TypeAlias = tuple[float, str]
"""When a drift was confirmed, and what changed."""

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=datetime.isoformat).encode


class Printer:
    """Each method gives the lines to print at that point."""

    def begin(self) -> Iterable[str]:
        return ()

    def add(self, found: Detected) -> Iterable[str]:
        raise NotImplementedError

    def end_file(self, closed: Closed) -> Iterable[str]:
        """Files end in their order, each after all that was found in it."""
        return ()

    def end(self) -> Iterable[str]:
        return ()


class JsonLines(Printer):
    def add(self, found: Detected) -> Iterator[str]:
        line: dict[str, Any] = {"type": found.TYPE} | {key: getattr(found, key) for key in found.__match_args__}
        if line["time"] is None:
            del line["time"]
        if (tags := line.pop("tags", None)) is not None:
            line["tags"] = [tag._asdict() for tag in tags]
        yield _encode(line)


class TextTable(Printer):
    """Rows print as they come, so its widths are fixed. Each file has a heading."""

    def __init__(self) -> None:
        self._file: str | None = None
        self._counts = Counter[str]()
        self._best_tags = Counter[str]()
        self._heard_s = 0.0

    def add(self, found: Detected) -> Iterator[str]:
        self._counts[found.TYPE] += 1
        if found.file != self._file:
            yield from [""] * (self._file is not None)
            yield printable(found.file)
            yield f"  {'clock'.ljust(27) if found.time else ''}{'start':>8} {'length':>7} {'score':>6}  what"
            self._file = found.file
        match found:
            case DetectedEvent():
                start, length, score = found.start, f"{found.end - found.start:.0f} s", found.score
                what = f"event{_named(found.label)}{', within another' if found.within else ''}"
                what += f", {found.excess_db:+.0f} dB(A) on the background{_listed(found.tags)}"
            case DetectedDrift():
                start, length, score = found.t, "", found.distance
                what = f"drift{_named(found.label)}: {printable(found.change)}, over the last {found.t - found.onset} s"
            case DetectedSecond():
                start, length, score = found.t, "1 s", found.score
                what = f"{'foreground' if found.foreground else 'background'}, {found.level_dbfs:.0f} dBFS(A)"
            case DetectedTags():
                start, length, score = found.start, f"{found.end - found.start} s", found.tags[0].score
                what = f"tags{_listed(found.tags)}"
                self._best_tags[most_telling([tag.label for tag in found.tags]) or ""] += found.end - found.start
        clock = f"{found.time.isoformat(' ', 'seconds'):<27}" if found.time else ""
        yield f"  {clock}{hms(start):>8} {length:>7} {score:>6.2f}  {what}"

    def end_file(self, closed: Closed) -> Iterable[str]:
        self._counts["file"] += not closed.error
        self._heard_s += closed.duration_s
        return ()

    def end(self) -> Iterator[str]:
        if files := self._counts["file"]:
            found = f"{counted(self._counts['event'], 'event')} and {counted(self._counts['drift'], 'drift')}"
            yield f"{found} in {hms(self._heard_s)} of audio, from {counted(files, 'file')}."
        if most := self._best_tags.most_common(5):
            yield f"Most tagged: {'; '.join(f'{printable(name)} {hms(seconds)}' for name, seconds in most)}."


class CsvTable(Printer):
    _COLUMNS = "file,start,end,time,label,tags,low_hz,high_hz,score,excess_db,peak_dbfs,id,within"

    def begin(self) -> Iterator[str]:
        yield self._COLUMNS

    def add(self, found: Detected) -> Iterator[str]:
        if isinstance(found, DetectedEvent):
            worded = {"time": _clock(found), "tags": _tag_names(found)}
            cells = (worded.get(key, getattr(found, key)) for key in self._COLUMNS.split(","))
            line = io.StringIO()
            csv.writer(line).writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
            yield line.getvalue().removesuffix("\r\n")


class RavenTable(Printer):
    """Its times run on through the files, as Raven counts them when it opens them as one sequence."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[DetectedEvent]] = defaultdict(list)
        self._selections, self._before_s = 0, 0.0

    def begin(self) -> Iterator[str]:
        yield (
            "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tBegin File\t"
            "Begin Path\tFile Offset (s)\tClock Time\tScore\tTags\tAnnotation"
        )

    def add(self, found: Detected) -> Iterable[str]:
        if isinstance(found, DetectedEvent):
            self._waiting[found.file].append(found)
        return ()

    def end_file(self, closed: Closed) -> Iterator[str]:
        path = closed.source.path
        for event in sorted(self._waiting.pop(closed.source.name, ()), key=lambda event: event.start):
            self._selections += 1
            times = [f"{self._before_s + t:.6f}" for t in (event.start, event.end)]
            cells = [self._selections, "Spectrogram 1", 1, *times, f"{event.low_hz:.1f}", f"{event.high_hz:.1f}"]
            cells += [path.name, path, f"{event.start:.6f}", _clock(event), event.score, _tag_names(event)]
            yield "\t".join(as_text(printable(str(cell))) for cell in [*cells, event.name or "event"])
        self._before_s += closed.duration_s


PRINTERS: Final[dict[Format, type[Printer]]] = {
    "table": TextTable,
    "json": JsonLines,
    "csv": CsvTable,
    "raven": RavenTable,
}


def audacity_labels(events: Iterable[Span], drifts: Iterable[Change]) -> str:
    labels = [(start, end, name or "event") for start, end, name in events]
    labels += [(t, t, f"drift: {change}") for t, change in drifts]
    return "".join(f"{start:.6f}\t{end:.6f}\t{' '.join(name.split())}\n" for start, end, name in sorted(labels))


def _named(label: str | None) -> str:
    return f": {printable(label)}" if label else ""


def _listed(tags: tuple[Tag, ...] | None) -> str:
    return "".join(f"; {printable(label)} {score:.2f}" for label, score in (tags or ())[:3])


def _tag_names(event: DetectedEvent) -> str:
    return "; ".join(tag.label for tag in event.tags or ())


def _clock(event: DetectedEvent) -> str:
    return event.time.isoformat() if event.time else ""
