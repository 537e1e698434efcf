"""`publish FILE.tflite`, from a real trainer to a real sensor."""

import os
import signal
from pathlib import Path

import pytest

from soundpost_trainer.fleet.registry import keys, sensors, taggers
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.commands import soundpost
from tests.support.fleet import Trainer
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import Process, write_config
from tests.support.tflite import EVENT_TONES, tones_in_a_breeze, write_tagger
from tests.support.waiting import wait_until

BELL_HZ = 3_000
PATIENT = "import soundpost.sensor.tagging as t; t.LIVE_WAIT_S = 40"


class Site:
    def __init__(self, folder, url, client):
        self.folder, self.url, self.client = folder, url, client
        self.registry = Registry(folder / "trainer", create=True)
        keys.ensure(self.registry)

    def command(self, *words):
        outcome = soundpost(*words, "--data-dir", self.registry.data_dir)
        assert outcome.status == 0, outcome.err

    def sensor(self, prelude=PATIENT):
        config = write_config(self.folder, id="pond", trust="trainer/trainer.pub", state_dir="card", trial_s=30)
        return Process("run", "--config", config, "--input", "-", "--broker", self.url, prelude=prelude)

    def becomes(self, version, status):
        def tagger():
            return taggers.of_sensor(self.registry, "pond", since=version)[0]

        wait_until(lambda: tagger().status == status, lambda: f"{status}: {tagger()}")
        return tagger()

    def tag_of_a_bell(self, sensor):
        count = len(self.client.messages("event", phase="end"))
        sensor.feed(tones_in_a_breeze(BELL_HZ))
        return [tag["label"] for tag in self.client.wait("event", count + 1, phase="end")["tags"]]


@pytest.fixture
def site(tmp_path):
    with Mosquitto(tmp_path / "broker") as broker, Listener(broker.url) as client:
        site = Site(tmp_path, broker.url, client)
        with Trainer(site.registry.data_dir, "--broker", broker.url):
            yield site


def kill_tagger(sensor):
    for children in Path(f"/proc/{sensor.process.pid}/task").glob("*/children"):
        for pid in children.read_text().split():
            os.kill(int(pid), signal.SIGKILL)


def test_a_tagger_is_delivered_kept_and_comes_back_when_the_next_fails(site, tmp_path):
    first = write_tagger(tmp_path / "first.tflite", EVENT_TONES, rate_hz=8_000, states_rate=False)
    (tmp_path / "labels.txt").write_text("\n".join(f"my {name}" for name in EVENT_TONES))
    site.command("publish", first, "--sensor", "pond", "--labels", tmp_path / "labels.txt", "--rate", 8_000)
    with site.sensor() as sensor:
        site.becomes(1, "installed")
        assert site.tag_of_a_bell(sensor) == ["my Bell"]
        good = site.becomes(1, "confirmed")

        taggers.publish(site.registry, "pond", first.read_bytes()[:300], name="cut.tflite")
        assert "cut.tflite" in site.becomes(2, "refused").reason
        site.command("publish", write_tagger(tmp_path / "next.tflite", EVENT_TONES), "--sensor", "pond")
        site.becomes(3, "installed")
        kill_tagger(sensor)
        assert site.tag_of_a_bell(sensor) == []
        assert "died" in site.becomes(3, "rolled_back").reason
        assert sensors.get(site.registry, "pond").settings.tagger == good.offer
        sensor.finish()
    with site.sensor() as sensor:
        assert site.tag_of_a_bell(sensor) == ["my Bell"]
        assert [path.stem for path in (tmp_path / "card/taggers").iterdir()] == [good.sha256]
        site.command("fleet", "set", "pond", "--own-tagger")
        wait_until(lambda: not any((tmp_path / "card/taggers").iterdir()), "its file to go")
        sensor.finish()


def test_a_sensor_without_litert_or_room_refuses_with_the_reason(site, tmp_path):
    lacks = {
        "no LiteRT": "import sys; sys.modules['ai_edge_litert'] = None",
        "MB of disk": "import shutil; real = shutil.disk_usage; shutil.disk_usage = lambda p: real(p)._replace(free=9)",
    }
    for version, (cause, prelude) in enumerate(lacks.items(), 1):
        taggers.publish(site.registry, "pond", write_tagger(tmp_path / "a", EVENT_TONES).read_bytes(), name="a")
        with site.sensor(prelude) as sensor:
            assert cause in site.becomes(version, "refused").reason
            sensor.stop()
    assert "update failed" in sensors.summaries(site.registry)[0].attention
    assert site.client.messages("model/request") == []
