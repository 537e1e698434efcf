"""The sensors that the trainer knows, and which of them need attention."""

import time
from typing import get_args

import msgspec
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import MAX_LABEL
from soundpost.protocol.messages import REVISION
from soundpost.protocol.topics import check_name
from soundpost_trainer.fleet.registry import limits, retirement
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import TOPIC, UNDER_WAY, Attention, Sensor, SensorSummary

_URGENCY: tuple[Attention, ...] = get_args(Attention)
_SILENT_S = 600
SHARED_ID = (
    "two sensors have the same id, and cut each other off; "
    "the newer one gets no model until its config gives it an `id` of its own"
)
_SUMMARY = f"""
    SELECT *,
      (SELECT count(DISTINCT {TOPIC}) FROM changes
       WHERE sensor = name AND NOT reviewed AND status NOT IN {UNDER_WAY}) AS topics,
      (SELECT count(*) FROM changes WHERE sensor = name AND status = 'waiting') AS waiting,
      (SELECT json_group_object(json_extract(details, '$.kind'), sound) FROM changes
       WHERE sensor = name AND kind = 'limit' AND ended IS NULL
         AND json_extract(details, '$.verdict') IS NOT 'normal') AS "overdue [JSON]",
      (SELECT json_group_array(learned.value) FROM versions, json_each(unreviewed) AS learned
       WHERE sensor = name AND version = head
         AND learned.value NOT IN (SELECT value FROM json_each(settings, '$.accepted'))
         AND NOT EXISTS (SELECT 1 FROM changes WHERE sensor = name AND NOT reviewed
                         AND learned.value IN (sound, episode))) AS "inherited [JSON]"
    FROM sensors"""


def find(registry: Registry, name: str) -> Sensor | None:
    return registry.one(Sensor, "SELECT * FROM sensors WHERE name = ?", name)


def get(registry: Registry, name: str) -> Sensor:
    if sensor := find(registry, check_name(name)):
        return sensor
    raise SoundpostError(f"this trainer has no sensor named {name}; `soundpost fleet list` shows those that it has")


def listed(registry: Registry) -> list[Sensor]:
    return registry.all(Sensor, "SELECT * FROM sensors ORDER BY name")


def add(registry: Registry, name: str) -> Sensor:
    """Makes the sensor one that the operator has named, whether or not it has turned up yet."""
    with registry.writing():
        retirement.reinstate(registry, check_name(name))
        _insert(registry, name)
        registry.update("sensors", {"name": name}, named=True)
        return get(registry, name)


def admit(registry: Registry, name: str) -> Sensor:
    """The sensor that a message came from. One that is new gets a place if there is room."""
    if sensor := find(registry, name):
        return sensor
    if registry.value("SELECT count(*) FROM sensors WHERE NOT named") >= limits.UNNAMED_SENSORS:
        raise SoundpostError(
            f"{limits.UNNAMED_SENSORS} sensors that no operator has named are here already; "
            "`soundpost fleet add` lets another in"
        )
    _insert(registry, check_name(name))
    return get(registry, name)


def _insert(registry: Registry, name: str) -> None:
    # Settings carry the history of keys, which a sensor with an older trainer.pub needs first.
    keyed = registry.fact("key_changes") is not None
    registry.insert("sensors", name=name, named=False, first_seen=time.time(), settings_version=keyed, unsent=keyed)


def forget(registry: Registry, name: str) -> None:
    """Deletes its history and models. It comes back as a new sensor if it speaks again."""
    with registry.writing():
        get(registry, name)
        registry.run("DELETE FROM sensors WHERE name = ?", name)
        registry.record_action("forget", name, "deleted the sensor with its history and models")


def dismiss_failure(registry: Registry, name: str) -> None:
    """Takes a failed update off the list of what needs attention."""
    with registry.writing():
        if not (failure := get(registry, name).failure):
            raise SoundpostError(f"{name} has no failed update to dismiss")
        registry.update("sensors", {"name": name}, failure=None)
        registry.record_action("dismiss", name, f"dismissed: {failure}")


def sites(registry: Registry) -> list[str]:
    return registry.column("SELECT DISTINCT site FROM sensors WHERE site IS NOT NULL ORDER BY site COLLATE NOCASE")


def set_site(registry: Registry, name: str, typed: str) -> None:
    """An empty one removes it. A site that other sensors have keeps their spelling."""
    site = " ".join(typed.split()) or None
    if site and (len(site) > MAX_LABEL or not site.isprintable()):
        raise SoundpostError(f"a site's name has up to {MAX_LABEL} printable characters")
    with registry.writing():
        others = registry.column("SELECT DISTINCT site FROM sensors WHERE site IS NOT NULL AND name != ?", name)
        site = next((other for other in others if site and other.casefold() == site.casefold()), site)
        if site != get(registry, name).site:
            registry.update("sensors", {"name": name}, site=site, named=True)
            registry.record_action("site", name, f"put it at the site {site}" if site else "cleared its site")


