"""Ed25519 keys as PEM files."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from soundpost.errors import SoundpostError
from soundpost.protocol.signing import SigningKey
from soundpost.storage.files import write_atomically


def save_signing_key(key: SigningKey, path: Path) -> None:
    pem = key.private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(path, pem, mode=0o600)


def load_signing_key(path: Path) -> SigningKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise SoundpostError(f"{path} is not an unencrypted Ed25519 private key in PEM form")
    return SigningKey(key)


def save_public_key(public: str, path: Path) -> None:
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public))
    pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    if not path.is_file() or path.read_bytes() != pem:  # So that a trainer can start on a full disk.
        write_atomically(path, pem)


def load_public_key(path: Path) -> str:
    pem = path.read_bytes()
    if b"PRIVATE KEY" in pem:
        raise SoundpostError(f"{path} is a private key, which must stay off the sensor: give the .pub file")
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise SoundpostError(f"{path} is not an Ed25519 public key in PEM form, such as the trainer's trainer.pub")
    return key.public_bytes_raw().hex()
