"""`soundpost fleet`. The commands are thin: the work is in soundpost_trainer.fleet, which the console shares."""

from collections.abc import Sequence
from importlib import import_module

import typer
from typer.main import get_group

from soundpost.commands import new_app

_PARTS = ("sensors", "settings", "keys", "models", "teaching", "notify", "console")
"""Each is a module `fleet_...` with an `app`. Those that are quickest to import come first."""


def app(words: Sequence[str], *, prog_name: str) -> None:
    """Imports no part after the one that has the command."""
    group = new_app()
    group.callback(no_args_is_help=True)(_fleet)
    for name in _PARTS:
        part: typer.Typer = import_module(f"{__name__}_{name}").app
        group.add_typer(part)
        if words and words[0] in get_group(part).commands:
            break
    group(words, prog_name=prog_name)


def _fleet() -> None:
    """See and manage the sensors. It works whether or not `soundpost serve` is running."""