def site_called(registry: Registry, typed: str) -> str:
    """As it is stored."""
    known = sites(registry)
    if found := next((site for site in known if site.casefold() == " ".join(typed.split()).casefold()), None):
        return found
    listed = (
        f"the sites are {', '.join(known)}" if known else "`soundpost fleet site NAME SENSOR...` puts sensors at one"
    )
    raise SoundpostError(f"no sensor is at the site {typed!r}: {listed}")


def touch(registry: Registry, name: str) -> None:
    """Makes work on its model that is under way start again, since what it read has changed."""
    registry.run("UPDATE sensors SET revision = revision + 1 WHERE name = ?", name)


def count_refusals(registry: Registry, name: str, count: int, refusal: str) -> None:
    sql = "UPDATE sensors SET refused = refused + ?, refusal = ? WHERE name = ?"
    if not registry.run(sql, count, refusal, name).rowcount:
        registry.set_fact("refused", refused_without_sensor(registry) + count)


def refused_without_sensor(registry: Registry) -> int:
    """How many refused messages came under a name that has no place here."""
    return int(registry.fact("refused") or 0)


def allowance(sensor: Sensor) -> limits.Allowance:
    return limits.MEMBER if sensor.named or sensor.head else limits.STRANGER


def summaries(registry: Registry, name: str | None = None, *, site: str | None = None) -> list[SensorSummary]:
    """Every sensor, those at a site, or the one named: the most urgent first, then by name."""
    if name is not None:
        get(registry, name)
    now, found = time.time(), []
    for row in registry.run(
        f"{_SUMMARY} WHERE {'name = ?' if name else 'site = ?' if site else '? IS NULL'}", name or site
    ):
        sensor, inherited = msgspec.convert(dict(row), Sensor), tuple(row["inherited"])
        summary = SensorSummary(sensor, (), row["topics"] + len(inherited), row["waiting"], inherited, row["overdue"])
        found.append(replace(summary, attention=_attention(summary, now)))
    return sorted(found, key=lambda one: (min(map(_URGENCY.index, one.attention), default=99), one.sensor.name))


def cause(summary: SensorSummary, attention: Attention) -> str | None:
    """A sentence, for the reasons that need more than their name."""
    state = summary.sensor.state
    match attention:
        case "known fault" if state and state.background and state.background.name:
            return f"The known fault {state.background.name} is sounding."
        case "known fault":
            return "A sound that was marked as a fault is sounding."
        case "stopped" | "overrun":
            overdue = summary.overdue[attention]
            subject = f"“{name}”" if (name := summary.sensor.settings.name(overdue)) else f"State {(overdue or '')[:4]}"
            how = "been away for too long, and is not back" if attention == "stopped" else "gone on for too long"
            return f"{subject} has {how}."
        case "shared id":
            return f"{SHARED_ID.capitalize()}."
        case "needs upgrade":
            return (
                "It runs an older release. It keeps its model and its alerts are stored, but verdicts and new models "
                "reach it only once it is upgraded."
            )
        case _:
            return None


def is_offline(sensor: Sensor) -> bool:
    # A broker that crashes sends no last will, so long silence counts too.
    silence_s = max(_SILENT_S, 3 * sensor.state.level_interval_s if sensor.state else 0)
    return sensor.online is False or abs(time.time() - (sensor.last_seen or 0)) > silence_s


def _attention(summary: SensorSummary, now: float) -> tuple[Attention, ...]:
    sensor, state, offline = summary.sensor, summary.sensor.state, is_offline(summary.sensor)
    deaf = "microphone" in sensor.faults or (state is not None and state.microphone not in ("ok", "starting"))
    fault_sounds = state is not None and state.background is not None and state.background.standing == "fault"
    shared = sensor.devices.are_shared(now)
    applies: dict[Attention, object] = {
        "deaf": deaf and not offline,
        "known fault": fault_sounds and not offline,
        "stopped": "stopped" in summary.overdue and not offline,
        "overrun": "overrun" in summary.overdue and not offline,
        "offline": offline,
        "shared id": shared,
        "fault": sensor.faults.keys() - {"microphone", "id" if shared else None},
        "update failed": sensor.failure,
        "awaiting review": summary.to_review or (state and state.needs_review),
        "waiting": summary.waiting,
        "drifting": state and state.drift_active and (offline or not fault_sounds),
        "needs upgrade": state and state.revision < REVISION,
    }
    return tuple(reason for reason in _URGENCY if applies[reason])
