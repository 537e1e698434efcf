"""A sensor's history and its machines' hours as CSV."""

import heapq
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from tempfile import SpooledTemporaryFile

from fastapi.responses import Response, StreamingResponse

from soundpost.tables import as_text
from soundpost_trainer.console.wording import local, rfc3339
from soundpost_trainer.fleet.registry import history, hours, machines
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import HistoryEntry, Sensor

_SIGNED_DB = re.compile(r"(?<![\w.])([+-])([\d.]+) dB\b")
_CHUNK_BYTES = 2**18
_HISTORY = (
    "time,sensor,kind,text,label,duration_s,excess_db,notify,mean_dbfs,highest_dbfs,event_id,within,time_uncertain"
)
_HOURS = "sensor,period,from,name,hours,starts,hours_not_heard"
# A month can have 50,000 events, and SQLite writes their lines several times faster than Python does.
_EVENTS = """
    SELECT printf('%s,%s,event,"%s, %d dB %s, %s%s","%s",%s,%.1f,%s,,,%s,%s,%s',
        strftime('%Y-%m-%dT%H:%M:%SZ', CAST(time AS INTEGER), 'unixepoch'), sensor,
        iif(label IS NULL, 'a sound', escaped(label)), abs(round(excess_db)), iif(excess_db < 0, 'down', 'up'),
        iif(duration_s IS NULL, 'no end yet', printf('%d s', round(duration_s))), iif(notify, ', notified', ''),
        iif(label IS NULL, '', escaped(label)), iif(duration_s IS NULL, '', printf('%.1f', duration_s)),
        excess_db, iif(notify, 'true', 'false'), event_id, within, iif(reading IS NULL, 'false', 'true'))
    FROM events WHERE sensor = ? AND time >= ? AND time < ? ORDER BY time"""


def history_csv(registry: Registry, sensor: str, *, since: float, until: float) -> Response:
    escaped = lru_cache(1_024)(_escaped)  # Most cells repeat.
    registry.connection.create_function("escaped", 1, escaped)

    def line(entry: HistoryEntry) -> str:
        text, label = escaped(_SIGNED_DB.sub(_in_words, entry.text)), escaped(entry.details.get("label") or "")
        is_guess = str(entry.time_uncertain).lower()
        return f'{rfc3339(entry.time)},{sensor},{entry.kind},"{text}","{label}",,,,,,,,{is_guess}'

    levels = (
        f"{rfc3339(one.time)},{sensor},level,,,,,,{one.mean_dbfs:.1f},{one.highest_dbfs:.1f},,,"
        for one in history.levels(registry, sensor, since=since, until=until)
    )
    entries = (
        map(line, found(registry, sensor, since=since, until=until)) for found in (history.entries, history.acts)
    )
    events = map(itemgetter(0), registry.run(_EVENTS, sensor, since, until))
    lines = heapq.merge(*entries, events, levels)  # Each begins with its time.
    return _download(f"{sensor}-{local(since):%Y-%m-%d-%H%M}", _HISTORY, lines)


def hours_csv(registry: Registry, sensor: Sensor, period: hours.Period) -> Response:
    counted = {f'"{_escaped(name)}"': states for name, states in machines.counted(registry, sensor).items()}
    rows = ((sensor.name, period, *row.values()) for row in hours.table(hours.spans(registry, sensor, period), counted))
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return _download(f"{sensor.name}-hours-by-{period}", _HOURS, lines)


def _escaped(text: str) -> str:
    """For a cell that stands in double quotes."""
    return as_text(text).replace('"', '""')


def _download(name: str, heading: str, lines: Iterator[str]) -> Response:
    """The lines are read at once, on this thread's connection. Excel misreads UTF-8 that has no byte order mark."""

    def chunks() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    file = SpooledTemporaryFile(4 * _CHUNK_BYTES)  # noqa: SIM115
    file.write(f"{heading}\r\n".encode("utf-8-sig"))
    while batch := list(islice(lines, 1_000)):
        file.write("\r\n".join([*batch, ""]).encode())
    file.seek(0)
    return StreamingResponse(chunks(), 200, {"Content-Disposition": f'attachment; filename="{name}.csv"'}, "text/csv")


def _in_words(level: re.Match[str]) -> str:
    """A spreadsheet takes a cell that begins with a sign for a formula."""
    return f"{level[2]} dB {'up' if level[1] == '+' else 'down'}"
