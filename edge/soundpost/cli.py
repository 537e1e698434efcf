"""The `soundpost` command. It imports only the subcommand that is called, so that help is quick."""

import errno
import gc
import io
import os
import sys
from importlib import import_module
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from soundpost.audio import urls
from soundpost.commands import COMMANDS, Command, Group, new_app
from soundpost.errors import SoundpostError


def main() -> None:
    # Our matrices are small: BLAS threads only add memory and spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:])
    except (SoundpostError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            sys.exit(f"error: {error.filename}: {error.strerror}")
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:  # A failed write names no file.
            sys.exit("error: the disk is full: free some space, and run this again")
        sys.exit(f"error: {error}")
    except UnicodeEncodeError as error:
        sys.exit(f"error: a name that you gave is not valid {error.encoding} text: type it again, or rename the file")
    except Exception as error:
        import sqlite3  # Most commands never need its megabyte.

        if not isinstance(error, sqlite3.Error):
            raise
        sys.exit(f"error: the database in the data folder cannot be used: {error}")


def _dispatch(words: list[str]) -> None:
    name = words[0] if words else ""
    if name != "fleet":  # Its destinations for notifications are URLs.
        _refuse_stray_urls(words)
    commands = dict(COMMANDS)
    if name not in commands:
        from importlib.metadata import entry_points  # It takes 2 MB and 40 ms, which a sensor's commands are spared.

        for entry in entry_points(group="soundpost.commands"):
            commands = entry.load() | commands
    if name in commands:
        _load(name, commands[name])(words[1:], prog_name=f"soundpost {name}")
    else:
        _overview(commands)(words, prog_name="soundpost")


def _refuse_stray_urls(words: list[str]) -> None:
    """Taken for a file or for a word too many, a camera's URL would be quoted in the error, with its password."""
    for before, word in pairwise(["", *words]):
        if urls.is_url(word) and not before.endswith(
            ("--input", "--camera", "--broker", "--cluster", "-mirror", "url")
        ):
            raise SoundpostError(
                f"{urls.public_name(word)}: a URL cannot be used here. Download a recording first. "
                "To listen to a camera or a stream, use: soundpost run --input URL"
            )


def _load(name: str, command: Command) -> typer.Typer:
    gc.disable()  # What the imports make lasts, so looking for garbage in it is wasted, now and later.
    try:
        app: typer.Typer = import_module(command.module).app
    except ModuleNotFoundError as error:
        if command.extra is None:
            raise
        raise SoundpostError(
            f"`soundpost {name}` needs the [{command.extra}] extra, and {error.name} is missing. "
            f"In Soundpost's source folder, run: pip install '.[{command.extra}]'"
        ) from error
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
        gc.enable()
    return app


def _overview(commands: dict[str, Command]) -> typer.Typer:
    from importlib.metadata import version

    app = new_app()

    def print_version(asked: bool) -> None:
        if asked:
            print(version("soundpost"))
            raise typer.Exit

    class Grouped(TyperGroup):
        def format_commands(self, _context: Any, formatter: Any) -> None:
            width = max(map(len, commands))
            for group in Group:
                with formatter.section(group.value):
                    rows = ((name.ljust(width), one.summary) for name, one in commands.items() if one.group == group)
                    formatter.write_dl(list(rows))

    @app.callback(cls=Grouped, no_args_is_help=True)
    def root(
        _: Annotated[bool, typer.Option("--version", callback=print_version, help="Print the version.")] = False,
    ) -> None:
        """Learns what a place sounds like, and reports what stands out and what has changed."""

    for name in commands:  # So that a misspelt one gets a suggestion.
        app.command(name)(lambda: None)
    return app
