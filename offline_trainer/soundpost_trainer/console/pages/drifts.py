"""Changes to a model, drifts above all, and the operator's word on them."""

import time
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, Request, Response

from soundpost.batch.wording import counted
from soundpost_trainer.console import charts, review_wording, timeline, trends
from soundpost_trainer.console.pages.review import Decision, Seen, decide
from soundpost_trainer.console.rendering import Number, PageNumber, PathSensor, Site, Trainer, back, paged, render
from soundpost_trainer.console.timeline import Period
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.changes import lessons, overdue, queue, review, verdicts
from soundpost_trainer.fleet.registry import history, machines, settings
from soundpost_trainer.fleet.registry.records import Change, Sensor

router = APIRouter(prefix="/sensors/{name}")


@router.get("/drifts")
def drifts(request: Request, registry: Trainer, summary: PathSensor, page: PageNumber = 1) -> Response:
    found = verdicts.cases(registry, summary.sensor.name)
    listed = [case for case in found if case.pending or case.change.kind not in lessons.KINDS]
    shown = paged(sorted(listed, key=lambda case: not case.pending), page, 50)
    return render(request, "drifts.html", summary=summary, page=shown)


@router.post("/accept-all")
def accept_all(request: Request, registry: Trainer, summary: PathSensor) -> Response:
    accepted = review.accept_applied(registry, summary.sensor.name)
    return back(request, Flash(f"Accepted {counted(accepted, 'change')}."))


@router.get("/changes/{number}")
def change(request: Request, registry: Trainer, summary: PathSensor, number: Number) -> Response:
    sensor, seen = summary.sensor, time.time()
    case = verdicts.case_of(registry, sensor.name, number)
    change, details = case.change, case.change.details
    period = _period_of(sensor, change)
    entries = history.entries(registry, sensor.name, since=period.since, until=period.until) if period else []
    # A fault is named with its verdict instead.
    own = change.sound if change.kind == "merge" and case.word != "fault" else None
    return render(
        request,
        "change.html",
        period=period,
        chart=period and timeline.draw(registry, sensor, period, entries),
        heard=trends.of_machines(registry, sensor) if change.kind == "enrolment" and case.pending else [],
        wider_s=change.kind == "limit" and overdue.wider_limit_s(sensor, change),
        story=list(review_wording.story(registry, sensor, case)),
        summary=summary,
        case=case,
        seen=seen,
        last=verdicts.last_action(registry, change),
        related=verdicts.cases_of(registry, sensor, [one for one in verdicts.alike(registry, change) if one != change]),
        states=list(dict.fromkeys(filter(None, (own, details.get("state"))))),
        spectra=charts.spectra(details.get("before_db", ()), details.get("after_db", ()), 220),
    )


def _period_of(sensor: Sensor, change: Change) -> Period | None:
    """The stretch of the timeline that helps to judge it."""
    match change.kind:
        case "enrolment":
            return Period.covering(change.created - (sensor.state.enrol_s if sensor.state else 0), change.created)
        case "limit":
            before_s = change.details["lasted_s"] or 0
            after_s = overdue.lasted_s(sensor, change) - before_s
            return Period.covering(change.created - 4 * before_s, change.created + after_s)
        case "merge":
            return Period.covering(change.details.get("onset", change.created) - 3_600, change.created)
    return None


@router.post("/changes/{number}")
def give_word(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    number: Number,
    decision: Annotated[Decision, Form()],
    fault_name: Annotated[str, Form()] = "",
    seen: Seen = None,
    site: Site = "",
) -> Response:
    """A decision that was due leads on to the next."""
    name = summary.sensor.name
    was_due = not verdicts.case_of(registry, name, number).change.reviewed
    flash = decide(registry, name, number, decision, seen, fault_name)
    if not (was_due and flash.ok):
        return back(request, flash)
    rest = queue.places(registry, site=site or None)
    path = f"/sensors/{rest[0].sensor}/changes/{rest[0].change}" if rest else "/review"
    return back(request, flash, to=f"{path}?{urlencode({'site': site})}" if site else path)


@router.post("/name-state")
def name_state(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    state: Annotated[str, Form()],
    state_name: Annotated[str, Form()] = "",
    same: Annotated[bool, Form()] = False,
) -> Response:
    with registry.writing():
        machines.set_name(registry, summary.sensor.name, [state], state_name, may_join=same)
        settings.log_since(registry, summary.sensor)
    return back(request, Flash("The name is saved." if state_name.strip() else "This state has no name now."))
