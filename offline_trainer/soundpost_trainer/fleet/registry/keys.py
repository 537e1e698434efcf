"""The trainer's signing key, its rotation, and the recovery key.

The registry names the key in force and holds the signed history of key changes, so one commit makes a change whole.
"""

from pathlib import Path

import msgspec

from soundpost.errors import SoundpostError
from soundpost.key_files import load_signing_key, save_public_key, save_signing_key
from soundpost.protocol.signed import MAX_KEY_CHANGES, KeyChange, fingerprint
from soundpost.protocol.signing import SigningKey
from soundpost_trainer.fleet.registry import sensors, settings
from soundpost_trainer.fleet.registry.database import Registry

PUBLIC_FILE = "trainer.pub"
RECOVERY_FILE = "recovery.pub"


def key_path(registry: Registry, public: str) -> Path:
    return registry.data_dir / f"signing-{fingerprint(public)}.key"


def ensure(registry: Registry) -> bool:
    """Checks the key, or makes the first. True if this is a new trainer."""
    with registry.writing():
        if is_new := registry.fact("key") is None:
            if any(registry.data_dir.glob("signing-*.key")) and (registry.data_dir / PUBLIC_FILE).exists():
                raise SoundpostError(
                    f"{registry.data_dir} has a signing key, but its registry is lost. Restore a backup into a new "
                    "folder, or use an empty folder for a new trainer"
                )
            _install(registry, SigningKey.generate())
        signing_key(registry)
    _tidy(registry)
    return is_new


def signing_key(registry: Registry) -> SigningKey:
    public = registry.fact("key") or ""
    path = key_path(registry, public)
    if not path.exists() or (key := load_signing_key(path)).public != public:
        raise SoundpostError(
            f"the signing key {path} is lost. Restore a backup, or replace it with `soundpost fleet keys recover`"
        )
    return key


def key_changes(registry: Registry) -> list[KeyChange]:
    return msgspec.json.decode(registry.fact("key_changes") or "[]", type=list[KeyChange])


def recovery_key(registry: Registry) -> str | None:
    """Its public half."""
    public: str | None = registry.fact("recovery_key")
    return public


def make_recovery_key(registry: Registry, path: Path) -> str:
    """Writes its private half to `path`, for keeping offline, and tells the sensors its public half."""
    if path.exists():
        raise SoundpostError(f"{path} exists already")
    if path.resolve().is_relative_to(registry.data_dir.resolve()):
        raise SoundpostError("a recovery key in the data folder would be lost with it: write it elsewhere")
    with registry.writing():
        if old := recovery_key(registry):
            raise SoundpostError(f"the recovery key {fingerprint(old)} is set, and sensors let no other key replace it")
        key, recovery = signing_key(registry), SigningKey.generate()
        save_signing_key(recovery, path)
        registry.set_fact("recovery_key", recovery.public)
        _announce(registry, key, [key])
        registry.record_action("keys", None, f"made the recovery key {fingerprint(recovery.public)}")
    _tidy(registry)
    return recovery.public


def rotate(registry: Registry) -> str:
    """Replaces the signing key. A sensor that is away follows every change when it returns."""
    with registry.writing():
        new = _replace(registry, signing_key(registry))
        registry.record_action("keys", None, f"rotated the signing key to {fingerprint(new)}")
    _tidy(registry)
    return new


def recover(registry: Registry, path: Path) -> str:
    """Replaces a lost or stolen signing key, on the word of the recovery key. The trainer may be a new one."""
    recovery = load_signing_key(path)
    with registry.writing():
        if recovery_key(registry) not in (None, recovery.public):
            raise SoundpostError(f"{path} is not this fleet's recovery key")
        registry.set_fact("recovery_key", recovery.public)
        new = _replace(registry, recovery)
        registry.set_fact("recovery_serial", key_changes(registry)[-2].serial)
        registry.record_action("keys", None, f"recovered: the signing key is now {fingerprint(new)}")
    _tidy(registry)
    return new


def _replace(registry: Registry, authority: SigningKey) -> str:
    new = SigningKey.generate()
    _install(registry, new)
    # A card made later trusts only the new key, and must learn the recovery key from that.
    _announce(registry, new, [authority, new] if recovery_key(registry) else [authority])
    return new.public


def _install(registry: Registry, key: SigningKey) -> None:
    save_signing_key(key, key_path(registry, key.public))
    registry.set_fact("key", key.public)


def _announce(registry: Registry, trusted: SigningKey, signers: list[SigningKey]) -> None:
    fleet, chain = sensors.listed(registry), key_changes(registry)
    # A backup may be from before the recovery key was announced, which has used the next number up.
    serial = (chain[-1].serial if chain else 0) + bool(registry.fact("restored"))
    # A trainer that is new must count past a former one's recovery. An absurd claim is one sensor's problem only.
    claims = (sensor.state.recovery_serial for sensor in fleet if sensor.state)
    serial = max([serial, *(claim for claim in claims if claim < serial + 1_000_000)])
    recovery = tuple(filter(None, [recovery_key(registry)]))
    for number, signer in enumerate(signers, serial + 1):
        chain.append(signer.sign(KeyChange(serial=number, trusted_keys=(trusted.public,), recovery_keys=recovery)))
    registry.set_fact("key_changes", msgspec.json.encode(chain[-MAX_KEY_CHANGES:]).decode())
    for sensor in fleet:
        settings.reissue(registry, sensor, sensor.state)


def _tidy(registry: Registry) -> None:
    """Makes the files agree with the registry: no old private key, and the public keys in force."""
    with registry.writing():
        public = registry.fact("key")
        for path in set(registry.data_dir.glob("signing-*.key")) - {key_path(registry, public)}:
            path.unlink()
        for name, key in ((PUBLIC_FILE, public), (RECOVERY_FILE, recovery_key(registry))):
            if key:
                save_public_key(key, registry.data_dir / name)
