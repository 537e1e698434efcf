"""One sensor's timeline."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from soundpost_trainer.console import export, timeline, wording
from soundpost_trainer.console.rendering import Fleet, Named, Notice, act, render
from soundpost_trainer.console.timeline import SpanName, Window
from soundpost_trainer.fleet.registry import history, sensors

router = APIRouter(prefix="/sensors/{name}")

_LISTED = 15


def _window(span: SpanName = "day", until: Annotated[int | None, Query(ge=10**9, le=10**11)] = None) -> Window:
    return Window.ending(span, until)


Shown = Annotated[Window, Depends(_window)]


@router.get("")
def sensor(request: Request, registry: Fleet, standing: Named, window: Shown) -> Response:
    name, within = standing.sensor.name, {"since": window.since, "until": window.until, "limit": _LISTED}
    return render(
        request,
        "sensor.html",
        standing=standing,
        spans=timeline.SPANS,
        window=window,
        chart=timeline.draw(registry, standing.sensor, window),
        entries=history.entries(registry, name, **within)[::-1],
        events=history.events(registry, name, **within)[::-1],
    )


@router.get("/history.csv")
def download(registry: Fleet, standing: Named, window: Shown) -> Response:
    name = standing.sensor.name
    data = export.history_csv(registry, name, since=window.since, until=window.until)
    saved_as = f"{name}-{wording.local(window.since):%Y-%m-%d-%H%M}.csv"
    return Response(data, media_type="text/csv", headers={"Content-Disposition": f'attachment; filename="{saved_as}"'})


@router.post("/dismiss")
def dismiss(request: Request, registry: Fleet, standing: Named) -> Response:
    def change() -> Notice:
        sensors.dismiss_failure(registry, standing.sensor.name)
        return Notice("The failed update is dismissed.")

    return act(request, f"/sensors/{standing.sensor.name}", change)
