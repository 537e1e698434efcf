"""Each sensor's numbered models. The head is the highest that has not failed, and is what the sensor should run."""

import hashlib
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from soundpost.errors import SoundpostError
from soundpost.protocol.messages import ModelStatus, Offer, Request, State
from soundpost.results import Standing
from soundpost_trainer.fleet.registry import changes, history, limits, outcomes, sensors, settings
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import (
    FAILED,
    TO_DO,
    AppliedChange,
    Change,
    ChangeStatus,
    Sensor,
    Version,
    VersionStatus,
)

if TYPE_CHECKING:
    from soundpost.model.model import Model

_KEPT = "sha256 IN (SELECT sha256 FROM models)"
_SELECT = f'SELECT *, {_KEPT} AS "kept [BOOL]" FROM versions WHERE sensor = ?'
_NOT_FAILED = "status IN ('offered', 'installed', 'confirmed')"

# The statuses that each report can replace. A report can arrive twice, or after a state that tells of a later one.
_FOLLOWS: dict[ModelStatus, tuple[VersionStatus, ...]] = {
    "installed": ("offered", "withdrawn", "refused"),
    "confirmed": ("offered", "withdrawn", "refused", "installed"),
    "refused": ("offered",),
    "rolled_back": ("offered", "withdrawn", "installed", "confirmed"),
}


def of_sensor(registry: Registry, sensor: str, *, since: int = 0) -> list[Version]:
    """Oldest first, from the version `since` on."""
    return registry.all(Version, f"{_SELECT} AND version >= ? ORDER BY version", sensor, since)


def find(registry: Registry, sensor: str, version: int | None) -> Version | None:
    return registry.one(Version, f"{_SELECT} AND version = ?", sensor, version)


def head(registry: Registry, sensor: str) -> Version | None:
    return registry.one(Version, f"{_SELECT} AND version = (SELECT head FROM sensors WHERE name = sensor)", sensor)


def head_states(registry: Registry, sensor: str) -> dict[str, Standing]:
    """The head's states, each with the standing that it was born with. Empty if it has no place."""
    sql = "SELECT states FROM versions JOIN sensors ON name = sensor AND version = head WHERE sensor = ?"
    return registry.value(sql, sensor) or {}


def newest_model(registry: Registry, sensor: str) -> "Model":
    """An empty one if the trainer holds none."""
    from soundpost.model.file import loads  # Slow to import, and few commands need it.
    from soundpost.model.model import Model

    newest = head(registry, sensor)
    return loads(read_file(registry, newest.sha256)) if newest else Model()


def get(registry: Registry, sensor: str, version: int | None = None) -> Version:
    """That version, or the head."""
    sensors.get(registry, sensor)
    if found := head(registry, sensor) if version is None else find(registry, sensor, version):
        return found
    raise SoundpostError(f"{sensor} has no model here" if version is None else f"{sensor} has no version {version}")


def latest_number(registry: Registry, sensor: str) -> int:
    """0 if it has no version. Above the head's if a later one has failed."""
    return int(registry.value("SELECT max(version) FROM versions WHERE sensor = ?", sensor) or 0)


def knows(registry: Registry, sensor: str, sha256: str) -> bool:
    """Whether this model has been one of the sensor's."""
    return bool(registry.value("SELECT 1 FROM versions WHERE sensor = ? AND sha256 = ?", sensor, sha256))


def store_file(registry: Registry, data: bytes) -> str:
    sha256 = hashlib.sha256(data).hexdigest()
    registry.insert("models", sha256=sha256, data=data)
    return sha256


def read_file(registry: Registry, sha256: str, offset: int = 0, length: int = -1) -> bytes:
    # An open statement keeps its snapshot, so the row cannot be deleted and its number reused meanwhile.
    for (rowid,) in registry.run("SELECT rowid FROM models WHERE sha256 = ? UNION ALL SELECT NULL", sha256):
        if rowid is not None:
            with registry.connection.blobopen("models", "data", rowid, readonly=True) as blob:
                blob.seek(min(offset, len(blob)))
                return blob.read(length)
    raise SoundpostError(f"the file of the model {sha256[:12]} is no longer kept")


def format_of(data: bytes) -> int:
    from soundpost.storage.packing import version_of

    return version_of(data, kind="model", name="the model")


def can_load(registry: Registry, sensor: Sensor, version: int) -> bool:
    """As far as is known: a sensor that has yet to be heard is taken to be of this release."""
    needed = registry.value("SELECT format FROM versions WHERE sensor = ? AND version = ?", sensor.name, version)
    return sensor.state is None or sensor.state.model_format >= (needed or 0)


