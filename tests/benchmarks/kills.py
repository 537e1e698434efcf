"""Faults of a real sensor, a real trainer and their broker, at seeded random moments, while alerts are being made.

    python -m tests.benchmarks.kills --broker mosquitto
    python -m tests.benchmarks.kills --broker embedded

The sensor hears synthesised audio and is offered model after model. Simulated sensors give the trainer merges to make.
A victim stays down for a moment, and the next fault may strike before the last is mended. At the end, each alert that
the sensor printed or kept must be in the history exactly once. A full disk is a limit on the size of files.
"""

import argparse
import hashlib
import itertools
import json
import logging
import os
import random
import resource
import shutil
import signal
import sqlite3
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
from soundpost.mqtt.journal import Journal
from soundpost.protocol import messages
from soundpost.sensor.updates.models import Models
from soundpost.sensor.updates.pull import PulledFiles
from soundpost.storage.store import Store
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import backup, changes, history, keys, retention, sensors, versions
from soundpost_trainer.fleet.registry.database import FILE_NAME, Registry
from tests.support.fleet import Voice
from tests.support.forked import Forked, cpu_s, warm_up
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import eventful, stream_header, write_config
from tests.support.sites import heard, trained_model
from tests.support.waiting import free_port, wait_until

SPEED = 60
FAULTS = {
    ("sensor", "killed"): 12,
    ("sensor", "killed as it starts"): 5,
    ("sensor", "killed in a pull"): 3,
    ("sensor", "killed at a switch"): 3,
    ("sensor", "stopped"): 8,
    ("sensor", "full disk"): 3,
    ("trainer", "killed"): 12,
    ("trainer", "killed as it starts"): 5,
    ("trainer", "killed in a pull"): 3,
    ("trainer", "killed in a merge"): 2,
    ("trainer", "stopped"): 10,
    ("trainer", "restored"): 4,
    ("trainer", "full disk"): 3,
    ("trainer", "full disk, then stopped"): 3,
    ("broker", "killed"): 8,
    ("broker", "stopped"): 8,
    ("broker", "wiped"): 8,
}
"""With their weights. The embedded broker has no faults of its own: it ends with the trainer, and keeps nothing."""
WARM = ("soundpost.commands.run", "soundpost_trainer.commands.serve", "soundpost_trainer.broker.embedded")


