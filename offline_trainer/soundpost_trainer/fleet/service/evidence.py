"""Puts an episode's evidence together from its parts, and queues the change that it calls for."""

import time

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import row_bytes, unpack_blocks, unpack_rows
from soundpost.protocol.messages import Ack, Evidence
from soundpost_trainer.fleet.registry import changes, history, limits, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import OPEN, Sensor

_CHANGE_KINDS = {"drift": "merge", "enrolment": "enrolment"}

# The evidence that is arriving or whose change is not settled: what a sensor can make the trainer hold.
_OPEN = f"""SELECT sensor, episode, kind, length(rows) + length(blocks) AS size FROM parts UNION ALL
            SELECT sensor, episode, kind, length(rows) + length(blocks)
            FROM changes JOIN evidence USING (sensor, episode)
            WHERE status IN {OPEN}"""


def acknowledgement(registry: Registry, sensor: str, episode: str) -> Ack:
    """Send it only after the commit."""
    if changes.has_arrived(registry, sensor, episode):
        return Ack(sensor=sensor, episode=episode, complete=True)
    parts = registry.column("SELECT part FROM parts WHERE sensor = ? AND episode = ? ORDER BY part", sensor, episode)
    return Ack(sensor=sensor, episode=episode, parts=tuple(parts))


def take(registry: Registry, sensor: Sensor, message: Evidence) -> Ack:
    """What is refused is not acknowledged, so the sensor keeps it and tries again."""
    rows = unpack_rows(message.rows, message.feature_version)
    blocks = unpack_blocks(message.blocks, message.block_version)
    if len(blocks) != len(message.states) or len(blocks) > len(rows):
        raise SoundpostError(
            f"the evidence {message.episode} has {len(blocks)} blocks that do not fit its rows or states"
        )
    held = acknowledgement(registry, sensor.name, message.episode)
    if held.complete or message.part in held.parts:
        return held
    kind, where = _CHANGE_KINDS[message.kind], (sensor.name, message.episode)
    heading = f"{kind} {message.parts} {message.model_sha256} {message.drifted}"
    first, feature_version, size = registry.run(
        "SELECT min(heading), min(feature_version), total(length(rows)) FROM parts WHERE sensor = ? AND episode = ?",
        *where,
    ).fetchall()[0]
    if first and (first, feature_version) != (heading, message.feature_version):
        raise SoundpostError(f"the parts of the evidence {message.episode} contradict each other")
    if size + len(message.rows) > limits.EVIDENCE_ROWS * row_bytes(message.feature_version):
        raise SoundpostError(f"the evidence {message.episode} has more than {limits.EVIDENCE_ROWS} rows")
    _check_room(registry, sensor, kind, len(message.rows) + len(message.blocks), is_new=not held.parts)
    columns = {"part": message.part, "kind": kind, "heading": heading, "created": time.time(), "rows": message.rows}
    columns |= {"block_version": message.block_version, "blocks": message.blocks, "states": message.states}
    registry.insert(
        "parts", sensor=sensor.name, episode=message.episode, feature_version=message.feature_version, **columns
    )
    if len(held.parts) + 1 == message.parts:
        _complete(registry, message, kind)
    return acknowledgement(registry, *where)


def _check_room(registry: Registry, sensor: Sensor, kind: str, size: int, *, is_new: bool) -> None:
    allowance = sensors.allowance(sensor)
    # Enrolments are counted apart: drifts that wait for the first model must not shut it out.
    most = limits.OPEN_ENROLMENTS if kind == "enrolment" else allowance.open_drifts
    episodes, used = registry.run(
        f"SELECT count(DISTINCT episode), total(size) FROM ({_OPEN}) WHERE kind = ? AND sensor = ?", kind, sensor.name
    ).fetchall()[0]
    if (is_new and episodes >= most) or used + size > allowance.evidence_bytes:
        raise SoundpostError("no room for more evidence until some of this sensor's is settled; the sensor keeps it")
    if allowance is limits.STRANGER:
        sql = f"SELECT total(size) FROM ({_OPEN}) JOIN sensors ON name = sensor WHERE NOT named AND head IS NULL"
        # Episodes under way get some more room, or a crowd could fill it with halves.
        if registry.value(sql) + size > limits.STRANGERS_EVIDENCE_BYTES * (0.5 if is_new else 1):
            raise SoundpostError("no room for evidence from unknown sensors; `soundpost fleet add` makes one known")


def _complete(registry: Registry, message: Evidence, kind: str) -> None:
    where = (message.sensor, message.episode)
    parts = registry.run("SELECT * FROM parts WHERE sensor = ? AND episode = ? ORDER BY part", *where).fetchall()
    registry.run("DELETE FROM parts WHERE sensor = ? AND episode = ?", *where)
    rows = b"".join(part["rows"] for part in parts)
    registry.insert(
        "evidence",
        sensor=message.sensor,
        episode=message.episode,
        rows=rows,
        feature_version=message.feature_version,
        blocks=b"".join(part["blocks"] for part in parts),
        block_version=max(part["block_version"] for part in parts),
        states=[state for part in parts for state in part["states"]],
    )
    seconds = len(rows) // row_bytes(message.feature_version)
    history.count_stored(registry, message.sensor, seconds)
    change = changes.ensure(registry, *where, kind)
    details = change.details | {"review": message.review, "drifted": message.drifted, "seconds": seconds}
    summary = "the background changed while it enrolled" if message.drifted else change.summary
    registry.update("changes", {"id": change.id}, details=details, summary=summary, judged_by=message.model_sha256)
    # The operator may have given a word on the drift before its evidence came.
    sql = "UPDATE changes SET status = 'queued' WHERE sensor = ? AND episode = ? AND status = 'collecting'"
    registry.run(sql, *where)
    sensors.touch(registry, message.sensor)
