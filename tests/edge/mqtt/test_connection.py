"""The connection, against Mosquitto."""

import pytest

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker, Connection
from soundpost.mqtt.session import LOST, TOO_LARGE
from tests.support.certificates import Authority
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.waiting import wait_until


def connect(server, *, synced=True, **credentials):
    broker = Broker.from_url(server.url.replace("mqtt", "mqtts"), **credentials)
    with Connection(broker, clock_synced=lambda: synced) as connection:
        connection.wait()


@pytest.mark.parametrize(
    ("certificate", "synced", "problem"),
    [
        ({"days": -1}, True, "expired"),
        ({"days": -1}, False, None),
        ({"address": "127.0.0.2"}, False, "mismatch"),
        ({}, True, None),
    ],
)
def test_only_dates_are_excused_and_only_while_the_clock_is_unsynced(tmp_path, certificate, synced, problem):
    authority, stranger = Authority(tmp_path), Authority(tmp_path, "stranger")
    with Mosquitto(tmp_path, extra=authority.mosquitto_settings(**certificate)) as server:
        for untrusting in ({}, {"ca_file": stranger.file}):
            with pytest.raises(SoundpostError, match="certificate was refused"):
                connect(server, synced=synced, **untrusting)
        if problem:
            with pytest.raises(SoundpostError, match=problem):
                connect(server, synced=synced, ca_file=authority.file)
        else:
            connect(server, synced=synced, ca_file=authority.file)


def test_the_excuse_ends_when_the_clock_is_set(tmp_path):
    authority, synced = Authority(tmp_path), []
    with Mosquitto(tmp_path, extra=authority.mosquitto_settings(days=-1)) as server:
        broker = Broker.from_url(server.url.replace("mqtt", "mqtts"), ca_file=authority.file)
        with Connection(broker, clock_synced=lambda: bool(synced)) as connection:
            connection.wait()
            synced.append(True)
            wait_until(lambda: "expired" in (connection.error or ""), "the refusal")
            assert not connection.connected


def test_a_client_certificate_lets_us_in(tmp_path):
    authority = Authority(tmp_path)
    certificate, key = authority.issue("pond")
    with Mosquitto(tmp_path, extra=authority.mosquitto_settings() + "require_certificate true") as server:
        connect(server, ca_file=authority.file, cert_file=certificate, key_file=key)
        with pytest.raises(SoundpostError, match="cannot connect"):
            connect(server, ca_file=authority.file)


def test_each_message_gets_its_true_outcome(tmp_path):
    server = Mosquitto(tmp_path, acl="topic readwrite ours\n", extra="max_packet_size 1000")
    with server, Listener(server.url) as listener:
        deliver = listener.connection.deliver
        assert deliver("theirs", b"x") == "Not authorized"
        assert deliver("ours", bytes(2000)) == TOO_LARGE
        assert deliver("ours", b"x") is None
        server.stop()
        wait_until(lambda: not listener.connection.connected, "the cut")
        assert deliver("ours", b"offline") == LOST
        server.start()
        listener.publish("ours", b"back")
        wait_until(lambda: b"back" in listener.payloads("ours"), "the echo")
        assert b"offline" not in listener.payloads("ours")


def test_a_callback_that_raises_does_not_end_the_connection(tmp_path):
    heard = []
    with Mosquitto(tmp_path) as server:
        options = {"subscriptions": ["t"], "on_message": lambda _, payload: heard.append(int(payload))}
        with Connection(Broker.from_url(server.url), **options) as connection:
            connection.wait()
            for payload in (b"no number", b"1"):
                assert connection.deliver("t", payload) is None
            assert wait_until(lambda: heard, "the second message") == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_password_is_the_same_however_its_file_was_saved(tmp_path, encoding, end):
    (tmp_path / "password").write_bytes(f"grüß 1 {end}".encode(encoding))
    assert Broker.from_url("mqtt://hub", username="pond", password_file=tmp_path / "password").password == "grüß 1 "
