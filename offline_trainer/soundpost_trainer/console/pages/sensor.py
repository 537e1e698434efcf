"""One sensor's timeline, and its events."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import MAX_LABEL, unpack_rows
from soundpost_trainer.console import export, timeline
from soundpost_trainer.console.rendering import PageNumber, PathSensor, Trainer, back, paged, render
from soundpost_trainer.console.timeline import Period, SpanName
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.changes import teaching
from soundpost_trainer.fleet.registry import events, history, sensors
from soundpost_trainer.fleet.registry.database import Registry

router = APIRouter(prefix="/sensors/{name}")

_EVENTS_A_PAGE = 25
_ENTRIES_A_PAGE = 15


def _period(span: SpanName = "day", until: Annotated[int | None, Query(ge=10**9, le=10**11)] = None) -> Period:
    return Period.ending(span, until)


Shown = Annotated[Period, Depends(_period)]


@router.get("")
def sensor(
    request: Request,
    registry: Trainer,
    summary: PathSensor,
    period: Shown,
    label: Annotated[str, Query(max_length=MAX_LABEL + 1)] = "",
    notify: bool = False,
    page: PageNumber = 1,
    changes: PageNumber = 1,
) -> Response:
    """`label` begins with `=`, so that `=` alone can ask for the events that have none."""
    name = summary.sensor.name
    search = events.EventFilter(name, period.since, period.until, label.removeprefix("=") if label else None, notify)
    found = events.count(registry, search)
    places = paged(range(found), page, _EVENTS_A_PAGE)
    entries = history.entries(registry, name, since=period.since, until=period.until)
    return render(
        request,
        "sensor.html",
        summary=summary,
        spans=timeline.SPANS,
        period=period,
        chart=timeline.draw(registry, summary.sensor, period, entries),
        entries=paged(entries[::-1], changes, _ENTRIES_A_PAGE),
        search=search,
        found=found,
        names=events.names(registry, search),
        places=places,
        events=events.latest(registry, search, skip=(places.number - 1) * _EVENTS_A_PAGE, limit=_EVENTS_A_PAGE),
    )


@router.get("/events/{event_id}")
def event(request: Request, registry: Trainer, summary: PathSensor, event_id: str) -> Response:
    found = events.get(registry, summary.sensor.name, event_id)
    stored = registry.run("SELECT rows, feature_version FROM event_features WHERE event = ?", found.id).fetchone()
    return render(
        request,
        "event.html",
        summary=summary,
        event=found,
        rows=stored and unpack_rows(*stored),
        lesson=teaching.correction(registry, found),
        tags=teaching.taggers_tags(found),
        known=stored and teaching.known(registry, found.sensor),
        overlapping=events.overlapping(registry, found),
    )


def drift_change(registry: Registry, sensor: str, episode: str) -> int:
    if change := registry.value("SELECT min(id) FROM changes WHERE sensor = ? AND episode = ?", sensor, episode):
        return int(change)
    raise SoundpostError(f"the trainer holds no such drift of {sensor}: it may be older than those that are kept")


@router.get("/episodes/{episode}")
def episode(registry: Trainer, summary: PathSensor, episode: str) -> Response:
    """The address that a notification gives."""
    name = summary.sensor.name
    return RedirectResponse(f"/sensors/{name}/changes/{drift_change(registry, name, episode)}", 303)


@router.get("/history.csv")
def download(registry: Trainer, summary: PathSensor, period: Shown) -> Response:
    return export.history_csv(registry, summary.sensor.name, since=period.since, until=period.until)


@router.post("/dismiss")
def dismiss(request: Request, registry: Trainer, summary: PathSensor) -> Response:
    sensors.dismiss_failure(registry, summary.sensor.name)
    return back(request, Flash("The failed update is dismissed."))
