"""The model files that a sensor holds, and its record of them."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.model import file
from soundpost.model.model import Model
from soundpost.protocol.messages import LastReport, Offer
from soundpost.storage.files import sync_folder


class Loaded(NamedTuple):
    model: Model | None = None
    version: int | None = None
    sha256: str | None = None


class Attempt(Struct):
    """A model that has been pulled and is not yet confirmed."""

    offer: Offer
    installed: bool = False
    running_in: str | None = None
    """The system's boot id while the sensor runs with this model, and None after a clean stop."""
    strikes: int = 0


class Record(Struct):
    confirmed: tuple[Offer, ...] = ()
    """The last two, newest first."""
    attempt: Attempt | None = None
    highest: int = 0
    last: LastReport | None = None
    recovery_serial: int = 0
    refused: tuple[str, ...] = ()
    """Digests of the latest refusals, so that a retained offer is refused once."""


def load_local(path: Path) -> Loaded:
    model = file.load(path)
    with path.open("rb") as opened:
        return Loaded(model, 0, hashlib.file_digest(opened, "sha256").hexdigest())


class ModelFolder:
    """Files are named by their SHA-256, so the switch is one write: that of the record."""

    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "models"

    def partial(self, offer: Offer) -> Path:
        return self._folder / f"{offer.sha256}.pull"

    def holds(self, offer: Offer) -> bool:
        with suppress(SoundpostError):
            return bool(self._read(offer))
        return False

    def add(self, offer: Offer) -> None:
        """Keeps a finished pull. It is renamed, not copied, to spare the card."""
        with self.partial(offer).open("r+b") as pulled:
            os.fsync(pulled.fileno())
        self.partial(offer).replace(self._path(offer))
        sync_folder(self._folder)

    def load(self, offer: Offer) -> Loaded:
        return Loaded(file.loads(self._read(offer), f"model version {offer.version}"), offer.version, offer.sha256)

    def tidy(self, record: Record, pulling: Offer | None) -> None:
        offers = [*record.confirmed, *([record.attempt.offer] if record.attempt else [])]
        wanted = {self._path(offer) for offer in offers} | ({self.partial(pulling)} if pulling else set())
        with suppress(OSError):
            for path in list(self._folder.iterdir()):
                if path not in wanted and re.fullmatch(r"\.?[0-9a-f]{64}\.(model|pull)(\..*\.partial)?", path.name):
                    path.unlink()

    def _path(self, offer: Offer) -> Path:
        return self._folder / f"{offer.sha256}.model"

    def _read(self, offer: Offer) -> bytes:
        try:
            data = self._path(offer).read_bytes()
        except OSError as error:
            raise SoundpostError(f"model version {offer.version} cannot be read: {error.strerror}") from error
        if hashlib.sha256(data).hexdigest() != offer.sha256:
            raise SoundpostError(f"the file of model version {offer.version} is damaged")
        return data
