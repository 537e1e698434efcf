"""Results as text: a table for people, JSON Lines, CSV, a Raven selection table and Audacity labels."""

import csv
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count
from typing import Any, Final, Literal, TypeAlias

from soundpost.batch.detections import Detected, DetectedDrift, DetectedEvent, DetectedSecond, DetectedTags, Tag
from soundpost.batch.reading import Closed
from soundpost.batch.wording import counted, hms, printable
from soundpost.tables import as_text
from soundpost.tagger.classes import most_telling

Format: TypeAlias = Literal["table", "json", "csv", "raven"]
Items: TypeAlias = Iterable[Detected | Closed]
"""Files close in their order, each after all that was found in it."""
Span: TypeAlias = tuple[float, float, str | None]
"""The start, end and name of what lies of an event in one file."""
Change: TypeAlias = tuple[float, str]
"""When a drift was confirmed, and what changed."""

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=datetime.isoformat).encode


def json_lines(items: Items) -> Iterator[str]:
    for found in items:
        if not isinstance(found, Closed):
            line: dict[str, Any] = {"type": found.TYPE} | {key: getattr(found, key) for key in found.__match_args__}
            if line["time"] is None:
                del line["time"]
            if (tags := line.pop("tags", None)) is not None:
                line["tags"] = [tag._asdict() for tag in tags]
            yield _encode(line)


def text_table(items: Items) -> Iterator[str]:
    """Rows print as they come, so its widths are fixed. Each file has a heading."""
    file, counts, tagged_s, heard_s = None, Counter[str](), Counter[str](), 0.0
    for found in items:
        if isinstance(found, Closed):
            counts["file"] += not found.error
            heard_s += found.duration_s
            continue
        counts[found.TYPE] += 1
        if isinstance(found, DetectedTags):
            tagged_s[most_telling([tag.label for tag in found.tags]) or ""] += found.end - found.start
        if found.file != file:
            yield from [""] * (file is not None)
            yield printable(file := found.file)
            yield f"  {'clock'.ljust(27) if found.time else ''}{'start':>8} {'length':>7} {'score':>6}  what"
        yield _row(found)
    if counts["file"]:
        both = f"{counted(counts['event'], 'event')} and {counted(counts['drift'], 'drift')}"
        yield f"{both} in {hms(heard_s)} of audio, from {counted(counts['file'], 'file')}."
    if most := tagged_s.most_common(5):
        yield f"Most tagged: {'; '.join(f'{printable(name)} {hms(seconds)}' for name, seconds in most)}."


def _row(found: Detected) -> str:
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
    clock = f"{found.time.isoformat(' ', 'seconds'):<27}" if found.time else ""
    return f"  {clock}{hms(start):>8} {length:>7} {score:>6.2f}  {what}"


def csv_table(items: Items) -> Iterator[str]:
    yield (header := "file,start,end,time,label,tags,low_hz,high_hz,score,excess_db,peak_dbfs,id,within")
    for found in items:
        if isinstance(found, DetectedEvent):
            worded = {"time": _clock(found), "tags": _tag_names(found)}
            cells = (worded.get(key, getattr(found, key)) for key in header.split(","))
            line = io.StringIO()
            csv.writer(line).writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
            yield line.getvalue().removesuffix("\r\n")


def raven_table(items: Items) -> Iterator[str]:
    """Its times run on through the files, as Raven counts them when it opens them as one sequence."""
    yield (
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tBegin File\t"
        "Begin Path\tFile Offset (s)\tClock Time\tScore\tTags\tAnnotation"
    )
    waiting: dict[str, list[DetectedEvent]] = defaultdict(list)
    numbers, before_s = count(1), 0.0
    for item in items:
        if isinstance(item, DetectedEvent):
            waiting[item.file].append(item)
        elif isinstance(item, Closed):
            path = item.source.path
            for event in sorted(waiting.pop(item.source.name, ()), key=lambda event: event.start):
                times = [f"{before_s + t:.6f}" for t in (event.start, event.end)]
                cells = [next(numbers), "Spectrogram 1", 1, *times, f"{event.low_hz:.1f}", f"{event.high_hz:.1f}"]
                cells += [path.name, path, f"{event.start:.6f}", _clock(event), event.score, _tag_names(event)]
                yield "\t".join(as_text(printable(str(cell))) for cell in [*cells, event.name or "event"])
            before_s += item.duration_s


REPORTS: Final = {"table": text_table, "json": json_lines, "csv": csv_table, "raven": raven_table}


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
