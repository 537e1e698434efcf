"""What people are to be told, and where. A notice is stored with the message that caused it, so none is lost."""

import time
from typing import Final, Literal, TypeAlias

from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import Drift, EventEnd, EventStart, FromSensor, Health
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S

KEPT_S: Final = 7 * DAY_S
MOST_A_SENSOR: Final = 1_000
MOST_TARGETS: Final = 20
_OVERLAP_S: Final = 600
"""What happened longer than this before any destination was added is history, which a new trainer fetches in bulk."""
ADDRESS_FACT: Final = "console address"

Kind: TypeAlias = Literal["known fault", "offline", "sensor fault", "drift", "event", "recovery"]
"""The most urgent first."""


class Notice(Struct, frozen=True):
    id: int
    sensor: str | None
    """None if it is about the trainer."""
    time: float
    kind: Kind
    text: str
    path: str
    """Of its page in the console."""


class Target(Struct, frozen=True):
    """Where notices go. Its URL is a secret, which only `url_of` gives."""

    id: int
    service: str
    name: str
    added: float
    last_sent: float | None
    failure: str | None
    """Why the latest try failed, if it did."""
    waiting: int

    @property
    def title(self) -> str:
        return f"{self.service} ({self.name})" if self.name else self.service


def take(registry: Registry, message: FromSensor, at: float) -> None:
    """`at` is the message's time on the trainer's clock."""
    name = message.sensor
    if at < time.time() - KEPT_S:
        return
    match message:
        case EventStart(notify=True) | EventEnd(notify=True):
            sound = message.label or next(
                iter((*message.matched, *(tag.label for tag in message.tags))), "an unusual sound"
            )
            text = f"heard {sound}, {message.excess_db:.0f} dB over the background"
            began = at - min(max((message.time - message.start_time).total_seconds(), 0), DAY_S)
            add(registry, name, "event", text, at=began, page=f"/events/{message.event_id}", key=message.event_id)
        case Drift():
            page, key = f"/episodes/{message.episode}", f"drift {message.episode}"
            if message.label:
                text = f"a known fault is sounding ({message.label}): {message.change}"
                add(registry, name, "known fault", text, at=at, page=page, key=key)
            else:
                add(registry, name, "drift", f"drift: {message.change}", at=at, page=page, key=key)
        case Health(ok=True):
            add(registry, name, "recovery", f"{message.component} recovered: {message.cause}", at=at, key=message.id)
        case Health():
            text = f"sensor fault ({message.component}): {message.cause}"
            add(registry, name, "sensor fault", text, at=at, key=message.id)


def add(
    registry: Registry, sensor: str | None, kind: Kind, text: str, *, at: float, page: str = "", key: str | None = None
) -> None:
    """`page` is under the sensor's. Of several notices with one `key`, the first counts."""
    if not registry.value("SELECT 1 FROM notify_targets WHERE added < ?", at + _OVERLAP_S):
        return
    path = f"/sensors/{sensor}{page}" if sensor else "/"
    if registry.insert("notices", sensor=sensor, key=key, time=at, queued=time.time(), kind=kind, text=text, path=path):
        # A flood of events or of passing faults pushes out nothing of another kind or sensor.
        sql = "SELECT id FROM notices WHERE sensor IS ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        registry.run(f"DELETE FROM notices WHERE id IN ({sql})", sensor, kind, MOST_A_SENSOR)


def waiting(registry: Registry, target: int) -> list[Notice]:
    sql = "SELECT * FROM notices WHERE id > (SELECT sent_through FROM notify_targets WHERE id = ?) ORDER BY id"
    return registry.all(Notice, sql, target)


def targets(registry: Registry) -> list[Target]:
    sql = """SELECT id, service, name, added, last_sent, failure,
             (SELECT count(*) FROM notices WHERE notices.id > sent_through) AS waiting
             FROM notify_targets ORDER BY id"""
    return registry.all(Target, sql)


def target(registry: Registry, number: int) -> Target:
    if found := next((one for one in targets(registry) if one.id == number), None):
        return found
    raise SoundpostError(f"there is no destination {number}; `soundpost fleet notify list` shows those that there are")


def url_of(registry: Registry, number: int) -> str | None:
    url: str | None = registry.value("SELECT url FROM notify_targets WHERE id = ?", number)
    return url


def add_target(registry: Registry, url: str, *, service: str, name: str = "") -> Target:
    """It is told of what happens from now on."""
    with registry.writing():
        if number := registry.value("SELECT id FROM notify_targets WHERE url = ?", url):
            return target(registry, number)
        if len(targets(registry)) >= MOST_TARGETS:
            raise SoundpostError(f"there are {MOST_TARGETS} destinations already: remove one first")
        latest = registry.value("SELECT max(id) FROM notices") or 0
        number = registry.insert(
            "notify_targets", url=url, service=service, name=name, added=time.time(), sent_through=latest
        )
        added = target(registry, number or 0)
        registry.record_action("notify", None, f"added notifications to {added.title}")
        return added


def remove_target(registry: Registry, number: int) -> Target:
    registry.run("PRAGMA secure_delete = ON")  # Or the URL would stay in a free page, and so in later backups.
    with registry.writing():
        removed = target(registry, number)
        registry.run("DELETE FROM notify_targets WHERE id = ?", number)
        registry.record_action("notify", None, f"removed notifications to {removed.title}")
    return removed


def note_sent(registry: Registry, number: int, through: int) -> None:
    registry.update("notify_targets", {"id": number}, sent_through=through, last_sent=time.time(), failure=None)


def note_failure(registry: Registry, number: int, failure: str) -> None:
    registry.update("notify_targets", {"id": number}, failure=failure)


def sweep(registry: Registry, now: float) -> None:
    registry.run("DELETE FROM notices WHERE queued < ?", now - KEPT_S)
