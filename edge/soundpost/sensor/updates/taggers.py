"""Which tagger runs: the one that the signed settings name, after a pull and a trial, or else the config's own."""

import logging
import re
import shutil
import zipfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol.fields import MAX_TEXT
from soundpost.protocol.messages import Chunk, LastReport, ModelStatus
from soundpost.protocol.settings import TaggerOffer
from soundpost.results import Second
from soundpost.sensor.analysis import Batch
from soundpost.sensor.disk import Disk
from soundpost.sensor.settings import ActiveSettings
from soundpost.sensor.updates.folder import PulledFiles
from soundpost.sensor.updates.pull import Pull
from soundpost.sensor.uplink import Uplink
from soundpost.storage.store import Store
from soundpost.tagger.settings import TaggerConfig

log = logging.getLogger(__name__)

RATE_MEMBER: Final = "rate_hz"
"""In the zip archive at a tagger's end: the rate that the operator gave."""
_FOLDER: Final = "taggers"
_KEY: Final = "vital/tagger"
_MB: Final = 10**6
_SPARE_DISK: Final = 50 * _MB
"""Left for alerts and models."""
_RUNTIME_MEMORY: Final = 60 * _MB
_MOST_DEATHS: Final = 3


class _Record(Struct):
    confirmed: TaggerOffer | None = None
    on_trial: TaggerOffer | None = None
    deaths: int = 0
    """Starts with `on_trial` that no clean stop has followed."""
    last: LastReport | None = None


