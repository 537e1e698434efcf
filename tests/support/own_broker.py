"""Soundpost's own Mosquitto, with its TLS and ACL, and alerts sent to it under sensors' accounts."""

from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from soundpost.mqtt.connection import Connection
from soundpost.protocol import messages
from soundpost_trainer.broker import mosquitto
from tests.support.fleet import Process, Voice
from tests.support.waiting import DEADLINE_S, listening, wait_until


@contextmanager
def running(data_dir):
    port = mosquitto.address(data_dir).port
    process = Process(f"{data_dir}-broker.log", "broker", "start", "--data-dir", data_dir).start()
    try:
        wait_until(lambda: listening(port), lambda: process.output)
        yield f"mqtts://127.0.0.1:{port}"
    finally:
        process.stop()


def send_as(data_dir, sensor, *sent):
    """Each is a message, or the bytes of a status."""
    with Connection(replace(mosquitto.access(data_dir, sensor).broker, host="127.0.0.1")) as connection:
        wait_until(lambda: connection.connected, lambda: connection.error)
        for one in sent:
            topic, payload = (
                ("status", one) if isinstance(one, bytes) else (messages.topic_of(one), messages.encode(one))
            )
            assert (
                connection.deliver(
                    f"soundpost/{sensor}/{topic}", payload, retain=isinstance(one, bytes), timeout_s=DEADLINE_S
                )
                is None
            )


def mixed_alerts(sensor="pond"):
    """Three that call for a person: a bark, a late drift and a microphone fault. The rest do not, or are repeats."""
    voice = Voice(sensor)
    bark = voice.event("e2", notify=True, label="dog")
    drift = structs.replace(voice.drift("d1"), late=True)
    recovery, fault = voice.health("disk", True, "it has room"), voice.health("microphone", False, "dead: only zeros")
    return [voice.event("e1"), bark, bark, drift, recovery, fault]
