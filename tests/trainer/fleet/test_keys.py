import stat
import zipfile

import pytest

from soundpost.errors import SoundpostError
from soundpost.key_files import load_public_key, save_signing_key
from soundpost.protocol.messages import encode
from soundpost.protocol.settings import RemoteRules
from soundpost.protocol.signing import SigningKey, Trust
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import backup, keys, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import SCHEMA, Registry
from tests.support.fleet import tell


def card(registry):
    """What a sensor made now would trust."""
    return Trust((load_public_key(registry.data_dir / "trainer.pub"),))


def obeys(trust, registry):
    sent = keys.signing_key(registry).sign(
        settings.to_send(registry, sensors.add(registry, "pond"), keys.key_changes(registry))
    )
    trust = trust.follow(sent.key_changes)
    trust.check(sent)
    return trust


def test_a_card_of_any_age_follows_the_rotations_and_learns_the_recovery_key(registry, tmp_path):
    cards = [card(registry)]
    recovery = keys.make_recovery_key(registry, tmp_path / "recovery.key")
    for _ in range(3):
        keys.rotate(registry)
        cards.append(card(registry))
    for trust in cards:
        followed = obeys(trust, registry)
        assert (followed.keys, followed.recovery_keys) == (cards[-1].keys, (recovery,))
    assert len(list(registry.data_dir.glob("*.key"))) == 1


def test_a_trainer_from_a_backup_older_than_the_recovery_key_can_still_rotate(registry, tmp_path):
    backup.back_up(registry, tmp_path / "backup.zip")
    keys.make_recovery_key(registry, tmp_path / "recovery.key")
    trust = obeys(card(registry), registry)
    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    new = keys.rotate(restored)
    assert obeys(trust, restored).keys == (new,)


def test_the_recovery_key_replaces_a_lost_key(registry, tmp_path):
    old, file = card(registry), tmp_path / "recovery.key"
    keys.make_recovery_key(registry, file)
    trust = obeys(old, registry)
    keys.key_path(registry, old.keys[0]).unlink()
    with pytest.raises(SoundpostError, match="is lost"):
        keys.ensure(registry)
    save_signing_key(SigningKey.generate(), tmp_path / "other.key")
    with pytest.raises(SoundpostError, match="not this fleet's"):
        keys.recover(registry, tmp_path / "other.key")
    keys.recover(registry, file)
    assert obeys(trust, registry).keys == card(registry).keys != old.keys


def test_the_recovery_key_hands_the_fleet_to_a_new_trainer_twice(registry, pond, tmp_path):
    keys.make_recovery_key(registry, tmp_path / "recovery.key")
    trust = obeys(card(registry), registry)
    for name in ("second", "third"):
        new = Registry(tmp_path / name, create=True)
        keys.ensure(new)
        tell(new, pond.state(recovery_serial=trust.recovery_serial))
        keys.recover(new, tmp_path / "recovery.key")
        trust = obeys(trust, new)
        assert trust.keys == card(new).keys


def test_a_recovery_key_is_made_once_and_outside_the_data_folder(registry, tmp_path):
    with pytest.raises(SoundpostError, match="elsewhere"):
        keys.make_recovery_key(registry, registry.data_dir / "recovery.key")
    keys.make_recovery_key(registry, tmp_path / "one.key")
    with pytest.raises(SoundpostError, match="is set"):
        keys.make_recovery_key(registry, tmp_path / "two.key")


def test_settings_are_numbered_above_those_in_force(registry, pond):
    tell(registry, pond.state(settings_version=4))
    assert settings.change(registry, "pond", sensitivity=0.7).settings_version == 5
    after = settings.change(registry, "pond", rules=RemoteRules(always_notify=("saw",)))
    assert (after.settings_version, after.settings.sensitivity) == (6, 0.7)
    tell(registry, pond.state(settings_version=9))
    assert settings.change(registry, "pond", sensitivity=0.1).settings_version == 10


@pytest.mark.parametrize(
    "choice",
    [
        {"sensitivity": 2},
        {"sensitivity": float("nan")},
        {"scene": ""},
        {"rules": RemoteRules(no_clip=("é" * 200,) * 100)},
    ],
)
def test_a_setting_that_a_sensor_would_refuse_is_not_stored(registry, choice):
    before = sensors.add(registry, "pond")
    with pytest.raises(SoundpostError):
        settings.change(registry, "pond", **choice)
    assert sensors.get(registry, "pond") == before


