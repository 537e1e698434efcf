"""Snoozes travel in a sensor's signed settings. The sensor counts their time, and says which are in force."""

from datetime import UTC, datetime, timedelta

from soundpost.batch.wording import hms
from soundpost.errors import SoundpostError
from soundpost.protocol.settings import EVERY_SOUND, LONGEST_SNOOZE_S, RemoteRules, Snooze
from soundpost_trainer.fleet.registry import sensors, settings
from soundpost_trainer.fleet.registry.database import Registry


def snooze(registry: Registry, name: str, for_s: int, sound: str | None = None) -> datetime:
    """Holds back a sound, by its name or its state's id, or else the whole sensor. Gives the time when that ends."""
    if not 1 <= for_s <= LONGEST_SNOOZE_S:
        raise SoundpostError("a snooze lasts up to a week. To silence a sound for good, use `--never-notify`")
    until = datetime.now(UTC) + timedelta(seconds=for_s)
    with registry.writing():
        snoozes = _others(registry, name, sound or EVERY_SOUND) | {sound or EVERY_SOUND: Snooze(for_s, until)}
        text = f"snoozed {sound or 'it'} for {hms(for_s)}"
        settings.change(registry, name, text, rules=RemoteRules(snoozes=snoozes))
    return until


def wake(registry: Registry, name: str, sound: str | None = None) -> None:
    """Ends one sound's snooze, or all of the sensor's."""
    with registry.writing():
        rules = RemoteRules(snoozes=_others(registry, name, sound) if sound else {})
        settings.change(registry, name, f"ended the snooze of {sound}" if sound else "ended its snoozes", rules=rules)


def _others(registry: Registry, name: str, sound: str) -> dict[str, Snooze]:
    """Those that have yet to end, but for this sound's."""
    rules, now = sensors.get(registry, name).settings.rules, datetime.now(UTC)
    snoozes = (rules and rules.snoozes) or {}
    return {key: one for key, one in snoozes.items() if one.until > now and key.casefold() != sound.casefold()}
