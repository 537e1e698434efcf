"""The sounds that await a person across the fleet, and deciding several at once."""

import time
from typing import Annotated, Literal, TypeAlias

from fastapi import APIRouter, Form, Query, Request, Response

from soundpost.batch.wording import counted
from soundpost.errors import SoundpostError
from soundpost.protocol.fields import MAX_COUNT
from soundpost_trainer.console import review_wording
from soundpost_trainer.console.rendering import PageNumber, Site, Trainer, back, paged, render
from soundpost_trainer.console.wording import Flash, refusal
from soundpost_trainer.fleet.changes import queue, review, verdicts
from soundpost_trainer.fleet.registry import clips, sensors
from soundpost_trainer.fleet.registry.database import Registry

router = APIRouter()

Decision: TypeAlias = Literal["accept", "overrule", "fault", "refuse"]
Seen = Annotated[float | None, Form()]
"""When the page was drawn. Whatever was decided later is not overturned."""
_A_PAGE = 30


@router.get("/review")
def listed(request: Request, registry: Trainer, site: Site = "", page: PageNumber = 1) -> Response:
    seen, places = time.time(), queue.places(registry, site=site or None)
    shown = paged(places, page, _A_PAGE)
    entries = queue.entries(registry, shown.rows)
    audio = {
        one.case.change.id: clips.find(registry, one.sensor.name, one.case.change.episode, "after") for one in entries
    }
    return render(
        request,
        "review.html",
        seen=seen,
        site=site,
        sites=sensors.sites(registry),
        total=len(places),
        page=shown,
        entries=entries,
        audio=audio,
        others=queue.others(registry, site=site or None) if shown.number == shown.last else [],
        # A list that moved under the finger would get the wrong sound judged.
        live=not entries or any(clip and clip.status == "wanted" for clip in audio.values()),
    )


def decide(
    registry: Registry, sensor: str, number: int, decision: Decision, seen: float | None, name: str = ""
) -> Flash:
    if decision == "fault":
        review.call_fault(registry, sensor, number, name=name, seen=seen, wait=False)
    elif decision == "refuse":
        number = review.refuse(registry, sensor, number, seen=seen).id
    elif decision == "accept" and verdicts.case_of(registry, sensor, number).objected:
        raise SoundpostError(f"the gate objects to change {number}. Read its findings, then decide")
    else:
        review.accept(registry, sensor, number, seen=seen, wait=False)
    return review_wording.decided(verdicts.case_of(registry, sensor, number))


@router.post("/review")
def decide_some(
    request: Request,
    registry: Trainer,
    decision: Annotated[Literal["accept", "fault", "refuse"], Form()],
    ticked: Annotated[list[int], Form(default_factory=list, max_length=_A_PAGE)],
    seen: Seen = None,
    only: Annotated[int | None, Query(ge=1, le=MAX_COUNT)] = None,
) -> Response:
    """The button in a row decides `only` that."""

    def decide_one(number: int) -> Flash:
        try:
            if not (sensor := registry.value("SELECT sensor FROM changes WHERE id = ?", min(abs(number), MAX_COUNT))):
                raise SoundpostError(f"change {number} is no longer on record")
            return decide(registry, sensor, number, decision, seen)
        except SoundpostError as error:
            return refusal(error)

    if not (told := [decide_one(number) for number in ([only] if only else ticked)]):
        raise SoundpostError("tick the sounds to decide first")
    if len(told) == 1:
        return back(request, told[0])
    failed = [one.text for one in told if not one.ok]
    text = " ".join([f"Decided {counted(len(told) - len(failed), 'sound')}.", *failed[:3]])
    return back(request, Flash(text, ok=not failed))
