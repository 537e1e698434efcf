"""The settings in force: the config's, under those that the trainer has signed."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.key_files import load_public_key
from soundpost.protocol.messages import REVISION, Settings
from soundpost.protocol.settings import RemoteSettings, Rules, Snooze
from soundpost.protocol.signed import KeyChange, fingerprint
from soundpost.protocol.signing import Trust
from soundpost.sensor.link.faults import Faults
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
    """`_apply` sets the attributes that others read. A change replaces them, and never alters them in place."""

    def __init__(self, config: Config, anchor: Trust, store: Store, faults: Faults) -> None:
        self._config, self._store, self._faults = config, store, faults
        self.on_change: list[Callable[[], None]] = []
        self._record = store.load(_KEY, _Record) or _Record(anchor, anchor)
        if self._record.anchor != anchor:  # Whoever can change the config has the last word.
            log.info("the configured keys have changed, so trust starts again from them")
            self._record = _Record(anchor, anchor, self._record.signed)
        self._apply()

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
            self._store.save(_KEY, self._record)
            self._apply()
            log.info("settings version %d, trusting %s", self.version, ", ".join(map(fingerprint, trust.keys)))
            for callback in self.on_change:
                callback()

    def _apply(self) -> None:
        config, signed, self.trust = self._config, self._record.signed, self._record.trust
        remote = self.remote = msgspec.convert(msgspec.to_builtins(signed) or {}, RemoteSettings)
        self.version = signed.version if signed else 0
        self.accepted_merges: tuple[str, ...] = signed.accepted_merges if signed else ()
        self.key_changes: tuple[KeyChange, ...] = signed.key_changes if signed else ()
        self.sensitivity = config.sensitivity if remote.sensitivity is None else remote.sensitivity
        self.notify_per_day = config.notify_per_day if remote.notify_per_day is None else remote.notify_per_day
        rules = self.rules = _rules(config, remote)
        self.snoozes: dict[str, Snooze] = (remote.rules and remote.rules.snoozes) or {}
        self.states = config.states | {
            key: replace(config.states.get(key, one), **_given(one)) for key, one in (remote.states or {}).items()
        }
        names_a_sound = rules.always_notify or rules.never_notify or rules.no_clip or rules.notify_after_s
        self.state_fields: dict[str, Any] = {
            "rules": rules if names_a_sound else None,
            "revision": REVISION,
            "settings_version": self.version,
            "settings": remote if signed else None,
            "sensitivity": self.sensitivity,
            "trusted_keys": self.trust.keys,
            "recovery_serial": self.trust.recovery_serial,
        }
        """Its part of the `state` message."""


def _rules(config: Config, remote: RemoteSettings) -> Rules:
    rules = replace(config.rules, **{key: value for key, value in _given(remote.rules).items() if key != "snoozes"})
    return replace(
        rules,
        drifts=rules.drifts or ("all" if config.review == "manual" else "unusual"),
        no_clip=tuple(dict.fromkeys((*config.rules.no_clip, *rules.no_clip))),  # Nothing remote can lift the config's.
    )


def _given(section: Struct | None) -> dict[str, Any]:
    return {key: value for key, value in (asdict(section) if section else {}).items() if value not in (None, UNSET)}
