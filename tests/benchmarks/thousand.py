"""1,000 simulated sensors on one real trainer, 100 of them drifting at once.

    python -m tests.benchmarks.thousand

Each sensor has its own TLS connection and account at the Mosquitto of `soundpost broker`. It sends a state and an event
each minute. One that drifts sends its own evidence, checks the offer's signature, pulls, and checks the SHA-256.
"""

import argparse
import hashlib
import random
import resource
import selectors
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from paho.mqtt import client as mqtt

from soundpost.model.file import dumps
from soundpost.protocol import messages
from soundpost.protocol.journal import Fetch, JournalPage
from soundpost.protocol.signing import Trust
from soundpost.protocol.topics import FROM_TRAINER, ONLINE, RETAINED, Topic, Topics
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import changes, keys, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.fleet import Process, Trainer, Voice
from tests.support.sites import heard, trained_model
from tests.support.waiting import free_port

TOPICS = Topics()
INTERVAL_S = 60
RETRY_S = 15


class Simulated(Voice):
    def __init__(self, access, context, trust, running):
        super().__init__(access.broker.username)
        self.trust, self.running, self.events = trust, running, 0
        self.parts, self.offer, self.asked_at, self.delivered_at = [], None, 0.0, None
        self.due = time.monotonic() + random.uniform(0, INTERVAL_S)
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, self.name, protocol=mqtt.MQTTv5)
        self.client.username_pw_set(self.name, access.broker.password)
        self.client.tls_set_context(context)
        self.client.on_message = self.receive
        self.client.connect(access.broker.host, access.broker.port, keepalive=3_600)
        self.client.subscribe([(TOPICS.of(self.name, topic), 1) for topic in FROM_TRAINER])
        self.client.publish(TOPICS.of(self.name, Topic.STATUS), ONLINE, qos=1, retain=True)
        self.send_state()

    def send(self, *sent):
        for message in sent:
            topic = messages.topic_of(message)
            self.client.publish(TOPICS.of(self.name, topic), messages.encode(message), qos=1, retain=topic in RETAINED)

    def send_state(self):
        model = {"model_version": self.running.version, "highest_version": self.running.version}
        self.send(self.state(level_dbfs=random.uniform(-60, -50), model_sha256=self.running.sha256, **model))

    def tick(self, now, rows):
        if now >= self.due:
            self.due, self.events = now + INTERVAL_S, self.events + 1
            self.send_state()
            self.send(self.event(str(self.events)), self.event(str(self.events), rows=rows[:3]))
        if (self.parts or self.offer) and now > self.asked_at + RETRY_S:
            self.ask()

    def begin_drift(self, rows):
        self.send(self.drift("hum"))
        self.parts = self.evidence("hum", rows, self.running.sha256)
        self.ask()

    def ask(self):
        self.asked_at = time.monotonic()
        self.send(*([self.request(self.offer, self.pulled)] if self.offer else self.parts))

    def receive(self, _client, _data, packet):
        match message := messages.decode(TOPICS.parse(packet.topic)[1], packet.payload, sensor=self.name):
            case messages.Ack(complete=True):
                self.parts = []
            case Fetch():  # It keeps no journal, so the trainer asks once.
                self.send(self.make(JournalPage, asked=message.after, after=0, through=message.after, last=0))
            case messages.Offer() if message.version > self.running.version and not self.offer:
                self.trust.check(message)
                self.offer, self.pulled, self.digest = message, 0, hashlib.sha256()
                self.ask()
            case messages.Chunk() if self.offer and message.offset == self.pulled:
                self.digest.update(message.data)
                self.pulled += len(message.data)
                if self.pulled < self.offer.size:
                    self.ask()
                else:
                    assert self.digest.hexdigest() == self.offer.sha256
                    self.running, self.offer, self.delivered_at = self.offer, None, time.monotonic()
                    self.send(self.report(self.running, "installed"))
                    self.send_state()


class Crowd:
    """All the sensors on one thread."""

    def __init__(self, rows):
        self.members, self._rows, self._selector = [], rows, selectors.DefaultSelector()

    def add(self, sensor):
        self.members.append(sensor)
        self._selector.register(sensor.client.socket(), selectors.EVENT_READ, sensor.client)

    def run_until(self, done, timeout_s):
        deadline, tick_at = time.monotonic() + timeout_s, 0
        while (now := time.monotonic()) < deadline:
            for key, _ in self._selector.select(0.05):
                assert key.data.loop_read() == mqtt.MQTT_ERR_SUCCESS, "a sensor lost its connection"
                while key.fileobj.pending():
                    key.data.loop_read()
                key.data.loop_write()
            if now >= tick_at:
                tick_at = now + 0.25
                for sensor in self.members:
                    sensor.tick(now, self._rows)
                    if sensor.client.want_write():
                        sensor.client.loop_write()
                if done():
                    return True
        return False


