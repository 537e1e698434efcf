"""No alert is lost."""

import json
import random
import resource
import signal
import time
from datetime import UTC, datetime

import pytest

from soundpost.features.layout import RATE
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import eventful, faked_clock, model_bytes, quiet
from tests.support.traffic import distinct
from tests.support.usage import usage
from tests.support.waiting import wait_until


def made(sensor):
    """The events that a sensor run with --json has printed."""
    return [line for line in map(json.loads, sensor.output.splitlines()) if line.pop("type") == "event"]


def test_alerts_outlast_no_broker_a_kill_and_a_broker_that_comes_and_goes(broker, listener, start):
    broker.stop()
    sensor = start("--json")
    sensor.feed(eventful(10))
    sensor.wait_log("stalled")  # By now the last of them is on disk.
    sensor.kill()
    again = start("--json")
    again.feed(eventful(10))
    wait_until(lambda: len(made(again)) == 20, "ten more events")
    time.sleep(1.5)
    assert again.log.count("no connection") == 1
    for pause_s in (0.05, 0.2, 0.3):
        broker.start()
        time.sleep(pause_s)
        broker.stop()
    broker.start()
    again.finish()
    expected = [event | {"late": True} for event in made(sensor) + made(again)]
    listener.wait("event", id=expected[-1]["id"])
    assert len(expected) == 40
    assert distinct(listener.messages("event")) == expected
    assert [event["seq"] for event in expected] == sorted({event["seq"] for event in expected})


def test_a_kill_in_an_event_gives_offline_and_the_restart_closes_it(listener, start):
    sensor = start()
    sensor.feed(eventful(1)[: 22 * RATE])
    sensor.feed(eventful(1)[20 * RATE : 22 * RATE].repeat(2))
    begun = listener.wait("event", phase="start")
    listener.wait("state", foreground=True)
    sensor.kill()
    wait_until(lambda: listener.payloads("status") == [b"online", b"offline"], "the last will")
    start()
    end = listener.wait("event", phase="end")
    assert (end["event_id"], end["interrupted"], end["start_time"]) == (begun["event_id"], True, begun["start_time"])
    assert listener.wait("state", boot=end["boot"])["foreground"] is False


def test_an_event_that_is_open_when_the_input_ends_is_closed(listener, start):
    sensor = start()
    sensor.feed(eventful(1)[: 22 * RATE])
    sensor.finish()
    assert listener.wait("event", phase="end")["interrupted"] is False


def test_a_full_outbox_says_how_many_it_dropped(broker, listener, start):
    broker.stop()
    sensor = start("--json", outbox={"max_messages": 10}, notify_per_day=1)
    sensor.feed(eventful(10))
    wait_until(lambda: len(made(sensor)) == 20, "ten events")
    broker.start()
    listener.wait("health", component="outbox", ok=True)
    arrived = distinct(listener.messages("event"))
    assert [event["notify"] for event in arrived[:3]] == [True, True, False]
    assert arrived[-1]["id"] == made(sensor)[-1]["id"]
    wait_until(lambda: listener.messages("state")[-1]["dropped"]["messages"] == 20 - len(arrived) >= 10, "the count")


def test_a_refusal_by_the_acl_is_reported_and_the_alert_is_kept(tmp_path, start):
    rules = "topic read #\n" + "".join(f"topic write soundpost/pond/{t}\n" for t in ("status", "state", "health"))
    with Mosquitto(tmp_path / "strict", acl=rules) as strict, Listener(strict.url) as listener:
        sensor = start(broker={"url": strict.url}, prelude="import soundpost.mqtt.outbox as o; o._RETRY_REFUSED_S = 1")
        sensor.feed(eventful(1))
        assert "pond/event (Not authorized)" in listener.wait("health", component="broker", ok=False)["cause"]
        (strict.folder / "acl").write_text("topic readwrite #\n")
        strict.process.send_signal(signal.SIGHUP)
        assert listener.wait("event", 2)["phase"] == "end"
        listener.wait("health", component="broker", ok=True)


