"""What each message from a sensor does to the registry. Nothing in a message is trusted."""

import time
from datetime import datetime

from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.protocol import messages
from soundpost.protocol.fields import ROW_BYTES
from soundpost.protocol.messages import Chunk, Drift, EventEnd, EventStart, FromSensor, Health, Message, Request, State
from soundpost.protocol.topics import OFFLINE, ONLINE, Topic
from soundpost_trainer.fleet.registry import changes, history, limits, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor
from soundpost_trainer.fleet.service import evidence

_SEEN_STEP_S = 5


def take(registry: Registry, name: str, topic: Topic, payload: bytes, *, retained: bool = False) -> list[Message]:
    """Stores one message whole, or raises SoundpostError. Gives the replies, to be sent once it is committed."""
    if not payload:  # Someone is clearing a retained message.
        return []
    if topic == Topic.STATUS:
        with registry.writing():
            _status(registry, name, payload)
        return []
    message = messages.decode(topic, payload, sensor=name)
    assert isinstance(message, FromSensor)
    with registry.writing():
        sensor, now = sensors.admit(registry, name), time.time()
        seen = _when(message, message.time) if retained else now
        if seen > (sensor.last_seen or 0) + _SEEN_STEP_S and not (retained and _is_stored(sensor, message)):
            registry.update("sensors", {"name": name}, last_seen=seen)
        match message:
            case State():
                return _state(registry, sensor, message)
            case messages.Evidence():
                return [evidence.take(registry, sensor, message)]
            case Request():
                return _request(registry, message)
            case EventStart() | EventEnd():
                _event(registry, message)
            case Drift():
                _drift(registry, message)
            case Health():
                _health(registry, sensor, message)
            case messages.Report():
                at = _when(message, message.time)
                versions.take_report(
                    registry, name, message.version, message.sha256, message.status, message.reason, at
                )
    return []


def _when(message: FromSensor, moment: datetime) -> float:
    """A moment by the sensor's clock, on the trainer's. Without a true clock, the message is taken to be fresh."""
    now, sent = time.time(), message.time.timestamp()
    if message.clock_synced and sent <= now + 60:
        return min(moment.timestamp(), now)
    return now - min(max(sent - moment.timestamp(), 0), limits.DAY_S)


def _is_stored(sensor: Sensor, message: FromSensor) -> bool:
    return sensor.state is not None and sensor.state.id == message.id


def _status(registry: Registry, name: str, payload: bytes) -> None:
    if payload not in (ONLINE, OFFLINE):
        raise SoundpostError("a `status` is `online` or `offline`")
    online = payload == ONLINE
    if sensors.admit(registry, name).online != online:
        registry.update("sensors", {"name": name}, online=online, **({"last_seen": time.time()} if online else {}))
        history.note(registry, name, "status", payload.decode(), online=online)


def _state(registry: Registry, sensor: Sensor, state: State) -> list[Message]:
    name, old, at = sensor.name, sensor.state, _when(state, state.time)
    if old is None or old.boot != state.boot or old.seq < state.seq:
        faults = {component: sensor.faults.get(component, "") for component in state.faults[: limits.FAULTS]}
        registry.update("sensors", {"name": name}, state=state, faults=faults)
        # A state that is sent for another reason repeats the level of the last whole interval.
        repeats = old and old.level_dbfs == state.level_dbfs and at - _when(old, old.time) < state.level_interval_s / 2
        if state.level_dbfs is not None and not repeats:
            history.note_level(registry, name, at, state.level_dbfs)
        if old is None or old.review != state.review:
            sensors.touch(registry, name)
        if (report := state.last_report) and report != (old and old.last_report):
            versions.take_report(registry, name, report.version, report.sha256, report.status, report.reason, at)
        versions.renumber_if_passed(registry, name, state)
        if 0 < sensor.settings_version < state.settings_version <= limits.CREDIBLE_VERSION:
            settings.reissue(registry, sensor, state)
        elif old and old.boot != state.boot:
            registry.update("sensors", {"name": name}, unsent=True)  # In case someone has cleared what was retained.
    if state.feature_version != layout.VERSION:
        return []
    return [evidence.acknowledgement(registry, name, episode) for episode in state.evidence_waiting]


def _request(registry: Registry, request: Request) -> list[Message]:
    sql = "SELECT 1 FROM versions WHERE sensor = ? AND version = ? AND sha256 = ?"
    if not registry.value(sql, request.sensor, request.version, request.sha256):
        raise SoundpostError(f"it asks for version {request.version}, which this trainer has not offered it")
    if not (data := versions.read_file(registry, request.sha256, request.offset, request.length)):
        raise SoundpostError("it asks for bytes past the end of the model")
    return [
        Chunk(sensor=request.sensor, version=request.version, sha256=request.sha256, offset=request.offset, data=data)
    ]


def _event(registry: Registry, event: EventStart | EventEnd) -> None:
    key: dict[str, object] = {"sensor": event.sensor, "event_id": event.event_id}
    told: dict[str, object] = {"label": event.label, "notify": event.notify, "excess_db": event.excess_db}
    registry.insert("events", **key, **told, time=_when(event, event.start_time), late=event.late)
    history.count_stored(registry, event.sensor)
    if isinstance(event, EventEnd):
        registry.update("events", key, **told, duration_s=event.duration_s, peak_dbfs=event.peak_dbfs)
        usable = event.feature_version == layout.VERSION and len(event.background_db) == layout.BANDS
        if usable and event.rows and len(event.rows) % ROW_BYTES == 0:
            row = registry.value("SELECT id FROM events WHERE sensor = ? AND event_id = ?", *key.values())
            columns = {"sensor": event.sensor, "rows": event.rows, "background_db": event.background_db}
            registry.insert("event_features", event=row, **columns)


def _drift(registry: Registry, drift: Drift) -> None:
    at, onset = _when(drift, drift.time), _when(drift, drift.onset)
    change = changes.ensure(registry, drift.sensor, drift.episode, "merge", created=at)
    details = {"onset": onset, "distance": drift.distance, "before_db": drift.before_db, "after_db": drift.after_db}
    if "onset" not in change.details:
        registry.update("changes", {"id": change.id}, summary=drift.change, details=change.details | details)
    history.note(
        registry,
        drift.sensor,
        "drift",
        drift.change,
        at=at,
        key=f"drift {drift.episode}",
        change=change.id,
        onset=onset,
    )


def _health(registry: Registry, sensor: Sensor, health: Health) -> None:
    text = f"{health.component} {'recovered' if health.ok else 'fault'}: {health.cause}"
    at, state, faults = _when(health, health.time), sensor.state, dict(sensor.faults)
    if not history.note(
        registry, sensor.name, "health", text, at=at, key=health.id, component=health.component, ok=health.ok
    ):
        return
    # One from the backlog can be older than the state, which then says whether the fault still stands.
    is_news = state is None or (health.seq > state.seq if health.boot == state.boot else not health.late)
    if health.ok and is_news:
        faults.pop(health.component, None)
    elif not health.ok and (health.component in faults or (is_news and len(faults) < limits.FAULTS)):
        faults[health.component] = health.cause
    registry.update("sensors", {"name": sensor.name}, faults=faults)
