"""`/metrics`, for Prometheus. guard.py checks its token.

It writes the text format itself: for 1,000 sensors, the client library takes nearly twice as long.
"""

import time
from collections.abc import Callable, Iterator
from typing import Final

from fastapi import APIRouter, Request, Response
from msgspec.structs import asdict

from soundpost.protocol.messages import State
from soundpost_trainer.console.rendering import Trainer
from soundpost_trainer.console.wording import ATTENTION
from soundpost_trainer.fleet.registry import bands, hours, machines, notices, sensors, tallies
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import SensorSummary

router = APIRouter()

_ESCAPES: Final = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def _told(read: Callable[[State], float | None]) -> Callable[[SensorSummary], float | None]:
    """An offline sensor's last word is no reading."""
    return lambda one: read(one.sensor.state) if one.sensor.state and "offline" not in one.attention else None


def _host(key: str, scale: int = 1) -> Callable[[SensorSummary], float | None]:
    return _told(lambda state: None if (value := getattr(state.host, key, None)) is None else scale * value)


_GAUGES: dict[str, tuple[str, Callable[[SensorSummary], float | None]]] = {
    "up": ("1 if it is online and hears.", lambda one: not {"offline", "deaf"} & set(one.attention)),
    "last_seen_timestamp_seconds": ("When it was last heard from.", lambda one: one.sensor.last_seen),
    "changes_to_review": ("Changes that await a person.", lambda one: one.to_review),
    "offered_model_version": ("The version that it should run.", lambda one: one.sensor.head),
    "model_version": ("The version that it runs.", _told(lambda state: state.model_version)),
    "level_dbfs": ("The A-weighted level of its last interval.", _told(lambda state: state.level_dbfs)),
    "backlog_messages": ("Messages that it has yet to deliver.", _told(lambda state: state.backlog)),
    "disk_free_bytes": ("Free space where it keeps its state.", _host("disk_free_mb", 10**6)),
    "temperature_celsius": ("Of its processor.", _host("temperature_c")),
    "under_voltage": ("1 if its supply has sagged in the last ten minutes.", _host("under_voltage")),
    "throttled": ("1 if it has slowed itself down in the last ten minutes.", _host("throttled")),
    "wifi_signal_dbm": ("Its Wi-Fi signal.", _host("wifi_dbm")),
}
_MEANINGS: Final = {
    "broker_connected": "1 if the trainer reaches its broker.",
    "sensors": "Sensors that the trainer knows.",
    "notifications_waiting": "Alerts yet to be sent.",
    **{f"sensor_{name}": meaning for name, (meaning, _) in _GAUGES.items()},
    "sensor_info": "Always 1.",
    "sensor_attention": "1 if it needs attention for this reason.",
    "sensor_events_last_hour": "Events that began in the last hour.",
    "sensor_refused_messages_total": "Its messages that the trainer refused.",
    "sensor_dropped_total": "What it has had to drop: seconds of audio, or items.",
    "sensor_lost_messages_total": "Its messages that never reached the trainer.",
    "sensor_run_seconds": "How long a named machine has run in this day, week or month.",
    "sensor_starts": "How often it has started in that time.",
    "sensor_unheard_seconds": "How much of that time the sensor did not hear.",
}
_REASONS: Final = {reason: f',reason="{reason.replace(" ", "_")}"' for reason in ATTENTION}


def exposition(registry: Registry, *, connected: bool) -> str:
    summaries = sensors.summaries(registry)
    lines = {
        name: [
            f"# HELP soundpost_{name} {meaning}",
            f"# TYPE soundpost_{name} {'counter' if name.endswith('_total') else 'gauge'}",
        ]
        for name, meaning in _MEANINGS.items()
    }
    lines["broker_connected"].append(f"soundpost_broker_connected {int(connected)}")
    lines["sensors"].append(f"soundpost_sensors {len(summaries)}")
    for target in notices.targets(registry):
        lines["notifications_waiting"].append(
            f'soundpost_notifications_waiting{{destination="{target.id}"}} {target.waiting}'
        )
    for one in summaries:
        for name, labels, value in _samples(registry, one):
            if value is not None:
                lines[f"sensor_{name}"].append(
                    f'soundpost_sensor_{name}{{sensor="{one.sensor.name}"{labels}}} {+value}'
                )
    return "".join("\n".join([*family, ""]) for family in lines.values())


def _samples(registry: Registry, summary: SensorSummary) -> Iterator[tuple[str, str, float | None]]:
    """Each one's name, its labels after `sensor`, and its value."""
    sensor, state = summary.sensor, summary.sensor.state
    yield from ((name, "", read(summary)) for name, (_, read) in _GAUGES.items())
    yield "info", _label("site", sensor.site or "") + _label("version", state.software if state else ""), 1
    yield from (("attention", label, reason in summary.attention) for reason, label in _REASONS.items())
    for label, count in tallies.events_by_label(registry, sensor.name, since=time.time() - 3_600).items():
        yield "events_last_hour", _label("label", label), count
    yield "refused_messages_total", "", sensor.refused
    yield "lost_messages_total", "", sensor.lost
    for what, count in asdict(state.dropped).items() if state else ():
        yield "dropped_total", f',what="{what}"', count
    named = [one for one in machines.of_states(sensor, bands.states(registry, sensor.name)) if one.name]
    for period, span in hours.present(registry, sensor).items() if named else ():
        yield "unheard_seconds", _label("period", period), span.unheard_s
        for machine in named:
            labels, use = _label("name", machine.name or "") + _label("period", period), span.of(machine.counted)
            yield from (("run_seconds", labels, use.seconds), ("starts", labels, use.starts))


def _label(key: str, value: str) -> str:
    return f',{key}="{value.translate(_ESCAPES)}"'


@router.get("/metrics")
def metrics(request: Request, registry: Trainer) -> Response:
    text = exposition(registry, connected=not request.app.state.outage())
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
