"""What the tagger costs a sensor at 5% foreground, beside the same model on all audio. Prints Markdown for the docs.

    python -m tests.benchmarks.tagger yamnet.tflite

Linux only. CPU is the difference between a long and a short replay through `soundpost run`, so start-up is left out.
Memory is the highest sum of the proportional set sizes of the sensor and the tagger's process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from soundpost.features.layout import RATE
from soundpost_trainer.evaluation.synthesis import SOUNDS, breeze, to_samples
from tests.support.sensors import write_config
from tests.support.sites import write_wav

EVENT_S, PERIOD_S, SHORT_S = 3, 60, 120


def recording(folder, seconds):
    rng = np.random.default_rng(0)
    minutes = [breeze(PERIOD_S, rng) for _ in SOUNDS]
    for audio, make in zip(minutes, SOUNDS.values(), strict=True):
        audio[40 * RATE :][: EVENT_S * RATE] += make(EVENT_S, rng)
    return write_wav(folder / f"{seconds}.wav", np.resize(to_samples(np.concatenate(minutes)), seconds * RATE))


def memory_mb(pid):
    proc = Path(f"/proc/{pid}")
    own = next(line for line in (proc / "smaps_rollup").read_text().splitlines() if line.startswith("Pss:"))
    children = [child for task in (proc / "task").iterdir() for child in (task / "children").read_text().split()]
    return int(own.split()[1]) / 1024 + sum(map(memory_mb, children))


def replay(audio, flags):
    """CPU seconds, memory, and the seconds of events."""
    words = [sys.executable, "-m", "soundpost", "run", "--input", audio, "--speed", "max", "--json", *flags]
    before, peak = os.times(), 0.0
    with tempfile.TemporaryFile() as out, subprocess.Popen(words, stdout=out, stderr=subprocess.DEVNULL) as sensor:
        while sensor.poll() is None:
            with suppress(OSError, StopIteration):
                peak = max(peak, memory_mb(sensor.pid))
            time.sleep(0.1)
        out.seek(0)
        lines = list(map(json.loads, out))
    if sensor.returncode or any(line["type"] == "health" and not line["ok"] for line in lines):
        raise SystemExit(f"the sensor or its tagger failed: try soundpost run --input FILE {' '.join(flags)}")
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return cpu_s, peak, sum(line.get("duration_s", 0) for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--seconds", type=int, default=3_600)
    args = parser.parse_args()
    tagger = {"model": Path(args.model).absolute()}
    ways = {
        "No tagger": {},
        "Tagger on events": tagger,
        "The same, with a rule that notifies": tagger | {"notify_alarms": True},
        "Tagger on everything": tagger | {"mode": "always"},
    }
    print("| | CPU seconds an hour of audio | Memory, MB | Foreground |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        short, long = (recording(Path(folder), seconds) for seconds in (SHORT_S, SHORT_S + args.seconds))
        replay(short, [])  # The first run ever compiles the features.
        for name, way in ways.items():
            flags = ["--config", str(write_config(folder, tagger=way))]
            start_s, (cpu_s, peak, events_s) = replay(short, flags)[0], replay(long, flags)
            hourly, share = (cpu_s - start_s) * 3_600 / args.seconds, events_s / (SHORT_S + args.seconds)
            print(f"| {name} | {hourly:.1f} | {peak:.0f} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
