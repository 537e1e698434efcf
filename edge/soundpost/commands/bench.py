"""`soundpost bench`"""

import json
import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from soundpost.arrays import Floats
from soundpost.audio.conditioning import Conditioner
from soundpost.commands import new_app
from soundpost.detection.detector import MethodName
from soundpost.errors import SoundpostError
from soundpost.model.file import load
from soundpost.native.library import load_all
from soundpost.pipeline import Pipeline
from soundpost.results import Drift, EventEnd

app = new_app()

RATE, CHANNELS = 48_000, 2
"""As a microphone gives it."""
MOST_LOAD = 0.5
"""The rest of the time is kept for capture, MQTT and a board that slows down when hot."""
SLOWEST_MS = 1_000


@dataclass(frozen=True)
class Measurement:
    seconds: int
    events: int
    drifts: int
    cpu_ms: float
    """For a second of audio."""
    elapsed_ms: float
    """The same by the clock, which also counts waiting for a busy processor."""
    slowest_ms: float
    peak_mb: float

    @property
    def keeps_up(self) -> bool:
        return self.elapsed_ms < 1_000 * MOST_LOAD and self.slowest_ms < SLOWEST_MS


@app.command()
def bench(
    model: Annotated[Path | None, typer.Option(help="The model that the sensor will run.")] = None,
    method: Annotated[MethodName, typer.Option(help="The detector.")] = "default",
    seconds: Annotated[int, typer.Option(min=1, max=86_400, help="How much audio to run.")] = 1_200,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure whether this board keeps up, on synthesised 48 kHz stereo. Exits with 1 if it does not."""
    measured = measure(Pipeline(load(model) if model else None, method=method), seconds)
    if as_json:
        print(json.dumps({"type": "bench", **asdict(measured), "keeps_up": measured.keeps_up}))
    else:
        print(f"Audio           {seconds} s, synthesised; events found: {measured.events}, drifts: {measured.drifts}")
        print(f"CPU             {measured.cpu_ms:.2f} ms a second ({measured.cpu_ms / 10:.2f}% of one core)")
        print(f"Slowest second  {measured.slowest_ms:.1f} ms")
        print(f"Peak memory     {measured.peak_mb:.0f} MB, before the microphone and MQTT")
        if measured.keeps_up:
            print(f"This board keeps up: it runs at {1_000 / measured.elapsed_ms:.0f} times real time.")
    if not measured.keeps_up:
        raise SoundpostError(
            f"this board does not keep up: a second of audio took {measured.elapsed_ms:.0f} ms on average (the limit "
            f"is {1_000 * MOST_LOAD:.0f}) and {measured.slowest_ms:.0f} ms at worst (the limit is {SLOWEST_MS}). "
            "Stop other programs, and check its power supply and cooling."
        )


def measure(pipeline: Pipeline, seconds: int) -> Measurement:
    conditioner = Conditioner()
    load_all()
    cpu_s = elapsed_s = slowest_s = 0.0
    events = drifts = 0
    for second in _audio(seconds):
        began, began_cpu = time.perf_counter(), time.process_time()
        pieces = conditioner.update(second, RATE)
        results = [result for piece in pieces if not isinstance(piece, int) for result in pipeline.update(piece)]
        cpu_s += time.process_time() - began_cpu
        took_s = time.perf_counter() - began
        elapsed_s, slowest_s = elapsed_s + took_s, max(slowest_s, took_s)
        events += sum(isinstance(result, EventEnd) for result in results)
        drifts += sum(isinstance(result, Drift) for result in results)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Measurement(
        seconds, events, drifts, 1e3 * cpu_s / seconds, 1e3 * elapsed_s / seconds, 1e3 * slowest_s, peak_mb
    )


def _audio(seconds: int) -> Iterator[Floats]:
    """Hiss, a whistle every 40 s, and from half way a lasting hum, so that events and a drift cost what they would."""
    rng = np.random.default_rng(0)
    t = np.arange(RATE) / RATE
    hiss = rng.normal(0, 0.003, (4 * RATE, CHANNELS)).astype(np.float32)
    whistle = (0.2 * np.sin(np.pi * t) * np.sin(2 * np.pi * (1_500 + 600 * t) * t)).astype(np.float32)[:, None]
    hum = (0.01 * np.sin(2 * np.pi * np.outer(t, [100, 200, 300, 500, 900])).sum(axis=1)).astype(np.float32)[:, None]
    for second in range(seconds):
        start = rng.integers(len(hiss) - RATE)
        yield hiss[start : start + RATE] + whistle * (second % 40 in (30, 31)) + hum * (2 * second >= seconds)
