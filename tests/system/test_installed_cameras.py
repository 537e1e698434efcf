"""The documented step, in a scratch root. tests/acceptance/cameras.py adds real systemd."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import soundpost
from soundpost.native.library import load_all
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.release import own
from tests.support import cards, own_broker
from tests.support.camera import Camera, alaw
from tests.support.mosquitto import Listener
from tests.support.sensors import quiet
from tests.system.test_installer import pi, real_wheel  # noqa: F401

NAMES = ("drive", "porch")


def test_two_cameras_become_two_sensors_and_one_can_be_removed(pi, tmp_path, monkeypatch):  # noqa: F811
    load_all()
    kernels = " ".join(map(str, Path(soundpost.__file__).parent.glob("native/__pycache__/*[!c]")))
    pi.run(f"mkdir -p /root/.cache/soundpost && cp {kernels} /root/.cache/soundpost || true")
    wheel = real_wheel()
    monkeypatch.setattr(own, "wheel", lambda: wheel)
    consumer = mosquitto.access(pi.data_dir, "consumer").broker
    account = {"username": consumer.username, "password": consumer.password, "ca_file": consumer.ca_file}
    with (
        Camera(alaw(quiet(5)), account="admin:s3cret") as camera,
        own_broker.running(pi.data_dir) as url,
        Listener(url, **account) as listener,
        ThreadPoolExecutor() as pool,
    ):
        for name in NAMES:
            options = ("--camera", camera.url.replace("//", "//admin:s3cret@"), "--broker", url)
            cards.provision(tmp_path / name, "--bundle", "--name", name, "--data-dir", pi.data_dir, *options)
            pi.run(f"bash {tmp_path / name}/soundpost/install.sh")
        wanted = "ls /etc/systemd/system/multi-user.target.wants | grep -E '^soundpost(-camera.*)?.service'"
        assert pi.run(wanted).split() == [f"soundpost-camera@{name}.service" for name in NAMES]

        command = "$(sed -n 's/^ExecStart=//p' /etc/systemd/system/soundpost-camera@.service | sed s/%i/{0}/)"
        for name in NAMES:
            pool.submit(pi.run, f"echo $$ >/run/{name}; exec {command.format(name)}")
        try:
            for name in NAMES:
                assert listener.wait(f"{name}/state", microphone="ok")["sensor"] == name
        finally:
            pi.run("kill $(cat /run/drive /run/porch)")
    assert pi.run("ls /var/lib/soundpost").split() == list(NAMES)
    pi.run("bash /opt/soundpost/current/install.sh remove-camera drive")
    assert pi.run(f"{wanted}; ls /etc/soundpost/cameras").split() == ["soundpost-camera@porch.service", "porch"]
