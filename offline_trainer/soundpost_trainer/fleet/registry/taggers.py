"""The taggers that each sensor is given. The offer is one of its signed settings, and its `state` has the answer."""

import time

from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import State
from soundpost.protocol.settings import TaggerOffer
from soundpost_trainer.fleet.registry import history, outcomes, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import FAILED, TAKEN, Sensor, VersionStatus

_KEPT = 5
"""A sensor's latest offers that stay on record, with their files."""


class Tagger(Struct, frozen=True):
    sensor: str
    version: int
    sha256: str
    size: int
    name: str
    origin: str
    """`publish` or `rollout`."""
    status: VersionStatus
    reason: str
    created: float

    @property
    def offer(self) -> TaggerOffer:
        return TaggerOffer(version=self.version, size=self.size, sha256=self.sha256, name=self.name)


def of_sensor(registry: Registry, sensor: str, *, since: int = 0) -> list[Tagger]:
    """Oldest first, from the version `since` on."""
    sql = "SELECT * FROM taggers WHERE sensor = ? AND version >= ? ORDER BY version"
    return registry.all(Tagger, sql, sensor, since)


def publish(registry: Registry, sensor: str, data: bytes, *, name: str) -> Tagger:
    with registry.writing():
        sensors.add(registry, sensor)
        tagger = add(registry, sensor, versions.store_file(registry, data), origin="publish", name=name)
        registry.record_action("publish", sensor, f"published the tagger {name}")
    return tagger


def add(registry: Registry, sensor: str, sha256: str, *, origin: str, name: str) -> Tagger:
    """Offers a stored file. A sensor that needs an upgrade gets it after that."""
    with registry.writing():
        state, earlier = sensors.get(registry, sensor).state, of_sensor(registry, sensor)
        # A trainer that came from a backup may not know the last that the sensor tried.
        tried = state.tagger_report.version if state and state.tagger_report else 0
        number = max(tried, earlier[-1].version if earlier else 0) + 1
        size = registry.value("SELECT length(data) FROM models WHERE sha256 = ?", sha256)
        if size is None:
            raise SoundpostError(f"the file of the tagger {name} is no longer kept")
        columns = {"sha256": sha256, "size": size, "name": name[:200], "origin": origin, "created": time.time()}
        registry.insert("taggers", sensor=sensor, version=number, **columns)
        for old in earlier[:-_KEPT]:
            if old != _last_confirmed(earlier):
                registry.run("DELETE FROM taggers WHERE sensor = ? AND version = ?", sensor, old.version)
        (tagger,) = of_sensor(registry, sensor, since=number)
        history.note(registry, sensor, "model", f"the tagger {name} offered ({origin})")
        settings.set_tagger(registry, sensor, tagger.offer)
        return tagger


def withdraw(registry: Registry, tagger: Tagger, reason: str) -> None:
    """Stops offering one that the sensor has not taken."""
    _set_status(registry, tagger, "withdrawn", reason)


def take_back(registry: Registry, sensor: str) -> None:
    """Leaves the sensor to the tagger of its own config. None of these comes back when a later one fails."""
    with registry.writing():
        registry.run(f"UPDATE taggers SET status = 'withdrawn' WHERE sensor = ? AND status NOT IN {FAILED}", sensor)
        settings.set_tagger(registry, sensor, None)
        settings.log(registry, sensor, "set", "took back its tagger")


def take_report(registry: Registry, sensor: Sensor, state: State) -> None:
    """For each new state. `sensor` is as it was before it."""
    report = state.tagger_report
    if report is None or report == (sensor.state and sensor.state.tagger_report):
        return
    for tagger in of_sensor(registry, sensor.name, since=report.version)[:1]:
        if (tagger.version, tagger.sha256) == (report.version, report.sha256):
            _set_status(registry, tagger, report.status, report.reason)
            # One that is no longer wanted has not failed: it only gave way to what the operator did next.
            if report.status not in FAILED or sensor.settings.tagger == tagger.offer:
                told = (tagger.name, report.status, report.reason)
                outcomes.report(registry, sensor.name, "the tagger", *told, page="/models")


def _set_status(registry: Registry, tagger: Tagger, status: VersionStatus, reason: str) -> None:
    """If it has ended badly, the offer goes back to the last that worked, which is also what a new card then gets."""
    registry.update("taggers", {"sensor": tagger.sensor, "version": tagger.version}, status=status, reason=reason)
    outcomes.note(registry, tagger.sensor, f"the tagger {tagger.name}", status, reason)
    if status not in TAKEN and sensors.get(registry, tagger.sensor).settings.tagger == tagger.offer:
        before = _last_confirmed(of_sensor(registry, tagger.sensor))
        settings.set_tagger(registry, tagger.sensor, before.offer if before else None)


def _last_confirmed(taggers: list[Tagger]) -> Tagger | None:
    return next((tagger for tagger in reversed(taggers) if tagger.status == "confirmed"), None)
