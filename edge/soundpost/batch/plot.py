"""Pictures: one recording's spectrogram and score, or whole streams by clock time."""

# mypy: allow-untyped-calls

import io
import threading
import warnings
from collections.abc import Sequence
from datetime import timedelta
from functools import cache, partial

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray
from PIL import Image

from soundpost.arrays import Floats
from soundpost.batch.overview import Overview
from soundpost.batch.reports import Change, Span
from soundpost.batch.spectrogram import Scores, Spectrogram
from soundpost.batch.wording import hms, printable
from soundpost.features.layout import BAND_CENTRES_HZ, BANDS, RATE

_EVENT_COLOUR, _DRIFT_COLOUR, _SCORE_COLOUR = "#e69f00", "#0072b2", "#333333"
_STATE_COLOURS = ("#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#999999", "#332288", "#88ccaa")
_DPI = 100
_MOST_CAPTIONS = 20
_TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800)
_drawing = threading.Lock()  # A cluster's worker may have threads, and the sheet is shared.


def draw_recording(
    title: str, spectrogram: Spectrogram, scores: Scores, events: Sequence[Span], drifts: Sequence[Change], kind: str
) -> bytes:
    """`kind` is png, svg or pdf."""
    with _drawing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in a script that the font lacks.
        return _sheet().draw(title, spectrogram, scores, events, drifts, kind)


class _Sheet:
    """Axes and their labels take far longer to make than a recording's own marks, so one figure serves every file."""

    def __init__(self) -> None:
        self._figure = figure = Figure(figsize=(14, 6), dpi=_DPI)
        self._canvas = FigureCanvasAgg(figure)
        self._above = figure.add_axes((0.05, 0.37, 0.88, 0.57), xticks=[], ylabel="frequency (kHz)")
        self._below = figure.add_axes((0.05, 0.12, 0.88, 0.23), ylim=(0, 1.2), yticks=(0, 0.5, 1), ylabel="score")
        self._below.set_xlabel("time (h:mm:ss)")
        self._image = self._above.imshow(
            [[0]], "magma", aspect="auto", origin="lower", extent=(0, 1, 0, RATE / 2000), interpolation="nearest"
        )
        self._scale = figure.add_axes((0.94, 0.37, 0.012, 0.57), xticks=[], yticks=[])
        self._scale.imshow(np.arange(256)[:, None], "magma", aspect="auto", origin="lower", extent=(0, 1, 0, 1))
        figure.text(0.99, 0.655, "peak level (dBFS)", rotation=90, ha="center", va="center")
        marks = [Line2D([], [], color=_SCORE_COLOUR, label="score"), *_legend_marks()]
        figure.legend(handles=marks, loc="lower right", ncols=3, frameon=False)
        self._frame: tuple[object, object] = None, None

    def draw(
        self,
        title: str,
        spectrogram: Spectrogram,
        scores: Scores,
        events: Sequence[Span],
        drifts: Sequence[Change],
        kind: str,
    ) -> bytes:
        above, below, levels = self._above, self._below, spectrogram.levels_dbfs
        duration_s = len(levels) * spectrogram.column_s
        low, high = _range_db(levels)
        self._image.set(data=levels.T, clim=(low, high), visible=False)
        if self._frame[0] != duration_s:
            _mark_seconds(below, duration_s)
            below.set_xlim(0, duration_s)
            self._canvas.draw()
            self._frame = duration_s, self._canvas.copy_from_bbox(self._figure.bbox)
        self._image.set_visible(True)

        edges, times = np.arange(len(scores.peaks) + 1) * scores.span, np.array([t for t, _ in drifts])
        captions = [(start, name) for start, _, name in events if name]
        marks = [
            below.broken_barh([(a, b - a) for a, b, _ in events], (0, 1.2), color=_EVENT_COLOUR, alpha=0.45),
            below.stairs(scores.peaks[:, 0], edges, color=_SCORE_COLOUR, linewidth=0.8),
            *(above.axvline(t / duration_s, color="white", linestyle="--") for t in times),
            *(below.axvline(t, color=_DRIFT_COLOUR, linestyle="--") for t in times),
            *(
                below.text(t, 1.17, f" {printable(text)}", va="top", fontsize=8, parse_math=False, clip_on=True)
                for t, text in [*drifts, *(captions if len(captions) <= _MOST_CAPTIONS else [])]
            ),
            *(self._scale.text(1.3, y, f"{db:.0f}", va="center") for y, db in ((0, low), (1, high))),
            self._figure.text(0.05, 0.955, printable(title), fontsize=12, parse_math=False),
        ]
        try:
            if kind != "png":
                return _saved(self._figure, kind)
            self._canvas.restore_region(self._frame[1])
            pixels = np.asarray(self._canvas.buffer_rgba())
            self._paint(pixels, (levels.T - low) / (high - low))
            for mark in marks:
                self._figure.draw_artist(mark)
            data = io.BytesIO()
            Image.fromarray(pixels).save(data, "png", compress_level=1)
            return data.getvalue()
        finally:
            for mark in marks:
                mark.remove()

    def _paint(self, pixels: NDArray[np.uint8], shades: Floats) -> None:
        """The image inside its frame. matplotlib would colour each pixel, in floats, and take ten times as long."""
        left, bottom, right, top = map(round, self._above.bbox.extents)
        inside = pixels[len(pixels) - top + 1 : len(pixels) - bottom, left + 1 : right]
        colours = Image.fromarray(self._image.cmap(shades[::-1], bytes=True))
        inside[:] = np.asarray(colours.resize(inside.shape[1::-1], Image.Resampling.NEAREST))


