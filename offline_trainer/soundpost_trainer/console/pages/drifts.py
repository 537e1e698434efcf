"""Changes to a model, drifts above all, and the operator's word on them."""

from typing import Annotated, Literal, NamedTuple, TypeAlias

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost_trainer.console import charts, wording
from soundpost_trainer.console.rendering import Fleet, Named, Notice, Number, PageNumber, act, paged, render
from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import changes, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change

router = APIRouter()

Decision: TypeAlias = Literal["accept", "overrule", "fault", "refuse"]
_DECISIONS = {"accept": review.accept, "overrule": review.accept, "fault": review.call_fault, "refuse": review.refuse}


class Case(NamedTuple):
    change: Change
    pending: bool
    fault: Change | None
    """The change that calls this drift a fault, if anyone ever did."""

    @property
    def badge(self) -> wording.Badge:
        return wording.verdict(self.change, pending=self.pending, fault=self.fault)

    @property
    def is_fault(self) -> bool:
        return self.fault is not None and self.fault.status in wording.STANDING

    @property
    def is_accepted(self) -> bool:
        return self.change.status in wording.STANDING and self.change.consent

    @property
    def objected(self) -> bool:
        """Accepting it would overrule the gate."""
        return self.change.status == "held" and not all(finding.passed for finding in self.change.findings)


def cases(registry: Registry, sensor: str) -> list[Case]:
    """Newest first. A drift and the fault that it was called are one case."""
    made, pending = changes.of_sensor(registry, sensor), {one.id for one in review.pending(registry, sensor)}
    faults = {one.episode: one for one in made if one.kind == "fault"}
    return [Case(one, one.id in pending, faults.get(one.episode)) for one in reversed(made) if one.kind != "fault"]


def _case(registry: Registry, sensor: str, number: int) -> Case:
    episode = changes.get(registry, sensor, number).episode
    found = [case for case in cases(registry, sensor) if case.change.episode == episode]
    if not found:
        raise SoundpostError(f"the drift of change {number} is no longer on record")
    return next((case for case in found if case.change.id == number), found[0])


@router.get("/review")
def queue(request: Request, registry: Fleet, page: PageNumber = 1) -> Response:
    shown = paged([one for one in sensors.standings(registry) if one.to_review], page, 30)
    waiting = [(one, [case for case in cases(registry, one.sensor.name) if case.pending]) for one in shown.rows]
    return render(request, "review.html", page=shown, waiting=waiting)


@router.get("/sensors/{name}/drifts")
def drifts(request: Request, registry: Fleet, standing: Named, page: PageNumber = 1) -> Response:
    found = cases(registry, standing.sensor.name)
    listed = sorted(
        (case for case in found if case.pending or case.change.kind != "teach"), key=lambda c: not c.pending
    )
    inherited = standing.to_review - sum(case.pending for case in found)
    return render(request, "drifts.html", standing=standing, page=paged(listed, page, 50), inherited=inherited)


@router.post("/sensors/{name}/accept-all")
def accept_all(request: Request, registry: Fleet, standing: Named) -> Response:
    name = standing.sensor.name
    return act(
        request,
        f"/sensors/{name}/drifts",
        lambda: Notice(f"Accepted {counted(review.accept_applied(registry, name), 'change')}."),
    )


@router.get("/sensors/{name}/changes/{number}")
def change(request: Request, registry: Fleet, standing: Named, number: Number) -> Response:
    case = _case(registry, standing.sensor.name, number)
    if case.change.id != number:
        return RedirectResponse(f"/sensors/{standing.sensor.name}/changes/{case.change.id}", 303)
    details = case.change.details
    spectra = charts.spectra(details.get("before_db", ()), details.get("after_db", ()), 300)
    return render(request, "change.html", standing=standing, case=case, spectra=spectra)


@router.post("/sensors/{name}/changes/{number}")
def decide(
    request: Request,
    registry: Fleet,
    standing: Named,
    number: Number,
    decision: Annotated[Decision, Form()],
) -> Response:
    name = standing.sensor.name
    case = _case(registry, name, number)

    def change() -> Notice:
        if case.objected and decision == "accept":
            raise SoundpostError("the gate has objected since you opened this page. Read its findings, then decide")
        # Taking back the word "fault" means taking out the change that it made.
        subject = case.fault if decision == "refuse" and case.fault and case.is_fault else case.change
        return carry_out(registry, name, subject.id, decision)

    return act(request, f"/sensors/{name}/changes/{case.change.id}", change)


def carry_out(registry: Registry, sensor: str, number: int, decision: Decision) -> Notice:
    """Taking one change out can unseat later ones, and the operator must hear of that."""
    before = {one.id for one in changes.of_sensor(registry, sensor) if one.status == "applied"}
    notice = outcome(_DECISIONS[decision](registry, sensor, number))
    if unseated := [one for one in changes.of_sensor(registry, sensor) if one.id in before and one.status == "held"]:
        return Notice(f"{notice.text} The gate now holds {counted(len(unseated), 'later change')}.", ok=False)
    return notice


def outcome(change: Change) -> Notice:
    match change.status, change.kind:
        case "applied", "fault":
            return Notice(f"Noted as a fault. {change.sensor} is offered a model that keeps this sound alerting.")
        case "applied", "merge":
            return Notice(f"Accepted as the new normal at {change.sensor}.")
        case "applied", "teach":
            return Notice(f"Taught. {change.sensor} is offered the retrained model.")
        case "applied", _:
            return Notice(f"Accepted. {change.sensor} is offered this model.")
        case "undone", _:
            return Notice(f"Undone. {change.sensor} is offered a model without it.")
        case "refused", _:
            return Notice("Refused. It stays out of the model.")
        case (("collecting" | "queued"), _):
            return Notice("Noted. It takes effect once the sensor's evidence has arrived.")
    return Notice(wording.sentence(f"it is not in the model: {change.reason}"), ok=False)
