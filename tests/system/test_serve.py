"""`soundpost serve` against real brokers, with the sensors played by hand."""

import base64
import re
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from soundpost.features.blocks import rows_of
from soundpost.key_files import load_public_key
from soundpost.model.file import dumps, loads
from soundpost.protocol import messages
from soundpost.protocol.signing import Trust
from soundpost.protocol.topics import Topic
from soundpost_trainer.adaptation import merge as merging
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import changes, history, keys, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.service import inbox
from tests.support.commands import soundpost
from tests.support.fleet import Process, Trainer, Voice, send, serving, sha256, tell
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sites import heard, trained_model
from tests.support.waiting import wait_until

FROM_TRAINER = ("+/+/ack", "+/+/settings", "+/+/model/offer", "+/+/model/chunk")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def fleet(tmp_path):
    fleet = Registry(tmp_path / "trainer", create=True)
    keys.ensure(fleet)
    return fleet


def publish(fleet, name="pond"):
    return parts.publish(fleet, name, dumps(trained_model()), name="site.model")


def hum():
    return rows_of(heard(300, seed=7, events=False, hum_from_s=0)[0])


def pull(client, voice, version):
    data = b""
    while len(data) < version.size:
        send(client, voice.request(version, len(data)))
        data += base64.b64decode(client.wait("model/chunk", version=version.version, offset=len(data))["data"])
    return data


def test_a_first_start_with_the_embedded_broker(tmp_path):
    data_dir, model = tmp_path / "trainer", tmp_path / "site.model"
    model.write_bytes(dumps(trained_model()))
    with Trainer(data_dir, "--port", 0) as trainer:
        assert "This is a new trainer" in trainer.output
        url = re.search(r"mqtt://127\.0\.0\.1:\d+", trainer.output)[0]
        assert {stat.S_IMODE(path.stat().st_mode) for path in data_dir.glob("*.[kd][eb]*")} == {0o600}
        with Listener(url) as client:
            published = soundpost("publish", model, "--sensor", "pond", "--data-dir", data_dir)
            new = "pond is a new name here: it gets this when it first connects. If that is a slip, `fleet forget` it."
            assert (published.status, published.err) == (0, f"{new}\n")
            client.wait("pond/model/offer", version=1, sha256=sha256(model.read_bytes()))
            offer = messages.decode(Topic.OFFER, client.payloads("model/offer")[-1], sensor="pond")
            Trust((load_public_key(data_dir / "trainer.pub"),)).check(offer)
            assert pull(client, Voice(), offer) == model.read_bytes()
        with Process(tmp_path / "second.log", "serve", "--data-dir", data_dir, "--port", 0) as second:
            assert second.process.wait(90) == 1
            assert "another `soundpost serve`" in second.output
        trainer.stop()
        assert "is not running" in soundpost("publish", model, "--sensor", "pond", "--data-dir", data_dir).err
        trainer.start()
        assert "new trainer" not in trainer.output
        with Listener(re.search(r"mqtt://[\d.:]+", trainer.output)[0]) as client:
            client.wait("pond/model/offer", version=2)


def test_evidence_is_merged_with_the_sites_scene_and_served(fleet, broker, monkeypatch):
    first, voice, scenes, merge = publish(fleet), Voice(), [], merging.merge_evidence
    monkeypatch.setattr(
        merging, "merge_evidence", lambda *both, **how: scenes.append(how["scene"]) or merge(*both, **how)
    )
    settings.change(fleet, "pond", scene="park")
    with serving(fleet, broker), Listener(broker.url, filters=FROM_TRAINER) as client:
        send(client, *voice.evidence("hum", hum(), first.sha256) * 2)
        client.wait("ack", count=3, episode="hum", complete=True)
        client.wait("model/offer", version=2)
        merged = loads(pull(client, voice, versions.head(fleet, "pond")))
        assert merged.unreviewed == (merged.site.states[-1].id,)
    assert (len(changes.of_sensor(fleet, "pond")), set(scenes)) == (1, {"park"})


def test_alerts_sent_while_the_trainer_is_off_reach_its_history(fleet, broker):
    voice = Voice()
    with serving(fleet, broker):
        pass
    with Listener(broker.url, filters=()) as client:
        send(client, *(voice.event(str(n)) for n in range(300)), voice.drift("e"), voice.state(drift_active=True))
    broker.restart()
    with serving(fleet, broker):
        wait_until(lambda: sensors.find(fleet, "pond") and changes.of_sensor(fleet, "pond"))
        wait_until(lambda: "drifting" in sensors.summaries(fleet)[0].attention)
    assert [event.event_id for event in history.events(fleet, "pond")] == [str(n) for n in range(300)]


