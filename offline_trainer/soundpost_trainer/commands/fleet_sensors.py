"""The `soundpost fleet` commands that show and set up sensors."""

import time
from typing import Annotated, Any, Literal

import msgspec
import typer

from soundpost.batch.wording import printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.protocol.settings import RemoteRules
from soundpost.protocol.signing import fingerprint
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Json,
    SensorName,
    mention_if_idle,
    moment,
    print_json,
    print_table,
    say,
)
from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import changes, history, limits, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Standing

app = new_app()

Limit = Annotated[int, typer.Option(min=0, help="Only the latest; 0 for all.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="LABEL", help="A rule. It can repeat.")]


@app.command("list")
def list_sensors(data_dir: DataDir, as_json: Json = False) -> None:
    """List the sensors with their health and versions, those that need attention first."""
    registry = Registry(data_dir)
    lines = [_summary(standing) for standing in sensors.standings(registry)]
    if as_json:
        for line in lines:
            print_json(line)
    else:
        shown = ("sensor", "attention", "microphone", "running", "head", "to_review", "last_seen")
        rows = ([(", ".join(line[key]) if key == "attention" else line[key]) for key in shown] for line in lines)
        print_table([key.replace("_", " ").upper() for key in shown], rows)
    if refused := sensors.refused_without_sensor(registry):
        say(f"{refused} messages under other names were refused.")
    mention_if_idle(registry)


def _summary(standing: Standing) -> dict[str, Any]:
    sensor, state = standing.sensor, standing.sensor.state
    return {
        "sensor": sensor.name,
        "attention": standing.attention,
        "online": sensor.online,
        "last_seen": moment(sensor.last_seen),
        "microphone": state and state.microphone,
        "faults": sensor.faults,
        "running": state and state.model_version,
        "head": sensor.head,
        "failure": sensor.failure,
        "drift_active": state and state.drift_active,
        "needs_review": state and state.needs_review,
        "to_review": standing.to_review,
        "waiting": standing.waiting,
        "review": "manual" if sensor.manual_review else "automatic",
        "settings_sent": sensor.settings_version,
        "settings_in_force": state and state.settings_version,
        "sensitivity": state and state.sensitivity,
        "scene": sensor.settings.scene,
        "rules": sensor.settings.rules,
        "trusted_keys": state and [fingerprint(key) for key in state.trusted_keys],
        "software": state and state.software,
        "messages_refused": sensor.refused,
        "last_refusal": sensor.refusal,
        "history_dropped": sensor.dropped,
    }


@app.command()
def show(sensor: SensorName, data_dir: DataDir, as_json: Json = False) -> None:
    """Show a sensor's state, its versions, and each change with the gate's findings."""
    registry = Registry(data_dir)
    summary = _summary(sensors.standings(registry, sensor)[0])
    listed, made = versions.of_sensor(registry, sensor), changes.of_sensor(registry, sensor)
    if as_json:
        return print_json(summary | {"versions": listed, "changes": made})
    for key, value in summary.items():
        if value not in (None, "", (), [], {}):
            items = value if isinstance(value, list | tuple) else [value]
            text = ", ".join(item if isinstance(item, str) else msgspec.json.encode(item).decode() for item in items)
            print(f"{key.replace('_', ' '):<18} {printable(text)}")
    if listed:
        print()
        print_table(
            ("VERSION", "STATUS", "SHA-256", "MADE", "FROM"),
            (
                (
                    one.version,
                    one.status,
                    one.sha256[:12],
                    moment(one.created),
                    _joined(one.origin, one.note, one.reason),
                )
                for one in listed
            ),
        )
    pending = review.pending(registry, sensor)
    if made:
        print()
        print_table(
            ("CHANGE", "KIND", "STATUS", "BEGAN", "WHAT"),
            (
                (
                    one.id,
                    one.kind,
                    one.status + ", to review" * (one in pending),
                    moment(one.created),
                    _joined(one.summary, one.reason),
                )
                for one in made
            ),
        )
    for change in (change for change in pending if change.findings):
        print(f"\nThe gate on change {change.id}:")
        for finding in change.findings:
            print(printable(f"  {'pass' if finding.passed else 'FAIL'}  {finding.check}: {finding.detail}"))
    return None


def _joined(*texts: str) -> str:
    return ": ".join(filter(None, texts))


@app.command("history")
def show_history(
    sensor: SensorName,
    data_dir: DataDir,
    days: Annotated[float, typer.Option(min=0, help="How far back.")] = limits.HISTORY_S / limits.DAY_S,
    limit: Limit = 200,
    as_json: Json = False,
) -> None:
    """Show a sensor's events, drifts, faults, models and operator actions, oldest first."""
    found = history.timeline(Registry(data_dir), sensor, since=time.time() - days * limits.DAY_S, limit=limit or -1)
    if as_json:
        for entry in found:
            print_json({"time": moment(entry.time), "kind": entry.kind, "text": entry.text, **entry.details})
    else:
        print_table(("TIME", "KIND", "WHAT"), ((moment(entry.time), entry.kind, entry.text) for entry in found))
    if limit and len(found) == limit:
        say(f"These are the latest {limit}; --limit 0 gives all.")


@app.command()
def log(data_dir: DataDir, limit: Limit = 200, as_json: Json = False) -> None:
    """Show what operators have done, and when."""
    found = history.actions(Registry(data_dir), limit=limit or -1)
    if as_json:
        for action in found:
            print_json(msgspec.structs.asdict(action) | {"time": moment(action.time)})
    else:
        print_table(("TIME", "FROM", "SENSOR", "WHAT"), ((moment(a.time), a.actor, a.sensor, a.text) for a in found))


@app.command("set")
def set_settings(
    sensor: SensorName,
    data_dir: DataDir,
    sensitivity: Annotated[float | None, typer.Option(help="From 0 to 1: higher finds more.")] = None,
    notify_per_day: Annotated[int | None, typer.Option(min=0, max=10_000, help="The budget for `notify`.")] = None,
    always_notify: Labels = None,
    never_notify: Labels = None,
    no_clip: Labels = None,
    scene: Annotated[str | None, typer.Option(help="The site's scene, which merges then adapt.")] = None,
    policy: Annotated[
        Literal["manual", "automatic"] | None, typer.Option("--review", help="With manual, every merge waits for you.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Hand the rest back to the sensor's own config.")] = False,
) -> None:
    """Send signed settings. A kind of rule that you give replaces the earlier ones of that kind."""
    registry = Registry(data_dir)
    choices: dict[str, Any] = dict.fromkeys(("sensitivity", "notify_per_day", "rules", "scene")) if reset else {}
    given = {"sensitivity": sensitivity, "notify_per_day": notify_per_day, "scene": scene}
    choices |= {key: value for key, value in given.items() if value is not None}
    lists = {"always_notify": always_notify, "never_notify": never_notify, "no_clip": no_clip}
    if rules := {key: tuple(filter(None, labels)) for key, labels in lists.items() if labels}:
        choices["rules"] = RemoteRules(**rules)
    if policy:
        choices["manual_review"] = policy == "manual"
    if not choices:
        raise SoundpostError("give a setting to change; see --help")
    after = settings.change(registry, sensor, **choices)
    print(f"{sensor}: settings version {after.settings_version}")
    if policy == "automatic" and after.manual_review:
        say("Its own config asks for manual review, so merges still wait for you.")
    mention_if_idle(registry)


@app.command()
def add(sensor: SensorName, data_dir: DataDir) -> None:
    """Make a sensor known, so that the limits on unknown ones do not apply to it."""
    registry = Registry(data_dir)
    with registry.writing():
        sensors.add(registry, sensor)
        registry.record_action("add", sensor, "made it a known sensor")
    print(f"{sensor} is known")


@app.command()
def forget(
    sensor: SensorName, data_dir: DataDir, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Delete a sensor's history and models."""
    registry = Registry(data_dir)
    sensors.get(registry, sensor)
    if yes or typer.confirm(f"Delete all of {sensor}'s history and models?", abort=True, err=True):
        sensors.forget(registry, sensor)
        print(f"Forgot {sensor}")
