"""Stores each entry of a sensor's journal once, whether the broker brought it or it was fetched."""

from soundpost.features import layout
from soundpost.protocol.bands import BandLevels
from soundpost.protocol.fields import row_bytes
from soundpost.protocol.messages import Alert, Drift, EventEnd, EventStart, Followup, FromSensor, Health, Report
from soundpost.tagger.classes import most_telling
from soundpost_trainer.fleet.changes import drifts
from soundpost_trainer.fleet.registry import bands, history, limits, outcomes, sensors, versions
from soundpost_trainer.fleet.registry.clocks import Moment
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.service import headlines

_DRIFT_DETAILS = (
    *("episode", "kind", "peak_hz", "state", "label", "lasted_s"),
    *("sound", "standing", "visit", "unusualness", "notify", "held"),
)


def take(registry: Registry, message: FromSensor, moment: Moment, *, is_second: bool, fetched: bool = False) -> None:
    """An alert from a second device with the sensor's id joins the history, and says nothing of the sensor itself."""
    match message:
        case EventStart() | EventEnd():
            is_new = _event(registry, message, moment.of(message, message.start_time))
        case Drift():
            is_new = _drift(registry, message, moment)
        case Followup():
            is_new = _note(registry, message, moment, "status", message.text, over=message.episode)
            if is_new and message.episode:
                drifts.end(registry, message.sensor, message.episode, at=moment.time)
        case Health():
            text = f"{message.component} {'recovered' if message.ok else 'fault'}: {message.cause}"
            is_new = _note(registry, message, moment, "health", text, component=message.component, ok=message.ok)
            if is_new and not is_second:
                _follow_health(registry, message)
        case Report():
            is_new = _report(registry, message, moment)
            if is_new and not is_second:
                told = (message.version, message.sha256, message.status, message.reason)
                versions.take_report(registry, message.sensor, *told)
        case _:
            raise TypeError(f"a {type(message).__name__} is no alert")
    if is_new:
        headlines.take(registry, message, moment, fetched=fetched)


def take_bands(registry: Registry, message: BandLevels, at: float) -> None:
    """They also fill in the level of the minutes in which no `state` arrived."""
    bands.take(registry, message, at)
    began = [(at - min(max(stretch.ago_s, 0), limits.DAY_S), stretch) for stretch in message.stretches]
    missed = [(then, stretch) for then, stretch in began if not history.has_level(registry, message.sensor, then)]
    for then, stretch in missed:
        history.note_level(registry, message.sensor, then, stretch.level_dbfs)


def _note(registry: Registry, message: FromSensor, moment: Moment, kind: str, text: str, /, **details: object) -> bool:
    key = f"drift {message.episode}" if isinstance(message, Drift) else message.id
    return history.note(
        registry, message.sensor, kind, text, at=moment.time, key=key, reading=moment.reading, **details
    )


def _names(alert: Alert) -> list[str]:
    """The most telling first."""
    tags = [tag.label for tag in alert.tags]
    return list(dict.fromkeys(filter(None, (*alert.matched, most_telling(tags), *tags))))


def _event(registry: Registry, event: EventStart | EventEnd, start: Moment) -> bool:
    key: dict[str, object] = {"sensor": event.sensor, "event_id": event.event_id}
    told: dict[str, object] = {"label": event.label, "notify": event.notify, "excess_db": event.excess_db}
    told |= {"held": event.held, "within": event.within, "tags": _names(event)}
    is_new = bool(registry.insert("events", **key, **told, time=start.time, reading=start.reading, late=event.late))
    history.count_stored(registry, event.sensor)
    sql = "SELECT id FROM events WHERE sensor = ? AND event_id = ? AND duration_s IS NULL"
    if not (isinstance(event, EventEnd) and (row := registry.value(sql, *key.values()))):
        return is_new
    told |= {"duration_s": event.duration_s, "peak_dbfs": event.peak_dbfs, "clip": event.clip is not None}
    registry.update("events", key, **told, no_clip=event.no_clip)
    usable = event.feature_version in layout.WIDTHS and len(event.background_db) == layout.BANDS
    if usable and event.rows and len(event.rows) % row_bytes(event.feature_version) == 0:
        columns = {"rows": event.rows, "feature_version": event.feature_version, "background_db": event.background_db}
        registry.insert("event_features", event=row, sensor=event.sensor, **columns)
    return True


def _drift(registry: Registry, drift: Drift, moment: Moment) -> bool:
    onset = moment.of(drift, drift.onset).time
    change = drifts.record(registry, drift, at=moment.time, onset=onset)
    details = {key: getattr(drift, key) for key in _DRIFT_DETAILS} | {"tags": (names := _names(drift))}
    text = f"{name}: {drift.change}" if (name := drift.label or next(iter(names), None)) else drift.change
    return _note(registry, drift, moment, "drift", text, change=change.id, onset=onset, **details)


def _report(registry: Registry, report: Report, moment: Moment) -> bool:
    text = outcomes.wording(f"version {report.version}", report.status, report.reason)
    version = versions.find(registry, report.sensor, report.version)
    if version is None or version.sha256 != report.sha256:
        return _note(registry, report, moment, "model", f"{text} (not this trainer's)", status=report.status)
    return _note(registry, report, moment, "model", text, version=report.version, status=report.status)


def _follow_health(registry: Registry, health: Health) -> None:
    sensor = sensors.get(registry, health.sensor)
    state, faults = sensor.state, dict(sensor.faults)
    # One from the backlog can be older than the state, which then says whether the fault still stands.
    is_news = state is None or (health.seq > state.seq if health.boot == state.boot else not health.late)
    if health.ok and is_news:
        faults.pop(health.component, None)
    elif not health.ok and (health.component in faults or (is_news and len(faults) < limits.FAULTS)):
        faults[health.component] = health.cause
    registry.update("sensors", {"name": sensor.name}, faults=faults)
