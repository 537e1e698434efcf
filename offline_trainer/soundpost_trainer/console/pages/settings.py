"""What the operator sets for one sensor. An empty field leaves a setting to the sensor's own config."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Final, NamedTuple, cast

from fastapi import APIRouter, Depends, Request, Response
from msgspec import to_builtins
from starlette.datastructures import FormData

from soundpost.errors import SoundpostError
from soundpost.lists import split_list
from soundpost_trainer.console.rendering import Flash, Fleet, Named, act, render
from soundpost_trainer.fleet.registry import settings
from soundpost_trainer.fleet.registry.records import Sensor, SensorSummary

router = APIRouter(prefix="/sensors/{name}/settings")


def number_in(text: str, what: str, low: float, high: float) -> float:
    """Browsers send a number with a point, however their user writes it."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise SoundpostError(f"{what} must be a number from {low:,} to {high:,}, not “{text.strip()[:40]}”")
    return number


def saved(summary: SensorSummary) -> Flash:
    when = "once it is back" if "offline" in summary.attention else "in a moment"
    return Flash(f"Saved. {summary.sensor.name} takes it {when}.")


class _Field(NamedTuple):
    read: Callable[[str], object]
    show: Callable[[Any], str] = str


def _whole(what: str, low: int, high: int) -> _Field:
    return _Field(lambda text: math.ceil(number_in(text, what, low, high)))


def _listed(names: Iterable[str]) -> str:
    """As `split_list` reads it."""
    return ", ".join(f'"{name}"' if re.search(r"[,\[\]]|^['“]", name) else name for name in names) or "[]"


def _durations(text: str) -> dict[str, int]:
    pairs = [item.rpartition("=") for item in split_list(text)]
    if not all(name.strip() for name, _, _ in pairs):
        raise SoundpostError("give each sound with its seconds, as in dog=60")
    return {name.strip(): math.ceil(number_in(length, "a sound's seconds", 1, 604_800)) for name, _, length in pairs}


_SETTINGS: Final = {
    "sensitivity": _Field(lambda text: number_in(text, "the sensitivity", 0, 1)),
    "notify_per_day": _whole("the events that notify in a day", 0, 10_000),
    "scene": _Field(str),
}
_RULES: Final = {
    **dict.fromkeys(("always_notify", "never_notify", "no_clip"), _Field(split_list, _listed)),
    "notify_after_s": _Field(_durations, lambda given: _listed(f"{name}={length}" for name, length in given.items())),
    "quiet_s": _whole("the seconds away", 0, 86_400),
    "remind_s": _whole("the seconds until a reminder", 60, 604_800),
}


def _shown(sensor: Sensor) -> dict[str, str]:
    given = to_builtins(sensor.settings)
    given |= given.get("rules") or {}
    shown = {key: "" if given.get(key) is None else one.show(given[key]) for key, one in (_SETTINGS | _RULES).items()}
    return shown | {"manual_review": "true" * sensor.settings.manual_review}


@router.get("")
def form(request: Request, summary: Named) -> Response:
    return render(request, "settings.html", summary=summary, shown=_shown(summary.sensor))


async def _form(request: Request) -> FormData:
    return await request.form()


@router.post("")
def save(request: Request, registry: Fleet, summary: Named, form: Annotated[FormData, Depends(_form)]) -> Response:
    sensor, shown = summary.sensor, _shown(summary.sensor)
    typed = {key: str(form.get(key, "")).strip() for key in shown}

    def edits(fields: dict[str, _Field]) -> dict[str, object]:
        return {
            key: one.read(typed[key]) if typed[key] else None for key, one in fields.items() if typed[key] != shown[key]
        }

    def change() -> Flash:
        changed = edits(_SETTINGS) | ({"rules": rules} if (rules := edits(_RULES)) else {})
        if ("manual_review" in form) != sensor.settings.manual_review:
            changed["manual_review"] = "manual_review" in form
        if not changed:
            return Flash("Nothing was changed.")
        settings.change(registry, sensor.name, **cast(settings.Choices, changed))
        return saved(summary)

    def again() -> Response:
        return render(request, "settings.html", summary=summary, shown=typed, live=False)

    return act(request, f"/sensors/{sensor.name}/settings", change, again=again)
