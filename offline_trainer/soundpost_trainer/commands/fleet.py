"""`soundpost fleet`. The commands are thin: the work is in soundpost_trainer.fleet, which the console shares."""

from collections.abc import Sequence
from importlib import import_module

import typer
from typer.models import CommandInfo

from soundpost.commands import new_app

_PARTS = ("sensors", "settings", "console", "notify", "system", "rollouts", "models", "keys", "teaching")
"""Each is a module `fleet_...` with an `app`. Those that are quickest to import come first."""


def app(words: Sequence[str], *, prog_name: str) -> None:
    """Imports no part after the one that has the command, and has Typer build that command alone."""
    group = new_app()
    group.callback(no_args_is_help=True)(_fleet)
    for name in _PARTS:
        part: typer.Typer = import_module(f"{__name__}_{name}").app
        if called := [command for command in part.registered_commands if _name(command) in words[:1]]:
            group.registered_commands, group.registered_groups = called, []
            break
        group.add_typer(part)
        if any(inner.name in words[:1] for inner in part.registered_groups):
            break
    group(words, prog_name=prog_name)


def _name(command: CommandInfo) -> str:
    return command.name or getattr(command.callback, "__name__", "").replace("_", "-")


def _fleet() -> None:
    """See and manage the sensors. It works whether or not `soundpost serve` is running."""
