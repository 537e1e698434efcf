"""The `soundpost fleet` commands that show and set up sensors."""

import time
from typing import Annotated, Any

import msgspec
import typer
from msgspec.structs import asdict

from soundpost.batch.wording import first_of, printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.protocol.signed import fingerprint
from soundpost.protocol.topics import check_name
from soundpost_trainer.commands.fleet_options import (
    LARGEST,
    Json,
    SensorName,
    Site,
    Trainer,
    Yes,
    confirm,
    heard_states,
    matching,
    mention_if_idle,
    moment,
    print_json,
    print_listing,
    print_table,
    say,
)
from soundpost_trainer.fleet.registry import (
    changes,
    confirmed,
    history,
    hours,
    limits,
    machines,
    retirement,
    sensors,
    taggers,
    versions,
)
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import UNDER_WAY, Change, HistoryEntry, SensorSummary, Version

app = new_app()

_CAPTIONS = {"head": "should run", "faults": "sensor faults"}
_OFFER_HEADING = ("STATUS", "SHA-256", "MADE", "FROM")
Limit = Annotated[int, typer.Option(min=0, max=LARGEST, help="Only the latest; 0 for all.")]


@app.command("list")
def list_sensors(registry: Trainer, site: Site = None, as_json: Json = False) -> None:
    """List the sensors with their health and versions, those that need attention first."""
    found = sensors.summaries(registry, site=site and sensors.site_called(registry, site))
    lines = [_facts(registry, one) for one in found]
    heading = ("SENSOR", "SITE", "ATTENTION", "MICROPHONE", "RUNNING", "SHOULD RUN", "TO REVIEW", "LAST SEEN")
    shown = ("sensor", "site", "attention", "microphone", "running", "head", "to_review", "last_seen")
    print_listing(lines, heading, ([_plain(line[key]) for key in shown] for line in lines), as_json)
    sharing: dict[str, list[str]] = {}
    for line in () if as_json else lines:
        for cause in line["causes"]:
            sharing.setdefault(cause, []).append(line["sensor"])
    for cause, names in sharing.items():
        say(printable(f"{first_of(names, 5)}: {cause}"))
    if refused := sensors.refused_without_sensor(registry):
        say(f"{refused} messages under other names were refused.")
    mention_if_idle(registry)


def _facts(registry: Registry, summary: SensorSummary) -> dict[str, Any]:
    sensor, state = summary.sensor, summary.sensor.state
    is_in_force = confirmed.of_settings(registry, sensor) == confirmed.IN_FORCE
    return {
        "sensor": sensor.name,
        "site": sensor.site,
        "attention": summary.attention,
        "causes": [cause for reason in summary.attention if (cause := sensors.cause(summary, reason))],
        "online": sensor.online,
        "last_seen": moment(sensor.last_seen),
        "microphone": state and state.microphone,
        "faults": sensor.faults,
        "running": state and state.model_version,
        "head": sensor.head,
        "failure": sensor.failure,
        "drift_active": state and state.drift_active,
        "needs_review": state and state.needs_review,
        "to_review": summary.to_review,
        "waiting": summary.waiting,
        "review": "manual" if sensor.manual_review else "automatic",
        "settings_sent": sensor.settings_version,
        "settings_in_force": state and state.settings_version,
        "pending": [] if is_in_force else confirmed.pending_settings(registry, sensor),
        "snoozed": state and state.snoozed,
        "sensitivity": state and state.sensitivity,
        "scene": sensor.settings.scene,
        "rules": sensor.settings.rules,
        "states": sensor.settings.states,
        "background": state and state.background,
        "tagger": sensor.settings.tagger and sensor.settings.tagger.name,
        "tagger_sha256": state and state.tagger_sha256,
        "trusted_keys": state and [fingerprint(key) for key in state.trusted_keys],
        "software": state and state.software,
        "host": state and state.host,
        "messages_refused": sensor.refused,
        "last_refusal": sensor.refusal,
        "history_dropped": sensor.dropped,
        "messages_lost": sensor.lost,
        "messages_to_fetch": summary.behind,
    }


