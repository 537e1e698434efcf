"""The messages that the trainer signs. A signature also covers the keys that its reader does not know."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Final, TypeAlias

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from soundpost.protocol.base import Message, doc
from soundpost.protocol.fields import Count, Id, Label, PublicKey, Sha256, Share, Signature, Version
from soundpost.protocol.settings import RemoteRules, States, TaggerOffer

MAX_ACCEPTED_MERGES: Final = 500
MAX_KEY_CHANGES: Final = 100
UNSIGNED: Final = "0" * 128

Keys: TypeAlias = Annotated[tuple[PublicKey, ...], Meta(max_length=8)]


class Signed(Struct, frozen=True, dict=True):
    """Each kind has a `DOMAIN`, which is signed with it, so that a signature for one is worthless on another."""

    DOMAIN: ClassVar[str]
    if TYPE_CHECKING:  # Subclasses declare them, since only one base of a Struct can have fields.
        key: str = ""
        signature: str = ""

    @cached_property
    def sent(self) -> dict[str, Any]:
        """The JSON that the signature is over. In a message that was received, it has the unknown keys too."""
        content: dict[str, Any] = msgspec.to_builtins(self)
        return content

    def received_as(self, content: dict[str, Any]) -> None:
        vars(self)["sent"] = content


class SignedMessage(Message, Signed, frozen=True, kw_only=True):
    key: Annotated[PublicKey, doc("The signer's Ed25519 key.")] = "0" * 64
    signature: Annotated[Signature, doc("Covers every other key of the message.")] = UNSIGNED


class SignedOrder(SignedMessage, frozen=True, kw_only=True):
    """It works once."""

    boot: Annotated[Id, doc("The sensor's present `boot`. An order is void in any other.")]
    serial: Annotated[Count, doc("Higher than that of every order before it in this boot.")]


class Offer(SignedMessage, frozen=True, kw_only=True):
    """The model that this sensor should run."""

    DOMAIN: ClassVar = "offer"
    version: Annotated[Version, doc("Only rises. A rollback is an old model under a new version.")]
    size: Annotated[Version, doc("In bytes.")]
    sha256: Sha256
    trial: Annotated[bool, doc("False if a person ordered it: it is not compared with the old model.")] = True


class KeyChange(Signed, frozen=True, kw_only=True):
    """Replaces the trusted keys. Signed by one of those that it replaces, or by a recovery key."""

    DOMAIN: ClassVar = "keys"
    serial: Annotated[Version, doc("Rises with each change.")]
    trusted_keys: Annotated[Keys, Meta(min_length=1)]
    recovery_keys: Annotated[Keys, doc("Taken from a recovery key, or by a sensor that has none.")] = ()
    key: Annotated[PublicKey, doc("The signer's Ed25519 key.")] = "0" * 64
    signature: Annotated[Signature, doc("Covers every other key of the change.")] = UNSIGNED


class Settings(SignedMessage, frozen=True, kw_only=True):
    """What the operator sets from afar. A null leaves the sensor's own config in force."""

    DOMAIN: ClassVar = "settings"
    version: Annotated[Version, doc("Only rises.")]
    sensitivity: Share | None = None
    notify_per_day: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    rules: RemoteRules | None = None
    scene: Annotated[Label | None, doc("The scene that the operator gave the site.")] = None
    states: Annotated[States | UnsetType, doc("Names and limits, over those of the config.")] = UNSET
    tagger: TaggerOffer | UnsetType = UNSET
    accepted_merges: Annotated[
        tuple[Id, ...], Meta(max_length=MAX_ACCEPTED_MERGES), doc("The episodes that a person has accepted.")
    ] = ()
    key_changes: Annotated[
        tuple[KeyChange, ...], Meta(max_length=MAX_KEY_CHANGES), doc("Every change of trusted keys, oldest first.")
    ] = ()

    def received_as(self, content: dict[str, Any]) -> None:
        super().received_as(content)
        for change, sent in zip(self.key_changes, content.get("key_changes", ()), strict=True):
            change.received_as(sent)


def fingerprint(public: str) -> str:
    """A key's short name, for people."""
    return public[:12]
