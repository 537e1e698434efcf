"""What the operator sets for one sensor. An empty field leaves a setting to the sensor's own config."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Final, NamedTuple, cast

from fastapi import APIRouter, Form, Request, Response
from msgspec import to_builtins

from soundpost.errors import SoundpostError
from soundpost.lists import split_list
from soundpost_trainer import times
from soundpost_trainer.console import forms, wording
from soundpost_trainer.console.rendering import PathSensor, Trainer, back, render
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.registry import confirmed, sensors, settings, snoozes
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor, SensorSummary

router = APIRouter(prefix="/sensors/{name}")


def saved(summary: SensorSummary) -> Flash:
    when = "once it is back" if "offline" in summary.attention else "once it confirms"
    return Flash(f"Saved. It is in force at {summary.sensor.name} {when}.")


class _Field(NamedTuple):
    read: Callable[[str], object]
    show: Callable[[Any], str] = str


def _listed(names: Iterable[str]) -> str:
    """As `split_list` reads it."""
    return ", ".join(f'"{name}"' if re.search(r"[,\[\]]|^['“]", name) else name for name in names) or "[]"


_SETTINGS: Final = {
    "sensitivity": _Field(lambda text: forms.number_in(text, "the sensitivity", 0, 1)),
    "notify_per_day": _Field(
        lambda text: math.ceil(forms.number_in(text, "the events that notify in a day", 0, 10_000))
    ),
    "scene": _Field(str),
}
_RULES: Final = {
    **dict.fromkeys(("always_notify", "never_notify", "no_clip"), _Field(split_list, _listed)),
    **dict.fromkeys(("quiet_s", "remind_s"), _Field(times.seconds_in, times.as_typed)),
    "notify_after_s": _Field(
        lambda text: dict(map(times.named_time, split_list(text))),
        lambda given: _listed(f"{name}={times.as_typed(length)}" for name, length in given.items()),
    ),
    "drifts": _Field(str),
}


def _stored(sensor: Sensor) -> dict[str, str]:
    given = to_builtins(sensor.settings)
    given |= given.get("rules") or {}
    shown = {key: "" if given.get(key) is None else one.show(given[key]) for key, one in (_SETTINGS | _RULES).items()}
    return shown | {"manual_review": "true" * sensor.settings.manual_review, "site": sensor.site or ""}


@router.get("/settings")
def form(request: Request, registry: Trainer, summary: PathSensor) -> Response:
    return _page(request, registry, summary, None)


def _page(request: Request, registry: Registry, summary: SensorSummary, refused: forms.Refused | None) -> Response:
    return render(
        request,
        "settings.html",
        summary=summary,
        sites=sensors.sites(registry),
        bad_rule=confirmed.of_rules(summary.sensor),
        pending=confirmed.pending_settings(registry, summary.sensor),
        **forms.context(_stored(summary.sensor), refused),
    )


@router.post("/settings")
def save(request: Request, registry: Trainer, summary: PathSensor, posted: forms.Posted) -> Response:
    try:
        with registry.writing():
            before = sensors.get(registry, summary.sensor.name)
            after = _change(registry, before.name, forms.edits(posted, _stored(before)))
    except SoundpostError as error:
        return _page(request, registry, summary, forms.Refused(posted, error))
    if settings.remote(registry, after) != settings.remote(registry, before):
        return back(request, saved(summary))
    return back(request, Flash("Nothing was changed." if _stored(after) == _stored(before) else "Saved."))


def _change(registry: Registry, name: str, edited: dict[str, str]) -> Sensor:
    choices, rules = (
        {key: one.read(edited[key]) if edited[key] else None for key, one in fields.items() if key in edited}
        for fields in (_SETTINGS, _RULES)
    )
    choices |= {"rules": rules} if rules else {}
    choices |= {"manual_review": bool(edited["manual_review"])} if "manual_review" in edited else {}
    if "site" in edited:
        sensors.set_site(registry, name, edited["site"])
    return settings.change(registry, name, **cast(settings.Choices, choices))


@router.post("/snooze")
def snooze(
    request: Request, registry: Trainer, summary: PathSensor, hours: Annotated[int, Form(ge=0, le=168)]
) -> Response:
    """With 0 hours, it ends every snooze."""
    name = summary.sensor.name
    if not hours:
        snoozes.wake(registry, name)
        return back(request, Flash(f"{name} is told to notify again."))
    until = wording.clock(snoozes.snooze(registry, name, 3_600 * hours).timestamp())
    return back(request, Flash(f"{name} is told to hold its notifications back until {until}."))