@app.command()
def show(sensor: SensorName, registry: Trainer, as_json: Json = False) -> None:
    """Show a sensor's state, its versions, and each change with the gate's findings."""
    (summary,) = sensors.summaries(registry, sensor)
    facts, states = _facts(registry, summary), heard_states(registry, summary.sensor)
    listed, made = versions.of_sensor(registry, sensor), changes.of_sensor(registry, sensor)
    offered = taggers.of_sensor(registry, sensor)
    if as_json:
        return print_json(facts | {"versions": listed, "taggers": offered, "changes": made, "heard_states": states})
    for key, value in facts.items():
        if text := _plain(msgspec.to_builtins(value)):
            print(f"{_CAPTIONS.get(key, key.replace('_', ' ')):<18} {printable(text)}")
    pending = [one for one in made if not one.reviewed and one.status not in UNDER_WAY]
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("STATE", "NAME", "IS"): [(one.id, one.name, one.standing) for one in states],
        ("VERSION", *_OFFER_HEADING): [_offer_row(one, one.note) for one in listed],
        ("TAGGER", *_OFFER_HEADING): [_offer_row(one, one.name) for one in offered],
        ("CHANGE", "KIND", "STATUS", "BEGAN", "WHAT"): [_change_row(one, one in pending) for one in made],
    }
    for heading, rows in tables.items():
        if rows:
            print()
            print_table(heading, rows)
    for change in (change for change in pending if change.findings):
        print(f"\nThe gate on change {change.id}:")
        for finding in change.findings:
            print(printable(f"  {'pass' if finding.passed else 'FAIL'}  {finding.check}: {finding.detail}"))
    return None


def _offer_row(one: Version | taggers.Tagger, note: str) -> tuple[object, ...]:
    return one.version, one.status, one.sha256[:12], moment(one.created), _joined(one.origin, note, one.reason)


def _change_row(one: Change, is_pending: bool) -> tuple[object, ...]:
    status = one.status + ", to review" * is_pending
    return one.id, one.kind, status, moment(one.created), _joined(one.summary, one.reason)


