"""`kill -9` of a real sensor and a real trainer at seeded random moments, with Mosquitto between them.

    python -m tests.benchmarks.kills

The sensor hears synthesised audio and is offered model after model. A second, simulated sensor keeps the trainer
merging. After each kill the victim's folder is examined, on a copy, so that the victim must do its own recovery.
"""

import argparse
import hashlib
import itertools
import json
import random
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from soundpost.features.layout import RATE
from soundpost.model.file import dumps, loads
from soundpost.model.model import Step
from soundpost.sensor.updates.folder import ModelFolder, Record
from soundpost.storage.store import Store
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.fleet.registry import changes, history, keys, versions
from soundpost_trainer.fleet.registry.database import FILE_NAME, Registry
from tests.support.fleet import Process, Trainer, Voice, send
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import stream_header, write_config
from tests.support.sites import heard, trained_model
from tests.support.waiting import wait_until

SPEED = 60
MOMENTS = {
    "sensor": ("running", "starting", "with a backlog", "pulling", "switching"),
    "trainer": ("running", "starting", "serving a pull", "taking evidence", "merging"),
}
ALERTS = ("event", "drift", "health", "model/report")


class Trial:
    def __init__(self, stack, seed):
        self.rng, self.folder = random.Random(seed), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.audio, self.hum = soundscape(600, seed=5)[0], heard(300, seed=7, events=False, hum_from_s=0)[0]
        self.broker = stack.enter_context(Mosquitto(self.folder / "mosquitto"))
        self.client = stack.enter_context(Listener(self.broker.url, filters=[f"+/pond/{one}" for one in ALERTS]))
        self.pulls = stack.enter_context(Listener(self.broker.url, filters=["+/pond/model/request"]))
        self.states = stack.enter_context(Listener(self.broker.url, filters=["+/pond/state"]))
        self.mills = stack.enter_context(Listener(self.broker.url, filters=["+/+/ack"]))
        self.registry = Registry(self.folder / "trainer", create=True)
        keys.ensure(self.registry)
        self.stored, self.episodes, self.numbers, self.problems = set(), {}, itertools.count(), []
        self.playing = threading.Event()
        self.publish("pond")
        config = write_config(self.folder, id="pond", trust="trainer/trainer.pub", state_dir="card", trial_s=30)
        self.trainer = stack.enter_context(Trainer(self.registry.data_dir, "--broker", self.broker.url))
        self.sensor = Process(self.folder / "sensor.log", "run", "--config", config, "--input", "-")
        self.sensor.words += ["--broker", self.broker.url]
        stack.callback(self.sensor.kill)
        self.start("sensor")
        self.wait_ready()

    def publish(self, name):
        model = replace(trained_model(), lineage=(Step("train", str(next(self.numbers))),))
        return versions.publish(self.registry, name, dumps(model), name="site.model")

    def start(self, who):
        if who == "trainer":
            Process.start(self.trainer)
        else:
            pipe, offset = self.sensor.start(stdin=subprocess.PIPE).process.stdin, self.rng.randrange(500) * RATE
            threading.Thread(target=self.play, args=(pipe, offset), daemon=True).start()

    def play(self, pipe, offset):
        """Only while both are up, so that the starts have the CPU."""
        with suppress(OSError), pipe:
            pipe.write(stream_header())
            for start in itertools.count(offset, RATE):
                self.playing.wait()
                pipe.write(self.audio[start % len(self.audio) :][:RATE].tobytes())
                time.sleep(1 / SPEED)

    def wait_ready(self):
        self.sensor.wait_for("connected to")
        self.trainer.wait_for("listening to the sensors")
        self.playing.set()

    def send_evidence(self):
        """From a new simulated sensor each time, so that every merge passes the gate."""
        name = f"mill-{len(self.episodes)}"
        self.episodes[name] = Voice(name).evidence("hum", self.hum, self.publish(name).sha256)
        send(self.mills, *self.episodes[name])
        return name

    def lead_up_to(self, who, moment):
        pause_s = self.rng.random()
        if moment != "starting":
            self.wait_ready()
        if moment == "with a backlog":
            self.broker.process.send_signal(signal.SIGSTOP)
            time.sleep(1)
        elif moment in ("pulling", "switching", "serving a pull"):
            self.pulls.heard.clear()
            offer, pause_s = self.publish("pond"), pause_s * 0.03
            chunks = -(-offer.size // 65_536)
            self.pulls.wait(
                "model/request",
                chunks if moment == "switching" else self.rng.randint(1, chunks - 1),
                sha256=offer.sha256,
            )
        elif moment == "taking evidence":
            self.send_evidence()
            pause_s *= 0.01
        elif moment == "merging":
            self.mills.wait(f"{self.send_evidence()}/ack", complete=True)
            pause_s *= 0.15
        time.sleep(pause_s * 2)

    def kill(self, who):
        victim = getattr(self, who)
        assert self.sensor.process.poll() is None, self.sensor.output
        assert self.trainer.process.poll() is None, self.trainer.output
        self.registry.close()  # Otherwise this process would spare the trainer the recovery of SQLite's log.
        victim.kill()
        self.playing.clear()
        self.broker.process.send_signal(signal.SIGCONT)
        assert "Traceback" not in victim.output, victim.output
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(self.folder / ("card" if who == "sensor" else who), copy, dirs_exist_ok=True)
            (self.examine_card if who == "sensor" else self.examine_registry)(Path(copy))
        self.start(who)

    def examine_card(self, folder):
        with closing(Store(folder)) as store:
            self.stored |= {json.loads(store.get(key))["id"] for key in store.keys("outbox/")}
            record = store.load("vital/models", Record) or Record()
            self.problems += store.damage
        for offer in (*record.confirmed, *([record.attempt.offer] if record.attempt else [])):
            ModelFolder(folder).load(offer)

    def examine_registry(self, folder):
        with closing(sqlite3.connect(folder / FILE_NAME)) as database:
            assert database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        with closing(Registry(folder)) as registry:
            for name in ("pond", *list(self.episodes)[-1:]):
                if head := versions.head(registry, name):
                    data = versions.read_file(registry, head.sha256)
                    assert hashlib.sha256(data).hexdigest() == head.sha256
                    loads(data)
            for ack in self.mills.messages("ack", complete=True):
                if not changes.has_arrived(registry, ack["sensor"], ack["episode"]):
                    self.problems.append(f"{ack['sensor']}'s evidence was acknowledged but not stored")

    def settle(self):
        """Lets all that is under way finish, and gives the figures."""
        self.wait_ready()
        last = self.publish("pond")
        self.client.wait("model/report", version=last.version, status="confirmed")
        self.sensor.stop()
        for name, parts in self.episodes.items():
            if not self.mills.messages(f"{name}/ack", complete=True):
                send(self.mills, *parts)
        with suppress(AssertionError):
            wait_until(lambda: not self.missing_from_history() and self.merged_once() == len(self.episodes))
        arrived = {message["id"] for topic in ALERTS for message in self.client.messages(topic)}
        states = self.states.messages("state")
        first = next(n for n, state in enumerate(states) if state["model_version"])
        self.problems += [
            f"{one['component']}: {one['cause']}"
            for one in self.client.messages("health", ok=False)
            if one["component"] in ("model", "state", "disk")
        ]
        reports = {one["id"]: one for one in self.client.messages("model/report")}.values()
        print(f"alerts delivered: {len(arrived)}, of which {len(self.stored)} were found in a killed sensor's outbox")
        print("reports:", dict(Counter(one["status"] for one in reports)))
        print("rolled back because:", dict(Counter(one["reason"] for one in reports if one["status"] == "rolled_back")))
        return {
            "stored alerts that never arrived": len(self.stored - arrived),
            "alerts missing from the history": self.missing_from_history(),
            "states with no model": sum(not state["model_version"] for state in states[first:]),
            f"of {len(self.episodes)} episodes, not merged exactly once": len(self.episodes) - self.merged_once(),
            "damage found": len(self.problems),
        }

    def missing_from_history(self):
        ended = {event.event_id: event.duration_s is not None for event in history.events(self.registry, "pond")}
        noted = set(self.registry.column("SELECT key FROM entries WHERE sensor = 'pond'"))
        missing = [
            one
            for one in self.client.messages("event")
            if ended.get(one["event_id"]) not in (True, one["phase"] == "end")
        ]
        missing += [one for one in self.client.messages("health") if one["id"] not in noted]
        return len(missing + [one for one in self.client.messages("drift") if f"drift {one['episode']}" not in noted])

    def merged_once(self):
        return sum(len(versions.of_sensor(self.registry, name)) == 2 for name in self.episodes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ExitStack() as stack:
        trial, done, who = Trial(stack, options.seed), Counter(), "sensor"
        for number in range(1, options.kills + 1):
            victim = trial.rng.choice(list(MOMENTS))
            moment = trial.rng.choice(MOMENTS[victim])
            who = who if moment == "starting" else victim  # Only the last victim is starting.
            print(f"{number}: the {who}, {moment}", flush=True)
            trial.lead_up_to(who, moment)
            trial.kill(who)  # A start that fails, or a model that is not whole, ends the trial here.
            done[who, moment] += 1
        print(*(f"{count:4}  {who}, {moment}" for (who, moment), count in sorted(done.items())), sep="\n")
        failures = trial.settle()
        print(*(f"{name:<38} {count}" for name, count in failures.items()), *trial.problems, sep="\n")
        return int(any(failures.values()))


if __name__ == "__main__":
    raise SystemExit(main())
