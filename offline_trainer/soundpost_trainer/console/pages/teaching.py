"""Naming or ignoring a group of similar events, correcting one event, and giving a sound to other sensors."""

from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from soundpost.batch.wording import counted
from soundpost.sounds.examples import Sounds
from soundpost.sounds.matcher import Match
from soundpost_trainer.console import charts, review_wording
from soundpost_trainer.console.rendering import Number, PageNumber, PathSensor, Trainer, back, paged, render
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.changes import lessons, parts, review, rollouts, teaching, verdicts
from soundpost_trainer.fleet.registry import clips, events
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Change, Event

router = APIRouter(prefix="/sensors/{name}")

Ids = Annotated[list[int], Form(alias="events", default_factory=list)]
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


def _outcome(lesson: Change) -> Flash:
    told, conflict = review_wording.outcome(lesson), lesson.details.get("conflict")
    return Flash(f"{told.text} Mind that {conflict}.", ok=False) if conflict else told


def _others(registry: Registry, name: str) -> list[str]:
    return registry.column("SELECT name FROM sensors WHERE name != ? ORDER BY name", name)


@router.get("/teach")
def groups(
    request: Request, registry: Trainer, summary: PathSensor, page: PageNumber = 1, earlier: PageNumber = 1
) -> Response:
    name = summary.sensor.name
    shown, known = paged(teaching.groups(registry, name), page, 12), teaching.known(registry, name)
    return render(
        request,
        "teach.html",
        summary=summary,
        page=shown,
        cards=[_card(registry, one, known) for one in shown.rows],
        lessons=paged(
            [case for case in verdicts.cases(registry, name) if case.change.kind in lessons.KINDS], earlier, 5
        ),
        known=known,
        others=_others(registry, name),
    )


@router.post("/teach")
def teach(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    decision: Annotated[Literal["name", "ignore"], Form()],
    ids: Ids,
    label: Text = "",
) -> Response:
    lesson = teaching.teach(registry, summary.sensor.name, ids, name=label, ignore=decision == "ignore")
    return back(request, _outcome(lesson))


@router.post("/events/{event_id}/name")
def correct(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    event_id: str,
    decision: Annotated[Literal["name", "not"], Form()],
    label: Text = "",
) -> Response:
    event, name = events.get(registry, summary.sensor.name, event_id), label if decision == "name" else None
    return back(request, _outcome(teaching.correct(registry, event, name)))


@router.post("/teach/share")
def share(request: Request, registry: Trainer, summary: PathSensor, sound: Text, to: Text = "") -> Response:
    """With no sensor given, to all the others."""
    name = summary.sensor.name
    data, others = parts.one_sound(registry, name, sound), [to] if to else _others(registry, name)
    older = rollouts.needing_upgrade(registry, data, others)
    stages = rollouts.in_stages([other for other in others if other not in older])
    begun = rollouts.start(registry, data, stages, name=f"“{sound}” from {name}")
    text = f"Rollout {begun.id} gives “{sound}” to {counted(len(begun.members), 'sensor')}."
    if older:
        text += f" It leaves out {counted(len(older), 'sensor')} that must be upgraded first."
    return back(request, Flash(text), to="/models")


@router.post("/teach/sound")
def change_sound(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    decision: Annotated[Literal["rename", "unteach", "unignore"], Form()],
    sound: Text,
    label: Text = "",
) -> Response:
    name = summary.sensor.name
    if decision == "rename":
        return back(request, _outcome(teaching.rename(registry, name, sound, label)))
    return back(request, _outcome(teaching.unteach(registry, name, sound, ignored=decision == "unignore")))


@router.post("/teach/{number}/undo")
def undo(request: Request, registry: Trainer, summary: PathSensor, number: Number) -> Response:
    return back(request, review_wording.outcome(review.refuse(registry, summary.sensor.name, number)))