def _plain(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case list() | tuple():
            return ", ".join(map(_plain, value))
        case dict():
            parts = {key: "none" if one in ((), []) else _plain(one) for key, one in value.items() if key != "was"}
            nested = {key for key, one in value.items() if isinstance(one, dict)}
            return "; ".join(
                f"{key} ({text})" if key in nested else f"{key}: {text}" for key, text in parts.items() if text
            )
        case _:
            return str(value)


def _joined(*texts: str) -> str:
    return ": ".join(filter(None, texts))


@app.command("history")
def show_history(
    sensor: SensorName,
    registry: Trainer,
    days: Annotated[float, typer.Option(min=0, help="How far back.")] = limits.HISTORY_S / limits.DAY_S,
    limit: Limit = 200,
    as_json: Json = False,
) -> None:
    """Show a sensor's events, drifts, faults, models and operator actions, oldest first."""
    found = history.timeline(registry, sensor, since=time.time() - days * limits.DAY_S, limit=limit or -1)
    rows = ((f"{'~' * one.time_uncertain}{moment(one.time)}", one.kind, one.text) for one in found)
    print_listing(map(_entry_record, found), ("TIME", "KIND", "WHAT"), rows, as_json)
    if limit and len(found) == limit:
        say(f"These are the latest {limit}; --limit 0 gives all.")


def _entry_record(entry: HistoryEntry) -> dict[str, Any]:
    record = {
        "time": moment(entry.time),
        "time_uncertain": entry.time_uncertain,
        "kind": entry.kind,
        "text": entry.text,
    }
    return record | {f"{entry.kind}_kind" if key == "kind" else key: value for key, value in entry.details.items()}


@app.command("hours")
def show_hours(
    sensor: SensorName,
    registry: Trainer,
    by: Annotated[hours.Period, typer.Option(help="By the trainer's calendar. A week begins on Monday.")] = "day",
    limit: Annotated[int, typer.Option(min=0, help="Only the latest days, weeks or months; 0 for all.")] = 14,
    as_json: Json = False,
) -> None:
    """Show how long each machine has run and how often it has started, with the time that was not heard."""
    found = sensors.get(registry, sensor)
    rows = list(hours.table(hours.spans(registry, found, by, limit or None), machines.counted(registry, found)))
    heading, if_none = (by.upper(), "NAME", "HOURS", "STARTS", "HOURS NOT HEARD"), f"{sensor} has reported no state yet"
    print_listing(rows, heading, (list(row.values()) for row in rows), as_json, if_none)


@app.command()
def log(registry: Trainer, limit: Limit = 200, as_json: Json = False) -> None:
    """Show what operators have done, and when."""
    actions = history.actions(registry, limit=limit or -1)
    found = list(zip(actions, confirmed.of_actions(registry, actions), strict=True))
    records = (asdict(one) | {"time": moment(one.time), "on_sensor": effect and str(effect)} for one, effect in found)
    rows = ((moment(a.time), a.actor, a.sensor, a.text + f" [{effect}]" * bool(effect)) for a, effect in found)
    print_listing(records, ("TIME", "WHO", "SENSOR", "WHAT"), rows, as_json)


@app.command("site")
def set_site(
    registry: Trainer,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="'' takes the sensors out of any site.")] = None,
    patterns: Annotated[list[str] | None, typer.Argument(metavar="[SENSOR]...", help="Names or patterns.")] = None,
) -> None:
    """Put sensors at a site, by which they can then be chosen. With no arguments, list the sites."""
    if name is not None:
        if not patterns:
            raise SoundpostError("name the sensors to put there. `soundpost fleet list --site NAME` lists a site's")
        with registry.writing():
            for sensor in matching(registry, patterns):
                sensors.set_site(registry, sensor, name)
    print_table(
        ("SITE", "SENSORS"), registry.run("SELECT site, count(*) FROM sensors GROUP BY site ORDER BY site IS NULL, 1")
    )


@app.command()
def add(sensor: SensorName, registry: Trainer) -> None:
    """Make a sensor known, so that the limits on unknown ones do not apply to it."""
    with registry.writing():
        sensors.add(registry, sensor)
        registry.record_action("add", sensor, "made it a known sensor")
    print(f"{sensor} is known")


@app.command()
def forget(sensor: SensorName, registry: Trainer, yes: Yes = False) -> None:
    """Delete a sensor's history and models. It comes back as a new one if it speaks again."""
    sensors.get(registry, sensor)
    if yes or typer.confirm(f"Delete all of {sensor}'s history and models?", abort=True, err=True):
        sensors.forget(registry, sensor)
        print(f"Forgot {sensor}")


@app.command()
def retire(sensor: SensorName, registry: Trainer, yes: Yes = False) -> None:
    """Remove a sensor for good: its history, account, retained messages and device in Home Assistant."""
    from soundpost_trainer.broker import mosquitto

    data_dir = registry.data_dir
    has_account = mosquitto.is_set_up(data_dir) and mosquitto.access(data_dir, check_name(sensor))
    if not (has_account or retirement.was_known(registry, sensor)):
        sensors.get(registry, sensor)
    confirm(f"Remove {sensor} for good, with its history and models?", yes=yes)
    if has_account:
        mosquitto.remove(data_dir, sensor)
    retirement.retire(registry, sensor)
    print(f"Retired {sensor}")
    if not mosquitto.is_set_up(data_dir):
        say("If your own broker has an account for it, delete that there.")
    mention_if_idle(registry)
