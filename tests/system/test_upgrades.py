"""`fleet upgrade`, from a real hub to a real sensor. The test plays install.sh and systemd, with root's real check.

test_installer.py has the script's part, and tests/acceptance/upgrades.py all of it under real systemd.
"""

import hashlib
import os
import socket
from contextlib import closing

import numpy as np
import pytest

from soundpost.config import load_config
from soundpost.sensor.updates import handover, root
from soundpost_trainer.fleet.changes import rollouts
from soundpost_trainer.fleet.registry import history, sensors, upgrades
from soundpost_trainer.release import locks, own
from tests.support.commands import soundpost
from tests.support.releases import hub_runs
from tests.support.remote import running_site
from tests.support.sensors import eventful, quiet
from tests.support.waiting import DEADLINE_S, wait_until

OWN = "soundpost-9.0.0-py3-none-any.whl", os.urandom(300_000)
OWN_SHA256 = hashlib.sha256(OWN[1]).hexdigest()
LIBRARIES = {"held-1-py3-none-any.whl": bytes(5_000_000), "lacking-1-py3-none-any.whl": bytes(150_000)}
HELD, LACKING = (own.described(name, data) for name, data in LIBRARIES.items())
OFFLINE = "from soundpost.mqtt.connection import Connection as C; C.start, C.alive = lambda _: None, True"
# The clock of the trial leaps an hour at each reading.
TRIAL_IS_OVER = """
import itertools, types, soundpost.sensor.updates.releases as r
r.time = types.SimpleNamespace(monotonic=itertools.count(0, 3_600).__next__)
"""


class Box:
    def __init__(self, site):
        self.site = site

    def prelude(self, sha256="0" * 64, build_mb=1):
        return (
            "import os, pathlib, soundpost.sensor.updates.handover as h\n"
            f"h.PREFIX, h.INBOX = map(pathlib.Path, {[str(handover.PREFIX), str(handover.INBOX)]})\n"
            f"h.running_sha256, h.BUILD_MB = lambda: {sha256!r}, {build_mb}\n"
            f"os.environ['NOTIFY_SOCKET'] = {str(self.site.folder / 'systemd')!r}\n"
        )

    def sensor(self, remote_upgrades=True, **options):
        return self.site.sensor(prelude=self.prelude(**options), remote_upgrades=remote_upgrades, trial_s=10)

    def upgrade(self, *options):
        with hub_runs(OWN):
            return soundpost("fleet", "upgrade", "pond", *options, "--data-dir", self.site.data_dir)

    def root_takes_it(self):
        return wait_until(lambda: root.take(load_config(self.site.folder / "sensor.yaml")), "the handover")

    def root_says(self, status, reason=""):
        handover.progress_file().write_text(f"1 {OWN_SHA256} {status} {reason}\n")

    def becomes(self, status):
        wait_until(lambda: upgrades.latest(self.site.registry, "pond").status == status, status)
        return upgrades.latest(self.site.registry, "pond")

    def rollout_ends(self):
        return wait_until(lambda: (status := rollouts.get(self.site.registry, 1).status) != "running" and status)


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path) as running:
        yield running


@pytest.fixture
def box(site, monkeypatch):
    monkeypatch.setattr(handover, "PREFIX", site.folder / "opt")
    monkeypatch.setattr(handover, "INBOX", site.folder / "inbox")
    monkeypatch.setattr(handover, "running_sha256", lambda: "0" * 64)
    monkeypatch.setattr(handover, "BUILD_MB", 1)
    for name, data in (own.weights(), (HELD.name, LIBRARIES[HELD.name])):
        path = handover.kept_path(own.described(name, data))
        path.parent.mkdir(parents=True)
        path.write_bytes(data)
    monkeypatch.setattr(locks, "wheels", lambda _: (HELD, LACKING))

    def download(some, _platform, folder):
        assert list(some) == [LACKING]
        (folder / LACKING.name).write_bytes(LIBRARIES[LACKING.name])

    monkeypatch.setattr(locks, "download", download)
    return Box(site)


