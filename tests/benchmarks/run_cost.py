"""What `soundpost run` costs in real time: a 48 kHz stereo microphone, resampling, detection and MQTT.

    python -m tests.benchmarks.run_cost

The microphone is PulseAudio's, whose own work is not counted. The sensor first runs with a trained model, and then
pulls another and runs its trial, which is the most that it ever does at once. Use an idle machine.
"""

import argparse
import json
import platform
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import soxr

from soundpost.features.layout import RATE
from soundpost_trainer.evaluation.synthesis import soundscape
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.pulse import Pulse
from tests.support.sensors import NAME, HandTrainer, Process, model_bytes, write_config
from tests.support.usage import children, usage

# Sums the analysis thread's time for each second of audio, waits for its lock included.
TIMED = """
import atexit, collections, json, time
from soundpost.sensor.analysis import Analysis
spent, began, take_next = collections.defaultdict(lambda: [0.0, 0.0]), [], Analysis._next
def timed(self):
    if began:
        second = spent[self._pipeline.t]
        second[0] += time.perf_counter() - began[0]
        second[1] += time.thread_time() - began[1]
    item = take_next(self)
    began[:] = time.perf_counter(), time.thread_time()
    return item
Analysis._next = timed
atexit.register(lambda: print(json.dumps(list(spent.values()))))
"""


def own_mb(pid):
    """What the kernel cannot drop and read again from a file."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def measure(name, pids, seconds):
    before, began = [usage(pid) for pid in pids], time.monotonic()
    time.sleep(seconds)
    after, lasted_s = [usage(pid) for pid in pids], time.monotonic() - began
    cpu = [f"{(new.cpu_s - old.cpu_s) / lasted_s:.2%}" for old, new in zip(before, after, strict=True)]
    sizes = *(now.peak_mb for now in after), sum(now.shared_out_mb for now in after), sum(map(own_mb, pids))
    memory = [f"{mb:.0f} MB" for mb in sizes]
    return f"| {' | '.join([name, *cpu, *memory])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=120, help="for each of the two phases")
    seconds = parser.parse_args().seconds
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "broker")) as broker,
        Listener(broker.url) as listener,
        HandTrainer(broker.url, folder) as trainer,
        Pulse() as pulse,
    ):
        Path(folder, "model").write_bytes(model_bytes())
        pulse.play(soxr.resample(soundscape(120, seed=5)[0] / 32_768, RATE, pulse.rate))
        keys = {"id": NAME, "state_dir": "state", "model": "model", "trust": ["trainer.pub"], "trial_s": seconds - 5}
        config = write_config(folder, **keys, broker={"url": broker.url}, microphone={"device": "mic"})
        with Process("run", "--config", config, env=pulse.env, prelude=TIMED) as sensor:
            listener.wait("state", microphone="ok")
            pids = [sensor.process.pid, *children(sensor.process.pid)]
            rows = [measure("Listening", pids, seconds)]
            trainer.offer(model_bytes("second"), 1)
            rows.append(measure("Pulling a model, and its trial", pids, seconds))
            sensor.stop()
        listener.wait("model/report", status="installed")
        wall_ms, cpu_ms = 1000 * np.array(json.loads(sensor.output)).T
        state = listener.messages("state")[-1]
    print(f"{platform.machine()}, Python {platform.python_version()}. CPU is the share of one core.\n")
    print("| Phase | CPU, sensor | CPU, capture | Peak RSS, sensor | Peak RSS, capture | PSS, both | Private, both |")
    print("|---" * 7 + "|")
    print("\n".join(rows))
    print("\n| Audio path, for a second of audio | Median | Longest |\n|---|---|---|")
    for name, times in (("CPU time", cpu_ms), ("Elapsed", wall_ms)):
        print(f"| {name} | {np.median(times):.1f} ms | {times.max():.1f} ms |")
    events = len(listener.messages("event", phase="end"))
    print(f"\n{state['heard_s']} s heard, {state['dropped']['audio_s']} s lost, {events} events.")


if __name__ == "__main__":
    main()
