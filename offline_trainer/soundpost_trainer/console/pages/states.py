"""The machines and other states of one sensor's place: their hours, trends, names and limits."""

from typing import Annotated, Final, Literal

from fastapi import APIRouter, Form, Request, Response

from soundpost.errors import SoundpostError
from soundpost_trainer import times
from soundpost_trainer.console import export, forms, trends
from soundpost_trainer.console.pages.settings import saved
from soundpost_trainer.console.rendering import PathSensor, Trainer, back, render
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import bands, hours, machines, sensors, settings
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor, SensorSummary

router = APIRouter(prefix="/sensors/{name}")

_SPANS_SHOWN: Final = 14
_LIMITS: Final = {"longest": "longest_s", "away": "away_s"}


@router.get("/states")
def states(request: Request, registry: Trainer, summary: PathSensor) -> Response:
    found, present = trends.of_machines(registry, summary.sensor), hours.present(registry, summary.sensor)
    return render(request, "states.html", summary=summary, machines=found, present=present)


@router.get("/hours.csv")
def download(registry: Trainer, summary: PathSensor, by: hours.Period = "day") -> Response:
    return export.hours_csv(registry, summary.sensor, by)


def _stored(sensor: Sensor, state: bands.HeardState) -> dict[str, str]:
    """`fleet set` may have given the state's settings under the name that the sensor's config has for it."""
    given = sensor.settings.of_state(state.id if state.id in (sensor.settings.states or {}) else state.name)
    limits = {field: times.as_typed(value) if (value := getattr(given, key)) else "" for field, key in _LIMITS.items()}
    return {"title": given.name or ""} | limits


@router.get("/states/{state_id}")
def state(
    request: Request, registry: Trainer, summary: PathSensor, state_id: str, by: hours.Period = "day"
) -> Response:
    return _page(request, registry, summary, bands.state(registry, summary.sensor.name, state_id), by)


def _page(
    request: Request,
    registry: Registry,
    summary: SensorSummary,
    found: bands.HeardState,
    by: hours.Period,
    refused: forms.Refused | None = None,
) -> Response:
    sensor = summary.sensor
    ((machine, trend),) = trends.of_machines(registry, sensor, only=found.id)
    return render(
        request,
        "state.html",
        summary=summary,
        state=found,
        machine=machine,
        trend=trend,
        by=by,
        spans=hours.spans(registry, sensor, by, _SPANS_SHOWN),
        **forms.context(_stored(sensor, found), refused),
    )


@router.post("/states/{state_id}")
def set_machine(
    request: Request, registry: Trainer, summary: PathSensor, state_id: str, posted: forms.Posted
) -> Response:
    """The name and limits of every state that has this one's name."""
    found = _single(registry, summary.sensor.name, state_id)
    try:
        with registry.writing():
            sensor = sensors.get(registry, summary.sensor.name)
            if edited := forms.edits(posted, _stored(sensor, found)):
                _change(registry, sensor, found, edited, may_join="same" in posted)
    except SoundpostError as error:
        return _page(request, registry, summary, found, "day", forms.Refused(posted, error))
    return back(request, saved(summary) if edited else Flash("Nothing was changed."))


def _change(
    registry: Registry, sensor: Sensor, state: bands.HeardState, edited: dict[str, str], *, may_join: bool
) -> None:
    if state.name and state.id not in (sensor.settings.states or {}):
        settings.move_state(registry, sensor.name, state.name, state.id)
    if "title" in edited:
        fellows = machines.fellows(sensors.get(registry, sensor.name), state.id)
        machines.set_name(registry, sensor.name, fellows, edited["title"], may_join=may_join)
    limits_s = {
        key: times.seconds_in(edited[field]) if edited[field] else None
        for field, key in _LIMITS.items()
        if field in edited
    }
    machines.set_limits(registry, sensor.name, state.id, **limits_s)
    settings.log_since(registry, sensor)


@router.post("/states/{state_id}/word")
def set_state(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    state_id: str,
    word: Annotated[Literal["normal", "fault", "unknown", "apart"], Form()],
) -> Response:
    """A verdict on one state, or `apart` to take it out of its machine."""
    sensor = summary.sensor
    found = _single(registry, sensor.name, state_id)
    with registry.writing():
        if word == "apart":
            settings.edit_states(registry, sensor.name, [found.id], name=None, longest_s=None, away_s=None)
            settings.log_since(registry, sensor)
        else:
            review.judge_state(registry, sensor.name, found.id, word)
    return back(request, saved(summary))


def _single(registry: Registry, sensor: str, state_id: str) -> bands.HeardState:
    if state_id == bands.WHOLE:
        raise SoundpostError("only a single state has a name, limits and a standing")
    return bands.state(registry, sensor, state_id)


@router.post("/states/{state_id}/healthy")
def renew(request: Request, registry: Trainer, summary: PathSensor, state_id: str) -> Response:
    sensor = summary.sensor
    found = bands.state(registry, sensor.name, state_id)
    bands.renew_healthy(registry, sensor.name, found.id, machines.fellows(sensor, found.id))
    return back(request, Flash("The next day in which it is heard becomes its healthy level."))
