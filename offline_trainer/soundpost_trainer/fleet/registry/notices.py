"""What people are to be told, and where.

A notice is stored with the message that caused it, and has a delivery for each destination that is to get it. No clock
decides whether it is passed on: it waits until it has been sent.
"""

import time
from collections.abc import Collection, Iterable
from typing import Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry.choices import URGENT, Choices, Kind
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S, HISTORY_S

MOST_A_SENSOR: Final = 1_000
MOST_TARGETS: Final = 20
ADDRESS_FACT: Final = "console address"
_UNCLEARED_S: Final = 366 * DAY_S
"""How long it is remembered who was told of a fault, so that they can be told of its end."""
_WAITING: Final = "deliveries JOIN notices ON notices.id = notice WHERE NOT sent"


class Notice(Struct, frozen=True):
    id: int
    sensor: str | None
    """None if it is about the trainer."""
    time: float
    kind: Kind
    text: str
    detail: str
    """It follows the text. Notices that differ only in this are summed up as one."""
    path: str
    """Of its page in the console."""
    guessed: bool = False
    """Its time is from a clock that was not set."""
    recap: bool = False
    """It is long past, or people may have had it already. It is sent in a summary, and is never urgent."""
    reached: frozenset[str] = frozenset()
    """Those of the destination's recipients who have had it, while others have not."""

    @property
    def sent_as(self) -> Kind:
        return "history" if self.recap else self.kind


class Target(Struct, frozen=True):
    """Where notices go. Its URL is a secret, which only `url_of` gives."""

    id: int
    service: str
    name: str
    choices: Choices
    added: float
    last_sent: float | None
    failure: str | None
    """Why the latest try failed, if it did."""
    dropped: int = 0
    """How many it never got, because too many of their kind waited."""
    waiting: int = 0
    urgent: int = 0
    """How many of those that wait are urgent."""

    @property
    def title(self) -> str:
        return f"{self.service} ({self.name})" if self.name else self.service


class Backlog(NamedTuple):
    kind: Kind
    begun: bool
    """Some of the destination's recipients have had these."""
    size: int


def add(
    registry: Registry,
    sensor: str | None,
    kind: Kind,
    text: str,
    detail: str = "",
    *,
    at: float,
    page: str = "",
    key: str | None = None,
    subject: str | None = None,
    guessed: bool = False,
    recap: bool = False,
) -> None:
    """`page` is under the sensor's. Of several notices with one `key`, the first counts.

    A recovery goes to the destinations that got the notices with its `subject`.
    """
    if kind == "recovery":
        about = "SELECT id FROM notices WHERE sensor IS ? AND subject = ?"
        to = registry.column(f"SELECT DISTINCT target FROM deliveries WHERE notice IN ({about})", sensor, subject)
        registry.run(f"UPDATE notices SET subject = NULL WHERE id IN ({about})", sensor, subject)
        subject = None
    else:
        site = sensor and (registry.value("SELECT site FROM sensors WHERE name = ?", sensor) or "")
        to = [one.id for one in targets(registry, counted=False) if one.choices.takes(kind, site)]
    path = f"/sensors/{sensor}{page}" if sensor else "/"
    words = {"kind": kind, "text": text, "detail": detail, "path": path, "subject": subject}
    times = {"time": at, "queued": time.time(), "guessed": guessed, "recap": recap}
    if to and (notice := registry.insert("notices", sensor=sensor, key=key, **words, **times)):
        for number in to:
            registry.insert("deliveries", notice=notice, target=number)
        _drop_oldest(registry, sensor, kind)


def _drop_oldest(registry: Registry, sensor: str | None, kind: Kind) -> None:
    """A flood of events or of passing faults pushes out nothing of another kind or sensor."""
    sql = "SELECT id FROM notices WHERE sensor IS ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
    for notice in registry.column(sql, sensor, kind, MOST_A_SENSOR):
        unsent = "SELECT target FROM deliveries WHERE notice = ? AND NOT sent"
        registry.run(f"UPDATE notify_targets SET dropped = dropped + 1 WHERE id IN ({unsent})", notice)
        registry.run("DELETE FROM notices WHERE id = ?", notice)


def is_caught_up(registry: Registry, sensor: str) -> bool:
    """Whether its journal has been read to the end. Until then, people may already have had what is fetched."""
    return bool(registry.value("SELECT 1 FROM caught_up WHERE sensor = ?", sensor))


def note_caught_up(registry: Registry, sensor: str) -> None:
    registry.insert("caught_up", sensor=sensor)