class Trial:
    def __init__(self, stack, seed, *, embedded):
        self.rng, self.folder = random.Random(seed), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.audio = (eventful(24), soundscape(300, seed=5)[0], soundscape(400, seed=6, hum_from_s=0)[0])
        self.hum = heard(300, seed=7, events=False, hum_from_s=0)[0]
        self.broker = None if embedded else stack.enter_context(Mosquitto(self.folder / "mosquitto"))
        port = self.broker.port if self.broker else free_port()
        url = f"mqtt://127.0.0.1:{port}"
        self.registry = Registry(self.folder / "trainer", create=True)
        keys.ensure(self.registry)
        self.numbers, self.problems, self.merges = itertools.count(), [], Counter()
        self.publish("pond")
        self.back_up()
        settings = {"trust": "trainer.pub", "trial_s": 30, "broker": {"url": url, "retry_max_s": 0.25}}
        shutil.copy(self.folder / "trainer/trainer.pub", self.folder)
        config = write_config(self.folder, id="pond", state_dir="card", **settings)
        self.sensor = Forked("run", "--config", config, "--input", "-", "--json")
        where = ("--port", port) if embedded else ("--broker", url)
        self.trainer = Forked("serve", "--data-dir", self.registry.data_dir, "--console-port", 0, *where)
        for who in ("trainer", "sensor"):
            self.start(who)
            stack.callback(getattr(self, who).end)
        self.client = stack.enter_context(Listener(url, filters=["+/pond/model/request", "+/pond/state", "+/+/ack"]))

    def publish(self, name):
        model = replace(trained_model(), lineage=(Step("train", str(next(self.numbers))),))
        return parts.publish(self.registry, name, dumps(model), name="site.model")

    def back_up(self):
        (self.folder / "backup").unlink(missing_ok=True)
        retention.sweep_files(self.registry)
        backup.back_up(self.registry, self.folder / "backup")

    def start(self, who):
        getattr(self, who).start()
        if who == "sensor":
            audio = self.rng.choices(self.audio, (6, 2, 1))[0]
            threading.Thread(target=play, args=(self.sensor.stdin, audio), daemon=True).start()

    def wait_ready(self):
        self.sensor.wait_for("listens to")
        self.trainer.wait_for("listening to the sensors")

    def pause(self, most_s):
        time.sleep(self.rng.uniform(0, most_s))

    def strike(self, who, fault):
        self.wait_ready()
        self.pause(0.6)
        if who == "broker":
            self.strike_broker(fault)
        elif fault == "full disk":
            self.fill_disk(who)
        elif fault == "killed in a merge":
            self.kill_in_merge()
        else:
            if fault in ("killed in a pull", "killed at a switch"):
                self.begin_pull(whole=fault == "killed at a switch")
            elif fault == "full disk, then stopped":
                self.trainer.limit_files(0)
                self.pause(1)
            self.end(who, signal.SIGKILL if fault.startswith("killed") else signal.SIGTERM)
            if fault == "restored":
                self.restore()
            elif fault == "killed as it starts":
                self.start(who)
                self.pause(0.2)
                self.end(who, signal.SIGKILL)
            self.start(who)

    def strike_broker(self, fault):
        if fault != "stopped":
            self.broker.process.send_signal(signal.SIGSTOP)  # What is sent now is under way when it dies.
            self.pause(0.2)
            self.broker.process.kill()
        self.broker.stop()
        if fault == "wiped":
            (self.broker.folder / "mosquitto.db").unlink(missing_ok=True)
        self.pause(0.4)
        self.broker.start()

    def fill_disk(self, who):
        victim = getattr(self, who)
        faults = victim.log.count("disk fault") + 1
        victim.limit_files(0)
        if who == "sensor":  # What it makes now is only in memory, so it must not be killed until it has saved that.
            victim.wait_for("disk fault", faults)
        self.pause(1)
        victim.limit_files(resource.RLIM_INFINITY)
        if who == "sensor":
            victim.wait_for("disk recovered", faults)

    def begin_pull(self, *, whole):
        offer = self.publish("pond")
        last = (offer.size - 1) // messages.CHUNK_BYTES * messages.CHUNK_BYTES
        wanted = {"sha256": offer.sha256} | ({"offset": last} if whole else {})
        with suppress(AssertionError):  # Our own client may have been cut off.
            wait_until(lambda: self.client.messages("model/request", **wanted), timeout_s=5)
        self.pause(0.03)

    def kill_in_merge(self):
        """The evidence is a new sensor's each time, so that the merge passes the gate."""
        name = f"mill-{self.merges.total()}"
        evidence = Voice(name).evidence("hum", self.hum, self.publish(name).sha256)

        def send_until_acknowledged():
            for part in evidence:
                self.client.connection.publish(f"soundpost/{name}/evidence", messages.encode(part))
            time.sleep(0.2)
            return self.client.messages(f"{name}/ack", complete=True)

        wait_until(send_until_acknowledged)
        self.end("trainer", signal.SIGKILL)
        if not changes.has_arrived(self.registry, name, "hum"):
            self.problems.append(f"{name}'s evidence was acknowledged but not stored")
        self.start("trainer")
        wait_until(lambda: changes.of_sensor(self.registry, name)[0].status != "queued")
        self.merges[len(versions.of_sensor(self.registry, name)) - 1] += 1
        sensors.forget(self.registry, name)

    def restore(self):
        """All since the latest backup must be fetched again."""
        shutil.rmtree(self.folder / "trainer")
        self.registry = backup.restore(self.folder / "backup", self.folder / "trainer")

    def end(self, who, number):
        victim = getattr(self, who)
        assert victim.process.is_alive(), victim.log
        self.registry.close()  # Otherwise this process would spare the trainer the recovery of SQLite's log.
        status = victim.end(number)
        assert status == (0 if number == signal.SIGTERM else -number), victim.log
        assert "Traceback" not in victim.log, victim.log
        if number == signal.SIGKILL and self.rng.random() < 0.25:
            with tempfile.TemporaryDirectory() as copy:  # The victim must do its own recovery.
                shutil.copytree(self.folder / ("card" if who == "sensor" else who), copy, dirs_exist_ok=True)
                (self.examine_card if who == "sensor" else self.examine_registry)(Path(copy))
        self.pause(0.4)

    def examine_card(self, folder):
        with closing(Store(folder)) as store:
            record = store.load(Models.KEY, Models.record_type) or Models.record_type()
            self.problems += store.damage
        for offer in (*record.confirmed, *([record.attempt.offer] if record.attempt else [])):
            if not PulledFiles(folder / "models", "model").holds(offer):
                self.problems.append(f"the file of model version {offer.version} is damaged")

    def examine_registry(self, folder):
        with closing(sqlite3.connect(folder / FILE_NAME)) as database:
            assert database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        with closing(Registry(folder)) as registry:
            if head := versions.head(registry, "pond"):
                data = versions.read_file(registry, head.sha256)
                assert hashlib.sha256(data).hexdigest() == head.sha256
                loads(data)

    def settle(self):
        """Lets all that is under way finish, and gives the counts that should be 0."""
        self.wait_ready()
        last = self.publish("pond")
        self.client.wait("state", model_sha256=last.sha256, on_trial=False)
        self.sensor.stdin.close()  # At the end of its input, a sensor stays for what the trainer fetches.
        self.sensor.process.join()
        printed = list(map(json.loads, self.sensor.lines))
        made = {alert["id"]: alert for alert in (*printed, *kept(self.folder / "card"))}.values()
        with suppress(AssertionError):
            wait_until(lambda: not expected(made) - stored(self.registry), timeout_s=10)
        self.problems += [
            f"{alert['component']}: {alert['cause']}"
            for alert in made
            if alert["type"] == "health" and alert["component"] in ("model", "state", "id") and not alert["ok"]
        ]
        print("alerts made:", len(made), dict(Counter(alert["type"] for alert in made)))
        print("reports:", dict(Counter(alert["status"] for alert in made if alert["type"] == "model/report")))
        print("merges made from each episode:", dict(self.merges))
        return {
            "alerts missing from the history": (expected(made) - stored(self.registry)).total(),
            "rows that are twice in it, or no alert": (stored(self.registry) - expected(made)).total(),
            "counted as lost": sensors.get(self.registry, "pond").lost,
            "states with no model": self.states_without_model(),
            "episodes not merged exactly once": self.merges.total() - self.merges[1],
            "damage found": len(self.problems),
        }

    def states_without_model(self):
        states = sorted(self.client.messages("state"), key=lambda state: state["seq"])
        running = itertools.dropwhile(lambda state: not state["model_version"] or state["on_trial"], states)
        return sum(not state["model_version"] for state in running)


