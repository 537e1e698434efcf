"""Looking after sensors from afar: their logs, checks, restarts, enrolments and software."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from soundpost.batch.wording import counted
from soundpost_trainer.console.pages.models import recent_rollouts, rollouts_at
from soundpost_trainer.console.rendering import PageNumber, PathSensor, Trainer, back, paged, render
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.changes import rollouts, upgrading
from soundpost_trainer.fleet.registry import orders, sensors, upgrades
from soundpost_trainer.fleet.registry.records import Sensor

router = APIRouter()

_LOG_LINES = 300


@router.get("/sensors/{name}/system")
def system(request: Request, registry: Trainer, summary: PathSensor) -> Response:
    name = summary.sensor.name
    return render(
        request,
        "system.html",
        summary=summary,
        jobs={action: orders.latest(registry, name, action) for action in ("logs", "doctor", "restart", "enrol")},
        log=orders.latest(registry, name, "logs", answered=True),
        checks=orders.latest(registry, name, "doctor", answered=True),
        plan=upgrading.plan(registry, [summary.sensor]),
        upgrade=upgrades.latest(registry, name),
        rollouts=rollouts_at(registry, name),
    )


@router.post("/sensors/{name}/orders/{action}")
def order(
    request: Request, registry: Trainer, summary: PathSensor, action: Literal["logs", "doctor", "restart", "enrol"]
) -> Response:
    orders.give(registry, summary.sensor.name, action, lines=_LOG_LINES)
    return back(request)


@router.get("/software")
def software(request: Request, registry: Trainer, page: PageNumber = 1) -> Response:
    fleet = registry.all(Sensor, "SELECT * FROM sensors ORDER BY name")
    busy = {member.sensor for one in rollouts.listed(registry, running=True) for member in one.members}
    plan = upgrading.plan(registry, fleet)
    ready = [name for name in plan.lacking if name not in busy]
    shown = paged(sorted(fleet, key=lambda sensor: sensor.name in plan.current), page, 100)
    return render(
        request,
        "software.html",
        plan=plan,
        ready=ready,
        busy=busy,
        page=shown,
        upgrades={sensor.name: upgrades.latest(registry, sensor.name) for sensor in shown.rows},
        rollouts=recent_rollouts(registry, of_releases=True),
    )


@router.post("/software")
def upgrade(request: Request, registry: Trainer, names: Annotated[str, Form()]) -> Response:
    """`names` are those for which the page gave the cost."""
    plan = upgrading.plan(registry, [sensors.get(registry, name) for name in names.split()])
    begun, count = upgrading.begin(registry, plan), counted(len(plan.lacking), "sensor")
    return back(request, Flash(f"Rollout {begun.id} brings {count} to {plan.software}."))
