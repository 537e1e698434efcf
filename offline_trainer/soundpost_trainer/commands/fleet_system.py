"""`soundpost fleet logs`, `doctor`, `restart`, `enrol` and `upgrade`"""

import sys
import time
from typing import Annotated

import typer

from soundpost.batch.wording import counted, printable
from soundpost.commands import new_app
from soundpost.commands.findings import print_findings
from soundpost.errors import SoundpostError
from soundpost.protocol.orders import MOST_LINES, Action
from soundpost_trainer.commands.fleet_options import (
    LARGEST,
    Json,
    PatternsOrSite,
    SensorName,
    Site,
    Stages,
    Trainer,
    confirm,
    matching,
    mention_if_idle,
    say,
)
from soundpost_trainer.fleet.registry import orders, sensors
from soundpost_trainer.fleet.registry.database import Registry

app = new_app()

Wait = Annotated[
    int, typer.Option("--wait", metavar="SECONDS", min=0, max=LARGEST, help="How long to wait for the answer.")
]
_POLL_S = 0.05
_LISTED = 20


@app.command()
def logs(
    sensor: SensorName,
    registry: Trainer,
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, max=MOST_LINES, help="How many of the latest.")] = 100,
    wait_s: Wait = 30,
) -> None:
    """Print the end of a sensor's log, with what it wrote before its last restart."""
    answer = _order(registry, sensor, "logs", wait_s, lines=lines).answer
    for line in answer.lines if answer else ():
        print(printable(line))


@app.command()
def doctor(sensor: SensorName, registry: Trainer, wait_s: Wait = 30, as_json: Json = False) -> None:
    """Have a sensor check itself while it goes on listening. Exits 1 if a check fails."""
    answer = _order(registry, sensor, "doctor", wait_s).answer
    print_findings(answer.findings if answer else (), as_json=as_json)


@app.command()
def restart(sensor: SensorName, registry: Trainer, wait_s: Wait = 30) -> None:
    """Restart a sensor's service. It keeps its alerts and all that it has learned."""
    _order(registry, sensor, "restart", wait_s)
    print(f"{sensor} is restarting.")


@app.command()
def enrol(sensor: SensorName, registry: Trainer, wait_s: Wait = 30) -> None:
    """Have a sensor learn its place afresh, after a move or a rebuild. It keeps its taught sounds."""
    _order(registry, sensor, "enrol", wait_s)
    print(f"{sensor} has forgotten its place, and is learning it afresh.")


def _order(registry: Registry, name: str, action: Action, wait_s: int, *, lines: int = 100) -> orders.Job:
    """Raises SoundpostError unless the sensor has obeyed."""
    deadline = time.monotonic() + wait_s
    job = orders.give(registry, name, action, lines=lines)
    is_running = registry.is_served
    while is_running and (job := orders.get(registry, job.id)).status == "pending" and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    if job.answer and job.answer.refusal:
        raise SoundpostError(printable(f"{name} refuses: {job.answer.refusal}"))
    if job.status != "done":
        cause = (
            f"{name} is offline"
            if sensors.get(registry, name).online is False
            else f"{name} has not answered in {wait_s} s"
        )
        cause = cause if is_running else "neither `soundpost hub` nor `serve` is running"
        raise SoundpostError(f"{cause}. The order waits for a week, and the console's System tab will show the answer")
    return job


@app.command()
def upgrade(
    registry: Trainer,
    patterns: PatternsOrSite = None,
    site: Site = None,
    sizes: Stages = None,
    allow_older: Annotated[bool, typer.Option("--allow-older", help="Even those that run a later release.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be sent.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="At a terminal, do not ask first.")] = False,
) -> None:
    """Bring sensors to this hub's own release, in stages, in the order named, stopping at the first failure."""
    from soundpost_trainer.fleet.changes import upgrading

    fleet = [sensors.get(registry, name) for name in matching(registry, patterns, site)]
    plan = upgrading.plan(registry, fleet, allow_older=allow_older)
    for name, reason in list(plan.left_out.items())[:_LISTED]:
        say(printable(f"{name} is left out: {reason}"))
    if len(plan.left_out) > _LISTED:
        say(f"So are {len(plan.left_out) - _LISTED} more. The console's Software page lists them.")
    if plan.current:
        print(f"Already on this build of {plan.software}: {counted(len(plan.current), 'sensor')}")
    if not plan.lacking:
        raise typer.Exit(1 if plan.left_out else 0)
    most = max(map(plan.megabytes, plan.lacking))
    each = f", and at most {most:.1f} MB to one" if len(plan.lacking) > 1 else ""
    count = counted(len(plan.lacking), "sensor")
    print(f"Upgrading {count} to {plan.software} sends {plan.megabytes():.1f} MB{each}.", flush=True)
    if dry_run:
        return
    confirm("Go on?", yes=yes or not sys.stdin.isatty())
    begun = upgrading.begin(registry, plan, sizes or ())
    print(f"Rollout {begun.id} has begun. `soundpost fleet rollouts` shows how far it has come.")
    mention_if_idle(registry)
