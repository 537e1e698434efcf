"""A real Mosquitto on loopback, and a client that records its traffic."""

import getpass
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from soundpost.mqtt.connection import Broker, Connection
from tests.support.waiting import DEADLINE_S, free_port, listening, wait_until


class Mosquitto:
    """A context manager. `stop` and `start` keep the port, the retained messages and the lasting sessions.

    `users` maps names to passwords, `acl` is the text of an ACL file, and `extra` is more of mosquitto.conf.
    """

    def __init__(self, folder, *, users=None, acl=None, extra="", port=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        lines = [
            f"user {getpass.getuser()}",
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 100000",
            "set_tcp_nodelay true",
            f"allow_anonymous {'false' if users else 'true'}",
        ]
        if users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
            passwords.chmod(0o600)
            subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
            lines.append(f"password_file {passwords}")
        if acl is not None:
            (self.folder / "acl").write_text(acl)
            lines.append(f"acl_file {self.folder / 'acl'}")
        lines += [f"listener {self.port} 127.0.0.1", extra, ""]
        (self.folder / "mosquitto.conf").write_text("\n".join(lines))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
        assert program, "the tests need Mosquitto: apt install mosquitto"
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen([program, "-c", self.folder / "mosquitto.conf"], stderr=output)
        wait_until(lambda: self.process.poll() is not None or listening(self.port), "Mosquitto to listen")
        assert self.process.poll() is None, log.read_text()
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(DEADLINE_S)
            self.process = None

    def restart(self):
        self.stop()
        self.start()


class Heard(NamedTuple):
    path: str
    payload: bytes


class Listener:
    """A context manager that records messages. Its session lasts, so it misses nothing over a broker's restart."""

    def __init__(self, url, *, filters=("#",), **credentials):
        self.heard = []
        self.connection = Connection(
            Broker.from_url(url, **credentials),
            client_id=f"listener-{os.urandom(6).hex()}",
            subscriptions=filters,
            on_message=lambda path, payload: self.heard.append(Heard(path, payload)),
            session_expiry_s=3600,
            retry_max_s=0.25,
        )

    def __enter__(self):
        self.connection.start()
        wait_until(lambda: self.connection.connected, lambda: f"the broker: {self.connection.error}")
        return self

    def __exit__(self, *_):
        self.connection.close()

    def payloads(self, topic):
        """Those whose path ends in `topic`, such as "status" or "pond/model/report"."""
        return [payload for path, payload in list(self.heard) if f"/{path}".endswith(f"/{topic}")]

    def messages(self, topic, **wanted):
        """The JSON messages on `topic` that have the wanted values."""
        decoded = (json.loads(payload) for payload in self.payloads(topic) if payload)
        return [message for message in decoded if all(message.get(key) == value for key, value in wanted.items())]

    def wait(self, topic, count=1, **wanted):
        """Waits for `count` such messages, and gives the last of those."""
        wait_until(
            lambda: len(self.messages(topic, **wanted)) >= count,
            lambda: f"{count} of {topic} with {wanted}; the last were {[p[:900] for p in self.payloads(topic)[-3:]]}",
        )
        return self.messages(topic, **wanted)[count - 1]

    def publish(self, path, payload, *, retain=False):
        wait_until(lambda: self.connection.connected, "the broker")
        failure = self.connection.deliver(path, payload, retain=retain, timeout_s=DEADLINE_S)
        assert failure is None, failure
