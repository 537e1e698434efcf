"""What a quiet day costs on the link, with the defaults and with the `metered` preset.

    python -m tests.benchmarks.link_cost

A sensor with a model replays two quiet hours to a hub, over TLS and through a relay that counts both directions. Each
TCP segment adds 52 bytes of headers. The first half hour is left out, and the cost of connecting is given apart.
Keep-alives follow the clock and not the audio, so one is measured on an idle link, and counted once an interval.
"""

import socket
import struct
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from soundpost.config import parse_config
from soundpost.mqtt.connection import Connection
from soundpost.native.library import load_all
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.release.own import FIRMWARE_CONFIG
from tests.support import cards, own_broker
from tests.support.fleet import Trainer
from tests.support.sensors import Process, model_bytes, quiet, write_config
from tests.support.waiting import wait_until

HEADER_BYTES = 52
SEGMENT_BYTES = 1_400
DAY_S = 86_400


class Meter:
    """Relays one connection."""

    def __init__(self, port):
        self._server, self._bytes = socket.socket(), [0, 0]
        self._server.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, SEGMENT_BYTES)
        self._server.bind(("127.0.0.1", 0))
        self._server.listen()
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._relay, args=(port,), daemon=True).start()

    def total(self):
        info = self._near.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)
        return sum(self._bytes) + HEADER_BYTES * sum(struct.unpack_from("II", info, 136))  # Segments out and in.

    def _relay(self, port):
        self._near, far = self._server.accept()[0], socket.create_connection(("127.0.0.1", port))
        for one in (self._near, far):
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._copy, args=(far, self._near, 0), daemon=True).start()
        self._copy(self._near, far, 1)

    def _copy(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(65_536):
                self._bytes[direction] += len(data)
                sink.sendall(data)


def ping_bytes(broker):
    meter = Meter(broker.port)
    with Connection(replace(broker, host="localhost", port=meter.port), keepalive_s=5) as connection:
        connection.wait()
        time.sleep(1)
        before = meter.total()
        time.sleep(7)
        return meter.total() - before


def measure(folder, registry, name, keys):
    broker = mosquitto.access(registry.data_dir, name).broker
    meter, keepalive_s = Meter(broker.port), parse_config(yaml.safe_dump(keys)).broker.keepalive_s
    access = {"username": name, "password": broker.password, "ca_file": broker.ca_file, "keepalive_s": 3_600}
    keys = keys | {"broker": access | {"url": f"mqtts://localhost:{meter.port}"}}
    config = write_config(folder, id=name, state_dir=name, trust=registry.data_dir / "trainer.pub", **keys)
    with Process("run", "--config", config, "--input", "-") as sensor:
        wait_until(lambda: (found := sensors.find(registry, name)) and found.state, "its first state")
        time.sleep(2)
        connecting = meter.total()
        parts.publish(registry, name, model_bytes(), name="model", trial=False)
        sensor.wait_log("installed")
        totals = []
        for minute in range(120):
            sensor.feed(np.roll(quiet(600), -minute * 960_000)[:960_000])
            time.sleep(0.7)  # So that each state is sent, as in real time.
            totals.append(meter.total())
    day = (totals[-1] - totals[29]) * DAY_S / (90 * 60)
    pings = ping_bytes(broker) * DAY_S / keepalive_s
    print(f"{name}: {(day + pings) / 1e6:.2f} MB a day, of which {pings / 1e6:.2f} are keep-alives.", end=" ")
    print(f"Connecting costs {connecting / 1e3:.0f} KB.")


def main(folder):
    load_all()
    data_dir = cards.trainer_folder(folder / "hub")
    metered = yaml.safe_load((FIRMWARE_CONFIG / "presets/metered.yaml").read_text())
    for name in ("default", "metered"):
        cards.provision(folder / f"card-{name}", "--bundle", "--name", name, "--data-dir", data_dir)
    url = f"mqtts://localhost:{mosquitto.address(data_dir).port}"
    with own_broker.running(data_dir), Trainer(data_dir, "--broker", url):
        for name, keys in (("default", {}), ("metered", metered)):
            measure(folder, Registry(data_dir), name, keys | {"remote_upgrades": True})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
