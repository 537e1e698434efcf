"""`soundpost detect`"""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from soundpost.batch import plot as plots
from soundpost.batch.destination import Destination
from soundpost.batch.jobs import Workers
from soundpost.batch.lines import Table, summary
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Source, find_sources
from soundpost.batch.recorders import by_recorder
from soundpost.batch.search import Finished, Search
from soundpost.batch.tagging import working_tagger
from soundpost.batch.wording import counted
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.model.file import load

app = new_app()


@app.command()
def detect(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Audio files or folders; - for a WAV stream.")],
    model: options.Model = None,
    method: options.Method = "default",
    sensitivity: options.Sensitivity = 0.5,
    seconds: Annotated[bool, typer.Option("--seconds", help="Also give the verdict on each second.")] = False,
    as_json: options.Json = False,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write Audacity labels to this .txt file, or into this folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --labels replace files.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Draw to this .png, .svg or .pdf file, or into this folder.")
    ] = None,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Treat each recorder's files, in time order, as one stream.")
    ] = False,
    tagger: Annotated[Path | None, typer.Option(metavar="TFLITE", help="Tags events, as YAMNet does.")] = None,
    tagger_labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The tagger's class names, if it does not hold them.")
    ] = None,
    tagger_rate: Annotated[
        int | None, typer.Option(metavar="HZ", min=1_000, max=384_000, help="Its sample rate, if it does not say.")
    ] = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Find events and drift in recordings.

    A file that cannot be read is reported and passed over, and the exit status is then 1.
    """
    if plot:
        plots.require_matplotlib()
    loaded = load(model) if model else None
    progress, workers = Progress(), Workers(jobs, cluster)
    sources = find_sources(files, progress)
    if not sources:
        raise typer.Exit(1)
    if "-" in files and workers.share(len(sources)):
        raise SoundpostError("workers cannot read standard input. Leave out --jobs and --cluster")
    if labels or plot:
        sources = list({source.path: source for source in sources}.values())
    label_files = Destination(labels, ["txt"], sources, overwrite=overwrite) if labels else None
    plot_files = Destination(plot, plots.FORMATS, sources, overwrite=True) if plot else None
    streams = _recorders(sources, progress) if continuous else [[source] for source in sources]
    tagging = working_tagger(tagger, tagger_labels, tagger_rate, progress)
    plot_format = plot_files.suffix if plot_files else None
    search = Search(loaded, method, sensitivity, seconds, bool(labels), plot_format, tagging)

    table, counts, heard_s = Table(), Counter[str](), 0.0
    with closing(search.run(streams, workers, progress)) as items:
        for item in items:
            if isinstance(item, Finished):
                item.closed.report(progress)
                counts["file"] += not item.closed.error
                heard_s += item.closed.duration_s
                _save(label_files, item.closed.source, item.labels, progress)
                _save(plot_files, item.closed.source, item.plot, progress)
            else:
                counts[item["type"]] += 1
                text = json.dumps(item, separators=(",", ":"), allow_nan=False) if as_json else table.format(item)
                progress.result(text, flush=item["type"] != "second")
    if not as_json and counts["file"]:
        progress.result(summary(counts["event"], counts["drift"], heard_s, counts["file"]))
    progress.finish()


def _recorders(sources: list[Source], progress: Progress) -> list[list[Source]]:
    streams = by_recorder(sources)
    for stream in streams:
        progress.note(f"one stream of {counted(len(stream), 'file')}: {stream[0].name} to {stream[-1].name}")
    return streams


def _save(destination: Destination | None, source: Source, data: bytes | None, progress: Progress) -> None:
    if destination and data is not None:
        try:
            destination.write(source, data)
        except SoundpostError as error:
            progress.error(str(error))
