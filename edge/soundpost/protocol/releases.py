"""A release of Soundpost itself, as the hub offers it and as a sensor describes its own."""

from typing import Annotated, ClassVar, Final, TypeAlias

from msgspec import Meta, Struct

from soundpost.protocol.base import doc
from soundpost.protocol.fields import Count, Id, Sha256, Text, Version
from soundpost.protocol.signed import SignedMessage

MOST_WHEELS: Final = 100
MARK_BYTES: Final = 4
"""So much of a wheel's SHA-256 tells the hub that a sensor has it."""

WheelName: TypeAlias = Annotated[
    str, Meta(max_length=200, pattern=r"^[A-Za-z0-9]\w*-[0-9][\w.+!]*-[\w.-]+\.whl$(?!\n)")
]


class Wheel(Struct, frozen=True):
    name: WheelName
    sha256: Sha256
    size: Annotated[Count, doc("In bytes; 0 if the sensor has said that it has it, and so the hub does not.")] = 0

    @property
    def mark(self) -> bytes:
        return bytes.fromhex(self.sha256)[:MARK_BYTES]


class ReleaseOffer(SignedMessage, frozen=True, kw_only=True):
    """The software that this sensor should run: Soundpost's own wheel, and every wheel that it needs."""

    DOMAIN: ClassVar = "release"

    version: Annotated[Version, doc("Counts this sensor's upgrades, and only rises.")]
    name: Annotated[WheelName, doc("Of Soundpost's wheel.")]
    size: Annotated[Version, doc("Of that wheel, in bytes.")]
    sha256: Annotated[Sha256, doc("Of that wheel.")]
    needs: Annotated[tuple[Wheel, ...], Meta(max_length=MOST_WHEELS), doc("The lock for this sensor's platform.")]
    allow_older: Annotated[bool, doc("A person has ordered it even if the sensor runs a later release.")] = False

    @property
    def wheels(self) -> tuple[Wheel, ...]:
        return (Wheel(self.name, self.sha256, self.size), *self.needs)

    @property
    def software(self) -> str:
        """Such as `0.3.0`."""
        return self.name.split("-")[1]


class Installed(Struct, frozen=True, kw_only=True):
    """What the hub must know to upgrade a sensor."""

    refusal: Annotated[Text, doc("Why it takes no upgrade from the hub; empty if it does.")] = ""
    platform: Annotated[Id | None, doc("Its Python and processor, such as `cp311-aarch64`.")] = None
    sha256: Annotated[Sha256 | None, doc("Of the Soundpost wheel that runs.")] = None
    wheels: Annotated[
        bytes, Meta(max_length=MARK_BYTES * MOST_WHEELS), doc("The first 4 bytes of the SHA-256 of each that it has.")
    ] = b""
    highest_version: Annotated[Count, doc("The highest `version` of a release offer that it has tried.")] = 0

    def has(self, wheel: Wheel) -> bool:
        return any(self.wheels.startswith(wheel.mark, at) for at in range(0, len(self.wheels), MARK_BYTES))
