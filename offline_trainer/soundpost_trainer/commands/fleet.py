"""`soundpost fleet`. The commands are thin: the work is in soundpost_trainer.fleet, which the console shares."""

from soundpost.commands import new_app
from soundpost_trainer.commands import (
    fleet_console,
    fleet_keys,
    fleet_models,
    fleet_notify,
    fleet_sensors,
    fleet_teaching,
)

app = new_app()


@app.callback(no_args_is_help=True)
def fleet() -> None:
    """See and manage the sensors. It works whether or not `soundpost serve` is running."""


for part in (fleet_sensors, fleet_models, fleet_teaching, fleet_keys, fleet_notify, fleet_console):
    app.add_typer(part.app)