def usage(pid):
    """Peak resident MB, and seconds of CPU."""
    status, stat = (Path(f"/proc/{pid}/{name}").read_text() for name in ("status", "stat"))
    return int(status.split("VmHWM:")[1].split()[0]) / 1024, sum(map(int, stat.split()[13:15])) / 100


def accept_held(registry):
    """Plays the operator, so that a merge which the gate holds back is delivered too."""
    for sensor, change in registry.run(
        "SELECT sensor, id FROM changes WHERE status = 'held' AND NOT overrule LIMIT 1"
    ).fetchall():
        review.accept(registry, sensor, change)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sensors", type=int, default=1_000)
    parser.add_argument("--drifting", type=int, default=100)
    options = parser.parse_args()
    random.seed(0)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    model, hum = dumps(trained_model()), heard(1_200, seed=7, hum_from_s=0)[0]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        registry = Registry(folder / "trainer", create=True)
        keys.ensure(registry)
        mosquitto.set_up(registry.data_dir, hosts=["127.0.0.1"], port=free_port(), bind="127.0.0.1")
        names = [f"s{n:04}" for n in range(options.sensors)]
        accounts = [mosquitto.add_sensor(registry.data_dir, name) for name in names]
        with registry.writing():  # As `publish`, with the file checked and stored once.
            sha256, how = versions.store_file(registry, model), {"origin": "publish", "note": "site.model"}
            first = [
                versions.add(registry, sensors.add(registry, name).name, sha256, **how, trial=True, unreviewed=())
                for name in names
            ]
        broker = Process(folder / "broker.log", "broker", "start", "--data-dir", registry.data_dir).start()
        stack.callback(broker.stop)
        broker.wait_for("running")
        trainer = stack.enter_context(Trainer(registry.data_dir, "--broker", mosquitto.address(registry.data_dir)))

        crowd, context = Crowd(hum), accounts[0].broker.tls_context()
        trust = Trust((keys.signing_key(registry).public,))
        for access, version in zip(accounts, first, strict=True):
            crowd.add(Simulated(access, context, trust, version))
        settled = "SELECT count(*) FROM sensors WHERE online AND state NOTNULL"
        assert crowd.run_until(lambda: registry.value(settled) == len(names), 300)

        drifting, began, cpu_before_s = (
            crowd.members[: options.drifting],
            time.monotonic(),
            usage(trainer.process.pid)[1],
        )
        for sensor, start in zip(drifting, np.linspace(0, len(hum) - 420, len(drifting)).astype(int), strict=True):
            sensor.begin_drift(hum[start : start + 420])
        installed = "SELECT count(*) FROM versions WHERE version = 2 AND status = 'installed'"
        crowd.run_until(lambda: accept_held(registry) or registry.value(installed) == len(drifting), 900)
        cpu_s = usage(trainer.process.pid)[1] - cpu_before_s
        crowd.run_until(lambda: False, began + INTERVAL_S - time.monotonic())
        for sensor in crowd.members:
            sensor.due = float("inf")
        sent = sum(sensor.events for sensor in crowd.members)
        stored = "SELECT count(*) FROM events WHERE duration_s NOTNULL"
        crowd.run_until(lambda: registry.value(stored) == sent, 60)

        waits = [sensor.delivered_at - began for sensor in drifting if sensor.delivered_at]
        listing_began, listed = time.process_time(), len(sensors.summaries(registry))
        listing_s, peak_mb = time.process_time() - listing_began, usage(trainer.process.pid)[0]
        print(f"merges delivered    {len(waits)} of {len(drifting)}, of {len(model) / 1e6:.1f} MB each")
        print(f"held, then accepted {registry.value('SELECT count(*) FROM changes WHERE overrule')}")
        print(f"time to deliver     median {statistics.median(waits):.0f} s, last {max(waits):.0f} s")
        print(f"trainer             {cpu_s:.0f} s of CPU meanwhile, peak {peak_mb:.0f} MB")
        print(f"events stored       {registry.value(stored)} of {sent}")
        print(f"list of {listed} sensors {listing_s * 1000:.0f} ms of CPU")
        for sensor in (sensor for sensor in drifting if not sensor.delivered_at):
            print(sensor.name, [(change.status, change.reason) for change in changes.of_sensor(registry, sensor.name)])
        trainer.stop()
        return int(len(waits) < len(drifting) or peak_mb > 1_000 or registry.value(stored) < sent)


if __name__ == "__main__":
    raise SystemExit(main())
