"""A comparison as a Markdown table, as JSON and as two plots."""

import io
from collections.abc import Callable
from dataclasses import asdict
from typing import Final

import numpy as np
from matplotlib.figure import Figure

from soundpost_trainer.evaluation.comparison import ALPHAS, BETAS, Comparison, Method, Result, Run
from soundpost_trainer.evaluation.detectors import Kd3, Periodic
from soundpost_trainer.evaluation.prequential import Cmgmm
from soundpost_trainer.evaluation.streams import CLEAN_SHARE, SCENARIOS

_COLUMNS: Final[dict[str, Callable[[Run], str]]] = {
    "Accuracy": lambda run: f"{run.accuracy:.3f}",
    "F1": lambda run: f"{run.f1:.3f}",
    "Adaptations": lambda run: f"{run.adaptations}",
    "Components": lambda run: f"{run.components}",
    "CPU s": lambda run: f"{run.cpu_s:.1f}",
}
_COLOURS: Final = {"KD3": "#d55e00", "ADWIN": "#0072b2", "HDDM": "#009e73"}
_PASSIVE_COLOUR, _NEVER_COLOUR = "#cc79a7", "#555555"


def names(method: Method) -> tuple[str, str]:
    """Of its adaptor and its detector."""
    adaptor, detector = method
    if adaptor is None:
        return "none", "none"
    when = f"every {detector.clips}" if isinstance(detector, Periodic) else type(detector).__name__.upper()
    return type(adaptor).__name__.upper(), when


def table(comparison: Comparison) -> str:
    rows = [["Adaptor", "Detector", *_COLUMNS, "Tuned to"]]
    for method, runs in comparison.scored:
        figures = [" / ".join(map(shown, runs.values())) for shown in _COLUMNS.values()]
        settings = "; ".join(filter(None, map(str, method[::-1]))) if method.adaptor else ""
        rows.append([*names(method), *figures, settings])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([f"Each cell is {' / '.join(SCENARIOS)}.", "", *lines])


def records(comparison: Comparison) -> list[dict[str, object]]:
    """One for each run, in tuning too."""
    return [
        {"type": kind, "stream": scenario}
        | dict(zip(("adaptor", "detector"), names(method), strict=True))
        | {"settings": asdict(method.detector) | asdict(method.adaptor) if method.adaptor else {}}
        | {"accuracy": round(run.accuracy, 4), "f1": round(run.f1, 4), "adaptations": run.adaptations}
        | {"components": run.components, "cpu_s": round(run.cpu_s, 2)}
        for kind, results in (("scored", comparison.scored), ("tuning", comparison.tuning))
        for method, runs in results
        for scenario, run in runs.items()
    ]


def accuracy_plot(comparison: Comparison) -> bytes:
    """A row for each adaptor, with its detectors and its best passive cycle."""
    never, *adapted = comparison.scored
    clips = len(never.runs[SCENARIOS[0]].right)
    window = max(clips // 10, 1)
    figure = Figure(figsize=(13, 6.5), dpi=100, layout="constrained")
    grid = figure.subplots(2, len(SCENARIOS), sharex=True, sharey=True)
    for row, adaptor in zip(grid, ("CMGMM", "IGMM"), strict=True):
        own = [result for result in adapted if names(result.method)[0] == adaptor]
        passive = [result for result in own if isinstance(result.method.detector, Periodic)]
        shown = [
            never,
            *(r for r in own if not isinstance(r.method.detector, Periodic)),
            max(passive, key=lambda result: result.accuracy),
        ]
        for axes, scenario in zip(row, SCENARIOS, strict=True):
            for result in shown:
                moving = np.convolve(result.runs[scenario].right, np.ones(window) / window, "valid")
                axes.plot(np.arange(window, clips + 1), moving, linewidth=1.3, **_style(result))
            axes.axvline(CLEAN_SHARE * clips, color="black", linestyle=":", linewidth=1, label="events begin")
            axes.set_title(f"{adaptor} on {scenario}", loc="left")
            axes.set(xlim=(0, clips), xlabel="clip", ylabel=f"accuracy, last {window} clips")
            axes.label_outer()
            axes.grid(alpha=0.25)
        row[-1].legend(loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False)
    return _png(figure)


def sweep_plot(comparison: Comparison) -> bytes:
    """KD3 with CMGMM on the tuning streams."""
    tried = dict(comparison.tuning)
    cells = [[tried[Method(Cmgmm(), Kd3(alpha, beta))] for beta in BETAS] for alpha in ALPHAS]
    accuracy = np.array([[[runs[scenario].accuracy for runs in row] for row in cells] for scenario in SCENARIOS])
    figure = Figure(figsize=(13, 4.2), dpi=100, layout="constrained")
    figure.suptitle("KD3 with CMGMM on the tuning streams: accuracy (adaptations)", x=0.01, ha="left")
    panels = figure.subplots(1, len(SCENARIOS), sharey=True)
    for axes, scenario, values in zip(panels, SCENARIOS, accuracy, strict=True):
        image = axes.imshow(values, "Blues", origin="lower", aspect="auto", vmin=accuracy.min(), vmax=accuracy.max())
        for (a, b), value in np.ndenumerate(values):
            colour = "white" if image.norm(value) > 0.6 else "black"
            axes.text(b, a, f"{value:.3f}\n({cells[a][b][scenario].adaptations})", ha="center", va="center", c=colour)
        axes.set_title(scenario, loc="left")
        axes.set_xticks(range(len(BETAS)), [f"{beta:g}" for beta in BETAS])
        axes.set_yticks(range(len(ALPHAS)), [f"{alpha:g}" for alpha in ALPHAS])
        axes.set(xlabel="β, the distance that warns", ylabel="α, the sum that confirms")
        axes.label_outer()
    return _png(figure)


def _style(result: Result) -> dict[str, str]:
    if result.method.adaptor is None:
        return {"label": "never adapted", "color": _NEVER_COLOUR, "linestyle": "--"}
    detector = names(result.method)[1]
    return {"label": detector, "color": _COLOURS.get(detector, _PASSIVE_COLOUR)}


def _png(figure: Figure) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format="png")
    return data.getvalue()
