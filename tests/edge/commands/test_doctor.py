"""`doctor` on rules and certificates."""

import pytest

from soundpost.config import load_config
from soundpost.tagger.rules import named_sounds
from soundpost_trainer.release.own import FIRMWARE_CONFIG
from tests.support.certificates import Authority
from tests.support.commands import soundpost
from tests.support.mosquitto import Mosquitto
from tests.support.sensors import write_config
from tests.support.tflite import write_tagger


def failures(config):
    outcome = soundpost("doctor", "--json", "--no-microphone", "--config", config, "--state-dir", config.parent)
    failed = [f"{line['detail']} {line['fix']}" for line in outcome.lines() if line["result"] == "failed"]
    assert outcome.status == bool(failed)
    return failed


def test_a_rule_that_can_never_match_fails_with_the_nearest_names(tmp_path):
    tagger = {"model": write_tagger(tmp_path / "tagger.tflite", {"Smoke detector, smoke alarm": 3_000, "Dog": 500})}
    (failure,) = failures(write_config(tmp_path, tagger=tagger, rules={"always_notify": ["dog", "smoke alram"]}))
    assert all(text in failure for text in ("'smoke alram'", "nearest: 'smoke alarm'", "soundpost tags"))
    assert "Teach that sound" in failures(write_config(tmp_path, rules={"no_clip": ["speech"]}))[0]


def test_the_indoors_preset_names_alarms_and_is_no_error_without_a_tagger(tmp_path):
    (path := tmp_path / "sensor.yaml").write_bytes((FIRMWARE_CONFIG / "presets/indoors.yaml").read_bytes())
    config = load_config(path)
    assert named_sounds(config.rules, config.tagger) == ["alarm", "breaking glass"]
    assert not failures(path)


@pytest.mark.parametrize(
    ("certificate", "signer", "advice"),
    [({"days": -1}, "ca", "Renew"), ({"address": "127.0.0.2"}, "ca", "under a name"), ({}, "stranger", "ca_file")],
)
def test_the_advice_on_a_certificate_fits_what_is_wrong_with_it(tmp_path, certificate, signer, advice):
    authorities = {name: Authority(tmp_path, name) for name in ("ca", "stranger")}
    with Mosquitto(tmp_path, extra=authorities[signer].mosquitto_settings(**certificate)) as server:
        broker = {"url": f"mqtts://127.0.0.1:{server.port}", "ca_file": "ca.crt"}
        (failure,) = failures(write_config(tmp_path, id="pond", clock_synced_file="ca.crt", broker=broker))
    assert advice in failure
