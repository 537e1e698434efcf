"""`soundpost broker`, on real Mosquitto."""

from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import pytest

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker, Connection
from soundpost.protocol.topics import FROM_SENSOR, FROM_TRAINER, RETAINED, Topics
from soundpost_trainer.broker import mosquitto, mosquitto_files
from soundpost_trainer.fleet.registry import history
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.commands import soundpost
from tests.support.fleet import Process, Trainer, Voice, send
from tests.support.mosquitto import Listener
from tests.support.waiting import free_port, wait_until

DISCOVERY = "homeassistant/device/{}/config"


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "data dir"
    options = ("--data-dir", folder, "--host", "localhost", "--port", free_port(), "--bind", "127.0.0.1")
    with Process(folder.with_name("broker.log"), "broker", "start", *options) as broker:
        try:
            broker.wait_for("is running")
            yield folder
        finally:
            broker.stop()


def connect(access):
    broker = access.broker
    return Listener(str(broker), username=broker.username, password_file=access.password_file, ca_file=broker.ca_file)


def test_each_user_writes_and_reads_only_what_is_its_own(data_dir):
    accounts = {name: mosquitto.add_sensor(data_dir, name) for name in ("a", "b")}
    accounts["consumer.log"] = mosquitto.add_consumer(data_dir, "log")
    accounts |= {name: mosquitto.access(data_dir, name) for name in ("trainer", "consumer", "consumer.home-assistant")}
    paths = {f"soundpost/{name}/{topic}" for name in accounts for topic in (*FROM_SENSOR, *FROM_TRAINER, "other")}
    paths |= {DISCOVERY.format(name) for name in accounts} | {"homeassistant/status", "elsewhere"}

    def under(names, topics):
        return {f"soundpost/{name}/{topic}" for name in names for topic in topics}

    with ExitStack() as stack:
        clients = {name: stack.enter_context(connect(access)) for name, access in accounts.items()}
        wrote = {
            name: {path for path in paths if client.connection.deliver(path, name.encode(), timeout_s=60) is None}
            for name, client in clients.items()
        }
        for name in "ab":
            assert wrote[name] == under(name, FROM_SENSOR) | {DISCOVERY.format(name)}
        others = set(accounts) - {"trainer"}
        assert wrote["trainer"] == under(others, (*FROM_TRAINER, *RETAINED)) | set(map(DISCOVERY.format, others))
        assert wrote["consumer"] == wrote["consumer.log"] == set()
        assert wrote["consumer.home-assistant"] == {"homeassistant/status"}

        alerts = under("ab", ("status", "state", "event", "drift", "followup", "health", "model/report"))
        cleared = {path for path in wrote["trainer"] if path.endswith(("/status", "/state", "/config"))}
        readable = {name: under(name, (*FROM_TRAINER, "probe")) | {DISCOVERY.format(name)} for name in "ab"}
        readable["trainer"] = under("ab", FROM_SENSOR) | {path for path in cleared if path.startswith("soundpost")}
        readable["consumer"] = alerts | {path for path in cleared if "/consumer/" not in path}
        for name, expected in readable.items():
            # The birth message was sent last, and a broker keeps the order.
            wait_until(lambda name=name: clients[name].payloads("homeassistant/status"))
            assert {heard.path for heard in clients[name].heard} == expected | {"homeassistant/status"}


def test_strangers_are_turned_away_and_so_is_a_removed_sensor(data_dir):
    access = mosquitto.add_sensor(data_dir, "stolen")
    url, ca_file = str(access.broker), access.broker.ca_file
    for cause, broker in (
        ("refused us", Broker.from_url(url, ca_file=ca_file)),
        ("refused us", Broker.from_url(url, ca_file=ca_file, username="trainer", password=access.broker.password)),
        ("certificate", Broker.from_url(url, username="stolen", password=access.broker.password)),
    ):
        with Connection(broker) as connection, pytest.raises(SoundpostError, match=cause):
            connection.wait()
    with connect(access) as sensor:
        assert soundpost("broker", "remove", "stolen", "--data-dir", data_dir).status == 0
        wait_until(lambda: "refused us" in (sensor.connection.error or ""))
    assert not access.password_file.exists()


