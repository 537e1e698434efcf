"""Brings sensors to this hub's own release. It says first what that would send, and then begins a rollout."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.version import InvalidVersion, Version

from soundpost.errors import SoundpostError
from soundpost.protocol.releases import Wheel
from soundpost.storage.files import write_atomically
from soundpost_trainer.fleet.changes import rollouts
from soundpost_trainer.fleet.registry import upgrades
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Rollout, Sensor
from soundpost_trainer.release import locks, own


class Plan(NamedTuple):
    release: upgrades.Release
    lacking: dict[str, list[Wheel]]
    """What each sensor that is to be upgraded must be sent."""
    left_out: dict[str, str]
    """Why, for each sensor that cannot be."""
    current: list[str]
    """Those that run this release already."""

    @property
    def software(self) -> str:
        return self.release.wheel.name.split("-")[1]

    def megabytes(self, *names: str) -> float:
        """Over the link, where base64 makes four bytes of three."""
        return sum(wheel.size for name in names or self.lacking for wheel in self.lacking[name]) * 4 / 3 / 1e6


def plan(registry: Registry, fleet: Sequence[Sensor], *, allow_older: bool = False) -> Plan:
    """Changes nothing, and needs no network."""
    wheel, weights = own.described(*own.wheel()), own.described(*own.weights())
    made = Plan(upgrades.Release(wheel, {}, allow_older), {}, {}, [])
    for sensor in fleet:
        installed = sensor.state and sensor.state.release
        if installed and installed.sha256 == wheel.sha256:
            made.current.append(sensor.name)
        elif obstacle := _obstacle(registry, sensor, made):
            made.left_out[sensor.name] = obstacle
        else:
            assert installed
            assert installed.platform
            needs = made.release.locks[installed.platform] = (weights, *locks.wheels(installed.platform))
            made.lacking[sensor.name] = [one for one in (wheel, *needs) if not installed.has(one)]
    return made


def _obstacle(registry: Registry, sensor: Sensor, made: Plan) -> str:
    if (state := sensor.state) is None:
        return "it has not been heard from yet"
    if state.host is None:
        return "its release takes no upgrade from afar, and needs one last one by hand"
    if state.release is None:
        return "its config does not have `remote_upgrades: true`"
    if state.release.refusal:
        return state.release.refusal
    if state.release.platform not in locks.platforms():
        return f"this release has no lock for its platform, {state.release.platform}"
    if registry.fact("key") not in state.trusted_keys:
        return "it does not trust this hub's key"
    if not made.release.allow_older and _is_later(state.host.version, made.software):
        return f"it runs {state.host.version}, which is later than this hub's: `fleet upgrade --allow-older` goes back"
    return ""


def _is_later(theirs: str, ours: str) -> bool:
    try:
        return Version(theirs).release > Version(ours).release
    except InvalidVersion:
        return False


def begin(registry: Registry, made: Plan, sizes: Sequence[int] = ()) -> Rollout:
    """Gathers the wheels that any of the sensors lacks. That can need the internet, but only here."""
    if not made.lacking:
        raise SoundpostError("none of these sensors is to be upgraded")
    folder = upgrades.wheel_folder(registry)
    folder.mkdir(exist_ok=True)
    if not any(one.kind == "release" for one in rollouts.listed(registry, running=True)):
        useful = {one.sha256 for platform in locks.platforms() for one in locks.wheels(platform)}
        for path in folder.glob("*.whl"):
            if path.stem not in useful:
                path.unlink()
    for name, data in (own.wheel(), own.weights()):
        write_atomically(upgrades.wheel_path(registry, own.described(name, data)), data)
    wanted = {one for lacking in made.lacking.values() for one in lacking}
    for platform, needs in made.release.locks.items():
        if missing := [one for one in needs if one in wanted and not upgrades.wheel_path(registry, one).exists()]:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                locks.download(missing, platform, Path(scratch))
                for one in missing:
                    (Path(scratch) / one.name).rename(upgrades.wheel_path(registry, one))
    stages = rollouts.in_stages(list(made.lacking), sizes)
    return rollouts.start(registry, msgspec.json.encode(made.release), stages, name=made.software, is_release=True)