def test_a_start_with_the_clock_40_days_ahead_erases_nothing(fleet, broker, monkeypatch):
    voice, true_time = Voice(), time.time
    tell(fleet, voice.state(), voice.event("1"))
    monkeypatch.setattr(time, "time", lambda: true_time() + 40 * 86_400)
    with serving(fleet, broker), Listener(broker.url, filters=()) as client:
        send(client, voice.state())
        wait_until(lambda: sensors.get(fleet, "pond").last_seen > true_time() + 86_400)
        send(client, *(voice.event(str(n)) for n in range(2, 121)))  # Enough to have its history trimmed.
        wait_until(lambda: "120" in [event.event_id for event in history.events(fleet, "pond")])
    assert (len(history.events(fleet, "pond")), fleet.value("SELECT untrimmed < 120 FROM sensors")) == (120, 1)


def test_nothing_is_acknowledged_until_it_is_stored(fleet, broker, monkeypatch, caplog):
    monkeypatch.setattr("soundpost_trainer.fleet.registry.sql._BUSY_TIMEOUT_S", 0.1)
    voice = Voice()
    with Listener(broker.url, filters=FROM_TRAINER) as client, closing(sqlite3.connect(fleet.path)) as blocker:
        with serving(fleet, broker):
            blocker.execute("BEGIN IMMEDIATE")
            send(client, voice.event("1"), *voice.evidence("hum", hum()[:50], None))
            wait_until(lambda: "cannot go on for now" in caplog.text)
        assert client.payloads("ack") == []
        blocker.rollback()
        with serving(fleet, broker):
            wait_until(lambda: history.events(fleet, "pond"))


def test_offers_and_settings_come_back_after_the_broker_loses_them(fleet, broker):
    publish(fleet)
    settings.change(fleet, "pond", sensitivity=0.8)
    with serving(fleet, broker):
        with Listener(broker.url) as client:
            client.wait("model/offer", version=1)
        broker.stop()
        (broker.folder / "mosquitto.db").unlink()
        broker.start()
        for _ in range(2):  # The second comes too late to have heard them live.
            with Listener(broker.url) as client:
                client.wait("model/offer", version=1)
                client.wait("settings", version=1, sensitivity=0.8)


def test_a_failed_offer_is_taken_down_and_no_lower_one_follows(fleet, broker):
    publish(fleet)
    with serving(fleet, broker), Listener(broker.url, filters=FROM_TRAINER) as client:
        client.wait("model/offer", version=1)
        second = publish(fleet)
        client.wait("model/offer", version=2)
        send(client, Voice().report(second, "rolled_back"))
        wait_until(lambda: client.payloads("model/offer")[-1] == b"")
        assert client.messages("model/offer")[-1]["version"] == 2


def test_a_broken_and_flooding_sensor_does_not_stop_another(fleet, broker, monkeypatch):
    monkeypatch.setitem(inbox.RATES, Topic.EVENT, inbox.Rate(200, 0))
    first, noisy = publish(fleet), Voice("noisy")
    junk = [b"{", b"\xff\xfe", b"[" * 50_000, bytes(150_000), messages.encode(Voice("pond").drift("forged"))]
    with serving(fleet, broker), Listener(broker.url, filters=FROM_TRAINER) as client:
        send(client, noisy.state())
        for payload in junk:
            for topic in ("drift", "evidence", "status"):
                client.publish(f"soundpost/noisy/{topic}", payload)
        client.publish("soundpost/../event", b"{}")
        for n in range(3_000):
            client.connection.publish("soundpost/noisy/event", messages.encode(noisy.event(str(n))))
        send(client, *Voice().evidence("hum", hum(), first.sha256))
        client.wait("pond/model/offer", version=2)
        wait_until(lambda: sensors.get(fleet, "noisy").refused == 15 + 2_800)
    assert (len(history.events(fleet, "noisy")), sensors.refused_without_sensor(fleet)) == (200, 1)
    assert [change.episode for change in changes.of_sensor(fleet, "pond")] == ["hum"]


def test_evidence_that_crashes_a_merge_holds_up_no_other(fleet, broker, monkeypatch):
    merge = merging.merge_evidence

    def crashes_on_one_row(model, evidence, **how):
        return 1 / (len(evidence.rows) - 1) and merge(model, evidence, **how)

    monkeypatch.setattr(merging, "merge_evidence", crashes_on_one_row)
    with serving(fleet, broker), Listener(broker.url, filters=FROM_TRAINER) as client:
        for name, rows in (("a", hum()[:1]), ("b", hum()[:2])):
            send(client, *Voice(name).evidence("e", rows, publish(fleet, name).sha256))
        wait_until(lambda: [change.status for change in changes.of_sensor(fleet, "b")] == ["unusable"])
    (crashed,) = changes.of_sensor(fleet, "a")
    assert (crashed.status, "by zero" in crashed.reason) == ("held", True)
