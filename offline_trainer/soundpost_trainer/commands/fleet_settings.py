"""`soundpost fleet set`"""

from typing import Annotated, Any, Literal

import typer

from soundpost.batch.wording import printable
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.protocol.settings import RemoteRules
from soundpost.results import Standing
from soundpost_trainer import times
from soundpost_trainer.commands.fleet_options import (
    PatternsOrSite,
    Site,
    Trainer,
    heard_states,
    listed_in,
    matching,
    mention_if_idle,
    mention_if_waiting,
    say,
    state_id,
)
from soundpost_trainer.fleet.registry import confirmed, machines, sensors, settings, taggers
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor

app = new_app()

_FROM_CONFIG: dict[str, Any] = dict.fromkeys(("sensitivity", "notify_per_day", "rules", "states", "scene"))


def _labels(text: str) -> Any:
    return typer.Option(metavar="LABELS", help=f"{text} It takes a list, and can repeat.")


def _time(text: str) -> Any:
    return typer.Option(metavar="TIME", help=text)


@app.command("set")
def set_settings(
    registry: Trainer,
    patterns: PatternsOrSite = None,
    site: Site = None,
    sensitivity: Annotated[float | None, typer.Option(help="From 0 to 1: higher finds more.")] = None,
    notify_per_day: Annotated[int | None, typer.Option(min=0, max=10_000, help="The budget for `notify`.")] = None,
    always_notify: Annotated[list[str] | None, _labels("These notify, whatever the budget.")] = None,
    never_notify: Annotated[list[str] | None, _labels("These do not notify.")] = None,
    no_clip: Annotated[list[str] | None, _labels("No clip of these, nor of those in its config.")] = None,
    notify_after: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=TIME", help="It notifies once it has lasted, as in water=10m.")
    ] = None,
    quiet: Annotated[str | None, _time("A sound notifies again after this long away.")] = None,
    remind: Annotated[str | None, _time("A sound that goes on notifies again after this long.")] = None,
    drifts: Annotated[Literal["all", "unusual"] | None, typer.Option(help="Which drifts notify.")] = None,
    state: Annotated[
        str | None, typer.Option(metavar="ID|NAME", help="The state or machine that the next four are for.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Your word for it. States with one name are one machine.")] = None,
    longest: Annotated[str | None, _time("Alert if it stays for longer than this; `none` lifts the limit.")] = None,
    away: Annotated[str | None, _time("Alert if it stays away for longer than this; `none` lifts the limit.")] = None,
    standing: Annotated[Literal["normal", "fault", "unknown"] | None, typer.Option(help="Your verdict on it.")] = None,
    scene: Annotated[str | None, typer.Option(help="The site's scene, which merges then adapt.")] = None,
    policy: Annotated[
        Literal["manual", "automatic"] | None, typer.Option("--review", help="With manual, every merge waits for you.")
    ] = None,
    own_tagger: Annotated[bool, typer.Option("--own-tagger", help="Take back the tagger that was published.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Hand the rest back to the sensor's own config.")] = False,
) -> None:
    """Send signed settings. Each one that you give replaces its earlier value, and leaves the others.

    A TIME is in seconds, or is such as 90s, 10m, 2h or 1d.
    """
    lists = {"always_notify": always_notify, "never_notify": never_notify, "no_clip": no_clip}
    rules: dict[str, Any] = {key: listed_in(texts) for key, texts in lists.items() if texts}
    rules |= {
        key: times.seconds_in(text) for key, text in {"quiet_s": quiet, "remind_s": remind}.items() if text is not None
    }
    if notify_after:
        rules["notify_after_s"] = dict(map(times.named_time, listed_in(notify_after)))
    if drifts:
        rules["drifts"] = drifts
    limits_s: dict[str, int | None] = {}
    for key, text in {"longest_s": longest, "away_s": away}.items():
        if text is not None:
            limits_s[key] = None if text.strip().lower() == "none" else times.seconds_in(text)
    if bool(state) != bool(limits_s or standing or name is not None):
        raise SoundpostError("--state goes with one or more of --name, --longest, --away and --standing")
    given = {
        "sensitivity": sensitivity,
        "notify_per_day": notify_per_day,
        "rules": RemoteRules(**rules) if rules else None,
        "scene": scene,
        "manual_review": policy and policy == "manual",
    }
    choices: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if not (choices or state or reset or own_tagger):
        raise SoundpostError("give a setting to change; see --help")

    with registry.writing():  # All of the sensors, or none.
        names = matching(registry, patterns, site)
        for sensor in names:
            if reset:
                settings.change(registry, sensor, **_FROM_CONFIG)
            if own_tagger:
                taggers.take_back(registry, sensor)
            if choices:
                settings.change(registry, sensor, **choices)
            if state:
                _set_state(registry, sensors.add(registry, sensor), state.strip(), name, limits_s, standing)
    for sensor in names:
        after = sensors.get(registry, sensor)
        if settings.is_held(registry, after):
            print(f"{sensor}: kept until it is heard, since it may have newer settings than the backup")
        else:
            print(f"{sensor}: settings version {after.settings_version} ({confirmed.of_settings(registry, after)})")
        if policy == "automatic" and after.manual_review:
            say(f"{sensor}'s own config asks for manual review, so merges still wait for you.")
        if standing or drifts:
            mention_if_waiting(registry, sensor)
    mention_if_idle(registry)


def _set_state(
    registry: Registry,
    sensor: Sensor,
    typed: str,
    name: str | None,
    limits_s: dict[str, int | None],
    standing: Standing | None,
) -> None:
    """`typed` is a state's id, the start of one, or a name, which stands for every state that has it."""
    heard = heard_states(registry, sensor)
    states = machines.called(sensor, typed) or [state_id(heard, typed)]
    if not any({one.id, one.name} & set(states) for one in heard):  # A slip, or a state that is still to come.
        known = printable(", ".join(f"{one.id} ({one.name})" if one.name else one.id for one in heard)) or "none"
        say(f"{sensor.name} has reported no state {typed!r}, so this has no effect yet. It has reported: {known}.")
    if name is not None and (others := machines.set_name(registry, sensor.name, states, name)):
        say(
            printable(f"{sensor.name}: “{name}” also names {', '.join(others)}, so they share limits, hours and trend.")
        )
    machines.set_limits(registry, sensor.name, states[0], **limits_s)
    settings.log_since(registry, sensor)
    if standing:
        from soundpost_trainer.fleet.changes import review  # Slow to import.

        # A name from the sensor's own config stands for the states that it has reported under that name.
        for state in [one.id for one in heard if one.name in states] or states:
            review.judge_state(registry, sensor.name, state, standing)
