"""What `tagger.notify_alarms` notifies for. Prints Markdown for docs/figures.md.

    python -m tests.benchmarks.alarms yamnet.tflite ROOM.ogg SOUNDS

SOUNDS has one folder for each kind of sound. Each is played 25 dB over the room, and so are synthesised alarms.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from soundpost.audio.files import find_audio, read_samples
from soundpost.features.layout import RATE
from tests.support.sensors import write_config
from tests.support.sites import write_wav

ROOM_RMS, OVER_DB, PAUSE_S, CALM_S = 100, 25, 15, 60


def read(path):
    return np.concatenate(list(read_samples(path))).astype(float)


def alarms():
    """Half a minute of each pattern, at three pitches, in a room that rings for 0.4 s."""
    t = np.arange(30 * RATE) / RATE
    ring = np.r_[12, np.random.default_rng(0).normal(size=6_400) * np.exp(-17 * t[:6_400])]
    patterns = {
        "Three beeps and a pause": (t % 1 < 0.5) & (t % 4 < 3),
        "Four quick beeps and a pause": (t % 0.2 < 0.1) & (t % 5.8 < 0.8),
        "Four beeps a second": t % 0.25 < 0.16,
    }
    for name, on in patterns.items():
        yield name, [np.convolve(on * np.sin(2 * np.pi * hz * t), ring)[: len(t)] for hz in (2_900, 3_150, 3_400)]


def notified(sounds, room, config):
    starts_s = CALM_S + np.cumsum([0, *(len(sound) // RATE + PAUSE_S for sound in sounds)])
    audio = np.resize(np.r_[room, room[::-1]], starts_s[-1] * RATE) * ROOM_RMS / room.std()
    for start_s, sound in zip(starts_s, sounds, strict=False):
        loudest = max(part.std() for part in np.array_split(sound, max(2 * len(sound) // RATE, 1)))
        audio[start_s * RATE :][: len(sound)] += sound * ROOM_RMS * 10 ** (OVER_DB / 20) / loudest
    path = write_wav(config.with_name("a.wav"), audio.clip(-32_767, 32_767).astype(np.int16))
    words = [sys.executable, "-m", "soundpost", "run", "--input", path, "--config", config, "--speed", "max", "--json"]
    lines = map(json.loads, subprocess.run(words, capture_output=True, check=True).stdout.splitlines())
    woken_s = [line["start_s"] for line in lines if line.get("phase") == "start" and line["notify"]]
    return len(set(np.searchsorted(starts_s - 3, woken_s)) - {0})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in "tagger", "room", "sounds":
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    recorded = ((kind.name, list(map(read, find_audio([kind])))) for kind in sorted(args.sounds.iterdir()))
    room, tagger = read(args.room), {"model": args.tagger.absolute(), "notify_alarms": True}
    print("| Sound | Notified |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(folder, tagger=tagger, notify_per_day=0, rules={"quiet_s": 0})
        for name, sounds in (*alarms(), *recorded):
            print(f"| {name} | {notified(sounds, room, config)} of {len(sounds)} |", flush=True)


if __name__ == "__main__":
    main()
