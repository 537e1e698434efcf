"""The clips that an operator has asked sensors for, and the signed orders that pull them part by part."""

import hashlib
import io
import time
import wave
from collections.abc import Iterable
from typing import Final, Literal

import numpy as np
from msgspec import Struct

from soundpost.arrays import Samples
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.protocol.clips import ClipOrder, ClipPart, Take
from soundpost_trainer.fleet.registry import keys, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.registry.orders import is_due, next_serial

KEPT_S: Final = 7 * DAY_S
MOST_CLIPS: Final = 200
"""For the whole fleet: 130 MB at the usual length."""
RESEND_S: Final = 10
_SELECT: Final = "SELECT id, sensor, subject, take, status, reason, size, sha256, length(data) AS held FROM clips"


class SharedClip(Struct, frozen=True):
    id: int
    sensor: str
    subject: str
    take: Take
    status: Literal["wanted", "here", "failed"]
    reason: str
    size: int
    """0 until the first part has come."""
    sha256: str | None
    held: int


def find(registry: Registry, sensor: str, subject: str, take: Take) -> SharedClip | None:
    return registry.one(SharedClip, f"{_SELECT} WHERE sensor = ? AND subject = ? AND take = ?", sensor, subject, take)


def ask(registry: Registry, name: str, subject: str, takes: Iterable[Take], *, about: str) -> None:
    """`about` says in the Log what is asked for. A clip that has come, or is on its way, is not asked for again."""
    with registry.writing():
        state = sensors.get(registry, name).state
        if not (state and state.shares_clips):
            raise SoundpostError(f"{name} does not share its clips: only `clips.share: true` in its own config can")
        sql = "DELETE FROM clips WHERE sensor = ? AND subject = ? AND status = 'failed'"
        registry.run(sql, name, subject)
        added = [registry.insert("clips", sensor=name, subject=subject, take=one, asked=time.time()) for one in takes]
        if any(added):
            registry.run(
                "DELETE FROM clips WHERE id IN (SELECT id FROM clips ORDER BY id DESC LIMIT -1 OFFSET ?)", MOST_CLIPS
            )
            registry.record_action("clip", name, f"asked for the audio of {about}")


def due_orders(registry: Registry) -> list[ClipOrder]:
    """An order for the next part of each clip that is wanted. One that goes unanswered is made again, ever later."""
    now, orders = time.time(), []
    sql = """SELECT id, sensor, subject, take, length(data), tries, ordered, ordered_boot FROM clips
             WHERE status = 'wanted' AND sensor IN (SELECT name FROM sensors WHERE online)"""
    for clip, name, subject, take, held, tries, ordered, boot in registry.run(sql).fetchall():
        state = (sensor := sensors.find(registry, name)) and sensor.state
        tries = tries if state and state.boot == boot else 0
        if state and is_due(tries, now - ordered, RESEND_S):
            with registry.writing():
                serial = next_serial(registry)
                registry.update("clips", {"id": clip}, tries=tries + 1, ordered=now, ordered_boot=state.boot)
                order = ClipOrder(sensor=name, boot=state.boot, serial=serial, subject=subject, take=take, offset=held)
                orders.append(keys.signing_key(registry).sign(order))
    return orders


def take(registry: Registry, part: ClipPart) -> None:
    clip = find(registry, part.sensor, part.subject, part.take)
    if not clip or clip.status != "wanted":
        return
    if part.refusal:
        _fail(registry, clip, part.refusal)
    elif part.offset == clip.held:  # Any other answers an order that was made twice.
        data = registry.value("SELECT data FROM clips WHERE id = ?", clip.id) + part.data
        whole = len(data) >= part.size
        if not part.data or clip.sha256 not in (None, part.sha256) or (whole and not _is_sound(data, part.sha256)):
            _fail(registry, clip, "what it sent was damaged")
        else:
            progress = {"data": data, "size": part.size, "sha256": part.sha256, "tries": 0}
            registry.update("clips", {"id": clip.id}, status="here" if whole else "wanted", **progress)


def _fail(registry: Registry, clip: SharedClip, reason: str) -> None:
    registry.update("clips", {"id": clip.id}, status="failed", reason=reason, data=b"")


def _is_sound(data: bytes, sha256: str | None) -> bool:
    try:
        return hashlib.sha256(data).hexdigest() == sha256 and len(samples_of(data)) > 0
    except (wave.Error, EOFError, ValueError):
        return False


def samples_of(data: bytes) -> Samples:
    with wave.open(io.BytesIO(data)) as file:
        if file.getparams()[:3] != (1, 2, RATE):
            raise wave.Error("not a sensor's clip")
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def read(registry: Registry, sensor: str, number: int) -> bytes:
    """The WAV file."""
    sql = "SELECT data FROM clips WHERE id = ? AND sensor = ? AND status = 'here'"
    if data := registry.value(sql, number, sensor):
        return bytes(data)
    raise SoundpostError("the trainer does not hold this clip")


def sweep(registry: Registry, now: float) -> None:
    registry.run("DELETE FROM clips WHERE asked < ?", now - KEPT_S)
