"""A sensor's folder of release 0.1.0, under today's sensor and trainer."""

import json
import sqlite3
from contextlib import closing

import pytest

from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.fleet.registry import changes, history, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from tests.released.files import released
from tests.support.fleet import Trainer
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import Process, write_config
from tests.support.waiting import wait_until


def backlog(folder):
    with closing(sqlite3.connect(folder / "sensor.db")) as db:
        return [json.loads(value) for (value,) in db.execute("SELECT value FROM items WHERE key GLOB 'outbox/*'")]


@pytest.mark.parametrize(("name", "folder", "unsent"), [("pond", "sensor", 4), ("barn", "unheard", 39)])
def test_an_upgraded_sensor_loses_nothing(tmp_path, name, folder, unsent):
    data_dir, waiting = released("trainer", tmp_path), backlog(released(folder, tmp_path))
    trust, model = released("first.pub", tmp_path), released("site.model", tmp_path)
    config = write_config(tmp_path, id=name, state_dir=folder, trust=trust, model=model, trial_s=60)
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Listener(broker.url) as client,
        Trainer(data_dir, "--broker", broker.url),
        Process("run", "--config", config, "--input", "-", "--broker", broker.url) as sensor,
    ):
        registry, first = Registry(data_dir), client.wait("state")
        if name == "pond":
            kept = {"model_version": 2, "on_trial": True, "highest_version": 2, "sensitivity": 0.6}
            assert kept.items() <= first.items()
            sensor.feed(soundscape(70, seed=6, hum_from_s=0, events=False)[0])
            wait_until(lambda: versions.head(registry, name).status == "confirmed", "the end of the trial")
        else:
            wait_until(lambda: [one.status for one in changes.of_sensor(registry, name)] == ["waiting"], "evidence")
        events = {message["event_id"] for message in waiting if "event_id" in message}
        wait_until(lambda: events <= {event.event_id for event in history.events(registry, name)}, "the backlog")
        sensor.stop()
        delivered = {message["id"] for topic in ("event", "drift") for message in client.messages(topic)}
    assert len({message["id"] for message in waiting} & delivered) == unsent
    # With no tagger, pond's signed `no_clip: speech` can match nothing, which that release did not say.
    assert {fault["component"] for fault in client.messages("health", ok=False)} <= {"rules"}
    assert "needs upgrade" not in sensors.summaries(registry, name)[0].attention
