"""Cameras, remote upgrades and presets that combine."""

import pytest

from soundpost.config import load_config
from soundpost_trainer.broker import mosquitto
from tests.support import cards
from tests.support.commands import soundpost


@pytest.fixture
def make(tmp_path, data_dir):
    def make(name, *options):
        said = cards.provision(tmp_path / name, "--bundle", "--name", name, "--data-dir", data_dir, *options)
        return load_config(tmp_path / name / "soundpost/config/sensor.yaml"), said.out + said.err

    return make


def test_a_cameras_password_goes_to_a_file_and_is_remembered_until_a_microphone_is_named(tmp_path, make):
    config, said = make("porch", "--camera", "rtsp://admin:s3%2Fcret@cam.test/t0ken")
    assert (config.camera.url, config.camera.password_file.read_text()) == ("rtsp://admin@cam.test/t0ken", "s3/cret\n")
    assert (tmp_path / "porch/soundpost/camera").read_text() == "porch\n"
    assert not config.remote_upgrades
    again, said_again = make("porch", "--set", "sensitivity=0.6")
    assert again.camera == config.camera
    _, shown = make("porch", "--camera", "https://cam.test/t0ken", "--dry-run")
    assert not any(secret in said + said_again + shown for secret in ("cret", "t0ken"))
    assert make("porch", "--microphone", "usb")[0].camera.url is None
    assert not (tmp_path / "porch/soundpost/camera").exists()


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--camera rtsp://admin@cam.test/a", "--camera-password-file"),
        ("--camera rtsp://admin:s3/cret@cam.test/a", "%2F"),
        ("--camera http://radio.test/a.mp3.m3u", "playlist"),
        ("--camera cam.test/s3cret", "starts with rtsp://"),
        ("--camera rtsp://cam.test --microphone usb", "only one"),
        ("--camera rtsp://cam.test --remote-upgrades", "no remote upgrades"),
        ("--set camera.url=rtsp://cam.test/s3cret", "--camera"),
        ("--preset indoors --preset equipment", "only one of the presets"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, data_dir, words, reason):
    outcome = soundpost(
        "provision", tmp_path / "out", "--bundle", "--name", "a", "--data-dir", data_dir, *words.split()
    )
    assert (outcome.status, reason in outcome.err, "cret" in outcome.err) == (1, True, False)


def test_each_camera_of_a_batch_has_its_own_account_and_state(tmp_path, data_dir):
    rows = "place,name,camera,camera password\n#3 pump,a,rtsp://me@a.test/1,x\nYard,b,http://b.test/{password},y\n"
    (tmp_path / "list.csv").write_text(rows)
    cards.provision(tmp_path / "out", "--bundle", "--batch", tmp_path / "list.csv", "--data-dir", data_dir)
    for name, password in ("ax", "by"):
        config = load_config(tmp_path / "out" / name / "soundpost/config/sensor.yaml")
        assert (config.state_dir.name, config.camera.password_file.read_text()) == (name, f"{password}\n")
        assert config.broker.resolve().password == mosquitto.access(data_dir, name).broker.password


def test_only_a_new_sensor_takes_remote_upgrades_unasked(data_dir, make):
    config, said = make("new")
    assert (config.remote_upgrades, "can run code" in said) == (True, True)
    assert not make("shy", "--no-remote-upgrades")[0].remote_upgrades
    config, said = make("shy")
    assert (config.remote_upgrades, "can run code" in said) == (False, False)
    assert "remote_upgrades=false" in make("shy", "--preset", "indoors")[1]


def test_metered_is_laid_over_the_kind_of_place(make):
    make("pump", "--preset", "equipment")
    for config, _ in (make("pump", "--preset", "metered"), make("fan", "--preset", "metered", "--preset", "equipment")):
        assert (config.review, config.level_interval_s) == ("manual", 1800)


def test_a_tagger_leaves_the_cameras_password_in_place(tmp_path, make):
    (tagger := tmp_path / "tagger.tflite").write_bytes(b"\0\0\0\0TFL3")
    for options in (("--camera", "rtsp://admin:s3cret@cam.test/a"), ()):
        config, _ = make("porch", "--tagger", tagger, *options)
        assert (config.camera.password_file.read_text(), config.tagger.model.name) == ("s3cret\n", "tagger.tflite")
