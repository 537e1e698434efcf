"""One model for many sensors, in stages. A stage begins once all of the last have confirmed; a failure stops it."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.model.file import loads
from soundpost_trainer.fleet.registry import sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Member, Rollout, Version


def in_stages(names: Sequence[str], sizes: Sequence[int] = ()) -> list[list[str]]:
    """Stages of these sizes and then one of the rest. By default: one sensor, a tenth of them, the rest."""
    if any(size < 1 for size in sizes):
        raise SoundpostError("a stage needs at least one sensor")
    rest, stages = list(dict.fromkeys(names)), []
    for size in sizes or (1, max(len(rest) // 10, 1)):
        stages.append(rest[:size])
        del rest[:size]
    return [stage for stage in (*stages, rest) if stage]


def start(registry: Registry, data: bytes, stages: Sequence[Sequence[str]], *, name: str) -> Rollout:
    """Offers the model file to the first stage. `serve` takes it on from there."""
    if not stages:
        raise SoundpostError("a rollout needs at least one sensor")
    unreviewed = loads(data, name).unreviewed
    with registry.writing():
        busy = {member.sensor: one.id for one in listed(registry, running=True) for member in one.members}
        sha256 = versions.store_file(registry, data)
        rollout = registry.insert("rollouts", sha256=sha256, note=name, unreviewed=unreviewed, created=time.time())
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
        return replace(found, members=tuple(registry.all(Member, sql, rollout)))
    raise SoundpostError(f"there is no rollout {rollout}")


def listed(registry: Registry, *, running: bool = False) -> list[Rollout]:
    """Oldest first."""
    ids = registry.column("SELECT id FROM rollouts WHERE status = 'running' OR NOT ? ORDER BY id", running)
    return [get(registry, rollout) for rollout in ids]


def cancel(registry: Registry, rollout: int) -> Rollout:
    """Sensors that have taken the model keep it."""
    with registry.writing():
        if (found := get(registry, rollout)).status != "running":
            raise SoundpostError(f"rollout {rollout} is not running: it is {found.status}")
        _end(registry, found, "cancelled", "by the operator")
        registry.record_action("rollout", None, f"cancelled rollout {rollout}")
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
    busy, failure = False, None
    for member in (member for member in rollout.members if member.status == "offered"):
        later = versions.of_sensor(registry, member.sensor, since=member.version or 0)
        if problem := _problem(later):
            _set(registry, rollout, member, status="failed")
            failure = failure or f"{member.sensor} {problem}"
        # A merge on top cuts the trial short, and a renumbering moves it, so the latest version's verdict counts.
        elif later[-1].status == "confirmed":
            _set(registry, rollout, member, status="confirmed")
        else:
            busy = True
    pending = [member for member in rollout.members if member.status == "pending"]
    if failure:
        _end(registry, get(registry, rollout.id), "stopped", failure)
    elif not busy and not pending:
        _end(registry, get(registry, rollout.id), "done", "")
    elif not busy:
        for member in (member for member in pending if member.stage == pending[0].stage):
            sensors.add(registry, member.sensor)
            note = f"{rollout.note}, stage {member.stage} of rollout {rollout.id}"
            version = versions.add(
                registry,
                member.sensor,
                rollout.sha256,
                origin="rollout",
                note=note,
                trial=True,
                unreviewed=rollout.unreviewed,
            )
            _set(registry, rollout, member, status="offered", version=version.version)


def _problem(later: Sequence[Version]) -> str | None:
    for version in later:
        if version.status in ("refused", "rolled_back"):
            return f"{version.status.replace('_', ' ')}: {version.reason}"
        if version.origin in ("rollback", "publish"):
            return "was given another model before it had confirmed this one"
    return None


def _end(registry: Registry, rollout: Rollout, status: str, reason: str) -> None:
    registry.update("rollouts", {"id": rollout.id}, status=status, reason=reason)
    for member in rollout.members:
        head = versions.head(registry, member.sensor) if member.status == "offered" else None
        if head and head.status == "offered" and head.origin == "rollout":
            versions.withdraw(registry, head, f"rollout {rollout.id} was {status}")
        elif member.status != "pending":
            continue
        _set(registry, rollout, member, status="skipped")


def _set(registry: Registry, rollout: Rollout, member: Member, **columns: object) -> None:
    registry.update("rollout_members", {"rollout": rollout.id, "sensor": member.sensor}, **columns)
