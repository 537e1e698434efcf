"""`fleet logs`, `doctor`, `restart` and `enrol`, from a real hub to a real sensor."""

import json

import pytest
from msgspec.structs import replace

from soundpost.model.file import loads
from soundpost.protocol import messages
from soundpost.protocol.orders import Order
from soundpost.protocol.signing import SigningKey
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import keys, sensors, versions
from tests.support.commands import soundpost
from tests.support.remote import PASSWORD, running_site
from tests.support.sensors import model_bytes, quiet
from tests.support.sites import write_wav
from tests.support.waiting import wait_until


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path) as running:
        yield running


def test_the_log_tells_of_a_crash_before_the_restart_and_holds_no_secret(site):
    crash = f"""
import soundpost.pipeline as p
def update(self, features): raise ValueError("{PASSWORD} opens rtsp://admin:letmein@camera/live?token=sesame")
p.Pipeline.update_features = update
"""
    sensor = site.sensor(prelude=crash)
    sensor.feed(quiet(20)[:32_000])
    assert sensor.wait() != 0
    site.sensor()
    log = site.fleet("logs", "pond").out
    assert "ValueError: *** opens rtsp://camera\n" in log
    assert log.count("listens to stdin") == 2
    assert not any(secret in log for secret in (PASSWORD, "letmein", "sesame"))
    assert site.fleet("logs", "pond", "-n", 1).out == log.splitlines(keepends=True)[-1]


def test_doctor_examines_a_sensor_that_goes_on_listening(site):
    sensor = site.sensor(prelude="import soundpost.sensor.feed.recording as r; r.STALL_S = 600")
    sensor.feed(quiet(20))
    wait_until(lambda: site.state.microphone == "ok", "audio")
    found = {line["check"]: line["result"] for line in site.fleet("doctor", "pond", "--json").lines()}
    assert {found[check] for check in ("microphone", "level", "disk", "model", "keys", "broker")} == {"ok"}
    sensor.feed(0 * quiet(20))
    wait_until(lambda: site.state.microphone == "dead", "the fault")
    assert "failed  microphone  dead" in site.fleet("doctor", "pond", status=1).out
    assert "pipe" in site.fleet("restart", "pond", status=1).err
    assert sensor.log.count("connected to") == 1
    assert site.state.host.disk_free_mb > 0


def test_a_restart_happens_once_and_no_order_works_twice_or_unsigned(site):
    sensor = site.sensor(write_wav(site.folder / "a.wav", quiet(200)))
    first = site.state.boot
    site.fleet("restart", "pond")
    wait_until(lambda: site.state.boot != first, "the restart")
    site.fleet("logs", "pond")
    order = Order(sensor="pond", boot=site.state.boot, serial=2**52, job="x", action="restart")
    signed = keys.signing_key(site.registry).sign(replace(order, action="logs"))
    forged = (order, SigningKey.generate().sign(order), replace(signed, action="restart"))
    replays = [json.dumps(one).encode() for one in site.client.messages("order")]
    for payload in (*replays, *map(messages.encode, forged)):
        site.client.publish("soundpost/pond/order", payload)
    answers = len(site.client.messages("answer"))
    site.client.publish("soundpost/pond/order", messages.encode(signed))
    site.client.wait("answer", job="x")
    assert len(site.client.messages("answer")) == answers + 1
    assert sensor.log.count("listens to") == 2


def test_an_order_waits_for_a_sensor_that_is_off(site):
    site.sensor().stop()
    wait_until(lambda: not sensors.get(site.registry, "pond").online, "its last word")
    outcome = soundpost("fleet", "enrol", "pond", "--data-dir", site.data_dir, "--wait", 0)
    assert (outcome.status, "pond is offline" in outcome.err) == (1, True)
    site.sensor().wait_log("afresh")


def test_enrol_drops_the_place_for_good_and_the_hub_makes_a_new_one(site):
    parts.publish(site.registry, "pond", model_bytes(), name="old", trial=False)
    (site.folder / "local").write_bytes(model_bytes("local"))
    sensor = site.sensor(model="local", enrol_s=120)
    wait_until(lambda: site.state.model_version == 1, "the model")
    assert not site.state.enrolling
    site.fleet("enrol", "pond")
    sensor.feed(quiet(20))
    wait_until(lambda: site.state.enrolling and site.state.model_version == 2, "the enrolment")
    sensor.finish()
    sensor = site.sensor(model="local", enrol_s=120)
    assert site.state.enrolling
    sensor.feed(quiet(200, seed=3))
    wait_until(lambda: site.state.model_version == 3, "the new place")
    old, placeless, new = (
        loads(versions.read_file(site.registry, one.sha256)) for one in versions.of_sensor(site.registry, "pond")
    )
    assert (bool(old.site), placeless.site, bool(new.site)) == (True, None, True)