def to_offer(registry: Registry, sensor: Sensor) -> Offer | None:
    """Not yet signed. None if the last offer failed, since none may be lower, or if the sensor needs an upgrade."""
    now = find(registry, sensor.name, sensor.head)
    if now and now.version == latest_number(registry, sensor.name) and can_load(registry, sensor, now.version):
        return Offer(sensor=now.sensor, version=now.version, size=now.size, sha256=now.sha256, trial=now.trial)
    return None


def requested(registry: Registry, sensor: Sensor, request: Request) -> bytes:
    """A piece of a model or a tagger that the sensor has been offered."""
    tagger, sql = sensor.settings.tagger, "SELECT 1 FROM versions WHERE sensor = ? AND version = ? AND sha256 = ?"
    if not (tagger and tagger.sha256 == request.sha256):
        if not registry.value(sql, sensor.name, request.version, request.sha256):
            raise SoundpostError(f"it asks for version {request.version}, which this trainer has not offered it")
        if not can_load(registry, sensor, request.version):
            raise SoundpostError(f"it asks for version {request.version}, which it cannot load until it is upgraded")
    if not (data := read_file(registry, request.sha256, request.offset, request.length)):
        raise SoundpostError("it asks for bytes past the end of the model")
    return data


def add(
    registry: Registry,
    sensor: str,
    sha256: str,
    *,
    origin: str,
    note: str,
    trial: bool,
    unreviewed: Sequence[str],
    applied: Sequence[AppliedChange] = (),
    copy_of: int | None = None,
    leaving: ChangeStatus | None = "replaced",
) -> Version:
    """Makes a stored file the head. Changes that the old head has and this one lacks get the status `leaving`."""
    with registry.writing():
        state = sensors.get(registry, sensor).state
        highest = latest_number(registry, sensor)
        tried = state.highest_version if state else 0
        if tried > max(highest, limits.CREDIBLE_VERSION):
            raise SoundpostError(f"{sensor} claims to have tried version {tried}; a key recovery resets its count")
        number = max(highest, tried) + 1
        data = read_file(registry, sha256)
        columns = {"origin": origin, "note": note, "trial": trial, "line": applied, "unreviewed": unreviewed}
        columns |= {"sha256": sha256, "size": len(data), "copy_of": copy_of, "created": time.time()}
        columns |= {"format": format_of(data), "states": _states_in(data)}
        registry.insert("versions", sensor=sensor, version=number, **columns)
        history.note(registry, sensor, "model", f"version {number} offered ({origin}): {note}", version=number)
        _choose_head(registry, sensor, leaving, f"by version {number}")
        registry.run(
            """UPDATE changes SET status = 'queued', reason = '' WHERE sensor = ? AND status = 'waiting'
               AND (judged_by IS NULL OR judged_by IN (SELECT sha256 FROM versions WHERE sensor = changes.sensor))""",
            sensor,
        )
        return get(registry, sensor, number)


@lru_cache(1)  # A rollout adds one file many times.
def _states_in(data: bytes) -> dict[str, Standing]:
    from soundpost.model.file import loads

    return states_of(loads(data))


def states_of(model: "Model") -> dict[str, Standing]:
    return {state.id: state.standing for state in model.site.states} if model.site else {}


def _choose_head(registry: Registry, sensor: str, leaving: ChangeStatus | None, reason: str) -> None:
    old = head(registry, sensor)
    number = registry.value(f"SELECT max(version) FROM versions WHERE sensor = ? AND {_NOT_FAILED} AND {_KEPT}", sensor)
    if number == (old and old.version):
        return
    registry.update("sensors", {"name": sensor}, head=number, unsent=True)
    sensors.touch(registry, sensor)
    settings.follow_model(registry, sensor)
    new = head(registry, sensor)
    before, after = ({made.change for made in one.applied} if one else set() for one in (old, new))
    applied = set(registry.column("SELECT id FROM changes WHERE sensor = ? AND status = 'applied'", sensor))
    if leaving:
        changes.mark_all(registry, sensor, (before - after) & applied, leaving, reason)
    changes.mark_all(registry, sensor, after - applied, "applied")
    if old and new:
        _review_again(registry, old, new, was_ordered=leaving in ("undone", "replaced"))


def _review_again(registry: Registry, old: Version, new: Version, *, was_ordered: bool) -> None:
    """A sound that is back in the model without a verdict awaits one. A sound that a person has taken out does not."""
    if not (moved := old.states.keys() ^ new.states.keys()):
        return
    own = sensors.get(registry, new.sensor).settings
    unjudged = set(new.unreviewed) - set(own.accepted)
    sql = f"SELECT * FROM changes WHERE sensor = ? AND kind = 'merge' AND status NOT IN {TO_DO}"
    for one in registry.all(Change, sql, new.sensor):
        if one.sound in moved and one.sound in new.states and one.status == "applied":
            is_open = one.episode in unjudged or (new.states[one.sound] == "unknown" and not own.standing(one.sound))
            registry.update("changes", {"id": one.id}, reviewed=one.reviewed and not is_open)
        elif one.sound in moved and was_ordered:
            registry.update("changes", {"id": one.id}, reviewed=True)


