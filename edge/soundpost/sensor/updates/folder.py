"""The files that a sensor has pulled, and its record of the models among them."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from soundpost.detection import network
from soundpost.errors import SoundpostError
from soundpost.model import file
from soundpost.model.model import Model
from soundpost.protocol.messages import LastReport, Offer
from soundpost.sensor.updates.pull import AnyOffer, is_whole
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

    @property
    def offers(self) -> tuple[Offer, ...]:
        """Those whose files it needs."""
        return (*self.confirmed, *([self.attempt.offer] if self.attempt else []))


def load_local(path: Path) -> Loaded:
    model = file.load(path)
    with path.open("rb") as opened:
        return Loaded(model, 0, hashlib.file_digest(opened, "sha256").hexdigest())


class PulledFiles:
    """Files are named by their SHA-256, so a switch is one write: that of the record."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self._folder, self._suffix = folder, suffix

    def path(self, offer: AnyOffer) -> Path:
        return self._folder / f"{offer.sha256}.{self._suffix}"

    def partial(self, offer: AnyOffer) -> Path:
        return self._folder / f"{offer.sha256}.pull"

    def holds(self, offer: AnyOffer) -> bool:
        return is_whole(self.path(offer), offer)

    def add(self, offer: AnyOffer) -> None:
        """Keeps a finished pull. It is renamed, not copied, to spare the card."""
        with self.partial(offer).open("r+b") as pulled:
            os.fsync(pulled.fileno())
        self.partial(offer).replace(self.path(offer))
        sync_folder(self._folder)

    def tidy(self, kept: Iterable[AnyOffer], pulling: AnyOffer | None) -> None:
        wanted = {self.path(offer) for offer in kept} | ({self.partial(pulling)} if pulling else set())
        ours = re.compile(rf"\.?[0-9a-f]{{64}}\.({self._suffix}|pull)(\..*\.partial)?")
        with suppress(OSError):
            for path in list(self._folder.iterdir()):
                if path not in wanted and ours.fullmatch(path.name):
                    path.unlink()


class ModelFolder(PulledFiles):
    def __init__(self, state_folder: Path) -> None:
        super().__init__(state_folder / "models", "model")

    def load(self, offer: Offer) -> Loaded:
        try:
            data = self.path(offer).read_bytes()
        except OSError as error:
            raise SoundpostError(f"model version {offer.version} cannot be read: {error.strerror}") from error
        if hashlib.sha256(data).hexdigest() != offer.sha256:
            raise SoundpostError(f"the file of model version {offer.version} is damaged")
        model = file.loads(data, name := f"model version {offer.version}")
        network.check(model.weights, name)
        return Loaded(model, offer.version, offer.sha256)
