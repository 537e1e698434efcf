"""Asking a sensor for a clip, and playing it."""

import re
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from soundpost_trainer.console import wording
from soundpost_trainer.console.pages.sensor import drift_change
from soundpost_trainer.console.rendering import Number, PathSensor, Trainer, back
from soundpost_trainer.fleet.registry import clips, events

router = APIRouter(prefix="/sensors/{name}")


@router.post("/events/{event_id}/hear")
def hear_event(request: Request, registry: Trainer, summary: PathSensor, event_id: str) -> Response:
    name = summary.sensor.name
    about = f"the event of {wording.clock(events.get(registry, name, event_id).time, seconds=True)} ({event_id})"
    clips.ask(registry, name, event_id, ["event"], about=about)
    return back(request)


@router.post("/episodes/{episode}/hear")
def hear_drift(request: Request, registry: Trainer, summary: PathSensor, episode: str) -> Response:
    name = summary.sensor.name
    drift_change(registry, name, episode)  # Refuses a drift that is not on record.
    clips.ask(registry, name, episode, ["before", "after"], about=f"the drift {episode}, before and after")
    return back(request)


@router.get("/clips/{number}.wav")
def wav(
    registry: Trainer, summary: PathSensor, number: Number, part: Annotated[str, Header(alias="range")] = ""
) -> Response:
    """Browsers seek, and Safari plays at all, only where a range of bytes can be had."""
    data = clips.read(registry, summary.sensor.name, number)
    headers, asked = {"Accept-Ranges": "bytes"}, re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", part, re.ASCII)
    if not (asked and (span := range(len(data))[int(asked[1]) : int(asked[2] or len(data)) + 1])):
        return Response(data, 200, headers, "audio/wav")
    headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{len(data)}"
    return Response(data[span.start : span.stop], 206, headers, "audio/wav")
