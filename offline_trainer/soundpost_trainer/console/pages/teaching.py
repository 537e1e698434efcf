"""Naming a group of similar events, or having it ignored."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from soundpost_trainer.console import charts
from soundpost_trainer.console.pages.drifts import carry_out, cases, outcome
from soundpost_trainer.console.rendering import Fleet, Named, Number, PageNumber, act, paged, render
from soundpost_trainer.fleet.changes import teaching

router = APIRouter(prefix="/sensors/{name}/teach")


@router.get("")
def groups(request: Request, registry: Fleet, standing: Named, page: PageNumber = 1) -> Response:
    name = standing.sensor.name
    shown = paged(teaching.groups(registry, name), page, 12)
    return render(
        request,
        "teach.html",
        standing=standing,
        page=shown,
        groups=[(group, charts.spectra(group.background_db, group.sound_db, 90)) for group in shown.rows],
        lessons=[case for case in cases(registry, name) if case.change.kind == "teach"],
        known=teaching.known(registry, name),
    )


@router.post("")
def teach(
    request: Request,
    registry: Fleet,
    standing: Named,
    decision: Annotated[Literal["name", "ignore"], Form()],
    events: Annotated[list[int], Form(default_factory=list)],
    label: Annotated[str, Form()] = "",
) -> Response:
    name = standing.sensor.name
    return act(
        request,
        f"/sensors/{name}/teach",
        lambda: outcome(teaching.teach(registry, name, events, name=label, ignore=decision == "ignore")),
    )


@router.post("/{number}/undo")
def undo(request: Request, registry: Fleet, standing: Named, number: Number) -> Response:
    name = standing.sensor.name
    return act(request, f"/sensors/{name}/teach", lambda: carry_out(registry, name, number, "refuse"))
