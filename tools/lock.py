"""Makes deploy/locks/ again: python tools/lock.py

The locks take the versions that are installed here, and so have been tested, wherever those have a wheel. To move to
newer ones, upgrade this environment, run the tests, and then run this. It needs uv, and the package index.
"""

import subprocess
import sys
import tempfile
import tomllib
import urllib.request
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging import tags
from packaging.utils import parse_wheel_filename

from soundpost.protocol.releases import Wheel
from soundpost_trainer.release import locks, own

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
PYTHON_MINORS = (11, 12, 13, 14)
MACHINES = ("aarch64", "x86_64")
ROLES = {"sensor": ["tagger"], "camera": ["tagger", "media"], "hub": ["tagger", "trainer"]}
"""With their extras. Each has all that the one before it has, and its lock includes that one's."""
KNOWN_SIZES = {one.name: one.size for where in locks.platforms() for role in ROLES for one in locks.wheels(where, role)}
"""Some indexes give no sizes, and asking for each takes minutes."""
HEADING = "# Made by tools/lock.py. After each hash come the wheel's name and size.\n"


def resolve(minor: int, machine: str, extras: list[str], preferred: list[str]) -> list[Wheel]:
    """The wheel of each package, as pip would choose it there."""
    command = [sys.executable, "-m", "uv", "pip", "compile", PROJECT, "--quiet", "--only-binary=:all:"]
    command += [f"--python-version=3.{minor}", f"--python-platform={machine}-manylinux_2_{locks.NEWEST_GLIBC}"]
    command += [f"--extra={extra}" for extra in extras]
    with tempfile.TemporaryDirectory() as scratch:
        pins, lock = Path(scratch, "pins.txt"), Path(scratch, "pylock.toml")
        pins.write_text("".join(f"{pin}\n" for pin in preferred))  # uv keeps what its output has, if it can.
        subprocess.run([*command, "-o", pins], check=True)
        subprocess.run([*command, "-c", pins, "-o", lock], check=True)
        packages = tomllib.loads(lock.read_text())["packages"]
    linux = locks.linux_tags(f"cp3{minor}-{machine}")
    order = [*tags.cpython_tags((3, minor), [f"cp3{minor}"], linux), *tags.compatible_tags((3, minor), None, linux)]
    return [best_wheel(package, {tag: rank for rank, tag in enumerate(order)}) for package in packages]


def best_wheel(package: dict[str, Any], ranks: dict[tags.Tag, int]) -> Wheel:
    by_name = {unquote(entry["url"].rpartition("/")[2]): entry for entry in package["wheels"]}
    _, name = min((ranks[tag], name) for name in by_name for tag in parse_wheel_filename(name)[3] if tag in ranks)
    entry = by_name[name]
    return Wheel(name, entry["hashes"]["sha256"], entry.get("size") or KNOWN_SIZES.get(name) or size_of(entry["url"]))


@cache
def size_of(url: str) -> int:
    with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=60) as response:
        return int(response.headers["Content-Length"])


def pins_of(wheels: list[Wheel]) -> list[str]:
    return ["==".join(wheel.name.split("-")[:2]) for wheel in wheels]


def write_locks(minor: int, machine: str, installed: list[str]) -> None:
    platform, heading, earlier = f"cp3{minor}-{machine}", HEADING, []
    everything = pins_of(resolve(minor, machine, ROLES["hub"], installed))
    for role, extras in ROLES.items():
        wheels, name = resolve(minor, machine, extras, everything), f"{role}-{platform}.txt"
        assert set(earlier) <= set(wheels), "roles can share one installation, so they must agree"
        (locks.FOLDER / name).write_text(heading + "".join(own.lock_line(one) for one in wheels if one not in earlier))
        heading, earlier = f"{HEADING}-r {name}\n", wheels
        print(f"{name}: {len(wheels)} wheels, {sum(one.size for one in wheels) / 1e6:.0f} MB")


def main() -> None:
    installed = [f"{package.name}=={package.version}" for package in distributions() if package.name != "soundpost"]
    locks.FOLDER.mkdir(exist_ok=True)
    for minor in PYTHON_MINORS:
        for machine in MACHINES:
            write_locks(minor, machine, installed)


if __name__ == "__main__":
    main()
