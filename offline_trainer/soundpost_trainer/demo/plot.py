"""One picture of the demo: what was played, over what the sensor said."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from soundpost.arrays import Samples
from soundpost.batch.spectrogram import Spectrogram
from soundpost.features.layout import RATE
from soundpost_trainer.demo.narrator import Narrator


def draw(path: Path, samples: Samples, sounds: Sequence[tuple[float, float]], hum_s: float, heard: Narrator) -> None:
    spectrogram, minutes = Spectrogram(), len(samples) / RATE / 60
    for start in range(0, len(samples), 60 * RATE):
        spectrogram.update(samples[start : start + 60 * RATE])
    figure = Figure(figsize=(13, 5.5), dpi=110, layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    extent = (0, minutes, 0, RATE / 2000)
    above.imshow(spectrogram.levels_dbfs.T, "magma", aspect="auto", origin="lower", extent=extent, vmin=-80, vmax=-30)
    above.set_title("Soundpost demo, on synthesised audio", loc="left")
    above.set_ylabel("frequency (kHz)")

    for row, spans, colour in ((1, sounds, "#777777"), (0, heard.events, "#e69f00")):
        bars = [(start / 60, (end - start) / 60) for start, end in spans]
        below.broken_barh(bars, (row + 0.1, 0.8), color=colour, alpha=0.6)  # An event within another shows through.
    moments = [(hum_s, "a hum begins"), *((at_s, f"drift: {change}") for at_s, change in heard.drifts)]
    moments += [(at_s, "the merged model runs") for version, at_s in heard.installed.items() if version > 1]
    for n, (at_s, text) in enumerate(moments):
        below.axvline(at_s / 60, color="#0072b2", linestyle="--")
        below.text(at_s / 60, 2.2 + 0.6 * (n % 2), f" {text}", fontsize=9, clip_on=True)
    below.set_yticks((0.5, 1.5), ("events reported", "sounds played"))
    below.set(xlim=(0, minutes), ylim=(0, 3.4), xlabel="time (minutes)")
    figure.savefig(path)