def test_the_fullest_settings_fit_in_a_message(registry, tmp_path):
    sensors.add(registry, "pond")
    keys.make_recovery_key(registry, tmp_path / "recovery.key")
    for _ in range(51):
        keys.rotate(registry)
    settings.accept_merges(registry, "pond", [f"{n:064}" for n in range(600)])
    sensor = settings.change(registry, "pond", rules=RemoteRules(no_clip=("x" * 190,) * 100))
    sent = settings.to_send(registry, sensor, keys.key_changes(registry))
    assert len(encode(keys.signing_key(registry).sign(sent))) > 80_000


def test_a_backup_brings_back_models_keys_and_broker_with_secrets_private(registry, pond, tmp_path):
    pond.publish()
    pond.hear(1)
    mosquitto.set_up(registry.data_dir, hosts=["pi-host.example"])
    access = mosquitto.add_sensor(registry.data_dir, "pond")
    backup.back_up(registry, tmp_path / "backup.zip")
    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert versions.of_sensor(restored, "pond") == versions.of_sensor(registry, "pond")
    assert versions.read_file(restored, pond.head.sha256) == versions.read_file(registry, pond.head.sha256)
    assert keys.signing_key(restored).public == card(restored).keys[0] == card(registry).keys[0]
    again = mosquitto.access(restored.data_dir, "pond").broker
    assert (again.password, again.ca_file.read_text()) == (access.broker.password, access.broker.ca_file.read_text())
    assert f"{restored.data_dir}/broker/acl" in (restored.data_dir / "broker/mosquitto.conf").read_text()
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix not in (".pub", ".crt", ".lock")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_restored_trainer_does_not_overwrite_a_newer_model_unasked(registry, pond, tmp_path):
    pond.publish()
    backup.back_up(registry, tmp_path / "backup.zip")
    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    tell(restored, pond.state(highest_version=5, model_version=5, model_sha256="f" * 64))
    assert versions.head(restored, "pond").version == 1
    assert parts.publish(restored, "pond", pond.model("b"), name="b").version == 6


def test_a_restore_overwrites_nothing_and_refuses_what_it_cannot_read(registry, tmp_path):
    good, bad = tmp_path / "good.zip", tmp_path / "bad.zip"
    backup.back_up(registry, good)
    with pytest.raises(SoundpostError, match="not empty"):
        backup.restore(good, registry.data_dir)
    data = good.read_bytes()
    for damaged in (b"", data[:-200], data[:300] + bytes(50) + data[350:]):
        bad.write_bytes(damaged)
        with pytest.raises(SoundpostError, match="damaged"):
            backup.restore(bad, tmp_path / "new")
    with zipfile.ZipFile(good, "a") as archive:
        archive.comment = b"soundpost backup 2"
    with pytest.raises(SoundpostError, match="newer"):
        backup.restore(good, tmp_path / "new")
    assert not any((tmp_path / "new").iterdir())


@pytest.mark.parametrize("what", ["a page", "a model", "a setting"])
def test_a_damaged_registry_is_neither_backed_up_nor_restored(registry, pond, tmp_path, what):
    pond.publish()
    registry.update("sensors", {"name": "pond"}, settings={"scene": "a park"})
    backup.back_up(registry, tmp_path / "good.zip")
    page = registry.value(
        "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'versions'"
    )
    registry.run("PRAGMA wal_checkpoint(TRUNCATE)")
    registry.close()
    data = bytearray(registry.path.read_bytes())
    at = {"a page": page, "a model": data.index(pond.model("a")[-64:]), "a setting": data.index(b'"a park"')}[what]
    data[at : at + 8] = b"damaged!"
    registry.path.write_bytes(data)
    with pytest.raises(SoundpostError, match="is damaged"):
        backup.back_up(Registry(registry.data_dir), tmp_path / "new.zip")
    with zipfile.ZipFile(tmp_path / "good.zip") as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        bad.comment = good.comment
        for name in good.namelist():
            bad.writestr(name, data if name == registry.path.name else good.read(name))
    with pytest.raises(SoundpostError, match="is damaged"):
        backup.restore(tmp_path / "bad.zip", tmp_path / "new")
    assert not (tmp_path / "new.zip").exists()
    assert not any((tmp_path / "new").iterdir())


def test_a_registry_that_is_missing_damaged_or_newer_is_refused(registry, tmp_path):
    with pytest.raises(SoundpostError, match="holds no trainer"):
        Registry(tmp_path / "typo")
    registry.run(f"PRAGMA user_version = {SCHEMA.version + 1}")
    registry.close()
    with pytest.raises(SoundpostError, match="newer"):
        Registry(registry.data_dir)
    registry.path.write_bytes(b"not a database" * 100)
    with pytest.raises(SoundpostError, match="fleet restore"):
        Registry(registry.data_dir)
    registry.path.unlink()
    with pytest.raises(SoundpostError, match="registry is lost"):
        keys.ensure(Registry(registry.data_dir, create=True))
