"""When a recording began, from its name or header. A time has a zone only if the recorder gave one."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from soundpost.audio import wav
from soundpost.errors import SoundpostError

# 20250503_031300 (AudioMoth, Song Meter, Swift), 20250503$031300 (older Song Meters), 2025-05-03T03-13-00Z
_NAMED = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_$T ]?(\d\d)[-_:.h]?(\d\d)[-_:.m]?(\d\d)(?!\d)"
    r"(Z|[+-]\d\d[0134][05]\b)?"
)
_HEXADECIMAL = re.compile(r"(?=.*[A-F])[5-7][0-9A-F]{7}")  # Early AudioMoth firmware: seconds since 1970.
_GUANO = re.compile(rb"^Timestamp: *(\d{4}-[0-9T:.+\-Z ]+)", re.MULTILINE)
_AUDIOMOTH = re.compile(rb"Recorded at (\d\d:\d\d:\d\d)\S* (\d\d/\d\d/\d{4}) \(UTC(?:([+-])(\d+)(?::(\d\d))?)?\)")
_BROADCAST_TIME = slice(320, 338)
_MAX_CHUNK_BYTES = 1 << 16


def start_time(path: Path) -> datetime | None:
    """The name outranks the header, which editors copy unchanged into each piece of a split file."""
    named, written = _from_name(path.stem), _from_header(path)
    if named and written and abs(written.replace(tzinfo=None) - named.replace(tzinfo=None)) < timedelta(seconds=2):
        return written if written.tzinfo or not named.tzinfo else named
    return named or written


def recorder_name(path: Path) -> str | None:
    """What comes before the time in the file's name, if it has one."""
    match = _NAMED.search(path.stem)
    return path.stem[: match.start()] if match else None


def _from_name(stem: str) -> datetime | None:
    if _HEXADECIMAL.fullmatch(stem):
        return datetime.fromtimestamp(int(stem, 16), UTC)
    if match := _NAMED.search(stem):
        with suppress(ValueError):
            return datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}".format(*match.groups("")))
    return None


def _from_header(path: Path) -> datetime | None:
    chunks = _metadata(path)
    with suppress(ValueError):
        if match := _GUANO.search(chunks.get(b"guan", b"")):
            return datetime.fromisoformat(match[1].decode().strip())
    with suppress(ValueError, OverflowError):
        if match := _AUDIOMOTH.search(chunks.get(b"LIST", b"")):
            time, date, sign, hours, minutes = (part.decode() for part in match.groups(b"0"))
            offset = timedelta(hours=int(hours), minutes=int(minutes))
            zone = timezone(-offset if sign == "-" else offset)
            return datetime.strptime(f"{date} {time}", "%d/%m/%Y %H:%M:%S").replace(tzinfo=zone)
    return _from_name(chunks.get(b"bext", b"")[_BROADCAST_TIME].decode("latin-1"))


def _metadata(path: Path) -> dict[bytes, bytes]:
    """What is wrong with a file is reported when its audio is read."""
    found: dict[bytes, bytes] = {}
    with suppress(OSError, SoundpostError):
        if not path.is_file():  # Reading a pipe would consume it.
            return found
        with path.open("rb") as file:
            if not wav.is_wav(start := file.read(12)):
                return found
            header = wav.read_header(file, start, path.name)
            for span in (12, header.data_start), (header.data_start + header.data_bytes, path.stat().st_size):
                for name, position, size in wav.chunks(file, *span):
                    if name in (b"guan", b"LIST", b"bext"):
                        file.seek(position)
                        found[name] = found.get(name, b"") + file.read(min(size, _MAX_CHUNK_BYTES))
    return found
