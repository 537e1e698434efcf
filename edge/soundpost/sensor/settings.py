"""The settings in force: the config's, under those that the trainer has signed."""

import logging
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.key_files import load_public_key
from soundpost.protocol.messages import REVISION, Settings
from soundpost.protocol.settings import Rules, StateSettings
from soundpost.protocol.signing import Trust, fingerprint
from soundpost.sensor.faults import Faults
from soundpost.storage.store import Store

log = logging.getLogger(__name__)

_KEY = "vital/settings"


class _Record(Struct):
    anchor: Trust
    """The config's keys, from which `trust` has followed the key changes."""
    trust: Trust
    signed: Settings | None = None


def configured_trust(config: Config) -> Trust:
    keys, recovery_keys = (sorted(set(map(load_public_key, paths))) for paths in (config.trust, config.recovery_keys))
    trust = Trust(tuple(keys), tuple(recovery_keys))
    if max(len(trust.keys), len(trust.recovery_keys)) > 8:
        raise SoundpostError("a sensor trusts at most 8 keys, and 8 recovery keys")
    return trust


class ActiveSettings:
    def __init__(self, config: Config, anchor: Trust, store: Store, faults: Faults) -> None:
        self._config, self._store, self._faults = config, store, faults
        self.on_change: list[Callable[[], None]] = []
        self._record = store.load(_KEY, _Record) or _Record(anchor, anchor)
        if self._record.anchor != anchor:  # Whoever can change the config has the last word.
            log.info("the configured keys have changed, so trust starts again from them")
            self._record = _Record(anchor, anchor, self._record.signed)

    @property
    def trust(self) -> Trust:
        return self._record.trust

    @property
    def version(self) -> int:
        return self._record.signed.version if self._record.signed else 0

    @property
    def sensitivity(self) -> float:
        signed = self._record.signed
        return signed.sensitivity if signed and signed.sensitivity is not None else self._config.sensitivity

    @property
    def notify_per_day(self) -> int:
        signed = self._record.signed
        return signed.notify_per_day if signed and signed.notify_per_day is not None else self._config.notify_per_day

    @property
    def rules(self) -> Rules:
        signed = self._record.signed
        return signed.rules if signed and signed.rules is not None else self._config.rules

    @property
    def states(self) -> dict[str, StateSettings]:
        signed, states = self._record.signed, dict(self._config.states)
        for key, remote in (signed.states if signed and signed.states else {}).items():
            given = {name: value for name, value in asdict(remote).items() if value is not None}
            states[key] = replace(states.get(key, remote), **given)
        return states

    def state_fields(self) -> dict[str, Any]:
        """Its part of the `state` message."""
        return {
            "revision": REVISION,
            "settings_version": self.version,
            "sensitivity": self.sensitivity,
            "trusted_keys": self.trust.keys,
            "recovery_serial": self.trust.recovery_serial,
        }

    @property
    def accepted_merges(self) -> tuple[str, ...]:
        return self._record.signed.accepted_merges if self._record.signed else ()

    def receive(self, settings: Settings) -> None:
        before = self._record
        # Each key change carries its own signature, so it counts whoever signed the settings around it.
        trust = before.trust.follow(settings.key_changes)
        # After a recovery, the settings in force may be a thief's, under a version that cannot be topped.
        signed = before.signed if trust.recovery_serial == before.trust.recovery_serial else None
        if settings != signed:
            try:
                trust.check(settings)
            except SoundpostError as error:
                if not signed or settings.version > signed.version or settings.key in trust.keys:
                    self._faults.report("settings", f"version {settings.version} was refused: {error}")
            else:
                # The same signature on other settings: an earlier release stored these without the keys it lacked.
                if not signed or settings.version > signed.version or settings.signature == signed.signature:
                    signed = settings
        if settings == signed:  # Anyone can repeat good settings, so repeats must not make the fault flap.
            wait_s = 60 if signed == before.signed else 0
            self._faults.clear("settings", f"version {settings.version} is in force", after_s=wait_s)
        self._record = _Record(before.anchor, trust, signed)
        if self._record != before:
            log.info("settings version %d, trusting %s", self.version, ", ".join(map(fingerprint, trust.keys)))
            self._store.save(_KEY, self._record)
            for callback in self.on_change:
                callback()
