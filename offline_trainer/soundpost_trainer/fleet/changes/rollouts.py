"""One model, tagger or release for many sensors, in stages.

A stage begins once all of the last have confirmed, and a failure stops the rollout.
"""

import time
from collections.abc import Sequence
from typing import Any, Final, Protocol, TypeAlias

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model.file import loads
from soundpost_trainer.fleet.changes import applying, parts
from soundpost_trainer.fleet.registry import changes, sensors, taggers, upgrades, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import FAILED, TAKEN, Change, Member, Rollout, Version
from soundpost_trainer.fleet.registry.taggers import Tagger
from soundpost_trainer.fleet.registry.upgrades import Upgrade
from soundpost_trainer.tagger_file import is_tagger

_Offer: TypeAlias = Version | Tagger | Upgrade


class _Store(Protocol):
    """The module that keeps one kind of offer."""

    def of_sensor(self, registry: Registry, sensor: str, *, since: int) -> Sequence[_Offer]: ...
    def withdraw(self, registry: Registry, offer: Any, reason: str, /) -> None: ...


_STORES: Final[dict[str, _Store]] = {"model": versions, "tagger": taggers, "release": upgrades}
_BY_HAND: Final = ("rollback", "publish")
"""The origins of an offer that a person has made to one sensor."""


