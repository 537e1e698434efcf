"""A real sensor and a real trainer: whatever the broker drops, each alert is in the history once."""

import json
import resource
import shutil
import signal
from contextlib import ExitStack

import pytest

from soundpost.model.file import dumps
from soundpost.protocol.topics import Topic
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import backup, bands, history, keys, notices, sensors
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.fleet import Trainer, serving
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import Process, eventful, write_config
from tests.support.sites import trained_model
from tests.support.traffic import check_traffic
from tests.support.waiting import free_port, wait_until
from tests.support.webhook import Webhook


@pytest.fixture
def fleet(tmp_path):
    fleet = Registry(tmp_path / "trainer", create=True)
    keys.ensure(fleet)
    return fleet


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def start(tmp_path, fleet):
    with ExitStack() as stack:

        def start_sensor(url, card="card", prelude=""):
            (tmp_path / card).mkdir(exist_ok=True)
            keys = {"id": "pond", "state_dir": "state", "trust": fleet.data_dir / "trainer.pub"}
            config = write_config(tmp_path / card, **keys, broker={"url": url, "retry_max_s": 0.3})
            return stack.enter_context(Process("run", "--config", config, "--input", "-", "--json", prelude=prelude))

        yield start_sensor


def made(sensor, kind="event", **wanted):
    lines = map(json.loads, sensor.output.splitlines())
    return [line for line in lines if line["type"] == kind and line.items() >= wanted.items()]


def hear(sensor, events):
    """Gives the ids of all that it has made by the end of them."""
    before = len(made(sensor, phase="end"))
    sensor.feed(eventful(events))
    wait_until(lambda: len(made(sensor, phase="end")) >= before + events, lambda: f"{events} events:\n{sensor.log}")
    return [end["event_id"] for end in made(sensor, phase="end")]


def wait_for_history(fleet, event_ids):
    def stored():
        return sorted(event.event_id for event in history.events(fleet, "pond") if event.duration_s)

    wait_until(lambda: stored() == sorted(event_ids), lambda: f"{event_ids}, not {stored()}")
    assert (sensors.get(fleet, "pond").lost, sensors.get(fleet, "pond").refused) == (0, 0)


def test_serve_is_stopped_while_a_sensor_hands_over_its_backlog(fleet, start):
    port = free_port()
    sensor = start(f"mqtt://127.0.0.1:{port}")
    backlog = hear(sensor, 12)
    sensor.process.send_signal(signal.SIGSTOP)
    with Trainer(fleet.data_dir, "--port", port) as trainer:
        with fleet.writing(), Listener(f"mqtt://127.0.0.1:{port}") as consumer:  # The trainer has to wait for us.
            sensor.process.send_signal(signal.SIGCONT)
            consumer.wait("event", 24)
            trainer.process.terminate()
        assert trainer.process.wait() == 0
        assert len(history.events(fleet, "pond")) < len(backlog)
        trainer.start()
        wait_for_history(fleet, backlog)


def test_a_sensor_delivers_before_the_trainer_has_a_session_as_after_a_restore(tmp_path, fleet, broker, start):
    backup.back_up(fleet, tmp_path / "backup")
    with Listener(broker.url) as consumer:
        first = start(broker.url)
        events = hear(first, 4)
        first.finish()
        consumer.wait("event", 8)
        with serving(fleet, broker):
            second = start(broker.url)
            events += hear(second, 1)
            wait_for_history(fleet, events)
        with serving(restored := backup.restore(tmp_path / "backup", tmp_path / "restored"), broker):
            wait_for_history(restored, events)
            wait_until(lambda: bands.states(restored, "pond"), "the levels of the first run")
        assert len(consumer.messages("event")) == 2 * len(events)
    check_traffic(consumer.heard, topics=(Topic.EVENT, Topic.JOURNAL, Topic.FETCH))


def test_the_trainers_disk_is_full_and_it_is_then_restarted(fleet, start):
    port = free_port()
    with Webhook() as webhook, Trainer(fleet.data_dir, "--port", port) as trainer:
        sensor = start(f"mqtt://127.0.0.1:{port}")
        wait_for_history(fleet, hear(sensor, 1))
        notices.add_target(fleet, webhook.url, service="JSON")
        # The log is shorter than this, and the registry's own log is longer.
        resource.prlimit(trainer.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        events = hear(sensor, 4)
        trainer.wait_for("If the disk is full")
        webhook.wait("The trainer cannot write")
        trainer.stop()
        assert len(history.events(fleet, "pond")) == 1
        trainer.start()
        wait_for_history(fleet, events)


def test_a_broker_with_no_memory_restarts_under_a_live_trainer(fleet, broker, start):
    with Trainer(fleet.data_dir, "--broker", broker.url) as trainer:
        sensor = start(broker.url)
        wait_for_history(fleet, hear(sensor, 1))
        trainer.process.send_signal(signal.SIGSTOP)  # So that the sensor is the first to be back.
        broker.stop()
        (broker.folder / "mosquitto.db").unlink()
        events = hear(sensor, 4)
        broker.start()
        with Listener(broker.url) as consumer:
            wait_until(lambda: any(state["journal"] >= 10 for state in consumer.messages("state")))
        assert len(history.events(fleet, "pond")) == 1
        trainer.process.send_signal(signal.SIGCONT)
        wait_for_history(fleet, events)


def test_a_copied_card_gets_no_model_and_both_sides_say_why_but_a_replacement_does(tmp_path, fleet, broker, start):
    with serving(fleet, broker), Listener(broker.url) as consumer:
        first = start(broker.url)
        device = consumer.wait("state")["device"]
        wait_until(lambda: sensors.find(fleet, "pond") and sensors.get(fleet, "pond").last_seen)
        shutil.copytree(tmp_path / "card", tmp_path / "copy")
        copy = start(broker.url, "copy")
        wait_until(lambda: "shared id" in sensors.summaries(fleet)[0].attention)
        parts.publish(fleet, "pond", dumps(trained_model()), name="site.model")
        for sensor in (first, copy):
            sensor.wait_log("the same id, pond")
        wait_until(lambda: any(request["device"] != device for request in consumer.messages("model/request")))
        copy.kill()
        consumer.wait("state", device=device, model_version=1)
        assert {chunk["device"] for chunk in consumer.messages("model/chunk")} == {device}
        first.stop()
        replacement = start(broker.url, "new")
        consumer.wait("state", boot=replacement.boot(consumer), model_version=1)
