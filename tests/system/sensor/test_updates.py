"""Models, settings and keys from afar."""

import time
from unittest.mock import patch

import numpy as np
import pytest

from soundpost.key_files import save_public_key
from soundpost.model import file
from soundpost.model.model import Model
from soundpost.protocol.fields import MAX_COUNT
from soundpost.protocol.signed import KeyChange
from soundpost.protocol.signing import SigningKey
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.training.site import enrol
from tests.support.certificates import Authority
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import HandTrainer, eventful, faked_clock, model_bytes, quiet
from tests.support.sites import evidence_of, features_of, write_wav
from tests.support.traffic import check_traffic, distinct
from tests.support.waiting import wait_until

WITH_POISON = """
import os, soundpost.pipeline as p
init, switch, update = p.Pipeline.__init__, p.Pipeline.switch, p.Pipeline.update_features
def noting(method):
    def noted(self, model, **options):
        self.poisoned = bool(model) and model.lineage[0].note == "poison"
        method(self, model, **options)
    return noted
def planted(self, features):
    if self.poisoned:
        {}
    return update(self, features)
p.Pipeline.__init__, p.Pipeline.switch, p.Pipeline.update_features = noting(init), noting(switch), planted
"""


def reports(listener):
    return [(report["version"], report["status"]) for report in distinct(listener.messages("model/report"))]


def key_change(signer, serial, new):
    return signer.sign(KeyChange(serial=serial, trusted_keys=(new.public,)))


def test_a_pull_and_its_switch_drop_no_audio_of_a_fast_replay(tmp_path, listener, trainer, start):
    trainer.offer(model_bytes(), 1)
    sensor = start("--speed", "max", source=write_wav(tmp_path / "a.wav", np.tile(eventful(10), 6)), trial_s=60)
    sensor.finish()
    state = listener.wait("state", heard_s=6 * 170, model_version=1, on_trial=False)
    assert (state["dropped"]["audio_s"], state["last_report"]["status"]) == (0, "confirmed")
    assert reports(listener) == [(1, "installed"), (1, "confirmed")]
    assert len(listener.messages("event", phase="end")) == 60
    check_traffic(listener.heard)


def test_a_pull_goes_on_from_the_byte_where_it_was_cut(tmp_path, broker, listener, trainer, start):
    trainer.serve_below = 70_001
    trainer.offer(model_bytes(), 1)
    sensor = start()
    listener.wait("model/request", offset=70_001)
    trainer.serve_below = 150_003
    broker.restart()
    listener.wait("model/request", offset=150_003)
    sensor.kill()
    trainer.serve_below = len(model_bytes())
    start()
    installed = listener.wait("model/report", status="installed")
    assert listener.wait("model/request", boot=installed["boot"])["offset"] == 150_003
    assert [path.read_bytes() for path in (tmp_path / "state/models").iterdir()] == [model_bytes()]


def test_a_pull_that_a_restored_trainer_cannot_answer_gives_way(listener, trainer, start):
    trainer.serve_below = 1
    trainer.offer(model_bytes("lost"), 3)
    start()
    listener.wait("model/request", offset=1)
    offer = trainer.offer(model_bytes(), 2)
    listener.wait("model/request", sha256=offer.sha256)


def test_retained_messages_apply_once_and_replays_do_nothing(broker, listener, trainer, start):
    old = [trainer.settings(1, sensitivity=0.2), trainer.offer(model_bytes("1"), 1)]
    trainer.settings(2, sensitivity=0.7)
    trainer.offer(model_bytes("2"), 2)
    sensor = start()
    listener.wait("model/report", status="installed")
    for restarts in (1, 2):
        broker.restart()
        wait_until(lambda: sensor.log.count("connected to") == restarts + 1, "the reconnection")  # noqa: B023
    for message in old * 2:
        trainer.send(message)
    assert listener.wait("model/report", version=1)["reason"].startswith("old")
    sensor.feed(quiet(20))
    sensor.finish()
    state = listener.wait("state", heard_s=20)
    assert (state["sensitivity"], state["settings_version"], state["model_version"]) == (0.7, 2, 2)
    assert reports(listener) == [(2, "installed"), (1, "refused")]
    assert sensor.log.count("settings version") == 1