def _set_status(registry: Registry, version: Version, status: VersionStatus, reason: str) -> None:
    registry.update("versions", {"sensor": version.sensor, "version": version.version}, status=status, reason=reason)


def roll_back(registry: Registry, sensor: str, to: int | None = None) -> Version:
    """Offers an old model under a new number. With no number given, each call goes one model further back.

    The verdicts on the states that it lacks go too.
    """
    with registry.writing():
        now = head(registry, sensor)
        old = _previous(registry, get(registry, sensor)) if to is None else get(registry, sensor, to)
        if now and old.sha256 == now.sha256:
            raise SoundpostError(f"version {old.version} is the model that {sensor} should run already")
        version = _copy(registry, old, origin="rollback", note=f"the model of version {old.version}", trial=False)
        text = f"rolled back to version {old.version}, as {version.version}"
        if lost := settings.forget_verdicts(
            registry, sensor, (now.states.keys() if now else set()) - old.states.keys()
        ):
            text += f", which takes back the verdict on {', '.join(lost)}"
        registry.record_action("rollback", sensor, text, model_version=version.version)
    return version


def _previous(registry: Registry, now: Version) -> Version:
    sql = f"{_SELECT} AND {_NOT_FAILED} AND version < ? AND sha256 != ? ORDER BY version DESC LIMIT 1"
    if old := registry.one(Version, sql, now.sensor, now.copy_of or now.version, now.sha256):
        return old
    raise SoundpostError(f"{now.sensor} has no earlier model to go back to")


def _copy(registry: Registry, old: Version, *, origin: str, note: str, trial: bool) -> Version:
    return add(
        registry,
        old.sensor,
        old.sha256,
        origin=origin,
        note=note,
        trial=trial,
        unreviewed=old.unreviewed,
        applied=old.applied,
        copy_of=old.copy_of or old.version,
        leaving="undone",
    )


def withdraw(registry: Registry, version: Version, reason: str) -> None:
    """Stops offering a version that the sensor has not taken."""
    _set_status(registry, version, "withdrawn", reason)
    outcomes.note(registry, version.sensor, f"version {version.version}", "withdrawn", reason)
    _choose_head(registry, version.sensor, "failed", reason)


def take_report(registry: Registry, sensor: str, number: int, sha256: str, status: ModelStatus, reason: str) -> None:
    """What the sensor says became of an offer."""
    version = find(registry, sensor, number)
    if version is None or version.sha256 != sha256:
        return
    if outcomes.is_only_too_low(status, reason):
        return  # See `renumber_if_passed`.
    is_news = version.status in _FOLLOWS[status]
    is_latest = number >= (sensors.get(registry, sensor).head or 0)
    if is_latest and (is_news or (status == "refused" and version.status == "confirmed")):
        outcomes.flag(registry, sensor, "version", number, status, reason)
    if is_news:
        _set_status(registry, version, status, reason)
        text = outcomes.wording(f"version {number}", status, reason)
        _choose_head(registry, sensor, "failed" if status in FAILED else "replaced", text)


def renumber_if_passed(registry: Registry, sensor: str, state: State) -> None:
    """Offers the head under a higher number if the sensor should run it, but the count has gone past it."""
    now = head(registry, sensor)
    if now is None or now.sha256 == state.model_sha256 or state.highest_version > limits.CREDIBLE_VERSION:
        return
    if now.version < latest_number(registry, sensor):
        # A sensor that does not trust us would refuse this one too, and then each one before it.
        passed = registry.fact("key") in state.trusted_keys
    elif now.version == state.highest_version:
        # It is most likely trying the head now; only another model under that number shows otherwise.
        report = state.last_report
        tried_another = report is not None and report.version == now.version and report.sha256 != now.sha256
        passed = tried_another or state.model_version == now.version
    else:
        passed = now.version < state.highest_version
    # What it runs is newer than the head if the trainer came from a backup. That must not be overwritten unasked.
    is_new = now.status == "offered" and now.created > (registry.fact("restored") or 0)
    if passed and (is_new or (state.model_version or 0) < now.version):
        _set_status(registry, now, "renumbered", "a higher version had been offered or tried")
        _copy(registry, now, origin=now.origin, note=now.note, trial=now.trial)
