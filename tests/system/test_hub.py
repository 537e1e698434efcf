"""`soundpost hub`, `watch --data-dir`, and running Mosquitto on other systems."""

import json
import os
import signal
import socket
import threading

import paho.mqtt.client as mqtt
import pytest

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Connection
from soundpost.protocol.topics import Topics
from soundpost_trainer.broker import mosquitto, process, retained
from soundpost_trainer.fleet.registry import history
from soundpost_trainer.fleet.registry.database import Registry
from tests.support import own_broker
from tests.support.commands import soundpost
from tests.support.fleet import Process, Voice
from tests.support.waiting import DEADLINE_S, free_port, listening, wait_until


@pytest.fixture
def data_dir(tmp_path):
    mosquitto.set_up(tmp_path / "hub", hosts=["127.0.0.1"], port=free_port(), bind="127.0.0.1")
    return tmp_path / "hub"


def test_one_command_runs_a_hub_that_can_be_watched_twice_and_through_a_kill(tmp_path):
    folder, port, voice = tmp_path / "new hub", free_port(), Voice()
    folder.mkdir()
    common = ("hub", "--data-dir", folder, "--console-port", 0)
    with (
        Process(tmp_path / "early.log", "watch", "--data-dir", folder, "--json") as early,
        Process(tmp_path / "hub.log", *common, "--port", port, "--bind", "127.0.0.1") as hub,
    ):
        hub.wait_for("listening to the sensors")
        assert f".local:{port}\n" in hub.output
        mosquitto.add_sensor(folder, "pond")
        early.wait_for("Watching")
        own_broker.send_as(folder, "pond", voice.state(needs_review=True), voice.event("1", label="dog"))
        early.wait_for("dog")
        with Process(tmp_path / "late.log", "watch", "--data-dir", folder) as late:
            late.wait_for("needs review")
        with socket.create_connection(("127.0.0.1", json.loads((folder / "relay.json").read_text())["port"])) as other:
            other.sendall(b"not the token")
            assert other.recv(1) == b""
        wait_until(lambda: history.events(Registry(folder), "pond"))

        hub.process.kill()
        wait_until(lambda: not listening(port), "Mosquitto to end with its hub")
        with Process(tmp_path / "again.log", *common) as again:
            again.wait_for("listening to the sensors")
            wait_until(lambda: early.output.count("Watching") == 2)
            own_broker.send_as(folder, "pond", voice.event("2", label="cat"))
            early.wait_for("cat").process.send_signal(signal.SIGINT)
            again.process.send_signal(signal.SIGINT)
            assert (early.process.wait(DEADLINE_S), again.process.wait(DEADLINE_S)) == (0, 0)
    assert not listening(port)
    assert early.output.count("dog") == 1
    assert "nowhere: No such file" in soundpost("watch", "--data-dir", tmp_path / "nowhere").err


def test_a_retired_sensor_leaves_nothing_at_the_broker(data_dir):
    def kept():
        """All that comes before the answer to a message that is sent after subscribing."""
        heard, home = {}, mosquitto.access(data_dir, "consumer.home-assistant").broker
        with Connection(home, subscriptions=["#"], on_message=heard.__setitem__) as connection:
            connection.wait()
            connection.deliver("homeassistant/status", b"online")
            wait_until(lambda: heard.pop("homeassistant/status", None))
        return set(heard)

    paths = {"soundpost/pond/status", "soundpost/pond/state", "homeassistant/device/pond/config"}
    sensor = Connection(mosquitto.add_sensor(data_dir, "pond").broker, retry_max_s=0.25)
    with process.running(data_dir, threading.Event()), sensor:
        sensor.wait()
        assert [sensor.deliver(path, b"x", retain=True) for path in paths] == [None] * 3
        assert kept() == paths
        mosquitto.remove(data_dir, "pond")
        wait_until(lambda: "refused us" in (sensor.error or ""))
        with Connection(mosquitto.local_access(data_dir).broker) as trainer:
            trainer.wait()
            retained.clear(trainer, Topics(), "pond")
            wait_until(lambda: not kept())


def test_a_consumer_that_acknowledges_late_as_telegraf_does_is_not_held_up(data_dir):
    heard, account = [], mosquitto.add_consumer(data_dir, "telegraf").broker
    mosquitto.add_sensor(data_dir, "pond")
    client, subscribed = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, manual_ack=True), threading.Event()
    client.username_pw_set(account.username, account.password)
    client.tls_set(account.ca_file)
    client.on_connect = lambda *_: client.subscribe("soundpost/+/event", 1)
    client.on_subscribe, client.on_message = lambda *_: subscribed.set(), lambda *what: heard.append(what)
    with process.running(data_dir, threading.Event()):
        client.connect(account.host, account.port)
        client.loop_start()
        wait_until(subscribed.is_set)
        own_broker.send_as(data_dir, "pond", *(Voice().event(str(number)) for number in range(200)))
        wait_until(lambda: len(heard) == 200, lambda: len(heard))
        client.disconnect()


def test_a_sensor_can_be_added_where_there_is_no_sighup(data_dir, monkeypatch):
    monkeypatch.delattr(signal, "SIGHUP")
    with process.running(data_dir, threading.Event()):
        mosquitto.add_sensor(data_dir, "pond")
        own_broker.send_as(data_dir, "pond", b"online")


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.9])
def test_mosquitto_starts_after_a_full_disk_has_cut_its_database_short(data_dir, kept):
    mosquitto.add_sensor(data_dir, "pond")
    with process.running(data_dir, threading.Event()):
        own_broker.send_as(data_dir, "pond", Voice().state())
    database = data_dir / "broker/mosquitto.db"
    os.truncate(database, int(kept * database.stat().st_size))
    with process.running(data_dir, threading.Event()):
        own_broker.send_as(data_dir, "pond", b"online")


def test_a_mosquitto_that_cannot_start_says_why_and_what_to_do(data_dir, tmp_path, monkeypatch):
    def failure():
        with pytest.raises(SoundpostError) as raised, process.running(data_dir, threading.Event()):
            pass
        return str(raised.value)

    with socket.create_server(("127.0.0.1", mosquitto.address(data_dir).port)):
        assert "another with --port" in failure()
    (data_dir / "broker/mosquitto.conf").unlink()  # Mosquitto says the same of a file that AppArmor denies it.
    monkeypatch.setattr(process, "APPARMOR_PROFILE", tmp_path / "mosquitto")
    assert "Unable to open config file" in failure()
    (tmp_path / "mosquitto").touch()
    assert f"""'"{data_dir}/broker/{{,*}}" rwk,' | sudo tee -a {tmp_path}/local/mosquitto""" in failure()
