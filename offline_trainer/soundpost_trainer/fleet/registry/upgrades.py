"""The releases that each sensor is offered. Its `state` has the answer."""

import time
from pathlib import Path
from typing import Final

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import Request, State
from soundpost.protocol.releases import ReleaseOffer, Wheel
from soundpost_trainer.fleet.registry import orders, outcomes, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor, VersionStatus

_KEPT: Final = 5
"""A sensor's latest offers that stay on record."""
_OPEN: Final = ("offered", "installed")


class Release(Struct, frozen=True, tag="release"):
    """What a rollout of software has for its file."""

    wheel: Wheel
    locks: dict[str, tuple[Wheel, ...]]
    """By platform."""
    allow_older: bool = False


class Upgrade(Struct, frozen=True):
    sensor: str
    version: int
    offer: ReleaseOffer
    """Not yet signed."""
    origin: str
    status: VersionStatus
    reason: str
    created: float


def wheel_folder(registry: Registry) -> Path:
    """Not in the database: wheels are large, and can be had again, so no backup needs them."""
    return registry.data_dir / "wheels"


def wheel_path(registry: Registry, wheel: Wheel) -> Path:
    return wheel_folder(registry) / f"{wheel.sha256}.whl"


def of_sensor(registry: Registry, sensor: str, *, since: int = 0) -> list[Upgrade]:
    """Oldest first, from the version `since` on."""
    sql = "SELECT * FROM upgrades WHERE sensor = ? AND version >= ? ORDER BY version"
    return registry.all(Upgrade, sql, sensor, since)


def latest(registry: Registry, sensor: str) -> Upgrade | None:
    return registry.one(Upgrade, "SELECT * FROM upgrades WHERE sensor = ? ORDER BY version DESC LIMIT 1", sensor)


def add(registry: Registry, sensor: str, sha256: str) -> Upgrade:
    """Offers the `Release` that is stored under this hash."""
    release = msgspec.json.decode(versions.read_file(registry, sha256), type=Release)
    state, earlier = sensors.get(registry, sensor).state, latest(registry, sensor)
    installed = state and state.release
    if not installed or installed.platform not in release.locks:
        raise SoundpostError(f"{sensor} has changed since the upgrade was ordered, and cannot take it")
    number = max(installed.highest_version, earlier.version if earlier else 0) + 1
    needs = tuple(
        wheel if wheel_path(registry, wheel).exists() else replace(wheel, size=0)
        for wheel in release.locks[installed.platform]
    )
    own = msgspec.structs.asdict(release.wheel)
    offer = ReleaseOffer(sensor=sensor, version=number, needs=needs, allow_older=release.allow_older, **own)
    registry.insert("upgrades", sensor=sensor, version=number, offer=offer, created=time.time())
    registry.run("DELETE FROM upgrades WHERE sensor = ? AND version <= ?", sensor, number - _KEPT)
    (upgrade,) = of_sensor(registry, sensor, since=number)
    _set_status(registry, upgrade, "offered", "")
    return upgrade


def withdraw(registry: Registry, upgrade: Upgrade, reason: str) -> None:
    """Stops offering one that the sensor has not taken."""
    _set_status(registry, upgrade, "withdrawn", reason)


def to_offer(upgrade: Upgrade) -> ReleaseOffer | None:
    """None once it has ended, so that a new card under this name is not given it."""
    return upgrade.offer if upgrade.status in _OPEN else None


def requested(registry: Registry, request: Request) -> bytes | None:
    """A piece of a wheel. None if the request is not for a wheel that this sensor is offered."""
    offer = (upgrade := latest(registry, request.sensor)) and to_offer(upgrade)
    for wheel in offer.wheels if offer else ():
        if wheel.sha256 == request.sha256 and request.offset < wheel.size:
            try:
                with wheel_path(registry, wheel).open("rb") as file:
                    file.seek(request.offset)
                    return file.read(request.length)
            except OSError as error:
                raise SoundpostError(f"{wheel.name} is gone from this hub: order the upgrade again") from error
    return None


def take_report(registry: Registry, sensor: Sensor, state: State) -> None:
    """For each new state. `sensor` is as it was before it."""
    report, old = state.release_report, sensor.state
    if report is None or (old and (report, state.boot) == (old.release_report, old.boot)):
        return
    if report.status == "installed" and registry.fact("key") in state.trusted_keys:
        orders.give(registry, sensor.name, "greet")
    for upgrade in of_sensor(registry, sensor.name, since=report.version)[:1]:
        is_it = (upgrade.version, upgrade.offer.sha256) == (report.version, report.sha256)
        if is_it and upgrade.status != report.status:
            _set_status(registry, upgrade, report.status, report.reason)
            told = (upgrade.offer.software, report.status, report.reason)
            outcomes.report(registry, sensor.name, "the release", *told, page="/system")


def _set_status(registry: Registry, upgrade: Upgrade, status: VersionStatus, reason: str) -> None:
    registry.update("upgrades", {"sensor": upgrade.sensor, "version": upgrade.version}, status=status, reason=reason)
    registry.update("sensors", {"name": upgrade.sensor}, unsent=True)
    outcomes.note(registry, upgrade.sensor, f"the release {upgrade.offer.software}", status, reason)