def test_only_what_is_lacking_is_sent_and_the_trial_needs_audio_and_the_hub(box):
    old, client = box.sensor(), box.site.client
    assert box.upgrade("--dry-run").out == "Upgrading 1 sensor to 9.0.0 sends 0.6 MB.\n"
    assert not rollouts.listed(box.site.registry)
    box.upgrade()
    box.root_takes_it()
    assert {request["sha256"] for request in client.messages("model/request")} == {OWN_SHA256, LACKING.sha256}
    assert "being upgraded" in box.site.fleet("restart", "pond", status=1).err
    old.stop()

    box.root_says("trial")
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind(str(box.site.folder / "systemd"))
        systemd.settimeout(DEADLINE_S)
        new = box.sensor(sha256=OWN_SHA256)
        box.becomes("installed")
        before = list(iter(lambda: systemd.recv(200), b"STATUS=it analysed too little audio"))
        assert b"STATUS=trial passed" not in before
        new.feed(quiet(20))
        list(iter(lambda: systemd.recv(200), b"STATUS=trial passed"))
    box.root_says("confirmed")
    box.becomes("confirmed")
    assert box.rollout_ends() == "done"
    assert box.upgrade().out.startswith("Already on this build")
    wait_until(lambda: not list(handover.INBOX.glob("*.whl")), "the service's copies to go")
    wait_until(lambda: client.payloads("release")[-1] == b"", "the offer to be cleared")


@pytest.mark.parametrize("was_dead", [True, False])
def test_a_dead_microphone_fails_the_trial_only_if_it_worked_before(box, was_dead):
    old, silence = box.sensor(), np.zeros(20 * 16_000, np.int16)
    old.feed(silence if was_dead else quiet(20))
    box.site.client.wait("state", microphone="dead" if was_dead else "ok")
    box.upgrade()
    box.root_takes_it()
    old.stop()

    box.root_says("trial")
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind(str(box.site.folder / "systemd"))
        systemd.settimeout(DEADLINE_S)
        new = box.site.sensor(prelude=box.prelude(OWN_SHA256) + TRIAL_IS_OVER, remote_upgrades=True)
        new.feed(silence)
        verdicts = b"STATUS=trial passed", b"STATUS=it analysed too little audio"
        assert next(filter(verdicts.__contains__, iter(lambda: systemd.recv(200), b""))) == verdicts[not was_dead]


def test_after_a_rollback_the_hub_gets_the_reason_and_the_alerts_of_the_trial(box, tmp_path):
    old = box.sensor()
    box.upgrade()
    box.root_takes_it()
    old.stop()
    kept = {path: path.read_bytes() for path in (tmp_path / "card").iterdir() if path.is_file()}

    box.root_says("trial")
    with box.site.start("-", box.prelude(sha256=OWN_SHA256) + OFFLINE) as new:
        new.feed(eventful(1))
        unsent = handover.INBOX / "unsent.jsonl"
        wait_until(lambda: unsent.exists() and b'"phase":"end"' in unsent.read_bytes(), "the event")
    for path in filter(lambda path: path.is_file(), (tmp_path / "card").iterdir()):
        path.write_bytes(kept[path]) if path in kept else path.unlink()
    box.root_says("rolled_back", "it did not reach the broker")

    box.sensor()
    assert box.becomes("rolled_back").reason == "it did not reach the broker"
    assert box.rollout_ends() == "stopped"
    assert "did not reach the broker" in sensors.get(box.site.registry, "pond").failure
    assert box.site.client.wait("event", phase="end")["late"]
    wait_until(lambda: len(history.events(box.site.registry, "pond")) == 1, "the event at the hub")


def test_a_sensor_with_too_little_disk_refuses_before_it_pulls(box):
    box.sensor(build_mb=10**9)
    box.upgrade()
    assert box.becomes("refused").reason.startswith("no room")
    assert not box.site.client.messages("model/request")


def test_a_sensor_does_not_wait_for_ever_for_roots_unit(box):
    impatient = "import soundpost.sensor.updates.releases as r; r._REMIND_S, r._MOST_REMINDERS = 0, 1"
    box.site.sensor(prelude=box.prelude() + impatient, remote_upgrades=True)
    box.upgrade()
    assert "did not take it up" in box.becomes("refused").reason
    assert root.take(load_config(box.site.folder / "sensor.yaml")) is None


def test_upgrades_are_off_unless_the_sensors_own_config_turns_them_on(box):
    box.sensor(remote_upgrades=False)
    outcome = box.upgrade()
    assert (outcome.status, "remote_upgrades" in outcome.err) == (1, True)
    assert not rollouts.listed(box.site.registry)
