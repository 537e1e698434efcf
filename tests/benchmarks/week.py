"""A week of synthesised audio through a real sensor and Mosquitto, with model swaps and broker restarts.

    python -m tests.benchmarks.week

There are 15 events an hour, and a hum for one hour of each day. The state folder must be on a real disk, or the kernel
counts no writes: set TMPDIR if /tmp is in memory.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from soundpost.features.layout import RATE
from soundpost.protocol import messages
from soundpost.protocol.topics import FROM_SENSOR, Topics
from soundpost_trainer.evaluation.synthesis import SOUNDS, breeze, hum, to_samples
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import NAME, HandTrainer, Process, model_bytes, write_config
from tests.support.traffic import distinct
from tests.support.usage import usage
from tests.support.waiting import wait_until

PIECE_S = 240
PIECES_AN_HOUR = 3_600 // PIECE_S
# At this speed one commit would hold several alerts. In the field each has its own, which writes more.
ONE_AT_A_TIME = "import soundpost.sensor.handoff as handoff; handoff._MOST_AT_ONCE = 0"


def pieces(hours):
    """Four minutes at a time, each with one event of its own."""
    rng = np.random.default_rng(0)
    beds, hums = [breeze(PIECE_S, rng) for _ in range(8)], hum(PIECE_S, rng)
    for n in range(hours * PIECES_AN_HOUR):
        audio = np.roll(beds[rng.integers(len(beds))], rng.integers(RATE))
        if n // PIECES_AN_HOUR % 24 == 2:
            audio += hums
        sound = rng.choice(list(SOUNDS.values()))(rng.uniform(2, 6), rng) * rng.uniform(1, 3)
        audio[rng.integers(20, PIECE_S - 30) * RATE :][: len(sound)] += sound
        yield to_samples(audio)


class Week:
    def __init__(self, sensor, broker, listener, trainer):
        self.sensor, self.broker, self.listener, self.trainer = sensor, broker, listener, trainer
        self.swaps = self.restarts = self.fed_s = 0
        self.samples = {}

    def state(self):
        return json.loads(self.listener.payloads("state")[-1])

    def swap(self):
        self.swaps += 1
        self.trainer.files.clear()
        self.trainer.offer(model_bytes.__wrapped__(str(self.swaps)), self.swaps)
        self.listener.wait("model/report", version=self.swaps, status="installed")

    def restart(self):
        self.restarts += 1
        before = self.sensor.log.count("connected to")
        self.broker.restart()
        wait_until(lambda: self.sensor.log.count("connected to") > before, "the sensor to reconnect")

    def sample(self, hour):
        wait_until(lambda: self.state()["heard_s"] >= self.fed_s - 70, "the sensor to catch up")
        for episode in self.state()["evidence_waiting"]:
            self.trainer.send(messages.Ack(sensor=NAME, episode=episode, complete=True))
        self.samples[hour] = usage(self.sensor.process.pid)

    def run(self, hours, swaps):
        total = hours * PIECES_AN_HOUR
        for n, audio in enumerate(pieces(hours)):
            if n * swaps >= self.swaps * total:
                self.swap()
            if n * swaps >= (self.restarts + 0.5) * total:
                self.restart()
            self.sensor.feed(audio)
            self.fed_s += PIECE_S
            if self.fed_s % 3_600 == 0:
                self.sample(self.fed_s // 3_600)
        self.sensor.finish()

    def sent(self, hours):
        """Payload bytes. A fast replay merges `state` messages, so those are counted as real time would send them."""
        ours = [heard for heard in self.listener.heard if (Topics().parse(heard.path) or ("", ""))[1] in FROM_SENSOR]
        states = self.listener.payloads("state")
        owed = hours * 60 + len(self.listener.payloads("event")) - len(states)
        return sum(len(heard.payload) for heard in ours) + max(owed, 0) * np.mean([len(state) for state in states])


def report(week, hours):
    first, last, days = week.samples[1], week.samples[hours], hours / 24
    print("| After | Memory | Threads | File handles |\n|---|---|---|---|")
    for hour in sorted({1, hours, *range(24, hours, 24)}):
        now = week.samples[hour]
        print(f"| {hour} h | {now.rss_mb:.1f} MB | {now.threads} | {now.handles} |")
    listener = week.listener
    rows = {
        "Audio heard": f"{week.state()['heard_s']:,} of {week.fed_s:,} s",
        "Model swaps, broker restarts": f"{week.swaps}, {week.restarts}",
        "Models rolled back": len(distinct(listener.messages("model/report", status="rolled_back"))),
        "Events, drifts": f"{len(distinct(listener.messages('event', phase='end'))):,}, "
        f"{len(distinct(listener.messages('drift')))}",
        "Memory growth after the first hour": f"{last.rss_mb - first.rss_mb:.1f} MB",
        "The same at its highest hour": f"{max(now.rss_mb for now in week.samples.values()) - first.rss_mb:.1f} MB",
        "Peak memory": f"{last.peak_mb:.1f} MB",
        "Written to the card a day": f"{last.written / days / 1e6:.1f} MB",
        "Of which pulled models": f"{week.swaps * len(model_bytes()) / days / 1e6:.1f} MB",
        "Sent a day (payloads)": f"{week.sent(hours) / days / 1e6:.1f} MB",
    }
    print("\n| Measure | Result |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in rows.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=int, default=7 * 24)
    parser.add_argument("--swaps", type=int, default=50, help="and as many restarts of the broker")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "broker")) as broker,
        Listener(broker.url, filters=[Topics().of(NAME, topic) for topic in FROM_SENSOR]) as listener,
        HandTrainer(broker.url, folder) as trainer,
    ):
        link = {"url": broker.url, "retry_max_s": 0.3}
        config = write_config(folder, id=NAME, state_dir="state", trust=["trainer.pub"], broker=link)
        with Process("run", "--config", config, "--input", "-", prelude=ONE_AT_A_TIME) as sensor:
            week = Week(sensor, broker, listener, trainer)
            week.run(options.hours, options.swaps)
        report(week, options.hours)


if __name__ == "__main__":
    main()
