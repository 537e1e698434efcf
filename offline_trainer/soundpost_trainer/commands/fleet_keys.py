"""The `soundpost fleet` commands for keys and backups."""

from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch.wording import counted
from soundpost.commands import new_app
from soundpost.protocol.signed import fingerprint
from soundpost_trainer.commands.fleet_options import (
    DataDir,
    Trainer,
    mention_if_idle,
    say,
)
from soundpost_trainer.fleet.registry import backup, keys, sensors
from soundpost_trainer.fleet.registry.database import Registry

app, keys_app = new_app(), new_app()
app.add_typer(keys_app, name="keys", help="Show, rotate or recover the signing key.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]


@keys_app.command()
def show(registry: Trainer) -> None:
    """Show the keys, and the sensors that do not yet trust the signing key."""
    public, recovery = keys.signing_key(registry).public, keys.recovery_key(registry)
    fleet = sensors.listed(registry)
    behind = [sensor.name for sensor in fleet if not (sensor.state and public in sensor.state.trusted_keys)]
    print(
        f"Signing key:  {fingerprint(public)}, trusted by {len(fleet) - len(behind)} of {counted(len(fleet), 'sensor')}"
    )
    print(f"Recovery key: {fingerprint(recovery) if recovery else 'none; `fleet keys make-recovery` makes one'}")
    if behind:
        print(f"Not yet: {' '.join(behind)}")


@keys_app.command()
def rotate(registry: Trainer) -> None:
    """Replace the signing key. Sensors that are away follow when they return."""
    _tell_new_key(registry, keys.rotate(registry))


@keys_app.command()
def make_recovery(file: File, registry: Trainer) -> None:
    """Make the key that can replace a lost or stolen signing key. Keep FILE offline."""
    print(f"Wrote the recovery key {fingerprint(keys.make_recovery_key(registry, file))} to {file}")
    say("Move it off this machine: whoever has it can take over the fleet. It is in no backup.")
    mention_if_idle(registry)


@keys_app.command()
def recover(file: File, registry: Trainer) -> None:
    """Replace a lost or stolen signing key, with the recovery key in FILE."""
    _tell_new_key(registry, keys.recover(registry, file))


def _tell_new_key(registry: Registry, public: str) -> None:
    print(f"The signing key is now {fingerprint(public)}")
    say("Make a new backup: sensors will no longer obey the key in earlier ones.")
    mention_if_idle(registry)


@app.command("backup")
def back_up(file: File, registry: Trainer) -> None:
    """Write the whole trainer to FILE, with its signing key and the broker's secrets."""
    backup.back_up(registry, file)
    print(f"Wrote {file}. It holds the signing key, unencrypted: keep it safe.")


@app.command()
def restore(file: File, data_dir: DataDir) -> None:
    """Bring a backup back, into a new or empty DIR."""
    registry = backup.restore(file, data_dir)
    print(f"Restored {counted(len(sensors.listed(registry)), 'sensor')} and the keys into {data_dir}")
