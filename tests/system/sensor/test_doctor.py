import numpy as np
import pytest

from soundpost.mqtt import connection as connections
from soundpost.sensor import checks
from tests.support.commands import soundpost
from tests.support.mosquitto import Mosquitto
from tests.support.sensors import model_bytes, write_config
from tests.support.waiting import free_port


def doctor(config, *flags):
    outcome = soundpost("doctor", "--json", "--config", config, *flags)
    findings = {line["check"]: line for line in outcome.lines()}
    assert all(line["fix"] for line in findings.values() if line["result"] != "ok")
    assert outcome.status == any(line["result"] == "failed" for line in findings.values())
    return findings


def test_a_sound_sensor_passes_and_a_dead_microphone_does_not(tmp_path, monkeypatch, broker, trainer, pulse):
    for name, value in pulse.env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "model").write_bytes(model_bytes())
    keys = {
        "id": "pond",
        "state_dir": "state",
        "model": "model",
        "trust": ["trainer.pub"],
        "clock_synced_file": "model",
    }
    config = write_config(tmp_path, **keys, broker={"url": broker.url}, microphone={"device": "mic"})
    assert "silence" in doctor(config)["level"]["detail"]
    pulse.play(np.random.default_rng(0).normal(0, 0.01, 480_000))
    results = {check: finding["result"] for check, finding in doctor(config).items()}
    assert results == dict.fromkeys(
        ["microphone", "level", "clock", "disk", "model", "keys", "broker", "credentials"], "ok"
    )
    assert "'mic'" in doctor(config, "--device", "absent")["microphone"]["detail"]


def test_every_fault_is_found_in_one_run(tmp_path):
    (tmp_path / "junk").write_text("junk")
    broker = {"url": f"mqtt://pond:hunter2@127.0.0.1:{free_port()}"}
    config = write_config(tmp_path, state_dir="junk", model="junk", trust="junk", clock_synced_file="no", broker=broker)
    config.chmod(0o644)
    findings = doctor(config, "--no-microphone")
    assert findings.pop("clock")["result"] == "warning"
    assert {check for check, finding in findings.items() if finding["result"] == "failed"} == {
        "secrets", "disk", "model", "keys", "broker"
    }  # fmt: skip
    assert "hunter2" not in str(findings)


@pytest.mark.parametrize(
    ("password", "old_protocol", "detail"),
    [("wrong", False, "refused us"), ("right", False, "Not authorized"), ("right", True, "did not come back")],
)
def test_credentials_that_cannot_publish_are_found(tmp_path, monkeypatch, password, old_protocol, detail):
    if old_protocol:  # Mosquitto cannot be told to refuse MQTT 5.
        monkeypatch.setattr(connections, "_PROTOCOLS", connections._PROTOCOLS[1:])
        monkeypatch.setattr(checks, "_ECHO_S", 1)
    with Mosquitto(tmp_path, users={"pond": "right"}, acl="user pond\ntopic read #\n") as server:
        broker = {"url": server.url, "username": "pond", "password": password}
        finding = doctor(write_config(tmp_path, id="pond", state_dir=".", broker=broker), "--no-microphone")[
            "credentials"
        ]
    assert finding["result"] == "failed"
    assert detail in finding["detail"]
