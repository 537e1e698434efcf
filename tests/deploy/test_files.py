"""The scripts, units and configs that ship, under their own tools."""

import io
import re
import shutil
import subprocess
import sys
import zipfile
from configparser import ConfigParser

import pytest
from msgspec.structs import replace

from soundpost.audio.devices import choose
from soundpost.config import Config, load_config, parse_config
from soundpost_trainer.provisioning import profiles
from soundpost_trainer.release import own
from soundpost_trainer.release.own import DEPLOY, FIRMWARE_CONFIG
from tests.support import cards

DEVICES = {
    "usb": "Samson Go Mic: USB Audio (hw:2,0)",
    "inmp441": "snd_rpi_googlevoicehat_soundcar: Google voiceHAT SoundCard HiFi voicehat-hifi-0 (hw:1,0)",
}


def test_shellcheck_passes(tmp_path):
    boot = cards.flash(tmp_path)
    (boot / "cmdline.txt").write_text(cards.CMDLINE)
    cards.provision(boot)
    subprocess.run(["shellcheck", *DEPLOY.glob("*.sh"), boot / "firstrun.sh"], check=True)


def test_a_checkout_with_windows_line_ends_gives_a_pi_the_same_files(tmp_path, monkeypatch):
    def shipped():
        with zipfile.ZipFile(io.BytesIO(own.wheel.__wrapped__()[1])) as wheel:
            return {name: wheel.read(name) for name in wheel.namelist() if "/deploy/" in name}, own.installer_files()

    expected = shipped()
    monkeypatch.setattr(own, "DEPLOY", shutil.copytree(DEPLOY, tmp_path / "deploy"))
    for path in filter(lambda path: path.is_file(), own.DEPLOY.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert shipped() == expected


@pytest.fixture
def units(tmp_path):
    """systemd wants each program to exist, and an instance of each template."""
    for unit in DEPLOY.glob("systemd/*.service"):
        text = unit.read_text().replace("/opt/soundpost/current/bin/soundpost", sys.executable)
        (tmp_path / unit.name.replace("@", "@field")).write_text(text)
    return tmp_path


def test_systemd_verifies_the_units(units):
    command = ["systemd-analyze", "verify", "--recursive-errors=no", *units.iterdir()]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert "soundpost" not in ended.stderr


@pytest.mark.parametrize(
    "name", ["soundpost", "soundpost-trainer@field", "soundpost-broker@field", "soundpost-camera@field"]
)
def test_the_services_score_3_or_lower(units, name):
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=30", units / f"{name}.service"]
    subprocess.run(command, check=True)


def test_the_sensors_memory_limit_holds_on_a_small_board_and_a_killed_tagger_leaves_the_unit_running():
    unit = ConfigParser(interpolation=None, strict=False)
    unit.read(DEPLOY / "systemd/soundpost.service")
    service = unit["Service"]
    assert service["MemoryMax"].endswith("%")
    assert (service["MemorySwapMax"], service["OOMPolicy"]) == ("0", "continue")


def test_the_commented_config_shows_real_keys_and_the_true_defaults():
    text = (FIRMWARE_CONFIG / "sensor.yaml").read_text()
    shown = parse_config(re.sub(r"(?m)^( *)#(?=\w+:)", r"\1", text))
    examples = dict.fromkeys(("url", "username", "password_file", "ca_file")) | {"addresses": ()}
    shown = replace(
        shown,
        id=None,
        trust=(),
        model=None,
        camera=replace(shown.camera, url=None, password_file=None),
        tagger=replace(shown.tagger, model=None),
        clips=replace(shown.clips, enabled=None),
        broker=replace(shown.broker, **examples),
        microphone=replace(shown.microphone, device=None, calibration_db=None),
    )
    assert shown == Config()
    assert parse_config(text).microphone.device == "USB"


@pytest.mark.parametrize("name", profiles.choices("microphone"))
def test_each_profile_picks_its_own_microphone(name):
    config = load_config(FIRMWARE_CONFIG / f"microphones/{name}.yaml")
    found = choose(config.microphone.device, [*DEVICES.values(), "default", "sysdefault"], "default")
    assert found == DEVICES.get(name, DEVICES["inmp441"])
    assert ("googlevoicehat" in profiles.overlay(name)) == (name != "usb")


def test_only_equipment_waits_for_a_person():
    reviews = {
        name: load_config(FIRMWARE_CONFIG / f"presets/{name}.yaml").review for name in profiles.choices("preset")
    }
    assert reviews == {"equipment": "manual", "indoors": "automatic", "outdoors": "automatic", "metered": "automatic"}