def test_serve_finds_its_own_credentials_and_logs_no_secret(data_dir):
    with Trainer(data_dir, "--broker", mosquitto.address(data_dir)) as trainer:
        with connect(mosquitto.add_sensor(data_dir, "pond")) as sensor:
            send(sensor, Voice().event("1"))
        wait_until(lambda: history.events(Registry(data_dir), "pond"))
        trainer.stop()
    assert mosquitto.access(data_dir, "trainer").broker.password not in trainer.output


def test_setting_up_again_changes_nothing(tmp_path):
    def snapshot():
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in tmp_path.rglob("*.*")}

    mosquitto.set_up(tmp_path, hosts=["Hub.example", "192.0.2.7"], port=8884)
    first, before = mosquitto.add_sensor(tmp_path, "pond"), snapshot()
    mosquitto.set_up(tmp_path, hosts=["hub.example"])
    assert (mosquitto.add_sensor(tmp_path, "pond"), snapshot()) == (first, before)
    assert str(first.broker) == "mqtts://hub.example:8884"


def test_bad_input_is_refused_and_leaves_no_broker(tmp_path):
    for cause, options in {
        "no port or scheme": {"hosts": ["mqtts://hub:8883"]},
        "not an address": {"hosts": ["hub"], "bind": "x\nallow_anonymous true"},
        "topic prefix": {"hosts": ["hub"], "prefix": "#"},
    }.items():
        with pytest.raises(SoundpostError, match=cause):
            mosquitto.set_up(tmp_path, **options)
    with pytest.raises(SoundpostError, match="no broker yet"):
        mosquitto.add_sensor(tmp_path, "pond")
    mosquitto.set_up(tmp_path, hosts=["hub"])
    for name in ("trainer", "../x", "a:b", "a\n", "consumer.x"):
        with pytest.raises(SoundpostError, match="cannot name a sensor"):
            mosquitto.add_sensor(tmp_path, name)


def test_the_shipped_files_are_what_the_command_writes():
    shipped, folder = Path(__file__).parents[2] / "deploy/mosquitto", PurePosixPath("/var/lib/mosquitto/soundpost")
    assert (shipped / "acl").read_text() == mosquitto_files.acl(Topics())
    assert (shipped / "mosquitto.conf").read_text() == mosquitto_files.config(
        folder, port=8883, bind="", user="mosquitto", plugins={}
    )


@pytest.mark.parametrize(
    ("version", "has_plugins", "line"),
    [
        ("2.0.21", False, "\npassword_file "),
        ("2.1.2", False, "\npassword_file "),
        ("2.1.2", True, "/lib/x86_64-linux-gnu/mosquitto/mosquitto_password_file.so\nplugin_opt_password_file "),
        ("3.0.0", False, "\nglobal_plugin mosquitto_acl_file.so\nplugin_opt_acl_file "),
    ],
)
def test_the_config_is_the_one_that_the_installed_mosquitto_takes(tmp_path, monkeypatch, version, has_plugins, line):
    for folder in (programs := tmp_path / "sbin", plugins := tmp_path / "lib/x86_64-linux-gnu/mosquitto"):
        folder.mkdir(parents=True)
    (programs / "mosquitto").write_text(f"#!/bin/sh\necho mosquitto version {version}; exit 3\n")
    (programs / "mosquitto").chmod(0o755)
    for name in ("password_file", "acl_file") * has_plugins:
        (plugins / f"mosquitto_{name}.so").touch()
    monkeypatch.setenv("PATH", str(programs))
    mosquitto.set_up(tmp_path / "hub")
    assert line in (tmp_path / "hub/broker/mosquitto.conf").read_text()


def test_a_user_with_no_name_can_set_up_a_broker_as_in_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    mosquitto.set_up(tmp_path, hosts=["localhost"], bind="127.0.0.1")
    assert "\nuser root\n" in (tmp_path / "broker/mosquitto.conf").read_text()


def test_removing_a_consumer_by_its_short_name_gives_its_whole_one(tmp_path):
    mosquitto.set_up(tmp_path, hosts=["localhost"], bind="127.0.0.1")
    outcome = soundpost("broker", "remove", "home-assistant", "--data-dir", tmp_path)
    assert (outcome.status, "did you mean consumer.home-assistant?" in outcome.err) == (1, True)