def play(pipe, audio):
    with suppress(OSError), pipe:
        os.write(pipe.fileno(), stream_header())
        for start in itertools.count(0, 2 * RATE):
            os.write(pipe.fileno(), audio[start % len(audio) :][: 2 * RATE].tobytes())
            time.sleep(2 / SPEED)


def kept(card):
    with closing(Store(card)) as store:
        journal = Journal(store)
        alerts = (number for number in journal if journal.kind(number) != "bands")
        return [json.loads(journal.read(number)) | {"type": journal.kind(number)} for number in alerts]


def expected(alerts):
    rows = set()
    for alert in alerts:
        if alert["type"] == "event":
            rows |= {(alert["event_id"], "start"), (alert["event_id"], alert["phase"])}
        else:
            rows.add(f"drift {alert['episode']}" if alert["type"] == "drift" else alert["id"])
    return Counter(rows)


def stored(registry):
    events = history.events(registry, "pond")
    rows = Counter((event.event_id, "start") for event in events)
    rows.update((event.event_id, "end") for event in events if event.duration_s is not None)
    told = "kind IN ('drift', 'health') OR (kind = 'model' AND json_extract(details, '$.status') IS NOT NULL)"
    told += " OR json_type(details, '$.over') IS NOT NULL"  # A follow-up.
    rows.update(registry.column(f"SELECT key FROM entries WHERE sensor = 'pond' AND ({told})"))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--broker", choices=("mosquitto", "embedded"), default="mosquitto")
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults = {key: weight for key, weight in FAULTS.items() if key[0] != "broker" or options.broker == "mosquitto"}
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.disable(logging.WARNING)  # Our own client loses the broker at most faults.
    warm_up("tests.benchmarks.kills", *WARM)
    with ExitStack() as stack:
        trial, done = Trial(stack, options.seed, embedded=options.broker == "embedded"), Counter()
        for number, (who, fault) in enumerate(trial.rng.choices(list(faults), faults.values(), k=options.faults), 1):
            print(f"{number}: the {who}, {fault}", flush=True)
            trial.strike(who, fault)  # A start that fails, or a model that is not whole, ends the trial here.
            done[who, fault] += 1
            if number % 40 == 0:
                trial.back_up()
        print(*(f"{count:4}  {who}, {fault}" for (who, fault), count in sorted(done.items())), sep="\n")
        failures = trial.settle()
        print(*(f"{name:<40} {count}" for name, count in failures.items()), *trial.problems, sep="\n")
        print(f"CPU: {cpu_s():.0f} s")
        return int(any(failures.values()))


if __name__ == "__main__":
    raise SystemExit(main())
