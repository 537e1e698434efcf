"""A sensor's second card, and cards for other kinds of site."""

import socket
from types import SimpleNamespace

import psutil
import pytest
from cryptography import x509

from soundpost.config import load_config
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.registry import backup
from soundpost_trainer.fleet.registry.database import Registry
from tests.support import cards
from tests.support.fleet import Voice, tell


@pytest.fixture
def make(tmp_path, data_dir):
    def make(card, *options, data_dir=data_dir):
        boot = tmp_path / card if (tmp_path / card).exists() else cards.flash(tmp_path / card)
        said = cards.provision(boot, "--name", "pump", "--data-dir", data_dir, *options).err
        config = load_config(boot / "soundpost/config/sensor.yaml")
        files = cards.contents(boot / "soundpost/config") | {"config.txt": (boot / "config.txt").read_bytes()}
        return SimpleNamespace(config=config, password=files.pop("broker.password").decode(), files=files, said=said)

    return make


def test_a_replacement_card_is_the_same_but_for_its_password_also_after_a_restore(tmp_path, data_dir, make):
    (tagger := tmp_path / "own.tflite").write_bytes(b"....TFL3")
    settings = ("--set", "rules.no_clip=speech", "--set", "states.pump no. 2.longest_s=600")
    first = make("first", "--preset", "equipment", "--microphone", "inmp441", "--tagger", tagger, *settings)
    tagger.unlink()
    assert first.config.states["pump no. 2"].longest_s == 600
    assert make("spare", "--keep-password").password == first.password

    backup.back_up(Registry(data_dir), tmp_path / "backup")
    backup.restore(tmp_path / "backup", restored := tmp_path / "restored")
    second = make("second", data_dir=restored)
    assert second.files == first.files
    assert first.password != second.password == mosquitto.access(restored, "pump").password_file.read_text()
    assert all(text in second.said for text in ("preset equipment", "rules.no_clip", "new password"))

    changed = make("second", "--set", "sensitivity=0.7", data_dir=restored)
    assert (changed.config.sensitivity, changed.config.review, changed.password) == (0.7, "manual", second.password)
    assert make("second", "--reset", data_dir=restored).config.tagger.model is None
    assert not Registry(restored).value("SELECT count(*) FROM card_files")


def test_a_sensors_own_card_keeps_its_password_since_a_failed_upgrade_brings_that_back(tmp_path, make):
    first = make("first")
    (cards.flash(tmp_path / "booted") / "soundpost.log").write_text("DONE")
    assert make("booted").password == first.password


@pytest.mark.parametrize("on_record", [False, True])
def test_a_sensor_that_waits_for_consent_goes_on_doing_so(data_dir, make, on_record):
    if on_record:
        make("first")
    tell(Registry(data_dir, create=True), Voice("pump").state(review="manual"))
    second = make("second")
    assert (second.config.review, "not on record" in second.said) == ("manual", not on_record)


def test_one_pi_and_a_broker_need_no_trainer(boot):
    cards.provision(boot, "--name", "hall", "--broker", "mqtt://homeassistant.local")
    config = load_config(boot / "soundpost/config/sensor.yaml")
    assert (config.trust, config.enrol_s, config.tagger.model) == ((), 0, None)


def test_the_workstations_addresses_go_on_the_card_and_in_the_certificate(tmp_path, monkeypatch, make):
    def has(**interfaces):
        found = {name: [SimpleNamespace(family=socket.AF_INET, address=at)] for name, at in interfaces.items()}
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: found)

    has(lo="127.0.0.1", eth0="192.0.2.7", eth1="169.254.1.1", docker0="172.17.0.1")
    mosquitto.set_up(hub := tmp_path / "hub", hosts=["hub.local"])
    has(wlan0="192.0.2.8")
    assert make("card", data_dir=hub).config.broker.resolve().addresses == ("192.0.2.8", "192.0.2.7")
    extensions = x509.load_pem_x509_certificate((hub / "broker/server.crt").read_bytes()).extensions
    names = {str(name.value) for name in extensions.get_extension_for_class(x509.SubjectAlternativeName).value}
    assert names == {"hub.local", "192.0.2.7", "192.0.2.8", "localhost", "127.0.0.1"}


@pytest.mark.parametrize("typed", ["smoke alarm, glass", "[smoke alarm, glass]", "'smoke alarm','glass'"])
def test_a_list_means_the_same_in_yaml_a_setting_and_a_table(tmp_path, data_dir, make, typed):
    (yaml := tmp_path / "own.yaml").write_text("rules:\n  always_notify:\n  - smoke alarm\n  - glass")
    (table := tmp_path / "list.csv").write_text(f'name,rules.always_notify\npump,"{typed}"')
    cards.provision(tmp_path / "bundles", "--bundle", "--batch", table, "--data-dir", data_dir)
    assert {
        load_config(tmp_path / "bundles/pump/soundpost/config/sensor.yaml").rules.always_notify,
        make("a", "--reset", "--config", yaml).config.rules.always_notify,
        make("b", "--reset", "--set", f"rules.always_notify={typed}").config.rules.always_notify,
    } == {("smoke alarm", "glass")}


def test_a_restore_does_not_let_in_a_card_that_was_cut_off_after_the_backup(tmp_path, data_dir, make, caplog):
    make("first")
    for name in ("stolen", "kept"):
        mosquitto.add_sensor(data_dir, name)
    backup.back_up(Registry(data_dir), tmp_path / "backup")
    make("second")
    mosquitto.remove(data_dir, "stolen")
    backup.restore(tmp_path / "backup", restored := tmp_path / "restored")
    assert [name for name in ("pump", "stolen", "kept") if mosquitto.access(restored, name)] == ["kept"]
    assert "stolen" not in (restored / "broker/passwords").read_text()
    assert all(text in caplog.text for text in ("provisioned again: pump, stolen", "are back: kept"))
