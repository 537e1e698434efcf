"""Provisioning one card, from the checks to the last write."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from soundpost.config import parse_config
from soundpost.errors import SoundpostError
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import sensors, versions
from soundpost_trainer.fleet.registry.database import FILE_NAME, Registry
from soundpost_trainer.provisioning import card, hooks, identity, offline, profiles, setups
from soundpost_trainer.provisioning.identity import FleetOptions, SensorOptions
from soundpost_trainer.provisioning.plan import FOLDER, CardChanges
from soundpost_trainer.provisioning.setups import Setup
from soundpost_trainer.release import own


class ResolvedSensor(NamedTuple):
    """What the user asked for, completed with what the trainer knows of that sensor."""

    asked: SensorOptions
    setup: Setup
    new_password: str | None
    notes: list[str]
    """For the user: what was kept from its last card, and what changes."""


@dataclass(frozen=True, kw_only=True)
class Job:
    fleet: FleetOptions
    suite: card.Suite | None
    bundle: bool
    """The target is any folder, to be copied to a Pi that is running."""
    is_offline: bool
    mirror: str | None
    reset: bool
    """Nothing is kept of a sensor's last card."""
    keep_password: bool
    tell: Callable[[str], None]
    open_registry: Callable[[Path], Registry]

    def complete(self, asked: SensorOptions, boot: Path | None) -> ResolvedSensor:
        earlier, notes = self._earlier_setup(asked)
        setup = _with_source(earlier or Setup(), asked).with_presets(asked.preset)
        setup = setup.with_tagger(asked.tagger, asked.tagger_labels)
        # Remote upgrades are on by default only for a new sensor. A card with a log has booted as one before.
        is_new = earlier is None and not (boot and (boot / "soundpost.log").exists())
        upgrades = {"remote_upgrades": True} if is_new and self.fleet.has_trainer and not setup.camera else {}
        setup = replace(setup, settings=upgrades | setup.settings | asked.settings)
        if setup.camera and setup.settings.get("remote_upgrades"):
            if asked.settings.get("remote_upgrades"):
                raise SoundpostError("a camera's sensor shares its machine's software, so it takes no remote upgrades")
            setup = replace(setup, settings=setup.settings | {"remote_upgrades": False})
        if not (boot and self._replaces_a_card(asked, boot)):
            return ResolvedSensor(asked, setup, None, notes)
        notes.append(f"{asked.name} gets a new password, which cuts off its old card. A spare takes --keep-password.")
        return ResolvedSensor(asked, setup, mosquitto.new_password(), notes)

    def _earlier_setup(self, asked: SensorOptions) -> tuple[Setup | None, list[str]]:
        """None for a sensor that is new."""
        data_dir, name = self.fleet.data_dir, asked.name
        if self.reset or not (data_dir and (data_dir / FILE_NAME).exists()):
            return None, []
        with closing(Registry(data_dir)) as registry:
            setup, known = setups.load(registry, name), sensors.find(registry, name)
        if not (setup or known):
            return None, []
        state, notes = known and known.state, []
        if setup:
            notes.append(f"Unless given anew, {name} keeps from its last card: {setup}. --reset keeps nothing.")
        elif state:
            notes.append(f"warning: {name}'s last card is not on record, so give its microphone and settings again.")
        setup = setup or Setup(preset="equipment" if state and state.review == "manual" else "outdoors")
        # Its config may have been edited in place. No merge may ship without consent because a card was changed.
        names_place = any(map(profiles.is_place, profiles.presets(asked.preset or "")))
        if state and state.review == "manual" and not (names_place or "review" in asked.settings):
            notes.append(f"{name} stays under `review: manual`.")
            if setup.keys.get("review") != "manual":
                setup = replace(setup, settings=setup.settings | {"review": "manual"})
        return setup, notes

    def _replaces_a_card(self, asked: SensorOptions, boot: Path) -> bool:
        """Whether this card takes the place of another, which a new password must then cut off.

        A sensor's own card and a bundle keep the password: if their upgrade failed, the old one would come back.
        """
        data_dir = self.fleet.data_dir
        if self.keep_password or self.bundle or (boot / "soundpost.log").exists():
            return False
        if not (data_dir and mosquitto.is_set_up(data_dir) and identity.uses_own_broker(asked, self.fleet)):
            return False
        account = mosquitto.access(data_dir, asked.name)
        on_card = card.read(boot, f"{FOLDER}/config/{identity.PASSWORD_FILE}").strip()
        return account is not None and on_card != account.broker.password

    def config_files(self, sensor: ResolvedSensor) -> dict[str, bytes]:
        local = bool(self.bundle and sensor.setup.camera)
        return identity.config_files(sensor.asked, sensor.setup, self.fleet, sensor.new_password, beside_broker=local)

    def plan(self, boot: Path, sensor: ResolvedSensor | None) -> CardChanges:
        """Checks everything, and changes neither card nor fleet. With no sensor, there is only the software."""
        suite = self.suite if self.bundle else card.check(boot, self.suite)
        ours = boot / FOLDER
        if self.bundle and ours.exists() and any(ours.iterdir()) and not (ours / "install.sh").exists():
            raise SoundpostError(f"{ours} holds something else: choose another folder")
        if not sensor and (ours / "config").exists():
            raise SoundpostError(f"{boot} holds a sensor's config that is yet to be installed: give its --name")
        if not (sensor or self.bundle) and card.is_unbooted(boot):
            raise SoundpostError("give the sensor a --name, or list several with --batch")
        payload = own.installer_files()
        if sensor:
            payload |= {f"config/{name}": data for name, data in self.config_files(sensor).items()}
        if sensor and sensor.setup.camera:  # The installer then adds a service of that name, beside any others.
            payload["camera"] = f"{sensor.asked.name}\n".encode()
        edits = {} if self.bundle else hooks.edits(boot, profiles.overlay(sensor.setup.microphone) if sensor else None)
        if self.is_offline:
            if suite is None:
                raise SoundpostError("--offline needs to know the Pi's system: give --os bookworm or --os trixie")
            payload |= offline.files(suite, self.mirror, self.tell, camera="camera" in payload)
        plan = CardChanges.of(boot, payload, edits)
        plan.check_room()
        return plan

    def run(self, boot: Path, sensor: ResolvedSensor | None) -> CardChanges:
        plan, data_dir = self.plan(boot, sensor), self.fleet.data_dir
        if not (sensor and data_dir):
            plan.apply()
            return plan
        registry, asked = self.open_registry(data_dir), sensor.asked
        if identity.uses_own_broker(asked, self.fleet):
            mosquitto.add_sensor(data_dir, asked.name)
        plan = self.plan(boot, sensor)  # Now with its password, and the key of a trainer that is new.
        plan.apply()
        if sensor.new_password:  # Only once there is a card that holds it.
            mosquitto.add_sensor(data_dir, asked.name, password=sensor.new_password)
        sensors.add(registry, asked.name)
        setups.store(registry, asked.name, sensor.setup)
        # The trainer can merge a drift only into a model that it holds.
        model = asked.read_model()
        if model and asked.model and not versions.knows(registry, asked.name, hashlib.sha256(model).hexdigest()):
            parts.publish(registry, asked.name, model, name=asked.model.name)
        return plan


def _with_source(setup: Setup, asked: SensorOptions) -> Setup:
    if asked.camera and asked.microphone:
        raise SoundpostError("a sensor listens to a microphone or to a camera: give only one")
    if asked.microphone:
        return setup.with_microphone(asked.microphone)
    if not asked.camera:
        if asked.camera_password is not None or asked.camera_ca_file:
            raise SoundpostError("give the camera's URL too, with --camera")
        return setup
    certificates = identity.certificates(asked.camera_ca_file) if asked.camera_ca_file else None
    return setup.with_camera(asked.camera, asked.camera_password, certificates)


def name_on(boot: Path) -> str | None:
    """The sensor that a card has been provisioned as, if it has not booted since."""
    name = f"{FOLDER}/config/sensor.yaml"
    return parse_config(card.encode(card.read(boot, name)), name=str(boot / name)).id