def in_stages(names: Sequence[str], sizes: Sequence[int] = ()) -> list[list[str]]:
    """Stages of these sizes and then one of the rest. By default: one sensor, a tenth of them, the rest."""
    if any(size < 1 for size in sizes):
        raise SoundpostError("a stage needs at least one sensor")
    rest, stages = list(dict.fromkeys(names)), []
    for size in sizes or (1, max(len(rest) // 10, 1)):
        stages.append(rest[:size])
        del rest[:size]
    return [stage for stage in (*stages, rest) if stage]


def needing_upgrade(registry: Registry, data: bytes, names: Sequence[str]) -> list[str]:
    """Those that could not load this model, and so would hold their stage up for ever."""
    states, needed = ((name, sensors.get(registry, name).state) for name in names), versions.format_of(data)
    return [name for name, state in states if state and state.model_format < needed]


def start(
    registry: Registry, data: bytes, stages: Sequence[Sequence[str]], *, name: str, is_release: bool = False
) -> Rollout:
    """Offers the file to the first stage. `serve` takes it on from there."""
    if not stages:
        raise SoundpostError("a rollout needs at least one sensor")
    kind = "release" if is_release else "tagger" if is_tagger(data) else "model"
    unreviewed = loads(data, name).unreviewed if kind == "model" else ()
    with registry.writing():
        busy = {member.sensor: one.id for one in listed(registry, running=True) for member in one.members}
        sha256 = versions.store_file(registry, data)
        columns = {"note": name, "unreviewed": unreviewed, "kind": kind, "created": time.time()}
        rollout = registry.insert("rollouts", sha256=sha256, **columns)
        assert rollout
        for stage, members in enumerate(stages, 1):
            for sensor in members:
                if sensors.get(registry, sensor).name in busy:
                    raise SoundpostError(f"{sensor} is in rollout {busy[sensor]}, which is still running")
                registry.insert("rollout_members", rollout=rollout, sensor=sensor, stage=stage)
        text = f"began rollout {rollout} of {name}, in stages of {', '.join(str(len(stage)) for stage in stages)}"
        registry.record_action("rollout", None, text)
        _advance(registry, get(registry, rollout))
        return get(registry, rollout)


def get(registry: Registry, rollout: int) -> Rollout:
    if found := registry.one(Rollout, "SELECT * FROM rollouts WHERE id = ?", rollout):
        sql = "SELECT * FROM rollout_members WHERE rollout = ? ORDER BY stage, sensor"
        members = registry.all(Member, sql, rollout)
        if found.status != "running":  # Trials that were under way when it ended have gone on since.
            members = [replace(member, status=_status(registry, found, member)[0]) for member in members]
        return replace(found, members=tuple(members))
    raise SoundpostError(f"there is no rollout {rollout}")


def listed(registry: Registry, *, running: bool = False) -> list[Rollout]:
    """Oldest first."""
    ids = registry.column("SELECT id FROM rollouts WHERE status = 'running' OR NOT ? ORDER BY id", running)
    return [get(registry, rollout) for rollout in ids]


def cancel(registry: Registry, rollout: int) -> Rollout:
    """Sensors that have taken its file keep it. The others keep their own model, with all that it learned meanwhile."""
    with registry.writing():
        if (found := get(registry, rollout)).status != "running":
            raise SoundpostError(f"rollout {rollout} is not running: it is {found.status}")
        queued = _end(registry, found, "cancelled", "by the operator")
        registry.record_action("rollout", None, f"cancelled rollout {rollout}")
    for change in queued:
        applying.advance(registry, change.sensor, change.id)
    return get(registry, rollout)


def advance_all(registry: Registry) -> None:
    with registry.writing():
        for rollout in listed(registry, running=True):
            try:
                with registry.writing():
                    _advance(registry, rollout)
            except SoundpostError as error:
                _end(registry, rollout, "stopped", str(error))


def _advance(registry: Registry, rollout: Rollout) -> None:
    failure = ""
    for member in rollout.members:
        status, problem = _status(registry, rollout, member)
        if status != member.status:
            _set(registry, rollout, member, status=status)
        failure = failure or (problem and f"{member.sensor} {problem}")
    rollout = get(registry, rollout.id)
    pending = [member for member in rollout.members if member.status == "pending"]
    if failure:
        _end(registry, rollout, "stopped", failure)
    elif all(member.status != "offered" for member in rollout.members):
        for member in pending:
            if member.stage == pending[0].stage:
                _set(registry, rollout, member, status="offered", version=_offer(registry, rollout, member))
        if not pending:
            _end(registry, rollout, "done", "")


def _offer(registry: Registry, rollout: Rollout, member: Member) -> int:
    name = sensors.add(registry, member.sensor).name
    if rollout.kind == "release":
        return upgrades.add(registry, name, rollout.sha256).version
    if rollout.kind == "tagger":
        return taggers.add(registry, name, rollout.sha256, origin="rollout", name=rollout.note).version
    # The operator was warned of what the model would replace when the rollout began, but not of what came later.
    own = sensors.get(registry, name).settings
    chosen = (change for change in _changes_in(registry, name) if change.consent or own.standing(change.sound))
    later = [change for change in chosen if change.created > rollout.created]
    model = loads(versions.read_file(registry, rollout.sha256))
    note = f"{rollout.note}, stage {member.stage} of rollout {rollout.id}"
    offered = parts.offer(registry, name, model, rollout.sha256, origin="rollout", note=note)
    _queue_again(registry, later)
    return offered.version


def _offers(registry: Registry, rollout: Rollout, member: Member) -> Sequence[_Offer]:
    """The rollout's offer to this sensor, and those that followed it."""
    return _STORES[rollout.kind].of_sensor(registry, member.sensor, since=member.version) if member.version else []


def _status(registry: Registry, rollout: Rollout, member: Member) -> tuple[str, str]:
    """How far it has come, and why if it has just failed."""
    offers = _offers(registry, rollout, member) if member.status != "failed" else []
    if member.status != "skipped" and _is_rolled_back(offers):
        return "failed", "was rolled back"
    if member.status == "confirmed":
        return member.status, ""
    # A sensor can take an offer just before that is withdrawn.
    if not offers or (member.status == "skipped" and (len(offers) > 1 or offers[0].status not in TAKEN)):
        return member.status, ""
    for offer in offers:
        if offer.status in FAILED:
            return "failed", f"{offer.status.replace('_', ' ')}: {offer.reason}"
        if offer.origin in _BY_HAND:
            return "failed", "was given another before it had confirmed this one"
        if offer.status == "confirmed" and rollout.status != "running":
            break  # What the sensor is given long afterwards says nothing of this rollout.
    if offer.status == "withdrawn" and member.status == "offered" and rollout.status == "running":
        return "failed", "had it taken back before it had confirmed it"
    # A merge on top cuts the trial short, and a renumbering moves it, so the latest offer's result counts.
    return "confirmed" if offer.status == "confirmed" else "offered", ""


def _is_rolled_back(offers: Sequence[_Offer]) -> bool:
    """Whether a person has put back a model from before the first of these."""
    rollbacks = [offer for offer in offers if isinstance(offer, Version) and offer.origin == "rollback"]
    return bool(rollbacks) and (rollbacks[-1].copy_of or 0) < offers[0].version


def _end(registry: Registry, rollout: Rollout, status: str, reason: str) -> list[Change]:
    """Withdraws what has not been taken. Gives the changes that were built on that, which are queued again."""
    registry.update("rollouts", {"id": rollout.id}, status=status, reason=reason)
    queued = []
    for member in rollout.members:
        offers = _offers(registry, rollout, member) if member.status in ("offered", "failed") else []
        if offers and not any(one.status in TAKEN or one.origin in _BY_HAND for one in offers):
            built_on = _changes_in(registry, member.sensor)
            for offer in reversed(offers):
                if offer.status == "offered":
                    _STORES[rollout.kind].withdraw(registry, offer, f"rollout {rollout.id} was {status}")
            queued += _queue_again(registry, built_on)
        elif member.status != "pending":
            continue
        if member.status != "failed":
            _set(registry, rollout, member, status="skipped")
    return queued


def _changes_in(registry: Registry, sensor: str) -> list[Change]:
    return [change for change in changes.of_sensor(registry, sensor) if change.status == "applied"]


def _queue_again(registry: Registry, some: Sequence[Change]) -> list[Change]:
    """Those of them that have left the sensor's model."""
    left = [now for one in some if (now := changes.get(registry, one.sensor, one.id)).status != "applied"]
    for change in left:
        changes.mark(registry, change, "queued")
    return left


def _set(registry: Registry, rollout: Rollout, member: Member, **columns: object) -> None:
    registry.update("rollout_members", {"rollout": rollout.id, "sensor": member.sensor}, **columns)
