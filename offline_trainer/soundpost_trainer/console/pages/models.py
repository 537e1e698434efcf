"""Versions, rollbacks and rollouts."""

from fastapi import APIRouter, Request, Response

from soundpost_trainer.console.rendering import Number, PageNumber, PathSensor, Trainer, back, paged, render
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.changes import rollouts
from soundpost_trainer.fleet.registry import changes, sensors, taggers, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Rollout, SensorSummary

router = APIRouter()

_ENDED_ROLLOUTS = 3


def recent_rollouts(registry: Registry, *, of_releases: bool) -> list[Rollout]:
    """Those that run, and then the last few that have ended."""
    listed = [one for one in rollouts.listed(registry)[::-1] if (one.kind == "release") == of_releases]
    ended = [one for one in listed if one.status != "running"]
    return [one for one in listed if one.status == "running"] + ended[:_ENDED_ROLLOUTS]


def rollouts_at(registry: Registry, sensor: str) -> list[Rollout]:
    running = rollouts.listed(registry, running=True)
    return [one for one in running if any(member.sensor == sensor for member in one.members)]


def _is_behind(summary: SensorSummary) -> bool:
    """It does not yet run the model that it is offered."""
    sensor = summary.sensor
    return sensor.head is not None and sensor.head != (sensor.state and sensor.state.model_version)


@router.get("/models")
def fleet_models(request: Request, registry: Trainer, page: PageNumber = 1) -> Response:
    summaries = sorted(
        sensors.summaries(registry), key=lambda s: (not s.sensor.failure, not _is_behind(s), s.sensor.name)
    )
    shown = paged(summaries, page, 100)
    return render(
        request,
        "models.html",
        page=shown,
        newest=[(one.sensor, versions.head(registry, one.sensor.name)) for one in shown.rows],
        behind=sum(map(_is_behind, summaries)),
        rollouts=recent_rollouts(registry, of_releases=False),
    )


@router.post("/rollouts/{number}/cancel")
def cancel(request: Request, registry: Trainer, number: Number) -> Response:
    return back(request, Flash(f"Rollout {rollouts.cancel(registry, number).id} is cancelled."))


@router.get("/sensors/{name}/models")
def sensor_models(request: Request, registry: Trainer, summary: PathSensor, page: PageNumber = 1) -> Response:
    name = summary.sensor.name
    return render(
        request,
        "versions.html",
        summary=summary,
        page=paged(versions.of_sensor(registry, name)[::-1], page, 30),
        newest=versions.head(registry, name),
        tagger=next(reversed(taggers.of_sensor(registry, name)), None),
        changes={change.id: change for change in changes.of_sensor(registry, name)},
        rollouts=rollouts_at(registry, name),
    )


@router.post("/sensors/{name}/models/{number}/roll-back")
def roll_back(request: Request, registry: Trainer, summary: PathSensor, number: Number) -> Response:
    name = summary.sensor.name
    offered = versions.roll_back(registry, name, number).version
    return back(request, Flash(f"Rolled back. {name} is offered the model of version {number}, as version {offered}."))
