"""Changes to a model, drifts above all, and the operator's word on them."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost_trainer.console import charts, review_wording, timeline, trends
from soundpost_trainer.console.rendering import Flash, Fleet, Named, Number, PageNumber, act, paged, render
from soundpost_trainer.console.timeline import Period
from soundpost_trainer.fleet.changes import lessons, review, states, verdicts
from soundpost_trainer.fleet.registry import changes, history
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Sensor

router = APIRouter()

Seen = Annotated[float | None, Form()]
"""The time of the last action on its sound that the page knew of."""


@router.get("/review")
def queue(request: Request, registry: Fleet, page: PageNumber = 1) -> Response:
    shown = paged(review.sensors_to_review(registry), page, 30)
    return render(
        request,
        "review.html",
        words=review_wording,
        page=shown,
        lists=review.to_review(registry, shown.rows),
    )


@router.get("/sensors/{name}/drifts")
def drifts(request: Request, registry: Fleet, summary: Named, page: PageNumber = 1) -> Response:
    found = verdicts.cases(registry, summary.sensor.name)
    listed = [case for case in found if case.pending or case.change.kind not in lessons.KINDS]
    return render(
        request,
        "drifts.html",
        words=review_wording,
        summary=summary,
        page=paged(sorted(listed, key=lambda case: not case.pending), page, 50),
        inherited=review.ToReview(summary, found).inherited,
    )


@router.post("/sensors/{name}/accept-all")
def accept_all(request: Request, registry: Fleet, summary: Named) -> Response:
    name = summary.sensor.name
    return act(
        request,
        f"/sensors/{name}/drifts",
        lambda: Flash(f"Accepted {counted(review.accept_applied(registry, name), 'change')}."),
    )


@router.get("/sensors/{name}/changes/{number}")
def change(request: Request, registry: Fleet, summary: Named, number: Number) -> Response:
    name = summary.sensor.name
    found = verdicts.cases(registry, name)
    case = verdicts.case_of(registry, name, number)
    if case.change.id != number:
        return RedirectResponse(f"/sensors/{name}/changes/{case.change.id}", 303)
    details, action = case.change.details, verdicts.last_action(registry, case.change)
    period = _period_of(registry, summary.sensor, case.change)
    entries = history.entries(registry, name, since=period.since, until=period.until) if period else []
    is_limit = case.change.kind == "limit"
    return render(
        request,
        "change.html",
        period=period,
        chart=period and timeline.draw(registry, summary.sensor, period, entries),
        heard=trends.of_states(registry, summary.sensor) if case.change.kind == "enrolment" and case.pending else [],
        lasted_s=is_limit and states.lasted_s(registry, case.change),
        wider_s=is_limit and states.wider_limit_s(registry, case.change),
        words=review_wording,
        summary=summary,
        case=case,
        seen=action.time if action else 0,
        related=verdicts.related(case, found),
        states=states.of_drift(registry, summary.sensor, case),
        spectra=charts.spectra(details.get("before_db", ()), details.get("after_db", ()), 220),
    )


def _period_of(registry: Registry, sensor: Sensor, change: Change) -> Period | None:
    """The stretch of the timeline that helps to judge it."""
    match change.kind:
        case "enrolment":
            return Period.covering(change.created - (sensor.state.enrol_s if sensor.state else 0), change.created)
        case "limit":
            before_s = change.details["lasted_s"] or 0
            after_s = states.lasted_s(registry, change) - before_s
            return Period.covering(change.created - 4 * before_s, change.created + after_s)
        case "merge":
            return Period.covering(change.details.get("onset", change.created) - 3_600, change.created)
    return None


@router.post("/sensors/{name}/changes/{number}")
def decide(
    request: Request,
    registry: Fleet,
    summary: Named,
    number: Number,
    decision: Annotated[Literal["accept", "overrule", "fault", "refuse"], Form()],
    fault_name: Annotated[str, Form()] = "",
    seen: Seen = None,
) -> Response:
    name = summary.sensor.name
    case = verdicts.case_of(registry, name, number)

    def word() -> Change:
        if decision == "fault":
            return review.call_fault(registry, name, case.change.id, name=fault_name, seen=seen)
        if decision == "refuse":
            # Taking a verdict back means taking out the change that it made, which may be another episode's.
            subject = case.verdict if case.verdict and not case.pending else case.change
            return review.refuse(registry, name, subject.id, seen=seen)
        if case.objected and decision == "accept":
            raise SoundpostError("the gate has objected since you opened this page. Read its findings, then decide")
        return review.accept(registry, name, case.change.id, seen=seen)

    return act(request, f"/sensors/{name}/changes/{case.change.id}", lambda: carry_out(registry, name, word))


@router.post("/sensors/{name}/changes/{number}/state")
def name_state(
    request: Request,
    registry: Fleet,
    summary: Named,
    number: Number,
    state: Annotated[str, Form()],
    state_name: Annotated[str, Form()] = "",
) -> Response:
    name = summary.sensor.name

    def rename() -> Flash:
        given = states.name(registry, name, state, state_name)
        return Flash(f"{name} will call this state “{given}”." if given else "This state has no name now.")

    return act(request, f"/sensors/{name}/changes/{number}", rename)


def carry_out(registry: Registry, sensor: str, word: Callable[[], Change]) -> Flash:
    """Taking one change out can unseat later ones, and the operator must hear of that."""
    before = {one.id for one in changes.of_sensor(registry, sensor) if one.status == "applied"}
    notice = review_wording.outcome(word())
    if unseated := [one for one in changes.of_sensor(registry, sensor) if one.id in before and one.status == "held"]:
        return Flash(f"{notice.text} The gate now holds {counted(len(unseated), 'later change')}.", ok=False)
    return notice