def test_with_no_room_on_the_disk_alerts_still_go_out(tmp_path, broker, listener, start):
    def allow_writes(sensor, limit):
        resource.prlimit(sensor.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

    sensor = start("--json", clips={"enabled": True})
    listener.wait("state")
    allow_writes(sensor, 0)
    sensor.feed(eventful(2))
    assert listener.wait("event", 4)["clip"] is None
    listener.wait("health", component="disk", ok=False)
    broker.stop()
    sensor.feed(eventful(1))
    wait_until(lambda: len(made(sensor)) == 6, "an event that can go nowhere")
    allow_writes(sensor, resource.RLIM_INFINITY)
    sensor.wait_log("disk recovered")
    sensor.stop()
    broker.start()
    start()
    listener.wait("event", id=made(sensor)[-1]["id"])
    listener.wait("health", component="disk", ok=True)
    assert len(distinct(listener.messages("health", component="disk"))) == 2


def test_kills_at_any_moment_lose_no_alert_and_leave_a_whole_model(listener, trainer, start):
    rng, printed = random.Random(0), []
    for version in range(1, 7):
        sensor = start("--json", trial_s=30)
        sensor.boot(listener)
        trainer.offer(model_bytes(str(version)), version)
        sensor.feed(eventful(3))
        time.sleep(rng.uniform(0, 0.3))
        sensor.kill()
        printed += made(sensor)
    sensor = start()
    listener.wait("state", boot=sensor.boot(listener), model_version=6)
    sensor.feed(quiet(20))
    sensor.finish()
    listener.wait("state", boot=sensor.boot(listener), heard_s=20, backlog=0)
    events = distinct(listener.messages("event"))
    assert len(events) >= 12
    assert [event["phase"] for event in events] == ["start", "end"] * (len(events) // 2)
    assert {event["id"] for event in printed} <= {event["id"] for event in events}
    assert listener.messages("health", component="state") == listener.messages("health", component="model") == []


@pytest.mark.parametrize("pattern", ["sensor.db", "pipeline.snapshot", "models/*", "vital.copy"])
def test_a_damaged_state_file_does_not_stop_the_sensor(tmp_path, listener, trainer, start, pattern):
    trainer.offer(model_bytes(), 4)
    sensor = start(trial_s=10)
    listener.wait("model/report", status="installed")
    sensor.feed(quiet(20))
    sensor.finish()
    (path,) = (tmp_path / "state").glob(pattern)
    path.write_bytes(random.Random(0).randbytes(3000))

    sensor = start()
    boot = sensor.boot(listener)
    assert listener.wait("state", boot=boot)["highest_version"] == 4
    listener.wait("state", boot=boot, model_version=4)
    sensor.feed(eventful(1))
    listener.wait("event", phase="end")
    faults = {health["component"] for health in listener.messages("health", ok=False)} - {"microphone"}
    assert faults == {"models/*": {"model"}, "vital.copy": set()}.get(pattern, {"state"})


def test_a_quiet_day_would_write_under_20_mb(tmp_path, listener, start):
    sensor = start(enrol_s=0, prelude="import soundpost.sensor.analysis as a; a._SNAPSHOT_S = 600")
    listener.wait("state")
    before = usage(sensor.process.pid)
    sensor.feed(quiet(600))
    sensor.feed(eventful(10))
    listener.wait("event", 20)
    after = usage(sensor.process.pid)
    # That was an hour's worth: one snapshot and ten events.
    assert (tmp_path / "state/pipeline.snapshot").exists()
    assert max(after.written - before.written, after.write_calls - before.write_calls) < 20e6 / 24


def test_a_boot_in_1970_and_jumps_of_the_clock_harm_nothing(tmp_path, broker, listener, start):
    def set_clock(offset_s):
        (tmp_path / "offset.new").write_text(f"{offset_s:+.0f}")
        (tmp_path / "offset.new").replace(tmp_path / "offset")

    broker.stop()
    set_clock(60 - time.time())
    (tmp_path / "synced").touch()  # No claim makes 1970 true.
    sensor = start("--json", env=faked_clock(tmp_path / "offset"), clock_synced_file="synced", level_interval_s=1)
    sensor.feed(eventful(1))
    wait_until(lambda: len(made(sensor)) == 2, "an event in 1970")
    set_clock(0)
    broker.start()
    sensor.feed(eventful(1))
    listener.wait("event", 4)
    (tmp_path / "synced").unlink()
    set_clock(-3600)
    sensor.feed(eventful(1))
    listener.wait("event", 6)
    listener.wait("state", len(listener.messages("state")) + 2)  # Its timers still run.

    ends = distinct(listener.messages("event", phase="end"))
    ages = [(datetime.now(UTC) - datetime.fromisoformat(end["start_time"])).total_seconds() for end in ends]
    assert [(end["start_s"], end["clock_synced"]) for end in ends] == [(20, False), (55, True), (90, False)]
    assert ages == pytest.approx([time.time(), 0, 3600], abs=300)
