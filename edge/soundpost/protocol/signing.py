"""Ed25519 signatures, and which keys a sensor trusts. Nothing here reads the clock."""

from collections.abc import Iterable
from typing import Self, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.protocol.signed import KeyChange, Signed, fingerprint

T = TypeVar("T", bound=Signed)


class SigningKey:
    """A private key. `public` is its public half in hex, the form that messages carry."""

    def __init__(self, key: Ed25519PrivateKey) -> None:
        self.private = key
        self.public = key.public_key().public_bytes_raw().hex()

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    def sign(self, message: T) -> T:
        # Signing what a reader will decode checks the limits, and turns a sensitivity of 1 into 1.0.
        try:
            plain = msgspec.json.encode(replace(message, key=self.public))
            message = msgspec.json.decode(plain, type=type(message))
        except msgspec.ValidationError as error:
            raise SoundpostError(f"cannot sign the {message.DOMAIN}: {error}") from error
        return replace(message, signature=self.private.sign(_signed_bytes(message)).hex())


def signed_by(message: Signed, keys: Iterable[str]) -> bool:
    if message.key not in keys:
        return False
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(message.key))
        key.verify(bytes.fromhex(message.signature), _signed_bytes(message))
    except InvalidSignature:
        return False
    return True


def _signed_bytes(message: Signed) -> bytes:
    content = {key: value for key, value in message.sent.items() if key != "signature"}
    return f"soundpost {message.DOMAIN} 1\n".encode() + msgspec.json.encode(content, order="sorted")


class Trust(msgspec.Struct, frozen=True):
    """The keys that a sensor obeys. A recovery key signs nothing but key changes."""

    keys: tuple[str, ...] = ()
    recovery_keys: tuple[str, ...] = ()
    serial: int = 0
    recovery_serial: int = 0
    """Counted apart from `serial`, which a thief can raise to its limit."""

    def follow(self, changes: Iterable[KeyChange]) -> "Trust":
        """Walks the fleet's history of keys from wherever this sensor stands in it."""
        trust = self
        for change in changes:
            if change.serial > trust.recovery_serial and signed_by(change, trust.recovery_keys):
                recovery_keys = change.recovery_keys or trust.recovery_keys
                trust = Trust(change.trusted_keys, recovery_keys, change.serial, change.serial)
            elif change.serial > trust.serial and signed_by(change, trust.keys):
                recovery_keys = trust.recovery_keys or change.recovery_keys
                trust = Trust(change.trusted_keys, recovery_keys, change.serial, trust.recovery_serial)
        return trust

    def check(self, message: Signed) -> None:
        if not self.keys:
            raise SoundpostError("this sensor has no trusted key: give it the trainer's with --trust")
        if message.key not in self.keys:
            raise SoundpostError(f"its signature is by the key {fingerprint(message.key)}, which is not trusted")
        if not signed_by(message, self.keys):
            raise SoundpostError("its signature does not match its content")
