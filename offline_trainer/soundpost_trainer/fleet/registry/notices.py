"""What people are to be told, and where. A notice is stored with the message that caused it, so none is lost."""

import time
from typing import Final, Literal, TypeAlias

from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import Drift, EventEnd, EventStart, FromSensor, Health, Report
from soundpost.tagger.classes import most_telling
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S

KEPT_S: Final = 7 * DAY_S
MOST_A_SENSOR: Final = 1_000
MOST_TARGETS: Final = 20
_OVERLAP_S: Final = 600
"""What happened longer than this before any destination was added is history, which a new trainer fetches in bulk."""
ADDRESS_FACT: Final = "console address"

Kind: TypeAlias = Literal[
    "wanted sound", "known fault", "offline", "sensor fault", "drift", "model", "event", "recovery"
]
"""The most urgent first. A wanted sound is one that the sensor's rules name."""
_CAN_WAIT: Final = "('model', 'event', 'recovery')"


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
    urgent: int
    """How many of those that wait are."""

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
            names = (message.label, *message.matched, most_telling([tag.label for tag in message.tags]))
            text = f"heard {next(filter(None, names), 'an unusual sound')}"
            detail = f", {message.excess_db:.0f} dB over the background" if message.excess_db >= 1 else ""
            began = at - min(max((message.time - message.start_time).total_seconds(), 0), DAY_S)
            kind: Kind = "wanted sound" if message.matched else "event"
            add(registry, name, kind, text, detail, at=began, page=f"/events/{message.event_id}", key=message.event_id)
        case Drift():
            text = f"a known fault is sounding ({message.label})" if message.label else "drift"
            kind, page = "known fault" if message.label else "drift", f"/episodes/{message.episode}"
            add(registry, name, kind, text, f": {message.change}", at=at, page=page, key=page)
        case Health(ok=True):
            text = f"{message.component} recovered"
            add(registry, name, "recovery", text, f": {message.cause}", at=at, key=message.id)
        case Health():
            text = f"sensor fault ({message.component})"
            add(registry, name, "sensor fault", text, f": {message.cause}", at=at, key=message.id)
        case Report(status="refused" | "rolled_back"):
            detail = f": version {message.version} was {message.status.replace('_', ' ')}: {message.reason}"
            add(registry, name, "model", "an update failed", detail, at=at, page="/models", key=message.id)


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
) -> None:
    """`page` is under the sensor's. Of several notices with one `key`, the first counts."""
    if not registry.value("SELECT 1 FROM notify_targets WHERE added < ?", at + _OVERLAP_S):
        return
    path = f"/sensors/{sensor}{page}" if sensor else "/"
    words = {"kind": kind, "text": text, "detail": detail, "path": path}
    if registry.insert("notices", sensor=sensor, key=key, time=at, queued=time.time(), **words):
        # A flood of events or of passing faults pushes out nothing of another kind or sensor.
        sql = "SELECT id FROM notices WHERE sensor IS ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        registry.run(f"DELETE FROM notices WHERE id IN ({sql})", sensor, kind, MOST_A_SENSOR)


def waiting(registry: Registry, target: int) -> list[Notice]:
    sql = "SELECT * FROM notices WHERE id > (SELECT sent_through FROM notify_targets WHERE id = ?) ORDER BY id"
    return registry.all(Notice, sql, target)


def targets(registry: Registry) -> list[Target]:
    sql = f"""SELECT target.id, service, name, added, last_sent, failure,
                count(kind) AS waiting, count(*) FILTER (WHERE kind NOT IN {_CAN_WAIT}) AS urgent
              FROM notify_targets AS target LEFT JOIN notices ON notices.id > sent_through
              GROUP BY target.id ORDER BY target.id"""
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
    sql = "UPDATE notify_targets SET sent_through = max(sent_through, ?), last_sent = ?, failure = NULL WHERE id = ?"
    registry.run(sql, through, time.time(), number)


def note_failure(registry: Registry, number: int, failure: str) -> None:
    registry.update("notify_targets", {"id": number}, failure=failure)


def sweep(registry: Registry, now: float) -> None:
    registry.run("DELETE FROM notices WHERE queued < ?", now - KEPT_S)
