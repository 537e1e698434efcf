"""What a run would change on a card: shown, checked against the free space, and written."""

import difflib
import hashlib
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Final, Self

from soundpost.audio import urls
from soundpost.batch.wording import printable
from soundpost.errors import SoundpostError
from soundpost.storage.files import write_atomically
from soundpost_trainer.provisioning import card

FOLDER: Final = "soundpost"
_SUMS, _WRITTEN = "SHA256SUMS", "written"
_SHOWN: Final = ("user-data", "firstrun.sh", "cmdline.txt", "config.txt", f"{FOLDER}/config/sensor.yaml")
_CLUSTER_BYTES: Final = 32 << 10  # FAT's largest.
_SPARE_BYTES: Final = 4 << 20  # For the first boot's log and edits.


@dataclass(frozen=True)
class CardChanges:
    boot: Path
    writes: dict[str, bytes]
    removals: list[str]

    @classmethod
    def of(cls, boot: Path, payload: Mapping[str, bytes], edits: Mapping[str, bytes]) -> Self:
        """`payload` is all that belongs in our folder. Its checksums let the Pi refuse a card that was pulled early."""
        listed = _listed(boot)
        writes = _changed(boot, {f"{FOLDER}/{name}": data for name, data in payload.items()})
        removals = [f"{FOLDER}/{name}" for name in listed if name not in payload and name != _WRITTEN]
        # The Pi's clock starts from this time.
        written = card.read(boot, f"{FOLDER}/{_WRITTEN}")
        if writes or removals or not (written.isascii() and written.isdigit()):
            written = str(int(time.time()))
        listing = {**payload, _WRITTEN: written.encode()}
        sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in sorted(listing.items()))
        writes |= _changed(boot, {f"{FOLDER}/{_WRITTEN}": written.encode(), f"{FOLDER}/{_SUMS}": sums.encode()})
        return cls(boot, writes | _changed(boot, edits), removals)

    def __bool__(self) -> bool:
        return bool(self.writes or self.removals)

    def check_room(self) -> None:
        # A file and its replacement are both there for a moment.
        replaced = [_size(self.boot / name) for name in self.writes]
        needed = sum(_on_disk(len(data)) for data in self.writes.values()) - sum(replaced) + max(replaced, default=0)
        needed += _SPARE_BYTES - sum(_size(self.boot / name) for name in self.removals)
        free = shutil.disk_usage(next(filter(Path.exists, (self.boot, *self.boot.resolve().parents)))).free
        if self and needed > free:
            raise SoundpostError(
                f"the files do not fit: they need {needed / 1e6:.0f} MB, and {self.boot} has {free / 1e6:.0f} MB free"
            )

    def describe(self) -> Iterator[str]:
        """Shows changed lines with none around them, where Imager's passwords are."""
        yield from (f"remove  {name}" for name in self.removals)
        for name, data in self.writes.items():
            yield f"{'change' if (self.boot / name).exists() else 'create'}  {name} ({len(data):,} bytes)"
            if name in _SHOWN:
                old, new = card.read(self.boot, name).splitlines(), data.decode(errors="surrogateescape").splitlines()
                for line in list(difflib.unified_diff(old, new, n=0))[2:]:
                    if not line.startswith("@") and not (name == "user-data" and "soundpost" not in line):
                        shown = re.sub(r"(?i)\b(rtsp|http)s?://.*", lambda url: urls.public_name(url[0]), line)
                        yield f"        {printable(shown)}"

    def apply(self) -> None:
        for name in self.removals:
            path = self.boot / name
            path.unlink()
            # Empty folders go too: to the installer, `debian/` means an offline card and `config/` a sensor.
            for folder in path.parents:
                if folder == self.boot / FOLDER or any(folder.iterdir()):
                    break
                folder.rmdir()
        for name, data in self.writes.items():
            path = self.boot / name
            path.parent.mkdir(parents=True, exist_ok=True)
            secret = path.suffix in (".password", ".key") or path.name == "sensor.yaml"  # A URL can hold a token.
            write_atomically(path, data, mode=0o600 if secret else 0o755 if path.suffix == ".sh" else 0o644)


def _listed(boot: Path) -> list[str]:
    """The files that an earlier run wrote. No others are ever deleted."""
    names = (line.partition("  ")[2] for line in card.read(boot, f"{FOLDER}/{_SUMS}").splitlines())
    ours = (boot / FOLDER).resolve()
    return [
        PurePosixPath(name).as_posix()
        for name in names
        if name.isprintable() and (ours / name).is_file() and (ours / name).resolve().is_relative_to(ours)
    ]


def _changed(boot: Path, files: Mapping[str, bytes]) -> dict[str, bytes]:
    def is_there(path: Path, data: bytes) -> bool:
        return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data

    return {name: data for name, data in files.items() if not is_there(boot / name, data)}


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _on_disk(size: int) -> int:
    return -(-size // _CLUSTER_BYTES) * _CLUSTER_BYTES
