"""Options that the commands for recordings share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from soundpost.batch.jobs import Workers


def _share(value: float) -> float:
    if not 0 <= value <= 1:  # A range check of typer's own lets NaN through.
        raise typer.BadParameter("it must be from 0 to 1")
    return value


def share_option(*names: str, help: str) -> object:
    return typer.Option(*names, metavar="0..1", callback=_share, help=help)


def workers_for(files: list[str], jobs: int, cluster: str | None = None) -> Workers:
    """No other process if standard input is among the files, since only this one can read that."""
    return Workers() if "-" in files else Workers(jobs, cluster)


Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Audio files or folders; - for a WAV stream.")]
Model = Annotated[Path | None, typer.Option("--model", "-m", help="Without one, the audio alone decides.")]
Method = Annotated[
    Literal["default", "cm", "psm"], typer.Option(help="cm and psm are the methods of Chu et al. (2009).")
]
Sensitivity = Annotated[float, share_option(help="Higher finds fainter events, and more false ones.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=0, help="Use this many cores; 0 for all of them.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler, which see the same paths."),
]
