"""One picture of a recording: its spectrogram, score, events and drifts."""

import io
import warnings
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from soundpost.batch.lines import Change, Event
from soundpost.batch.spectrogram import Spectrogram, Strip
from soundpost.batch.wording import hms, printable
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE

FORMATS = ("png", "svg", "pdf")
_EVENT_COLOUR, _DRIFT_COLOUR, _SCORE_COLOUR = "#e69f00", "#0072b2", "#333333"
_MOST_CAPTIONS = 20
_TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400, 604_800)


class Scores(Strip):
    def __init__(self) -> None:
        super().__init__(1)

    def add(self, score: float) -> None:
        self.update(np.full((1, 1), score, np.float32))


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise SoundpostError(
            "--plot needs matplotlib, from the [trainer] extra. In Soundpost's source folder, run: "
            "pip install '.[trainer]'"
        )


def draw(
    title: str, spectrogram: Spectrogram, scores: Scores, events: Sequence[Event], drifts: Sequence[Change], kind: str
) -> bytes:
    """`kind` is one of FORMATS."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, MultipleLocator

    figure = Figure(figsize=(14, 6), dpi=110, layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(5, 2))
    levels = spectrogram.levels_dbfs
    duration_s = len(levels) * spectrogram.column_s
    high = float(levels.max())
    low = min(max(float(np.percentile(levels, 5)), high - 80), high - 20)
    extent = (0, duration_s, 0, RATE / 2000)
    image = above.imshow(levels.T, "magma", aspect="auto", origin="lower", extent=extent, vmin=low, vmax=high)
    figure.colorbar(image, ax=above, label="peak level (dBFS)", pad=0.01)
    above.set_title(printable(title), loc="left", parse_math=False)
    above.set_ylabel("frequency (kHz)")

    edges = np.arange(len(scores.peaks) + 1) * scores.span
    below.stairs(scores.peaks[:, 0], edges, color=_SCORE_COLOUR, linewidth=0.8, label="score")
    spans = [(start, end - start) for start, end, _ in events]
    below.broken_barh(spans, (0, 1.2), color=_EVENT_COLOUR, alpha=0.45, label="event")
    captions = [(start, name) for start, _, name in events if name]
    for t, text in [*drifts, *(captions if len(captions) <= _MOST_CAPTIONS else [])]:
        below.text(t, 1.17, f" {printable(text)}", va="top", fontsize=8, parse_math=False, clip_on=True)
    times = [t for t, _ in drifts]
    above.vlines(times, 0, RATE / 2000, color="white", linestyle="--")
    below.vlines(times, 0, 1.2, color=_DRIFT_COLOUR, linestyle="--", label="drift confirmed")
    below.set(xlim=(0, duration_s), ylim=(0, 1.2), yticks=(0, 0.5, 1), xlabel="time (h:mm:ss)", ylabel="score")
    below.xaxis.set_major_locator(MultipleLocator(next((s for s in _TICKS_S if duration_s < 12 * s), _TICKS_S[-1])))
    below.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: hms(seconds)))
    figure.legend(loc="outside lower right", ncols=3, frameon=False)

    data = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name in a script that the font lacks.
        figure.savefig(data, format=kind)
    figure.clear()  # Its reference cycles would hold the pixels until a full collection.
    return data.getvalue()
