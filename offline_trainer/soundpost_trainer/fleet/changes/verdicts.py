"""What a person has said of each sound.

A verdict is the standing of the sound's state, in the sensor's signed settings. So it holds for every drift that has
that sound, and needs neither evidence nor a new model. The verdict on a `stopped` or an `overrun` is in its `details`.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from soundpost.errors import SoundpostError
from soundpost.results import Standing
from soundpost_trainer.fleet.registry import changes, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import UNDER_WAY, Action, Change, Sensor


class Case(NamedTuple):
    """A change, with what holds for its sound."""

    change: Change
    word: Standing | None
    """The verdict, or None if it is undecided. `unknown` is a person's "neither"."""
    is_given: bool
    """A person said so. Otherwise the model has had the sound under this standing from the start."""
    name: str | None

    @property
    def pending(self) -> bool:
        """It awaits a person."""
        return not self.change.reviewed and self.change.status not in UNDER_WAY

    @property
    def objected(self) -> bool:
        """Accepting it would overrule the gate."""
        return self.change.status == "held" and not all(finding.passed for finding in self.change.findings)

    @property
    def erasure(self) -> str | None:
        """The warning before any verdict but `fault`, if its sound is a known fault."""
        if self.word != "fault" or self.change.kind != "merge":
            return None
        return f"This erases the known fault{f' “{self.name}”' if self.name else ''}."


def cases(registry: Registry, sensor: str) -> list[Case]:
    """Newest first."""
    return cases_of(registry, sensors.get(registry, sensor), reversed(changes.of_sensor(registry, sensor)))


def case_of(registry: Registry, sensor: str, change_id: int) -> Case:
    return cases_of(registry, sensors.get(registry, sensor), [changes.get(registry, sensor, change_id)])[0]


def cases_of(registry: Registry, sensor: Sensor, some: Iterable[Change]) -> list[Case]:
    born = versions.head_states(registry, sensor.name)
    return [_case(change, sensor, born) for change in some]


def _case(change: Change, sensor: Sensor, born: Mapping[str, Standing]) -> Case:
    name = sensor.settings.name(change.sound)
    if change.kind != "merge":
        return Case(change, change.details.get("verdict"), "verdict" in change.details, name)
    if given := sensor.settings.standing(change.sound):
        return Case(change, given, True, name)
    word = born.get(change.sound or "") if change.reviewed else None
    return Case(change, None if word == "unknown" else word, False, name or change.details.get("label"))


def alike(registry: Registry, change: Change) -> list[Change]:
    """This change and the others that a verdict on it decides, newest first."""
    sql = "SELECT * FROM changes WHERE sensor = ? AND (id = ? OR (kind = ? AND sound = ?)) ORDER BY id DESC"
    found = registry.all(Change, sql, change.sensor, change.id, change.kind, change.sound)
    if change.kind == "limit":  # Each stop is judged once: yesterday's fault stays one when today's is accepted.
        return [one for one in found if one.id == change.id or (one.topic == change.topic and not one.reviewed)]
    return found


def faults(registry: Registry, sensor: str) -> list[str]:
    """The names of its known faults."""
    own, born = sensors.get(registry, sensor).settings, versions.head_states(registry, sensor)
    states = dict.fromkeys((*born, *(own.states or ())))
    return [own.name(one) or f"fault {one[:4]}" for one in states if (own.standing(one) or born.get(one)) == "fault"]


def last_action(registry: Registry, change: Change) -> Action | None:
    """The latest that an operator did about its sound."""
    sql = """SELECT actions.* FROM changes JOIN actions ON change = changes.id AND actions.sensor = changes.sensor
             WHERE changes.sensor = ? AND (changes.id = ? OR (kind = ? AND sound = ?))
             ORDER BY actions.id DESC LIMIT 1"""
    return registry.one(Action, sql, change.sensor, change.id, change.kind, change.sound)


def check_undecided_since(registry: Registry, change: Change, seen: float | None) -> None:
    """`seen` is the time of the `last_action` that the operator was shown, 0 for none, or None to skip the check."""
    if seen is not None and (action := last_action(registry, change)) and action.time > seen:
        raise SoundpostError(
            f"this was decided since you opened the page, so nothing was done. The Log has “{action.text}”, "
            f"by {action.actor}"
        )
