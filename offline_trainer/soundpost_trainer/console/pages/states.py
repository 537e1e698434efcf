"""The states of one sensor's place: their trends, names and limits."""

from typing import Annotated, Final

from fastapi import APIRouter, Form, Request, Response

from soundpost.errors import SoundpostError
from soundpost.protocol.settings import StateSettings
from soundpost.sounds.examples import checked_name
from soundpost_trainer.console import trends
from soundpost_trainer.console.pages.settings import number_in, saved
from soundpost_trainer.console.rendering import Flash, Fleet, Named, act, render
from soundpost_trainer.fleet.registry import bands, settings
from soundpost_trainer.fleet.registry.records import Sensor

router = APIRouter(prefix="/sensors/{name}/states")

_YEAR_MIN: Final = 366 * 1_440


def _key(sensor: Sensor, state: bands.HeardState) -> str:
    """`fleet set` may have given the state's settings under its name."""
    given = sensor.settings.states or {}
    return state.name if state.id not in given and state.name and state.name in given else state.id


@router.get("")
def states(request: Request, registry: Fleet, summary: Named) -> Response:
    return render(request, "states.html", summary=summary, states=trends.of_states(registry, summary.sensor))


@router.get("/{state_id}")
def state(request: Request, registry: Fleet, summary: Named, state_id: str) -> Response:
    sensor = summary.sensor
    found = bands.state(registry, sensor.name, state_id)
    return render(
        request,
        "state.html",
        summary=summary,
        state=found,
        whole=found.id == bands.WHOLE,
        trend=trends.draw(registry, sensor, found),
        given=(sensor.settings.states or {}).get(_key(sensor, found), StateSettings()),
    )


@router.post("/{state_id}")
def set_state(
    request: Request,
    registry: Fleet,
    summary: Named,
    state_id: str,
    title: Annotated[str, Form()] = "",
    longest_min: Annotated[str, Form()] = "",
    away_min: Annotated[str, Form()] = "",
) -> Response:
    sensor = summary.sensor
    found = bands.state(registry, sensor.name, state_id)

    def change() -> Flash:
        if found.id == bands.WHOLE:
            raise SoundpostError("only a single state has a name and limits")
        longest_s, away_s = (
            round(60 * number_in(text, "a limit", 1, _YEAR_MIN)) if text.strip() else None
            for text in (longest_min, away_min)
        )
        new = StateSettings(name=checked_name(title) if title.strip() else None, longest_s=longest_s, away_s=away_s)
        given = {_key(sensor, found): None, found.id: new if new != StateSettings() else None}
        settings.change(registry, sensor.name, states=given)
        return saved(summary)

    return act(request, f"/sensors/{sensor.name}/states/{found.id}", change)


@router.post("/{state_id}/healthy")
def renew(request: Request, registry: Fleet, summary: Named, state_id: str) -> Response:
    name = summary.sensor.name
    found = bands.state(registry, name, state_id)

    def change() -> Flash:
        bands.renew_healthy(registry, name, found.id)
        return Flash("The next day in which it is heard becomes its healthy level.")

    return act(request, f"/sensors/{name}/states/{found.id}", change)
