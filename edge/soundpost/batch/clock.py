"""When a recording began, from its name or its metadata. A time has a zone only if the recorder gave one."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

# These patterns are left for `re` to compile at their first use, since most batches need few of them.
_DATE = r"(?P<year>(?:19|20)\d\d)[-_.:/]?(?P<month>\d\d)[-_.:/]?(?P<day>\d\d)"
_COLON = r"[-_:.hm\uf022\uf03a]?"  # The last two stand for a colon on drives that cannot hold one.
_TIME = rf"(?P<hour>\d\d){_COLON}(?P<minute>\d\d){_COLON}(?P<second>\d\d)"
_ZONE = r"(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?!\d)"
# In a name, "-01" may number a take and "+10.5" be a latitude.
_NAMED_ZONE = rf"[ _(]?(?:(?:UTC|GMT)(?=[-+])|(?=[-+](?:0\d|1[0-4]):?(?:00|30|45)|\+[01]\d(?![.\d]))){_ZONE}"
_UTC = r"(?P<utc>(?:Z|[ _(]?(?:UTC|GMT))(?![A-Za-z]))"

# Its serial number, then 250503031300.
_SOUNDTRAP = r"(?<=\d\.)(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?!\d)"
_NAMES = [
    _SOUNDTRAP,
    # AudioMoth and Song Meter: 20250503_031300 or 20250503$031300. Frontier Labs: 20250503T031300.25+1000_REC.
    # BirdNET-Pi: 2025-05-03-birdnet-RTSP_1-03:13:00. Phones: 20250503_031300250 or 2025-05-03 at 03.13.00 PM.
    rf"(?<!\d){_DATE}(?:-birdnet-(?P<stream>RTSP_\d+-)?| at |[-_$T ]{{0,3}}){_TIME}"
    rf"(?:[.,]?(?P<fraction>\d{{6}}|\d{{3}}|(?<=[.,])\d{{1,6}}(?=[-+Z])))?(?!\d)"
    rf"(?:\s?(?P<half>[AP]M)\b)?(?:{_NAMED_ZONE}|{_UTC})?",
    rf"(?<!\d){_DATE}[-_T ](?P<hour>\d\d){_COLON}(?P<minute>\d\d)(?!\d)(?:{_NAMED_ZONE}|{_UTC})?",
]
_HEXADECIMAL = r"(?=.*[A-F])[5-7][0-9A-F]{7}"  # Early AudioMoth firmware: seconds since 1970.

# Frigate: 2025-05-03/03/porch/13.00.mp4, in UTC.
_FRIGATE = rf"(?s)(?P<root>.*)/{_DATE}/(?P<hour>\d\d)/(?P<camera>[^/]+)/(?P<minute>\d\d)\.(?P<second>\d\d)\.mp4"
# motionEye and many a camera's own card: 2025-05-03/03-13-00.mp4 or 2025/05/03/031300.mp4.
_IN_DAILY_FOLDER = rf"/{_DATE}/{_TIME}\.\w+$"

_QUARTER = timedelta(minutes=15)
_MOST_LOG_BYTES = 1 << 20

_STAMP = rf"{_DATE}[T ]?{_TIME}(?:\.(?P<fraction>\d{{1,6}})\d*)? ?(?:{_ZONE}|(?P<utc>Z))?"
_METADATA = [
    rf"\nTimestamp: *{_STAMP}",  # GUANO, where a Song Meter writes a zone as -3:00.
    rf"Recorded at {_TIME}(?:\.(?P<fraction>\d{{1,6}}))? (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{{4}}) "
    rf"\((?P<utc>UTC)(?:{_ZONE})?\)",  # AudioMoth
    rf"(?s)\nwamd\n.*?\x05\0.\0\0\0{_STAMP}",  # Wildlife Acoustics: field 5, its length, and the time.
    rf"RecordingStart={_STAMP}",  # Frontier Labs
    rf"\nOrigination={_STAMP}",  # Broadcast WAV
    rf"quicktime\.creationdate={_STAMP}",  # iPhones
]


def start_time(path: Path, metadata: bytes) -> datetime | None:
    """The name outranks the metadata, which editors copy unchanged into each piece of a split file."""
    if segment := _frigate_segment(path):
        with suppress(ValueError):
            return _moment(segment.groupdict() | {"utc": "Z"})
    named = _named_time(path)
    if named and not named.tzinfo and re.search(_SOUNDTRAP, path.stem):
        return named.replace(tzinfo=_soundtrap_zone(path, named))
    written = _first(_METADATA, metadata.decode("latin-1"))[0] if metadata else None
    if named and written and abs(written.replace(tzinfo=None) - named.replace(tzinfo=None)) < timedelta(seconds=2):
        return written if written.tzinfo or not named.tzinfo else named
    return named or written


def frigate_camera(path: Path) -> tuple[Path, str] | None:
    """Frigate's folder of recordings and the camera's name, if this is one of the short files that it keeps there."""
    segment = _frigate_segment(path)
    return (Path(segment["root"]), segment["camera"]) if segment else None


def _frigate_segment(path: Path) -> re.Match[str] | None:
    return re.fullmatch(_FRIGATE, _plain(path)) if path.name.endswith(".mp4") else None


def _named_time(path: Path) -> datetime | None:
    stem = path.stem
    if re.fullmatch(_HEXADECIMAL, stem):
        return datetime.fromtimestamp(int(stem, 16), UTC)
    if sum(map(str.isdigit, stem)) < 6:  # Too few for a time of day.
        return None
    return _first(_NAMES, stem)[0] or _first([_IN_DAILY_FOLDER], _plain(path))[0]


def _plain(path: Path) -> str:
    return os.path.normpath(path).replace(os.sep, "/")


def _soundtrap_zone(path: Path, named: datetime) -> timezone | None:
    """Its WAV files hold no time, but the log beside each has the start in UTC."""
    with suppress(OSError, ValueError), path.with_suffix(".log.xml").open(encoding="latin-1") as log:
        if in_utc := _first([f'SamplingStartTimeUTC="{_STAMP}'], log.read(_MOST_LOG_BYTES))[0]:
            return timezone(_QUARTER * round((named - in_utc.replace(tzinfo=None)) / _QUARTER))
    return None


def recorder_name(path: Path) -> str:
    """What the file's name says before its time. It is empty without one."""
    _, match = _first(_NAMES, path.stem)
    return path.stem[: match.start()] + (match.groupdict().get("stream") or "") if match else ""


def _first(forms: list[str], text: str) -> tuple[datetime, re.Match[str]] | tuple[None, None]:
    for form in forms:
        for match in re.finditer(form, text):
            with suppress(ValueError):
                return _moment({key: value for key, value in match.groupdict().items() if value}), match
    return None, None


def _moment(parts: dict[str, str]) -> datetime:
    zone = UTC if "utc" in parts else None
    if "sign" in parts:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts.get("minutes", 0)))
        zone = timezone(-offset if parts["sign"] == "-" else offset)
    year, month, day, hour, minute, second = (
        int(parts.get(key, 0)) for key in ("year", "month", "day", "hour", "minute", "second")
    )
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "PM")
    microsecond = int(parts.get("fraction", "").ljust(6, "0"))
    return datetime(year + 2000 * (year < 100), month, day, hour, minute, second, microsecond, zone)
