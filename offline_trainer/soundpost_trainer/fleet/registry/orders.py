"""What operators have sensors do: give their log, check themselves, restart, or enrol afresh.

A job waits until its sensor is online. It is signed anew for each try, since a sensor obeys an order only once.
"""

import secrets
import time
from typing import Final, Literal

from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.protocol.orders import Action, Answer, Order
from soundpost_trainer.fleet.registry import keys, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S

PATIENCE_S: Final = 7 * DAY_S
_RESEND_S: Final = 5
_LONGEST_RESEND_S: Final = 600
_KEPT: Final = 5
"""Jobs of each action, for each sensor."""
_LOGGED: Final[dict[Action, str]] = {
    "logs": "asked for its log",
    "doctor": "had it check itself",
    "restart": "ordered a restart",
    "enrol": "had it learn its place afresh",
}


class Job(Struct, frozen=True):
    id: int
    job: str
    """Its name in messages. Unlike `id`, no restore can give it out twice."""
    sensor: str
    action: Action
    lines: int
    status: Literal["pending", "done", "refused", "expired"]
    created: float
    tries: int
    sent: float
    boot: str | None
    """For which it was last signed."""
    answered: float | None
    answer: Answer | None


def give(registry: Registry, name: str, action: Action, *, lines: int = 100) -> Job:
    """If the same job is still pending, its week of patience begins again."""
    with registry.writing():
        state = sensors.get(registry, name).state
        if state is None:
            raise SoundpostError(f"{name} has not been heard from yet")
        if state.host is None:
            raise SoundpostError(f"{name} runs a release that takes no orders: upgrade it once by hand")
        if registry.fact("key") not in state.trusted_keys:
            raise SoundpostError(
                f"{name} obeys no order from this hub: give it trainer.pub with `trust` or --trust. "
                "After a key change, wait until `soundpost fleet keys show` says that it has followed"
            )
        job = latest(registry, name, action)
        if job and job.status == "pending" and job.lines == lines:
            registry.update("orders", {"id": job.id}, created=time.time())
            return get(registry, job.id)
        columns = {"job": secrets.token_hex(8), "sensor": name, "action": action, "lines": lines}
        number = registry.insert("orders", **columns, created=time.time())
        older = "SELECT id FROM orders WHERE sensor = ? AND action = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
        registry.run(f"DELETE FROM orders WHERE id IN ({older})", name, action, _KEPT)
        if action in _LOGGED:
            registry.record_action(action, name, _LOGGED[action])
        assert number
        return get(registry, number)


def get(registry: Registry, number: int) -> Job:
    if job := registry.one(Job, "SELECT * FROM orders WHERE id = ?", number):
        return job
    raise SoundpostError("this order is no longer kept")


def latest(registry: Registry, name: str, action: Action, *, answered: bool = False) -> Job | None:
    sql = "SELECT * FROM orders WHERE sensor = ? AND action = ? AND (answer IS NOT NULL OR NOT ?) ORDER BY id DESC"
    return registry.one(Job, f"{sql} LIMIT 1", name, action, answered)


def due(registry: Registry) -> list[Order]:
    """Signed. One that goes unanswered is made again, ever later."""
    now, signed = time.time(), []
    sql = """SELECT orders.* FROM orders JOIN sensors ON name = sensor
             WHERE status = 'pending' AND (online IS NOT 0 OR created < ?)"""
    for job in registry.all(Job, sql, now - PATIENCE_S):
        if (state := sensors.get(registry, job.sensor).state) is None:
            continue
        tries = job.tries if job.boot == state.boot else 0
        if now - job.created > PATIENCE_S:
            registry.update("orders", {"id": job.id}, status="expired")
        elif job.action == "restart" and job.boot not in (None, state.boot):  # Only its answer was lost.
            registry.update("orders", {"id": job.id}, status="done", answered=now)
        elif is_due(tries, now - job.sent, _RESEND_S):
            with registry.writing():
                registry.update("orders", {"id": job.id}, tries=tries + 1, sent=now, boot=state.boot)
                order = Order(
                    sensor=job.sensor,
                    boot=state.boot,
                    serial=next_serial(registry),
                    job=job.job,
                    action=job.action,
                    lines=job.lines,
                )
                signed.append(keys.signing_key(registry).sign(order))
    return signed


def is_due(tries: int, since_last_s: float, first_wait_s: float) -> bool:
    """Whether to send an unanswered order again. The wait doubles with each try."""
    return not (tries and 0 <= since_last_s < min(first_wait_s * 2 ** min(tries - 1, 10), _LONGEST_RESEND_S))


def next_serial(registry: Registry) -> int:
    """From the clock too, so that a hub restored from a backup does not count from where that was."""
    serial: int = max((registry.fact("order serial") or 0) + 1, round(1000 * time.time()))
    registry.set_fact("order serial", serial)
    return serial


def take(registry: Registry, answer: Answer) -> Job | None:
    """The job that this has just finished, if any."""
    sql = "SELECT id FROM orders WHERE job = ? AND sensor = ? AND status = 'pending'"
    if (number := registry.value(sql, answer.job, answer.sensor)) is None:
        return None
    status = "refused" if answer.refusal else "done"
    registry.update("orders", {"id": number}, status=status, answered=time.time(), answer=answer)
    return get(registry, number)