def test_bad_models_are_refused_with_a_reason_while_the_old_one_runs(listener, trainer, start):
    settings = file.FeatureSettings(version=99)
    with patch.object(file, "FeatureSettings", lambda: settings):
        other_features = file.dumps(Model())
    sensor = start(trial_s=10)
    trainer.offer(model_bytes(), 2)
    listener.wait("model/report", status="installed")
    sensor.feed(quiet(20))
    listener.wait("model/report", status="confirmed")
    offers = [
        (model_bytes("stranger"), 99, SigningKey.generate(), "not trusted"),
        (model_bytes("old"), 1, None, "old"),
        (model_bytes()[:50_000], 3, None, "damaged"),
        (other_features, 4, None, "other features"),
    ]
    for data, version, key, reason in offers:
        trainer.offer(data, version, key=key)
        assert reason in listener.wait("model/report", version=version, status="refused")["reason"]
    for payload in (b"{", b"[" * 90_000, bytes(150_000)):
        listener.publish("soundpost/pond/model/offer", payload)
    trainer.settings(1, key=SigningKey.generate(), sensitivity=0)
    assert "not trusted" in listener.wait("health", component="settings")["cause"]
    sensor.feed(eventful(1))
    sensor.finish()
    state = listener.wait("state", heard_s=55)
    assert (state["model_version"], state["highest_version"], state["sensitivity"]) == (2, 4, 0.5)
    assert state["dropped"]["inbound"] == 3
    assert len(listener.messages("event")) == 2
    assert {request["version"] for request in listener.messages("model/request")} == {2, 3, 4}


def test_with_no_trusted_key_every_offer_is_refused(listener, trainer, start):
    trainer.offer(model_bytes(), 1)
    start(trust=[])
    assert "no trusted key" in listener.wait("model/report", status="refused")["reason"]


def test_an_update_and_a_rotation_over_tls_after_a_boot_in_1970(tmp_path, start):
    authority = Authority(tmp_path)
    users = {"pond": "hunter2", "trainer": "other"}
    (tmp_path / "offset").write_text(f"{60 - time.time():+.0f}")
    (tmp_path / "password").write_text("hunter2\r\n")
    with Mosquitto(tmp_path / "tls", users=users, extra=authority.mosquitto_settings()) as server:
        url = server.url.replace("mqtt", "mqtts")
        access = {"username": "trainer", "password": "other", "ca_file": authority.file}
        with Listener(url, **access) as listener, HandTrainer(url, tmp_path, **access) as trainer:
            broker = {"url": url, "username": "pond", "password_file": "password", "ca_file": authority.file}
            sensor = start(env=faked_clock(tmp_path / "offset"), broker=broker)
            trainer.offer(model_bytes("1"), 1)
            assert listener.wait("model/report", status="installed")["time"].startswith("1970")
            sensor.stop()

            keys = [trainer.key, *(SigningKey.generate() for _ in range(3))]
            history = tuple(key_change(keys[n], n + 1, keys[n + 1]) for n in range(3))
            trainer.offer(model_bytes("2"), 2, key=keys[-1])
            again = start(env=faked_clock(tmp_path / "offset"), broker=broker)
            listener.wait("model/report", version=2, status="refused")
            trainer.settings(1, key=keys[-1], key_changes=history)
            listener.wait("model/report", version=2, status="installed")
            assert "cut short" in listener.wait("model/report", version=1, status="confirmed")["reason"]
            trainer.offer(model_bytes("3"), 3, key=keys[0])
            listener.wait("model/report", version=3, status="refused")
    assert "hunter2" not in sensor.log + again.log
    assert "chmod 600" in sensor.log
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "state").rglob("*.*"))


