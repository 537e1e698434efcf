"""With a mirror and an index in local folders. tests/acceptance/offline_arm.py uses the real ones."""

import hashlib
import lzma
import os
import re
import zipfile

import pytest

from soundpost.errors import SoundpostError
from soundpost.protocol.releases import Wheel
from soundpost_trainer.provisioning import debian
from soundpost_trainer.provisioning.card import Suite
from soundpost_trainer.release import locks, own
from tests.support import cards

RELATIONS = {
    "python3-pip-whl": "",
    "binutils": "Pre-Depends: libc6:any (>= 2.34)\n",
    "libportaudio2": "Depends: libasound2 (>= 1.0.16), gone | libjack-jackd2-0 (>= 1.9) | libjack0\n",
    "libasound2t64": "Provides: libasound2 (= 1.2)\nDepends: libc6\nRecommends: unrelated\n",
    "libjack-jackd2-0": "",
    "libc6": "Depends: binutils\n",
    "libjack0": "",
    "unrelated": "",
}


@pytest.fixture
def mirror(tmp_path):
    folder, index = tmp_path / "mirror", ""
    (folder / "pool").mkdir(parents=True)
    for name, relations in RELATIONS.items():
        (folder / f"pool/{name}_1+b~1.deb").write_text(name)
        digest = hashlib.sha256(name.encode()).hexdigest()
        index += f"Package: {name}\n{relations}Filename: pool/{name}_1+b~1.deb\nSHA256: {digest}\n\n"
    (packages := folder / "dists/bookworm/main/binary-arm64").mkdir(parents=True)
    (packages / "Packages.xz").write_bytes(packed := lzma.compress(index.encode()))
    line = f" {hashlib.sha256(packed).hexdigest()} {len(packed)} main/binary-arm64/Packages.xz"
    (folder / "dists/bookworm/InRelease").write_text(f"SHA256:\n{line}\n")
    return folder


def write_wheel(folder, name, tag="py3-none-any", needs=()):
    with zipfile.ZipFile(folder / f"{name}-1-{tag}.whl", "w") as wheel:
        requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
        wheel.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{requires}")
        wheel.writestr(f"{name}-1.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")


def test_the_card_gets_the_wheels_of_the_pis_lock(tmp_path, mirror, data_dir, monkeypatch):
    (index := tmp_path / "index").mkdir()
    write_wheel(index, "top", needs=["native", "unlocked"])
    for tag in ("311-manylinux_2_28_aarch64", "311-manylinux_2_39_aarch64", "311-manylinux_2_28_x86_64"):
        write_wheel(index, "native", f"cp311-cp{tag}")
    settings = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "PIP_CONFIG_FILE": os.devnull, "XDG_CACHE_HOME": tmp_path}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    names = ("top-1-py3-none-any.whl", "native-1-cp311-cp311-manylinux_2_28_aarch64.whl")
    lock = tuple(Wheel(name, hashlib.sha256((index / name).read_bytes()).hexdigest(), 1) for name in names)
    monkeypatch.setattr(locks, "wheels", {"cp311-aarch64": lock}.get)
    boot, options = cards.flash(tmp_path / "bootfs", "bookworm"), ("--name", "pond", "--data-dir", data_dir)

    cards.provision(boot, *options, "--offline", "--debian-mirror", mirror.as_uri())
    assert {path.name.partition("_1+")[0] for path in boot.rglob("*.deb")} == RELATIONS.keys() - {
        "libjack0",
        "unrelated",
    }
    assert cards.contents(boot / "soundpost/debian/dists") == cards.contents(mirror / "dists")
    assert {path.name for path in boot.rglob("*.whl")} == {*names, own.wheel()[0], own.weights()[0]}
    cards.provision(boot, *options)
    assert not (boot / "soundpost/debian").exists()


def test_a_damaged_or_missing_package_is_refused(tmp_path, mirror):
    (mirror / "pool/libc6_1+b~1.deb").write_text("cut sh")
    with pytest.raises(SoundpostError, match=r"libc6.* does not match"):
        debian.download(Suite.BOOKWORM, mirror.as_uri(), tmp_path / "out")
    with pytest.raises(SoundpostError, match="cannot fetch dists/trixie"):
        debian.download(Suite.TRIXIE, mirror.as_uri(), tmp_path / "out")


def test_the_card_and_the_installer_agree_on_the_packages():
    wanted = re.search(r"wanted=\((.*?)\)", (own.DEPLOY / "install.sh").read_text())[1]
    assert tuple(wanted.split()) == debian.PACKAGES
