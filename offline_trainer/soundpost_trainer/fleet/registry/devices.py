"""Tells a replaced card from a second sensor with the same id. No I/O.

Either is a device that the trainer has not heard before. But a card that was replaced stays silent, while a sensor
whose connection was taken over comes back within seconds, still in the same boot.
"""

from typing import Final

from msgspec import Struct, field

from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.registry.progress import JournalProgress

RETURN_S: Final = 5.0
"""A new device waits this long for the old one to come back, before it is given a model."""
SHARED_S: Final = 120.0
"""An id counts as shared for this long after two devices last took it from each other."""
SUCCESSION_S: Final = DAY_S
"""A second device takes the first one's place after this long without it."""
_HEARD_STEP_S: Final = 5.0
_MOST_DEVICES: Final = 4


class Device(Struct):
    id: str | None
    """None if its messages do not say."""
    boot: str | None = None
    former_boot: str | None = None
    heard: float = 0.0
    second: bool = False
    """It has run at the same time as a device that had the id before it."""
    progress: JournalProgress = field(default_factory=JournalProgress)
    bands_seq: int = -1
    """Of the latest band levels that were stored."""


class Devices(Struct):
    known: list[Device] = []
    """In the order in which they turned up."""
    speaking: str | None = None
    """The id of the one that was heard last."""
    changed: float = 0.0
    """When the device before that one was last connected."""
    left: float | None = None
    """When it went offline, if it has not been heard since."""
    clashed: float = 0.0
    """When two were last found to be running at once."""
    indistinct: bool = False
    """The two that clashed give the same device id, or none."""

    def find(self, device_id: str | None) -> Device | None:
        return next((device for device in self.known if device.id == device_id), None)

    def get(self, device_id: str | None) -> Device:
        if device := self.find(device_id):
            return device
        if len(self.known) == _MOST_DEVICES:
            self.known.remove(min(self.known, key=lambda device: device.heard))
        self.known.append(device := Device(device_id))
        return device

    def hear(self, device_id: str | None, boot: str, now: float) -> None:
        """For a message that was made just now."""
        previous = self.find(self.speaking)
        device = self.get(device_id)
        if previous and previous.boot and previous is not device:
            if boot == device.boot:
                max(device, previous, key=self.known.index).second = True
                self.clashed, self.indistinct = now, False
            else:
                self.changed = self.left or now
        elif boot == device.former_boot:
            self.clashed, self.indistinct = now, True
        if boot != device.boot:
            device.boot, device.former_boot = boot, device.boot
        if abs(now - device.heard) > _HEARD_STEP_S:  # So that a pull does not cost a write for each chunk.
            device.heard = now
        self.speaking, self.left = device_id, None

    def is_second(self, device_id: str | None, now: float) -> bool:
        """Whether the sensor's id, and so its models, are another device's."""
        device = self.find(device_id)
        if not (device and device.second):
            return False
        return any(now - earlier.heard < SUCCESSION_S for earlier in self.known[: self.known.index(device)])

    def are_shared(self, now: float) -> bool:
        return 0 <= now - self.clashed < SHARED_S or self.is_second(self.speaking, now)

    def may_learn(self, device_id: str | None, now: float) -> bool:
        """Whether this device may be given the sensor's models, and have its evidence merged into them."""
        if self.indistinct and self.are_shared(now):
            return False
        return not (self.is_second(device_id, now) or 0 <= now - self.changed < RETURN_S)