class TaggerUpdates:
    """The old tagger goes on until the new one has loaded, and comes back if that fails within `trial_s`."""

    def __init__(
        self, config: Config, settings: ActiveSettings, store: Store, stamp: Stamper, uplink: Uplink, disk: Disk
    ) -> None:
        self._config, self._settings, self._store = config, settings, store
        self._stamp, self._uplink, self._disk = stamp, uplink, disk
        self._files = PulledFiles(config.folder / _FOLDER, "tflite")
        self._record = record = store.load(_KEY, _Record) or _Record()
        self._pull: Pull[TaggerOffer] | None = None
        self._loading: Future[None] | None = None
        self._trial_s, self._untidy = 0, True
        self.swap: Callable[[TaggerConfig], Future[None]] = lambda _: Future()
        if record.confirmed and not self._files.holds(record.confirmed):
            record.confirmed = None  # It is pulled again.
        if record.on_trial and record.deaths >= _MOST_DEATHS:
            self._conclude(record.on_trial, "rolled_back", "the sensor died again and again during its trial")
        elif record.on_trial and not self._files.holds(record.on_trial):
            record.on_trial = None
        elif record.on_trial:
            record.deaths += 1
            self._save()

    @property
    def config(self) -> TaggerConfig:
        """Of the tagger that should run now."""
        offer = self._record.on_trial or self._record.confirmed
        return _config_for(self._config, self._files.path(offer) if offer else None)

    @property
    def busy(self) -> bool:
        return self._loading is not None or (self._pull is not None and self._pull.is_answered)

    def state_fields(self) -> dict[str, Any]:
        """Its part of the `state` message."""
        running = (not self._loading and self._record.on_trial) or self._record.confirmed
        return {"tagger_sha256": running.sha256 if running else None, "tagger_report": self._record.last}

    def chunk(self, chunk: Chunk) -> None:
        if self._pull:
            self._pull.take(chunk)

    def connected(self) -> None:
        if self._pull:
            self._pull.hurry()

    def hear(self, batch: Batch) -> None:
        offer = self._record.on_trial
        if not offer or self._loading or not batch.tagger or batch.tagger.sha256 != offer.sha256:
            return
        self._trial_s += sum(isinstance(result, Second) for result in batch.results)
        if batch.tagger_fault:
            self._conclude(offer, "rolled_back", batch.tagger_fault)
            self.swap(self.config)
        elif self._trial_s >= self._config.trial_s:
            self._conclude(offer, "confirmed", f"it ran for {self._trial_s} s with no fault")

    def advance(self) -> None:
        """Takes the next step towards what the settings say. Call it before the store commits."""
        record, wanted = self._record, self._settings.remote.tagger
        if self._pull and self._pull.offer != wanted:
            self._pull, self._untidy = None, True
        if self._loading:
            self._finish_loading(self._loading)
        elif record.on_trial and record.on_trial != wanted:
            self._conclude(record.on_trial, "rolled_back", "it was withdrawn during its trial")
            self.swap(self.config)
        elif wanted is None and record.confirmed:
            record.confirmed, record.last, self._untidy = None, None, True
            self._save()
            self.swap(self.config)
        elif wanted and wanted not in (record.on_trial, record.confirmed) and not self._has_failed(wanted):
            try:
                self._fetch(wanted)
            except SoundpostError as error:
                self._conclude(wanted, "refused", str(error))
            except OSError as error:
                self._disk.failed(error)

    def pump(self, *, saved: bool) -> None:
        """`saved` says that the record is on disk: until it is, the files that the old one names must stay."""
        if self._untidy and saved:
            record = self._record
            self._files.tidy(
                filter(None, (record.confirmed, record.on_trial)), self._pull.offer if self._pull else None
            )
            self._untidy = False
        if self._pull and self._uplink.online:
            self._pull.pump()

    def stop(self) -> None:
        if self._record.on_trial:
            self._record.deaths -= 1
            self._save()

    def _has_failed(self, offer: TaggerOffer) -> bool:
        last = self._record.last
        failed = last is not None and last.status in ("refused", "rolled_back")
        return failed and last is not None and (last.version, last.sha256) == (offer.version, offer.sha256)

    def _fetch(self, offer: TaggerOffer) -> None:
        if self._pull:
            if not self._pull.finished():
                return
            self._files.add(offer)
        elif not self._files.holds(offer):
            _check_room(offer, self._config.folder)
            self._pull = Pull(offer, self._files.partial(offer), self._stamp, self._uplink.send, self._disk.failed)
            return
        self._pull, self._trial_s = None, 0
        self._record.on_trial, self._record.deaths = offer, 1
        self._save()
        self._store.commit()  # If loading it takes the sensor down, the next start knows.
        self._loading = self.swap(self.config)

    def _finish_loading(self, loading: Future[None]) -> None:
        if loading.done():
            assert self._record.on_trial
            self._loading, error = None, loading.exception()
            self._conclude(self._record.on_trial, "refused" if error else "installed", str(error or ""))

    def _conclude(self, offer: TaggerOffer, status: ModelStatus, reason: str) -> None:
        record = self._record
        reason = reason.replace(str(self._files.path(offer)), offer.name)
        log.info("tagger %d (%s): %s", offer.version, offer.name, f"{status}: {reason}" if reason else status)
        record.last = LastReport(offer.version, offer.sha256, status, reason[:MAX_TEXT])
        if status == "confirmed":
            record.confirmed = offer
        if status != "installed":
            record.on_trial, self._pull, self._untidy = None, None, True
        self._save()

    def _save(self) -> None:
        self._store.save(_KEY, self._record)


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


def _check_room(offer: TaggerOffer, folder: Path) -> None:
    if not find_spec("ai_edge_litert"):
        raise SoundpostError("this sensor has no LiteRT to run a tagger: install soundpost[tagger] on it")
    # The file is held in memory, and LiteRT unpacks its weights beside it.
    needs = {
        "disk": (offer.size + _SPARE_DISK, shutil.disk_usage(folder).free),
        "memory": (2 * offer.size + _RUNTIME_MEMORY, _free_memory()),
    }
    for what, (needed, free) in needs.items():
        if free is not None and free < needed:
            raise SoundpostError(f"no room: it needs {needed // _MB} MB of {what}, and {free // _MB} MB are free")


def _free_memory() -> int | None:
    with suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text()):
            return 1024 * int(found[1])
    return None
