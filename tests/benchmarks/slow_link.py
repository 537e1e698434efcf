"""The whole loop, over a link that delays and loses packets in both directions.

    sudo python -m tests.benchmarks.slow_link

It needs Debian's iproute2, vde-switch and vde-wirefilter. The hub and the sensor each get a network namespace, so no
packet reaches a real network. The sensor hears events before the trainer first starts, and then a drift.
"""

import argparse
import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from soundpost.features.layout import RATE
from soundpost.model.file import dumps
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import history, keys
from soundpost_trainer.fleet.registry.database import Registry
from tests.benchmarks.kills import expected, stored
from tests.support.fleet import Trainer
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import Process, write_config
from tests.support.sites import trained_model
from tests.support.waiting import wait_until

NEW_NETWORK = 0x4000_0000
FIELD = f"soundpost-field-{os.getpid()}"
ENTER_FIELD = f"import ctypes, os; assert not ctypes.CDLL(None).setns(os.open('/run/netns/{FIELD}', 0), {NEW_NETWORK})"
HUB = "127.0.0.2"
PATIENCE_S = 900


def run(*commands):
    for command in commands:
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


def lay_link(stack, folder, delay_ms, loss):
    """The broker stays on the hub's loopback, of which the field reaches one address across the link."""
    assert not ctypes.CDLL(None).unshare(NEW_NETWORK), "this needs root"
    run("ip link set lo up", f"ip netns add {FIELD}", "ip tuntap add hub mode tap", "ip tuntap add field mode tap")
    stack.callback(run, f"ip netns delete {FIELD}")
    switch = f"vde_switch --hub --tap hub --sock {folder}/switch"
    wire = f"wirefilter -v {folder}/switch:tap://field -d {delay_ms} -l {loss}"
    for command, tap in ((switch, "hub"), (wire, "field")):
        process = stack.enter_context(subprocess.Popen(command.split(), stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        stack.callback(process.kill)
        run(f"ip link set {tap} up")
        wait_until(lambda tap=tap: b"LOWER_UP" in subprocess.check_output(["ip", "link", "show", tap]), command)
        wait_until((folder / "switch/ctl").exists, "the switch")
    run(f"ip link set field netns {FIELD}")
    for inside, tap, address in (("", "hub", "192.0.2.1"), (f"ip netns exec {FIELD} ", "field", "192.0.2.2")):
        run(f"{inside}ip address add {address}/30 dev {tap}", f"{inside}ip link set {tap} up")
        run(f"{inside}sysctl net.ipv4.conf.{tap}.route_localnet=1")
    own = (
        "link set lo up",
        "address flush dev lo",
        "address add 127.0.0.1/32 dev lo",
        f"route add {HUB} via 192.0.2.1",
    )
    run(*(f"ip -n {FIELD} {command}" for command in own))


def probe(count=300):
    """The round trip and the loss, by datagrams that are echoed."""
    with socket.socket(type=socket.SOCK_DGRAM) as hub:
        hub.bind((HUB, 0))
        echo = f"""{ENTER_FIELD}
import socket
link = socket.socket(type=socket.SOCK_DGRAM)
link.connect({hub.getsockname()})
for _ in range(10): link.send(b"")
link.settimeout(10)
for _ in range({count}): link.send(link.recv(99))"""
        with subprocess.Popen([sys.executable, "-c", echo], stderr=subprocess.DEVNULL):
            hub.settimeout(30)
            field, trips = hub.recvfrom(99)[1], []

            def send():
                for _ in range(count):
                    hub.sendto(str(time.monotonic()).encode(), field)
                    time.sleep(0.02)

            threading.Thread(target=send).start()
            hub.settimeout(3)
            try:
                while True:
                    if sent := hub.recv(99):
                        trips.append(time.monotonic() - float(sent))
            except TimeoutError:
                print(f"round trip {sorted(trips)[len(trips) // 2]:.2f} s; {count - len(trips)} of {count} lost")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--delay-ms", type=int, default=400, help="each way")
    parser.add_argument("--loss", type=float, default=5, help="percent, each way")
    options = parser.parse_args()
    audio, model = soundscape(900, seed=3, hum_from_s=300)[0], dumps(trained_model())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        lay_link(stack, folder, options.delay_ms, options.loss)
        probe()
        broker = stack.enter_context(Mosquitto(folder / "mosquitto", extra=f"listener 1883 {HUB}"))
        client = stack.enter_context(Listener(broker.url))
        registry = Registry(folder / "trainer", create=True)
        keys.ensure(registry)
        config = write_config(folder, id="pond", trust="trainer/trainer.pub", state_dir="card", trial_s=60)
        words = ("run", "--config", config, "--input", "-", "--broker", f"mqtt://{HUB}", "--json")

        def timed(what, condition):
            began = time.monotonic()
            wait_until(lambda: condition() or sensor.process.poll() is not None, what, PATIENCE_S)
            assert sensor.process.poll() is None, sensor.log
            print(f"{time.monotonic() - began:6.1f} s  {what}", flush=True)

        def made():
            return list(map(json.loads, sensor.output.splitlines()))

        def missing():
            return expected(made()) - stored(registry)

        def reported(version, status):
            return lambda: client.messages("model/report", version=version, status=status)

        sensor = stack.enter_context(Process(*words, prelude=ENTER_FIELD))
        timed("to start and connect", lambda: client.messages("state"))
        sensor.feed(audio[: 200 * RATE])
        wait_until(lambda: client.messages("health", component="microphone"), "the pause that follows", PATIENCE_S)
        stack.enter_context(Trainer(registry.data_dir, "--broker", broker.url))
        timed(
            f"to fetch the {len(made())} alerts from before the trainer",
            lambda: history.events(registry, "pond") and not missing(),
        )
        parts.publish(registry, "pond", model, name="site.model")
        timed(f"to pull a model of {len(model):,} bytes", reported(1, "installed"))
        sensor.feed(audio[200 * RATE : 800 * RATE])
        timed("from a drift to the merged model, installed", reported(2, "installed"))
        sensor.feed(audio[800 * RATE :])
        timed("to confirm it", reported(2, "confirmed"))
        timed("until the history has every alert", lambda: not missing())
        print(f"alerts: {len(made())}; connections: {sensor.log.count('connected to')}")


if __name__ == "__main__":
    main()
