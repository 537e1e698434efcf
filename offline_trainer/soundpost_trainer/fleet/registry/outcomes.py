"""What became of an offer of a model, a tagger or a release: its words, and who is told if it failed."""

import time

from soundpost_trainer.fleet.registry import history, notices
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import FAILED


def wording(subject: str, status: str, reason: str) -> str:
    """Such as "version 3 rolled back: it crashed"."""
    return f"{subject} {status.replace('_', ' ')}{reason and f': {reason}'}"


def is_only_too_low(status: str, reason: str) -> bool:
    """The sensor has tried a higher number, as after a restore. Nothing is wrong with the model."""
    return status == "refused" and reason.startswith("old")


def note(registry: Registry, sensor: str, subject: str, status: str, reason: str) -> None:
    history.note(registry, sensor, "model", wording(subject, status, reason), status=status)


def flag(registry: Registry, sensor: str, kind: str, name: object, status: str, reason: str) -> None:
    """A failure needs attention until an update of the same `kind`, such as "the tagger", succeeds."""
    if status in FAILED:
        registry.update("sensors", {"name": sensor}, failure=wording(f"{kind} {name}", status, reason))
    else:
        registry.run("UPDATE sensors SET failure = NULL WHERE name = ? AND failure LIKE ? || ' %'", sensor, kind)


def report(registry: Registry, sensor: str, kind: str, name: str, status: str, reason: str, *, page: str) -> None:
    """Flags it, and tells people of a failure. A model's outcome is an alert of its own, which headlines.py words."""
    flag(registry, sensor, kind, name, status, reason)
    if status in FAILED:
        detail = f": {wording(f'{kind} {name} was', status, reason)}"
        notices.add(registry, sensor, "model", "an update failed", detail, at=time.time(), page=page)
