"""Models as a kind of delivery. A new one runs at once, and its trial compares it with the old on the same audio."""

import gc
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from msgspec.structs import replace

from soundpost.detection import network
from soundpost.errors import SoundpostError
from soundpost.model import file
from soundpost.model.model import Model
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol.messages import Offer, Report
from soundpost.sensor.analysis import Batch
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.updates.delivery import Attempt, Kind, Outcome, Record
from soundpost.sensor.updates.pull import PulledFiles
from soundpost.sensor.updates.trial import Trial, TrialResult
from soundpost.storage.store import Store

_FORGOTTEN: Final = "vital/forgotten places"
_ORDERED_TRIAL_S: Final = 30


class Loaded(NamedTuple):
    model: Model | None = None
    version: int | None = None
    sha256: str | None = None


def local_model(path: Path | None, *, optional: bool) -> tuple[Loaded, str | None]:
    """The config's own, and what is wrong with it if it is `optional` and damaged."""
    if path is None:
        return Loaded(), None
    try:
        model = file.load(path)
    except SoundpostError as error:
        if optional and path.is_file():
            return Loaded(), str(error)
        raise
    with path.open("rb") as opened:
        return Loaded(model, 0, hashlib.file_digest(opened, "sha256").hexdigest()), None


class Models(Kind[Offer]):
    NAME, KEY, KEPT = "model", "vital/models", 2
    record_type = Record[Offer]

    def __init__(
        self, folder: Path, local: Loaded, store: Store, stamp: Stamper, uplink: Uplink, *, trial_s: int
    ) -> None:
        self.files = PulledFiles(folder / "models", "model")
        self._local, self._store, self._stamp, self._uplink, self._trial_s = local, store, stamp, uplink, trial_s
        self._forgotten = store.load(_FORGOTTEN, list[tuple[int, str]]) or []
        self._trial: Trial | None = None
        """None for a model that a person has ordered, which only has to run."""
        self._result: TrialResult | None = None
        self.running = Loaded()
        self.taught: Sequence[str] = ()
        """The names of the running model's sounds, ignored ones too."""
        self.on_switch: Callable[[Loaded], None] = lambda _: None

    def forget_place(self, confirmed: Sequence[Offer]) -> None:
        """From now on, each model that the sensor has runs without its place, and keeps its taught sounds."""
        held: tuple[Loaded | Offer, ...] = (self._local, self.running, *confirmed)
        self._forgotten = [(one.version or 0, one.sha256) for one in held if one.sha256]
        self._store.save(_FORGOTTEN, self._forgotten)
        self._trial = None
        self._run(self.running)

    def check(self, offer: Offer) -> None:
        if offer.size > file.MAX_BYTES:
            raise SoundpostError(f"it is larger than a model may be ({file.MAX_BYTES} bytes)")

    def switch(self, offer: Offer) -> None:
        old = self.running
        try:
            self._run(self._load(offer))
            new = self.running.model
            assert new
            self._trial = Trial(old.model, new, seconds=self._trial_s) if offer.trial else None
        except Exception as error:
            if self.running is not old:  # The switch may have got half way.
                self._run(old)
            if isinstance(error, SoundpostError):
                raise
            raise SoundpostError(f"it failed to load: {error!r}") from error
        self._result = None
        self._uplink.faults.clear("model", f"version {offer.version} runs")

    def hear(self, batch: Batch) -> None:
        super().hear(batch)
        for _, samples in batch.audio:
            if self._trial and not self._result:
                self._result = self._trial.update(samples)

    def outcome(self, attempt: Attempt[Offer]) -> Outcome | None:
        if not attempt.installed:
            return Outcome("installed")
        if self._result:
            return Outcome("confirmed" if self._result.passed else "rolled_back", self._result.reason)
        if not self._trial and self.heard_s >= min(self._trial_s, _ORDERED_TRIAL_S):
            return Outcome("confirmed", "it was ordered, and runs")
        return None

    def fall_back(self, confirmed: Sequence[Offer]) -> Offer | None:
        for offer in confirmed:
            try:
                self._run(self._load(offer))
                return offer
            except SoundpostError as error:
                self._uplink.faults.report("model", f"{error}; an earlier model runs, if there is one")
        self._run(self._local)
        return None

    def tell(self, offer: Offer, outcome: Outcome) -> None:
        self._uplink.publish(Report(**self._stamp(), version=offer.version, sha256=offer.sha256, **outcome._asdict()))
        if self._trial and outcome.status in ("confirmed", "rolled_back"):
            self._trial = None
            gc.collect()  # Its pipelines refer to themselves, and Python would leave them and their models for weeks.

    def _run(self, loaded: Loaded) -> None:
        self.running = self._remembered(loaded)
        sounds = loaded.model and loaded.model.sounds
        self.taught = (*sounds.names, *sounds.ignored) if sounds else ()
        self.on_switch(self.running)

    def _remembered(self, loaded: Loaded) -> Loaded:
        """Without its place, if that was to be forgotten."""
        if loaded.model and (loaded.version, loaded.sha256) in self._forgotten:
            return loaded._replace(model=replace(loaded.model, site=None, unreviewed=()))
        return loaded

    def _load(self, offer: Offer) -> Loaded:
        name = f"model version {offer.version}"
        try:
            data = self.files.path(offer).read_bytes()
        except OSError as error:
            raise SoundpostError(f"{name} cannot be read: {error.strerror}") from error
        if hashlib.sha256(data).hexdigest() != offer.sha256:
            raise SoundpostError(f"the file of {name} is damaged")
        model = file.loads(data, name)
        network.check(model.weights, name)
        return Loaded(completed(model, self._remembered(self._local).model), offer.version, offer.sha256)


def completed(offered: Model, own: Model | None) -> Model:
    """An offer with only a place, or only sounds, gets the other part from `own`, the model of the sensor's config.

    If the trainer built on that one, it has left out only what should go.
    """
    if own is None or (own.lineage and own.lineage[0] in offered.lineage) or (offered.site and own.site):
        return offered
    sounds = offered.sounds.beside(own.sounds) if offered.sounds and own.sounds else offered.sounds or own.sounds
    place = own if own.site else offered
    return replace(place, sounds=sounds, scenes=offered.scenes or own.scenes)