_sheet = cache(_Sheet)


def draw_overviews(overviews: Sequence[Overview], kind: str) -> bytes:
    """Each stream's band levels, states, events and drifts, one under another."""
    figure = Figure(figsize=(14, 1 + 4 * len(overviews)), dpi=_DPI, layout="constrained")
    for overview, panel in zip(overviews, figure.subfigures(len(overviews), squeeze=False)[:, 0], strict=True):
        bands, states, events = panel.subplots(3, sharex=True, height_ratios=(8, 0.7, 1.6))
        levels_db, state_numbers, counts = overview.columns()
        ends_s = 0, len(counts) * overview.column_s
        x = partial(_across, overview)
        span = x(ends_s[0]), x(ends_s[1])
        style = {"aspect": "auto", "origin": "lower", "interpolation": "nearest"}
        low, high = _range_db(levels_db)
        image = bands.imshow(levels_db.T, "magma", extent=(*span, -0.5, BANDS - 0.5), vmin=low, vmax=high, **style)
        panel.colorbar(image, ax=bands, label="band level (dBFS)", pad=0.01)
        ticks_hz = np.array([125, 500, 1_000, 2_000, 4_000, 7_000])
        bands.set_yticks(np.interp(ticks_hz, BAND_CENTRES_HZ, range(BANDS)), [f"{hz / 1000:g}" for hz in ticks_hz])
        bands.set(ylabel="frequency (kHz)", facecolor="#dddddd")
        bands.set_title(printable(overview.title), loc="left", parse_math=False)

        colours = [_STATE_COLOURS[n % len(_STATE_COLOURS)] for n in range(len(overview.states))]
        palette = ListedColormap(["white", *colours])
        states.imshow([state_numbers], palette, extent=(*span, 0, 1), vmin=-0.5, vmax=len(colours) + 0.5, **style)
        states.set_yticks([0.5], ["state"])
        edges = np.linspace(*span, len(counts) + 1)
        events.stairs(counts, edges, fill=True, facecolor=_EVENT_COLOUR, edgecolor=_EVENT_COLOUR, linewidth=1)
        events.set(ylabel="events", xlim=span, ylim=(0, max(counts.max(), 1) * 1.1))
        events.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        for n, (t, change) in enumerate(overview.drifts):
            bands.axvline(x(t), color="white", linestyle="--")
            events.axvline(x(t), color=_DRIFT_COLOUR, linestyle="--")
            if len(overview.drifts) <= _MOST_CAPTIONS:
                box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
                bands.text(
                    x(t), BANDS - 2 - n % 5 * 2, printable(change), size=8, bbox=box, parse_math=False, clip_on=True
                )
        if overview.began:
            events.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=6, maxticks=14))
            events.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
            events.set_xlabel(f"the recorder's clock, from {overview.began.isoformat(' ', 'seconds')}")
        else:
            _mark_seconds(events, ends_s[1])
            events.set_xlabel("recorded time (h:mm:ss)")
        names = [printable(name).replace("$", r"\$") for name in overview.states.values()]
        marks = [Patch(color=colour, label=name) for colour, name in zip(colours, names[:8], strict=False)]
        panel.legend(handles=[*marks, *_legend_marks()], loc="outside lower right", ncols=10, frameon=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return _saved(figure, kind)


def _across(overview: Overview, t: float) -> float:
    """On the recorder's clock, in the zone that it had at the start, if it has one."""
    return float(dates.date2num(overview.began.replace(tzinfo=None) + timedelta(seconds=t))) if overview.began else t


def _legend_marks() -> list[Patch | Line2D]:
    drift = Line2D([], [], color=_DRIFT_COLOUR, linestyle="--", label="drift confirmed")
    return [Patch(color=_EVENT_COLOUR, alpha=0.6, label="event"), drift]


def _range_db(levels_db: Floats) -> tuple[float, float]:
    heard = levels_db[np.isfinite(levels_db)]
    high = float(heard.max()) if heard.size else 0.0
    return min(max(float(np.percentile(heard[::7], 5)) if heard.size else -80, high - 80), high - 20), high


def _mark_seconds(axes: Axes, duration_s: float) -> None:
    step_s = next((s for s in _TICKS_S if duration_s < 12 * s), _TICKS_S[-1])
    axes.set_xticks(np.arange(0, duration_s + 1e-6, step_s))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: hms(seconds)))


def _saved(figure: Figure, kind: str) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format=kind)
    return data.getvalue()
