"""Sensors that are gone for good. Unlike a forgotten one, a retired one does not come back by speaking."""

from soundpost.protocol.topics import check_name
from soundpost_trainer.fleet.registry.database import Registry


def retire(registry: Registry, name: str) -> None:
    """Deletes its history and models. `serve` clears what the broker retains of it."""
    with registry.writing():
        registry.run("DELETE FROM sensors WHERE name = ?", check_name(name))
        registry.run("REPLACE INTO retired (name) VALUES (?)", name)
        registry.record_action("retire", name, "retired the sensor, with its history and models")


def was_known(registry: Registry, name: str) -> bool:
    """One that was forgotten has left its retained messages behind."""
    return bool(registry.value("SELECT 1 FROM actions WHERE sensor = ?", name))


def is_retired(registry: Registry, name: str) -> bool:
    return bool(registry.value("SELECT 1 FROM retired WHERE name = ?", name))


def reinstate(registry: Registry, name: str) -> None:
    registry.run("DELETE FROM retired WHERE name = ?", name)


def mark_uncleared(registry: Registry, name: str | None = None) -> None:
    """The broker may retain something of this retired sensor again, or of any."""
    registry.run("UPDATE retired SET uncleared = 1 WHERE name = coalesce(?, name)", name)


def take_uncleared(registry: Registry) -> list[str]:
    """Those whose retained messages are to be cleared now."""
    if not registry.value("SELECT 1 FROM retired WHERE uncleared"):
        return []
    return registry.column("UPDATE retired SET uncleared = 0 WHERE uncleared RETURNING name")
