"""What the commands that work on a trainer's data folder share."""

import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from soundpost.batch.wording import printable
from soundpost.model.file import MAX_BYTES
from soundpost.protocol.signing import fingerprint
from soundpost_trainer.fleet.registry import keys
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Version
from soundpost_trainer.fleet.service import runner

DataDir = Annotated[
    Path, typer.Option(metavar="DIR", envvar="SOUNDPOST_DATA_DIR", help="The trainer's folder.", file_okay=False)
]
SensorName = Annotated[str, typer.Argument(metavar="SENSOR")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]


def open_or_create(data_dir: Path) -> Registry:
    registry = Registry(data_dir, create=True)
    if keys.ensure(registry):
        say(
            f"This is a new trainer: {data_dir} held none. It has a new signing key, "
            f"{fingerprint(keys.signing_key(registry).public)}.\n"
            f"Only sensors that trust {data_dir / keys.PUBLIC_FILE} will take its models. If you had a trainer "
            "before, check --data-dir, or use `soundpost fleet restore`."
        )
    return registry


def read_model_file(path: Path) -> bytes:
    """One byte more than a model may have at most, so that loading refuses a larger file."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def mention_if_idle(registry: Registry) -> None:
    if not runner.is_running(registry):
        say("`soundpost serve` is not running: nothing is heard from sensors, or sent to them, until it starts.")


def print_offer(registry: Registry, version: Version) -> None:
    print(f"{version.sensor}: version {version.version} (sha256 {version.sha256})")
    mention_if_idle(registry)


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text from sensors cannot move the cursor or forge a line."""
    lines = [list(heading), *([printable("-" if cell in (None, "") else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def moment(seconds: float | None) -> str | None:
    """RFC 3339, in UTC."""
    return None if seconds is None else datetime.fromtimestamp(max(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