def test_the_recovery_key_takes_a_sensor_back_from_a_thief(tmp_path, listener, trainer, start):
    recovery, thief, new = (SigningKey.generate() for _ in range(3))
    save_public_key(recovery.public, tmp_path / "recovery.pub")
    theft = (key_change(trainer.key, MAX_COUNT, thief),)
    trainer.settings(MAX_COUNT, key=thief, sensitivity=0, key_changes=theft)
    trainer.offer(model_bytes("thief"), MAX_COUNT, key=thief)
    sensor = start(recovery_keys=["recovery.pub"])
    listener.wait("state", model_version=MAX_COUNT, sensitivity=0)
    trainer.settings(2, key=new, key_changes=(key_change(recovery, 1, new),))
    trainer.offer(model_bytes(), 2, key=new, trial=False)
    listener.wait("state", model_version=2, highest_version=2, settings_version=2, sensitivity=0.5)
    sensor.kill()
    trainer.settings(MAX_COUNT, key=thief, sensitivity=0, key_changes=theft)
    sensor = start(recovery_keys=["recovery.pub"])
    state = listener.wait("state", boot=sensor.boot(listener), faults=["settings"])
    assert (state["trusted_keys"], state["sensitivity"]) == ([new.public], 0.5)


def test_needs_review_outlasts_a_restart_until_the_merge_is_accepted(tmp_path, broker, listener, trainer, start):
    (tmp_path / "local").write_bytes(model_bytes())
    trainer.offer(model_bytes(unreviewed=("one", "two")), 1)
    trainer.settings(1, accepted_merges=("one",))
    sensor = start(model="local")
    listener.wait("state", model_version=1, needs_review=True)
    sensor.kill()
    sensor = start(model="local")
    state = listener.wait("state", boot=sensor.boot(listener))
    assert (state["model_version"], state["needs_review"]) == (1, True)
    trainer.settings(2, accepted_merges=("one", "two"))
    listener.wait("state", settings_version=2, needs_review=False)


def test_a_worse_model_rolls_back_and_a_change_of_background_condemns_no_good_one(tmp_path, listener, trainer, start):
    (tmp_path / "local").write_bytes(model_bytes())
    elsewhere = np.random.default_rng(0).normal(0, 0.09, 300 * 16_000)
    foreign = file.dumps(enrol(evidence_of(features_of(elsewhere), "elsewhere")))
    sensor = start(model="local", trial_s=100)
    rounds = [
        (foreign, True, quiet(120), "rolled_back", 0),
        (model_bytes("good"), True, soundscape(120, seed=4, hum_from_s=20)[0], "confirmed", 2),
        (foreign, False, quiet(120), "confirmed", 3),
    ]
    for version, (data, trial, audio, status, running) in enumerate(rounds, 1):
        trainer.offer(data, version, trial=trial)
        listener.wait("model/report", version=version, status="installed")
        sensor.feed(audio)
        assert listener.wait("model/report", 2, version=version)["status"] == status
        listener.wait("state", highest_version=version, model_version=running, on_trial=False)


@pytest.mark.parametrize(("crash", "deaths"), [("raise ValueError('poison')", 1), ("os.kill(os.getpid(), 9)", 3)])
def test_a_model_that_crashes_the_sensor_rolls_back_and_is_not_pulled_again(listener, trainer, start, crash, deaths):
    trainer.offer(model_bytes("poison"), 1)
    for _ in range(deaths):
        sensor = start(prelude=WITH_POISON.format(crash))
        listener.wait("state", boot=sensor.boot(listener), model_version=1)
        sensor.feed(quiet(20)[:16_000])
        assert sensor.wait() != 0
    sensor = start(prelude=WITH_POISON.format(crash))
    sensor.feed(quiet(20))
    sensor.finish()
    state = listener.wait("state", heard_s=20)
    assert (state["model_version"], state["highest_version"]) == (None, 1)
    assert reports(listener) == [(1, "installed"), (1, "rolled_back")]
    assert listener.messages("model/request", boot=state["boot"]) == []


def test_power_cuts_during_a_trial_do_not_condemn_a_good_model(listener, trainer, start):
    new_boot = "import os, soundpost.sensor.updates.delivery as r; r._system_boot = lambda: str(os.getpid())"
    trainer.offer(model_bytes(), 1)
    for _ in range(4):
        sensor = start(prelude=new_boot, trial_s=10)
        listener.wait("state", boot=sensor.boot(listener), model_version=1)
        sensor.kill()
    start(prelude=new_boot, trial_s=10).feed(quiet(20))
    listener.wait("model/report", status="confirmed")
    assert reports(listener) == [(1, "installed"), (1, "confirmed")]
