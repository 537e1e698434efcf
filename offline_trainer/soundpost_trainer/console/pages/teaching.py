"""Naming a group of similar events, or having it ignored."""

from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from soundpost.sounds.examples import Sounds
from soundpost.sounds.matcher import Match
from soundpost_trainer.console import charts, review_wording
from soundpost_trainer.console.pages.drifts import carry_out
from soundpost_trainer.console.rendering import Fleet, Named, Number, PageNumber, act, paged, render
from soundpost_trainer.fleet.changes import lessons, review, teaching, verdicts
from soundpost_trainer.fleet.registry import clips
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Event

router = APIRouter(prefix="/sensors/{name}/teach")

Ids = Annotated[list[int], Form(default_factory=list)]
Text = Annotated[str, Form()]


class _Card(NamedTuple):
    group: teaching.SoundGroup
    match: Match
    spectra: charts.Spectra | None
    example: Event | None
    """The event to play: one that has been asked for, or else the latest, whose clip is likeliest to be kept still."""
    clip: clips.SharedClip | None


def _card(registry: Registry, group: teaching.SoundGroup, known: Sounds | None) -> _Card:
    sensor, spectra = group.events[0].sensor, charts.spectra(group.background_db, group.sound_db, 90)
    asked = set(registry.column("SELECT subject FROM clips WHERE sensor = ? AND status != 'failed'", sensor))
    playable = (event for event in group.events if event.clip)
    example = max(playable, key=lambda event: (event.event_id in asked, event.time), default=None)
    clip = clips.find(registry, sensor, example.event_id, "event") if example else None
    return _Card(group, group.known_as(known), spectra, example, clip)


@router.get("")
def groups(
    request: Request, registry: Fleet, summary: Named, page: PageNumber = 1, earlier: PageNumber = 1
) -> Response:
    name = summary.sensor.name
    shown, known = paged(teaching.groups(registry, name), page, 12), teaching.known(registry, name)
    return render(
        request,
        "teach.html",
        words=review_wording,
        summary=summary,
        page=shown,
        cards=[_card(registry, one, known) for one in shown.rows],
        lessons=paged(
            [case for case in verdicts.cases(registry, name) if case.change.kind in lessons.KINDS], earlier, 5
        ),
        known=known,
    )


@router.post("")
def teach(
    request: Request,
    registry: Fleet,
    summary: Named,
    decision: Annotated[Literal["name", "ignore"], Form()],
    events: Ids,
    shown: Text = "",
    label: Text = "",
) -> Response:
    name, left_out = summary.sensor.name, {int(one) for one in shown.split() if one.isdecimal()} - set(events)

    def lesson() -> Change:
        return teaching.teach(registry, name, events, name=label, ignore=decision == "ignore", left_out=left_out)

    return act(request, f"/sensors/{name}/teach", lambda: review_wording.outcome(lesson()))


@router.post("/sound")
def change_sound(
    request: Request,
    registry: Fleet,
    summary: Named,
    decision: Annotated[Literal["rename", "unteach", "unignore"], Form()],
    sound: Text,
    label: Text = "",
) -> Response:
    name = summary.sensor.name

    def lesson() -> Change:
        if decision == "rename":
            return teaching.rename(registry, name, sound, label)
        return teaching.unteach(registry, name, sound, ignored=decision == "unignore")

    return act(request, f"/sensors/{name}/teach", lambda: review_wording.outcome(lesson()))


@router.post("/{number}/undo")
def undo(request: Request, registry: Fleet, summary: Named, number: Number) -> Response:
    name = summary.sensor.name
    return act(
        request,
        f"/sensors/{name}/teach",
        lambda: carry_out(registry, name, lambda: review.refuse(registry, name, number)),
    )
