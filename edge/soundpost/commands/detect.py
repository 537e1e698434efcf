"""`soundpost detect`"""

from collections.abc import Iterable
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from soundpost.batch.clock import frigate_camera
from soundpost.batch.destination import Destination
from soundpost.batch.detections import DetectedDrift
from soundpost.batch.overview import Overview
from soundpost.batch.progress import Progress
from soundpost.batch.reading import Closed, Source, find_sources
from soundpost.batch.recorders import as_streams
from soundpost.batch.reports import REPORTS, Format, Items
from soundpost.batch.search import Finished, Item, Search
from soundpost.batch.wording import counted
from soundpost.commands import batch_options as options
from soundpost.commands import new_app
from soundpost.errors import SoundpostError
from soundpost.model.file import load

if TYPE_CHECKING:
    from soundpost.tagger.settings import TaggerConfig

app = new_app()
_PLOT_FORMATS = ("png", "svg", "pdf")
_MOST_PLOTTED_STREAMS = 12


@app.command()
def detect(
    files: options.Files,
    model: options.Model = None,
    method: options.Method = "default",
    sensitivity: options.Sensitivity = 0.5,
    seconds: Annotated[bool, typer.Option("--seconds", help="Also give the verdict on each second.")] = False,
    as_json: options.Json = False,
    form: Annotated[
        Format | None, typer.Option("--format", help="csv and raven give a row for each event.  [default: table]")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write Audacity labels to this .txt file, or into this folder.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let --labels replace files.")] = False,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="Draw into this folder, or to this .png, .svg or .pdf: with --continuous, a whole card.",
        ),
    ] = None,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Treat each recorder's files, in time order, as one stream.")
    ] = False,
    tagger: Annotated[
        Path | None,
        typer.Option(metavar="TFLITE", help="Tags events. A .tflite file, or `yamnet`, which is downloaded once."),
    ] = None,
    tagger_labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The tagger's class names, if it does not hold them.")
    ] = None,
    tagger_rate: Annotated[
        int | None, typer.Option(metavar="HZ", min=1_000, max=384_000, help="Its sample rate, if it does not say.")
    ] = None,
    tagger_mode: Annotated[
        Literal["events", "always"], typer.Option(help="always also tags the audio between events.")
    ] = "events",
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
) -> None:
    """Find events and drift in recordings.

    A file that cannot be read is reported and passed over, and the exit status is then 1.
    """
    if as_json and form not in (None, "json"):
        raise SoundpostError(f"give --json or --format {form}, not both")
    events_only = form in ("csv", "raven")
    if events_only and (seconds or tagger_mode == "always"):
        raise SoundpostError(f"--format {form} holds only events. For --seconds or --tagger-mode always, use --json")
    if plot and find_spec("matplotlib") is None:
        raise SoundpostError(
            "--plot needs matplotlib, from the [trainer] extra. In Soundpost's source folder, run: "
            "pip install '.[trainer]'"
        )
    loaded = load(model) if model else None
    progress, workers = Progress(), options.workers_for(files, jobs, cluster)
    sources = find_sources(files, progress)
    if not sources:
        raise typer.Exit(1)
    if labels or plot:
        sources = list({source.path: source for source in sources}.values())
    streams = as_streams(sources, continuous=continuous)
    joined = continuous or len(streams) < len(sources)
    label_files = Destination(labels, ["txt"], sources, overwrite=overwrite) if labels else None
    plot_files = Destination(plot, _PLOT_FORMATS, sources, overwrite=True, shared=joined) if plot else None
    for stream in streams:
        if continuous or stream[1:]:
            progress.note(f"one stream of {counted(len(stream), 'file')}: {stream[0].name} to {stream[-1].name}")
    overview = bool(plot_files and plot_files.is_shared)
    if overview and len(streams) > _MOST_PLOTTED_STREAMS:
        raise SoundpostError(f"{plot} can show {_MOST_PLOTTED_STREAMS} recorders, and there are {len(streams)}")
    plot_format = plot_files.suffix if plot_files and not overview else None
    tagging, fingerprint = _working_tagger(tagger, tagger_labels, tagger_rate, tagger_mode, progress)
    if loaded and loaded.sounds and (note := loaded.sounds.without_tagger(fingerprint)):
        progress.warn(note)
    search = Search(loaded, method, sensitivity, seconds, bool(labels), plot_format, overview, tagging)

    overviews: list[Overview] = []
    drifts, told = 0, set[object]()

    def found(items: Iterable[Item]) -> Items:
        """What is to be printed. The rest is saved or reported on the way."""
        nonlocal drifts
        for item in items:
            if isinstance(item, Finished):
                if not _repeats_error(item.closed, told):
                    item.closed.report(progress)
                yield item.closed
                _save(label_files, item.closed.source, item.labels, progress)
                _save(plot_files, item.closed.source, item.plot, progress)
            elif isinstance(item, Overview):
                overviews.extend([item] if item.length_s else [])
            else:
                drifts += isinstance(item, DetectedDrift)
                yield item

    with closing(search.run(streams, workers, progress)) as items:
        for line in REPORTS[form or ("json" if as_json else "table")](found(items)):
            progress.result(line)
    if events_only and drifts:
        progress.note(f"The table leaves out {counted(drifts, 'drift')}. Without --format, drifts are listed too.")
    if plot_files and overviews:
        from soundpost.batch.plot import draw_overviews

        _save(plot_files, sources[0], draw_overviews(overviews, plot_files.suffix), progress)
    progress.finish()


def _working_tagger(
    model: Path | None, labels: Path | None, rate_hz: int | None, mode: Literal["events", "always"], progress: Progress
) -> "tuple[TaggerConfig | None, str]":
    """With its fingerprint. A broken one is reported, and detection goes on without it."""
    if model is None:
        if labels or rate_hz or mode != "events":
            raise SoundpostError("--tagger-labels, --tagger-rate and --tagger-mode need --tagger")
        return None, ""
    from soundpost.tagger.process import TaggerProcess
    from soundpost.tagger.settings import TaggerConfig
    from soundpost.tagger.yamnet import tagger_path

    try:
        model, labels = tagger_path(model).absolute(), labels and labels.absolute()
        config = TaggerConfig(model=model, labels=labels, rate_hz=rate_hz, mode=mode)
        with closing(TaggerProcess(config)) as process:  # Workers that are forked later must not share one.
            process.start()
            return config, process.fingerprint
    except SoundpostError as error:
        progress.error(f"{error}. Events get no tags")
        return None, ""


def _repeats_error(closed: Closed, told: set[object]) -> bool:
    """A camera with no microphone would give the same error for each of the 8,640 files of Frigate's day."""
    if not ((closed.error or "").endswith("no sound track") and (camera := frigate_camera(closed.source.path))):
        return False
    if camera in told:
        return True
    told.add(camera)
    closed.error = f"{closed.error}. Other such files of this camera are passed over"
    return False


def _save(destination: Destination | None, source: Source, data: bytes | None, progress: Progress) -> None:
    if destination and data is not None:
        try:
            destination.write(source, data)
        except SoundpostError as error:
            progress.error(str(error))
