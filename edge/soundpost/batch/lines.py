"""Results as text: JSON Lines, a table for people, and Audacity labels."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeAlias

from soundpost.batch.timeline import Part
from soundpost.batch.wording import counted, hms, printable
from soundpost.results import Drift, EventEnd, Result, Second

Line: TypeAlias = dict[str, Any]
"""What `--json` prints. Times are seconds from the start of its file."""
Event: TypeAlias = tuple[float, float, str | None]
"""Start, end and label."""
Change: TypeAlias = tuple[float, str]
"""When a drift was confirmed, and what changed."""


def to_line(part: Part, result: Result, within: str | None) -> Line | None:
    line: Line
    match result:
        case Second():
            t = result.t - part.first
            line = {"type": "second", "file": part.source.name, "t": t, "foreground": bool(result.foreground)}
            line |= {"score": round(float(result.score), 3), "level_dbfs": round(float(result.level_dbfs), 1)}
            line |= {"state": result.state and result.state.id}
        case EventEnd():
            start, end = float(result.start - part.first), float(result.end - part.first)
            line = {"type": "event", "file": part.source.name, "start": start, "end": end, "label": result.label}
            line |= {"score": round(float(result.score), 3), "excess_db": round(float(result.excess_db), 1)}
            line |= {
                "peak_dbfs": round(float(result.peak_dbfs), 1),
                "id": part.event_id(result.start),
                "within": within,
            }
        case Drift():
            t, onset = round(result.t) - part.first, round(result.onset) - part.first
            line = {"type": "drift", "file": part.source.name, "t": t, "onset": onset}
            line |= {"distance": round(float(result.distance), 3), "change": result.change, "kind": result.kind}
            line |= {"peak_hz": result.peak_hz and round(float(result.peak_hz)), "label": result.label}
            line |= {"state": result.state, "lasted_s": result.lasted_s}
        case _:
            return None
    if clock := part.clock(line["start" if "start" in line else "t"]):
        line["time"] = clock.isoformat()
    return line


def audacity_labels(events: Iterable[Event], drifts: Iterable[Change]) -> str:
    labels = [(start, end, name or "event") for start, end, name in events]
    labels += [(t, t, f"drift: {change}") for t, change in drifts]
    return "".join(f"{start:.6f}\t{end:.6f}\t{' '.join(name.split())}\n" for start, end, name in sorted(labels))


def summary(events: int, drifts: int, heard_s: float, files: int) -> str:
    found = f"{counted(events, 'event')} and {counted(drifts, 'drift')}"
    return f"{found} in {hms(heard_s)} of audio, from {counted(files, 'file')}."


class Table:
    """Rows print as they come, so its widths are fixed. Each file has a heading."""

    def __init__(self) -> None:
        self._file: str | None = None

    def format(self, line: Line) -> str:
        heading = ""
        if line["file"] != self._file:
            gap = "" if self._file is None else "\n"
            clock = f"{'clock':<27}" if "time" in line else ""
            heading = f"{gap}{printable(line['file'])}\n  {clock}{'start':>8} {'length':>7} {'score':>6}  what\n"
            self._file = line["file"]
        match line["type"]:
            case "event":
                start, length, score = line["start"], f"{line['end'] - line['start']:.0f} s", line["score"]
                name = f": {printable(line['label'])}" if line["label"] else ""
                what = f"event{name}, {line['excess_db']:+.0f} dB(A) on the background"
                what += "".join(f"; {printable(tag['label'])} {tag['score']:.2f}" for tag in line.get("tags", [])[:3])
            case "drift":
                start, length, score = line["t"], "", line["distance"]
                what = f"drift: {line['change']}, over the last {line['t'] - line['onset']} s"
            case _:
                start, length, score = line["t"], "1 s", line["score"]
                what = f"{'foreground' if line['foreground'] else 'background'}, {line['level_dbfs']:.0f} dBFS(A)"
        clock = f"{datetime.fromisoformat(line['time']).isoformat(' ', 'seconds'):<27}" if "time" in line else ""
        return f"{heading}  {clock}{hms(start):>8} {length:>7} {score:>6.2f}  {what}"