def after_restore(registry: Registry) -> None:
    """The trainer that made the backup went on to send what waited then, and what the journals hold since."""
    registry.run("DELETE FROM caught_up")
    registry.run("UPDATE notices SET recap = 1")


def latest(registry: Registry) -> int | None:
    """Changes with each new notice."""
    newest: int | None = registry.value("SELECT max(id) FROM notices")
    return newest


def backlog(registry: Registry, target: int) -> list[Backlog]:
    """What waits for a destination, kind by kind."""
    sql = f"""SELECT iif(recap, 'history', kind), reached != '[]', count(*)
              FROM {_WAITING} AND target = ? GROUP BY 1, 2"""
    return [Backlog(kind, bool(begun), size) for kind, begun, size in registry.run(sql, target)]


def waiting(registry: Registry, target: int) -> list[Notice]:
    return registry.all(Notice, f"SELECT notices.*, reached FROM {_WAITING} AND target = ? ORDER BY id", target)


def note_sent(registry: Registry, target: int, notices: Iterable[int]) -> None:
    sql = "UPDATE deliveries SET sent = 1 WHERE target = ? AND notice IN (SELECT value FROM json_each(?))"
    with registry.writing():
        registry.run(sql, target, list(notices))
        registry.update("notify_targets", {"id": target}, last_sent=time.time())
        if not any(one.begun for one in backlog(registry, target)):
            registry.update("notify_targets", {"id": target}, failure=None)


def note_reached(registry: Registry, target: int, notices: Iterable[int], recipients: Collection[str]) -> None:
    sql = "UPDATE deliveries SET reached = ? WHERE target = ? AND notice IN (SELECT value FROM json_each(?))"
    registry.run(sql, sorted(recipients), target, list(notices))


def note_failure(registry: Registry, target: int, failure: str) -> None:
    registry.update("notify_targets", {"id": target}, failure=failure)


def sweep(registry: Registry, now: float) -> None:
    """Deletes only what has been sent."""
    sql = f"DELETE FROM notices WHERE queued < iif(subject IS NULL, ?, ?) AND id NOT IN (SELECT notice FROM {_WAITING})"
    registry.run(sql, now - HISTORY_S, now - _UNCLEARED_S)


def targets(registry: Registry, *, counted: bool = True) -> list[Target]:
    """Unless they are `counted`, which takes longer, `waiting` and `urgent` are 0."""
    sql = "SELECT id, service, name, choices, added, last_sent, failure, dropped FROM notify_targets ORDER BY id"
    found = registry.all(Target, sql)
    return [_counted(one, backlog(registry, one.id)) for one in found] if counted else found


def _counted(target: Target, kinds: list[Backlog]) -> Target:
    urgent = sum(one.size for one in kinds if one.kind in URGENT)
    return replace(target, waiting=sum(one.size for one in kinds), urgent=urgent)


def target(registry: Registry, number: int) -> Target:
    if found := next((one for one in targets(registry) if one.id == number), None):
        return found
    raise SoundpostError(f"there is no destination {number}; `soundpost fleet notify list` shows those that there are")


def url_of(registry: Registry, number: int) -> str | None:
    url: str | None = registry.value("SELECT url FROM notify_targets WHERE id = ?", number)
    return url


def add_target(registry: Registry, url: str, *, service: str, name: str = "") -> Target:
    """It is told of what arrives from now on."""
    with registry.writing():
        if number := registry.value("SELECT id FROM notify_targets WHERE url = ?", url):
            return target(registry, number)
        if len(targets(registry)) >= MOST_TARGETS:
            raise SoundpostError(f"there are {MOST_TARGETS} destinations already: remove one first")
        number = registry.insert("notify_targets", url=url, service=service, name=name, added=time.time())
        added = target(registry, number or 0)
        registry.record_action("notify", None, f"added notifications to {added.title}")
        return added


def choose(registry: Registry, number: int, choices: Choices) -> Target:
    with registry.writing():
        if (before := target(registry, number)).choices != choices:
            registry.update("notify_targets", {"id": number}, choices=choices)
            registry.record_action("notify", None, f"{before.title} gets {choices}")
        return target(registry, number)


def remove_target(registry: Registry, number: int) -> Target:
    registry.run("PRAGMA secure_delete = ON")  # Or the URL would stay in a free page, and so in later backups.
    with registry.writing():
        removed = target(registry, number)
        registry.run("DELETE FROM notify_targets WHERE id = ?", number)
        registry.record_action("notify", None, f"removed notifications to {removed.title}")
    return removed
