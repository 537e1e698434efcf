"""Provisioning one card, from the checks to the last write."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from soundpost.config import parse_config
from soundpost.errors import SoundpostError
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.registry import sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.provisioning import card, hooks, identity, offline, profiles, software
from soundpost_trainer.provisioning.identity import Fleet, Order
from soundpost_trainer.provisioning.plan import FOLDER, Plan


@dataclass(frozen=True, kw_only=True)
class Job:
    fleet: Fleet
    suite: card.Suite | None
    bundle: bool
    """The target is any folder, to be copied to a Pi that is running."""
    is_offline: bool
    mirror: str | None
    tell: Callable[[str], None]
    open_registry: Callable[[Path], Registry]

    def plan(self, boot: Path, order: Order | None) -> Plan:
        """Checks everything, and changes neither card nor fleet. With no order, there is only the software."""
        suite = self.suite if self.bundle else card.check(boot, self.suite)
        ours = boot / FOLDER
        if self.bundle and ours.exists() and any(ours.iterdir()) and not (ours / "install.sh").exists():
            raise SoundpostError(f"{ours} holds something else: choose another folder")
        if not order and (ours / "config").exists():
            raise SoundpostError(f"{boot} holds a sensor's config that is yet to be installed: give its --name")
        if not (order or self.bundle) and card.is_unbooted(boot):
            raise SoundpostError("give the sensor a --name, or list several with --batch")
        payload = software.installer_files()
        if order:
            payload |= {f"config/{name}": data for name, data in identity.config_files(order, self.fleet).items()}
        edits = {} if self.bundle else hooks.edits(boot, profiles.overlay(order.microphone) if order else None)
        if self.is_offline:
            if suite is None:
                raise SoundpostError("--offline needs to know the Pi's system: give --os bookworm or --os trixie")
            payload |= offline.files(suite, self.mirror, self.tell)
        plan = Plan.of(boot, payload, edits)
        plan.check_room()
        return plan

    def run(self, boot: Path, order: Order | None) -> Plan:
        plan, data_dir = self.plan(boot, order), self.fleet.data_dir
        if not (order and data_dir):
            plan.apply()
            return plan
        registry = self.open_registry(data_dir)
        if identity.uses_own_broker(order, self.fleet):
            mosquitto.add_sensor(data_dir, order.name)
        plan = self.plan(boot, order)  # Now with its password, and the key of a trainer that is new.
        plan.apply()
        sensors.add(registry, order.name)
        # The trainer can merge a drift only into a model that it holds.
        model = order.read_model()
        if model and order.model and not versions.knows(registry, order.name, hashlib.sha256(model).hexdigest()):
            versions.publish(registry, order.name, model, name=order.model.name)
        return plan


def name_on(boot: Path) -> str | None:
    """The sensor that a card has been provisioned as, if it has not booted since."""
    name = f"{FOLDER}/config/sensor.yaml"
    return parse_config(card.encode(card.read(boot, name)), name=str(boot / name)).id
