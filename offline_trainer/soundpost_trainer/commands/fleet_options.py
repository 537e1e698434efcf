"""What the commands that work on a trainer's data folder share. What is slow to import waits until it is needed."""

import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from soundpost.batch.wording import printable
from soundpost.errors import SoundpostError
from soundpost.lists import split_list
from soundpost.protocol.messages import REVISION, Background
from soundpost.protocol.signed import fingerprint
from soundpost_trainer import tagger_file
from soundpost_trainer.fleet.registry import bands, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor, Version

_DATA_DIR: dict[str, Any] = {"metavar": "DIR", "envvar": "SOUNDPOST_DATA_DIR", "help": "The trainer's folder."}
DataDir = Annotated[Path, typer.Option(**_DATA_DIR, file_okay=False)]
Trainer = Annotated[Registry, typer.Option("--data-dir", **_DATA_DIR, parser=lambda folder: Registry(Path(folder)))]
"""The same option for a folder that must exist, as its open registry."""
LARGEST = 2**53
"""The most that any option takes, since SQLite and floats cannot hold every Python number."""
SensorName = Annotated[str, typer.Argument(metavar="SENSOR")]
TaggerLabels = Annotated[
    Path | None, typer.Option("--labels", metavar="FILE", help="A tagger's class names, if it holds none itself.")
]
TaggerRate = Annotated[
    int | None, typer.Option("--rate", metavar="HZ", min=1_000, max=384_000, help="A tagger's rate, if not its own.")
]
Patterns = Annotated[list[str], typer.Argument(metavar="SENSOR...", help="Names or patterns, such as 'pond-*'.")]
PatternsOrSite = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SENSOR]...", help="Names or patterns, such as 'pond-*'. With --site, all by default."),
]
Site = Annotated[str | None, typer.Option("--site", metavar="NAME", help="Only the sensors at this site.")]
Stages = Annotated[
    list[int] | None,
    typer.Option("--stage", min=1, help="A stage's size. It can repeat; the rest come last. Default: 1, a tenth."),
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]


def open_or_create(data_dir: Path) -> Registry:
    from soundpost_trainer.fleet.registry import keys

    registry = Registry(data_dir, create=True)
    if keys.ensure(registry):
        say(
            f"This is a new trainer: {data_dir} held none. It has a new signing key, "
            f"{fingerprint(keys.signing_key(registry).public)}.\n"
            f"Only sensors that trust {data_dir / keys.PUBLIC_FILE} will take its models. If you had a trainer "
            "before, check --data-dir, or use `soundpost fleet restore`."
        )
    return registry


def read_offered_file(path: Path, labels: Path | None = None, rate_hz: int | None = None) -> bytes:
    """A model or a tagger, checked as far as can be done here."""
    with path.open("rb") as file:
        start = file.read(8)
    if tagger_file.is_tagger(start):
        return tagger_file.read(path, labels, rate_hz)
    if path.suffix.lower() == ".tflite":
        raise SoundpostError(f"{path} is not a .tflite model; if it is a downloaded archive, unpack it first")
    if labels or rate_hz:
        raise SoundpostError(f"--labels and --rate are for a .tflite tagger, and {path} is not one")
    from soundpost.model.file import MAX_BYTES, loads

    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)  # Enough for loading to refuse a larger file.
    loads(data, str(path))
    return data


def heard_states(registry: Registry, sensor: Sensor) -> list[Background]:
    """The states of the background that it has reported, with the names and verdicts that it has confirmed since."""
    heard = [Background(one.id, one.name, one.standing) for one in bands.states(registry, sensor.name)]
    now = sensor.state and sensor.state.background
    states = {one.id: one for one in (*heard, now) if one and one.id != bands.WHOLE}
    for key, given in ((sensor.state and sensor.state.settings and sensor.state.settings.states) or {}).items():
        if one := states.get(key):
            states[key] = Background(key, given.name or one.name, given.standing or one.standing)
    return list(states.values())


def state_id(heard: Sequence[Background], typed: str) -> str:
    """Completes the start of a state's id, of which the console shows four characters. Anything else stays as typed."""
    if len(typed) < 4 or any(typed in (one.id, one.name) for one in heard):
        return typed
    if len(ids := [one.id for one in heard if one.id.startswith(typed)]) > 1:
        raise SoundpostError(printable(f"{typed!r} could be any of the states {', '.join(ids)}"))
    return ids[0] if ids else typed


def matching(registry: Registry, patterns: Iterable[str] | None, site: str | None = None) -> list[str]:
    """The sensors with these names or patterns, in the order given. With a site, only those that are there."""
    if not (patterns or site is not None):
        raise SoundpostError("name the sensors, or give --site")
    site = None if site is None else sensors.site_called(registry, site)
    known, names = registry.column("SELECT name FROM sensors WHERE ?1 IS NULL OR site = ?1 ORDER BY name", site), []
    for pattern in patterns or "*":
        if not set(pattern) & set("*?["):
            sensors.get(registry, pattern)
        if not (matches := [name for name in known if fnmatchcase(name, pattern)]):
            raise SoundpostError(f"no sensor{f' at {site}' if site else ''} matches {pattern!r}")
        names += matches
    return list(dict.fromkeys(names))


def listed_in(texts: Iterable[str]) -> tuple[str, ...]:
    """The names in an option that takes a list and can repeat."""
    return tuple(dict.fromkeys(name for text in texts for name in split_list(text)))


def confirm(question: str, *, yes: bool, option: str = "--yes") -> None:
    """For what cannot be undone. With no terminal to ask at, only the option will do."""
    if not (yes or sys.stdin.isatty()):
        raise SoundpostError(f"{question} There is no terminal to ask at, so nothing was done: give {option}")
    if not yes:
        typer.confirm(question, abort=True, err=True)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def mention_if_idle(registry: Registry) -> None:
    if not registry.is_served:
        say("The trainer is not running: nothing reaches the sensors until `soundpost hub` or `serve` starts.")


def mention_if_waiting(registry: Registry, name: str) -> None:
    """For what an older sensor cannot be sent."""
    state = sensors.get(registry, name).state
    if state and state.revision < REVISION:
        say(f"{name} runs an older release, and gets this once it is upgraded.")


def print_offer(registry: Registry, version: Version) -> None:
    print(f"{version.sensor}: version {version.version} (sha256 {version.sha256})")
    if not versions.can_load(registry, sensors.get(registry, version.sensor), version.version):
        mention_if_waiting(registry, version.sensor)
    mention_if_idle(registry)


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text from sensors cannot move the cursor or forge a line."""
    lines = [list(heading), *([printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_listing(
    records: Iterable[object],
    heading: Sequence[str],
    rows: Iterable[Sequence[object]],
    as_json: bool,
    if_none: str = "",
) -> None:
    """The `records` as JSON Lines, or else the `rows` as a table."""
    if as_json:
        for record in records:
            print_json(record)
    elif (listed := list(rows)) or not if_none:
        print_table(heading, listed)
    else:
        print(if_none)


def moment(seconds: float | None) -> str | None:
    """RFC 3339, in UTC."""
    return None if seconds is None else datetime.fromtimestamp(max(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
