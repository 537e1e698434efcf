"""Taggers as a kind of delivery. The old one goes on until the new one has loaded, and comes back if that fails."""

import re
import shutil
import zipfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Final

from msgspec.structs import replace

from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.protocol.settings import TaggerOffer
from soundpost.sensor.analysis import Batch
from soundpost.sensor.updates.delivery import Attempt, Delivery, Kind, Outcome, Record
from soundpost.sensor.updates.pull import PulledFiles
from soundpost.tagger.settings import TaggerConfig

RATE_MEMBER: Final = "rate_hz"
"""In the zip archive at a tagger's end: the rate that the operator gave."""
_FOLDER: Final = "taggers"
_MB: Final = 10**6
_SPARE_DISK: Final = 50 * _MB
"""Left for alerts and models."""
_RUNTIME_MEMORY: Final = 60 * _MB


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "confirmed": [old["confirmed"]] if old["confirmed"] else [],
        "attempt": old["on_trial"] and {"offer": old["on_trial"], "installed": True},
        "last": old["last"],
    }


class _Record(Record[TaggerOffer]):
    MIGRATIONS: ClassVar = (_from_version_1,)


class Taggers(Kind[TaggerOffer]):
    NAME, KEY = "tagger", "vital/tagger"
    record_type = _Record

    def __init__(self, config: Config) -> None:
        self.files = PulledFiles(config.folder / _FOLDER, "tflite")
        self._config = config
        self._loading: Future[None] | None = None
        self._fault = ""
        self.config = config.tagger
        """Of the tagger that should run now."""
        self.swap: Callable[[TaggerConfig], Future[None] | None] = lambda _: None
        """Until this is set, nothing runs yet, and the sensor starts with `config`."""

    def check(self, offer: TaggerOffer) -> None:
        if not find_spec("ai_edge_litert"):
            raise SoundpostError("this sensor has no LiteRT to run a tagger: install soundpost[tagger] on it")
        # The file is held in memory, and LiteRT unpacks its weights beside it.
        needs = {
            "disk": (offer.size + _SPARE_DISK, shutil.disk_usage(self._config.folder).free),
            "memory": (2 * offer.size + _RUNTIME_MEMORY, _free_memory()),
        }
        for what, (needed, free) in needs.items():
            if free is not None and free < needed and not self.files.holds(offer):
                raise SoundpostError(f"no room: it needs {needed // _MB} MB of {what}, and {free // _MB} MB are free")

    def switch(self, offer: TaggerOffer) -> None:
        if not self.files.holds(offer):
            raise SoundpostError("its file is damaged")
        self._fault = ""
        self._run(offer)

    def hear(self, batch: Batch) -> None:
        if batch.tagger.sha256 == self.config.sha256:
            super().hear(batch)
            self._fault = self._fault or batch.tagger_fault or ""

    def outcome(self, attempt: Attempt[TaggerOffer]) -> Outcome | None:
        offer = attempt.offer

        def by_name(error: object) -> str:
            return str(error).replace(str(self.files.path(offer)), offer.name)

        if not attempt.installed:
            if self._loading and not self._loading.done():
                return None
            error = self._loading and self._loading.exception()
            return Outcome("refused", by_name(error)) if error else Outcome("installed")
        if self._fault:
            return Outcome("rolled_back", by_name(self._fault))
        if self.heard_s >= self._config.trial_s:
            return Outcome("confirmed", f"it ran for {self.heard_s} s with no fault")
        return None

    def fall_back(self, confirmed: Sequence[TaggerOffer]) -> TaggerOffer | None:
        whole = next(filter(self.files.holds, confirmed), None)
        self._run(whole)
        return whole

    def _run(self, offer: TaggerOffer | None) -> None:
        self.config = _config_for(self._config, self.files.path(offer) if offer else None)
        self._loading = self.swap(self.config)


def follow(delivery: Delivery[TaggerOffer], named: TaggerOffer | None) -> None:
    """A tagger has no offer of its own: the sensor runs the one that its signed settings name."""
    if (attempt := delivery.record.attempt) and attempt.offer == named:
        return
    delivery.roll_back("it was withdrawn during its trial")
    delivery.want(None if named == delivery.running or delivery.has_failed(named) else named)
    if named is None and delivery.record.confirmed:
        delivery.forget()


def tagger_in_force(config: Config) -> TaggerConfig:
    """For other commands, which cannot open the store of a sensor that runs. It keeps no file that it has given up."""
    pulled = (config.folder / _FOLDER).glob("*.tflite")
    return _config_for(config, max(pulled, key=lambda path: path.stat().st_mtime, default=None))


def _config_for(config: Config, pulled: Path | None) -> TaggerConfig:
    if pulled is None:
        return config.tagger
    rate_hz = None
    with suppress(OSError, KeyError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(pulled) as archive:
        rate_hz = int(archive.read(RATE_MEMBER))
    return replace(config.tagger, model=pulled, labels=None, rate_hz=rate_hz, sha256=pulled.stem)


def _free_memory() -> int | None:
    with suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text()):
            return 1024 * int(found[1])
    return None
