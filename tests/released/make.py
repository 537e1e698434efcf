"""Wrote the files beside it. It runs only under release 0.1.0 (commit 6d77bcc), from the root of that checkout:

PYTHONPATH=. python make.py FOLDER
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from soundpost.model.file import dumps, loads
from soundpost.results import EventEnd
from soundpost_trainer.evaluation.synthesis import soundscape
from soundpost_trainer.fleet import changes, keys, teaching, versions
from soundpost_trainer.fleet.registry import Registry
from tests.support.commands import soundpost
from tests.support.fleet import Trainer, Voice, tell
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.scenes import scene_rows, trained_scenes
from tests.support.sensors import Process, write_config
from tests.support.sites import heard, only, replay
from tests.support.sounds import model_knowing


def command(*words):
    outcome = soundpost(*words, "--data-dir", "trainer")
    assert outcome.status == 0, outcome.err


def run_sensor(url, *options, name="pond", folder="sensor"):
    config = write_config(".", id=name, trust="first.pub", state_dir=folder, trial_s=60)
    return Process("run", "--config", config, "--input", "-", "--broker", url, *options)


def play(registry, url, client):
    """`pond` and `barn` are real sensors. `shed` and `yard` are only their messages."""
    audio = soundscape(660, seed=3, hum_from_s=120)[0]
    with Trainer("trainer", "--broker", url), run_sensor(url) as sensor:
        command("publish", "site.model", "--sensor", "pond")
        command("fleet", "keys", "make-recovery", "recovery.key")
        command("fleet", "keys", "rotate")
        command("fleet", "set", "pond", "--sensitivity", 0.6, "--no-clip", "speech", "--always-notify", "whistle")
        client.wait("model/report", version=1, status="installed")
        client.wait("state", sensitivity=0.6)
        command("fleet", "backup", "backup.zip")
        sensor.feed(audio)
        client.wait("model/report", version=2, status="installed")
        client.wait("state", model_version=2, on_trial=True, evidence_waiting=[])
        sensor.stop()
    with run_sensor("mqtt://127.0.0.1:1") as sensor:  # Too short to end the trial.
        sensor.feed(soundscape(55, seed=5, hum_from_s=0)[0])
        sensor.finish()
    with run_sensor("mqtt://127.0.0.1:1", "--model", "site.model", name="barn", folder="unheard") as sensor:
        sensor.feed(audio)
        sensor.finish()

    shed, yard = Voice("shed"), Voice("yard")
    command("publish", "site.model", "--sensor", "shed")
    first = versions.head(registry, "shed")
    tell(registry, shed.state(), yard.state(), shed.report(first, "confirmed"))
    model = loads(Path("site.model").read_bytes())
    for n, event in enumerate(only(EventEnd, replay(heard(300, seed=1)[0], model))):
        tell(
            registry,
            shed.event(
                f"e{n}", rows=event.rows, label=event.label, background_db=tuple(map(float, event.background_db))
            ),
        )
    group = next(group for group in teaching.groups(registry, "shed") if not group.labels)
    command("fleet", "teach", "shed", group.id, "--ignore")
    command("fleet", "set", "shed", "--review", "manual", "--never-notify", "knock")
    tell(registry, shed.drift("hiss"), *shed.evidence("hiss", scene_rows("hiss", 300), first.sha256))
    command("fleet", "fault", "shed", changes.find(registry, "shed", "hiss", "merge").id)
    tell(registry, shed.drift("hum"), *shed.evidence("hum", scene_rows("pump room", 300), first.sha256))
    tell(registry, shed.drift("half"), shed.evidence("half", scene_rows("motor", 300), first.sha256)[0])
    command("fleet", "add", "attic")
    command("fleet", "rollout", "site.model", "yard", "attic")


def archive(path, *names):
    def plain(member):
        return (
            None
            if member.name.endswith((".lock", "-wal", "-shm"))
            else member.replace(uid=0, gid=0, uname="", gname="", deep=False)
        )

    with tarfile.open(path, "w:xz", preset=9) as tar:
        for name in names:
            tar.add(name, filter=plain)


out = Path(sys.argv[1]).resolve()
with TemporaryDirectory() as scratch:
    os.chdir(scratch)
    Path("site.model").write_bytes(dumps(replace(model_knowing("whistle", "knock"), scenes=trained_scenes())))
    registry = Registry(Path("trainer"), create=True)
    keys.ensure(registry)
    shutil.copy("trainer/trainer.pub", "first.pub")
    with Mosquitto(Path(scratch, "mosquitto")) as broker, Listener(broker.url) as client:
        play(registry, broker.url, client)
        sent = {topic: client.payloads(f"pond/{topic}")[-1].decode() for topic in ("settings", "model/offer", "state")}
    registry.run("PRAGMA wal_checkpoint(TRUNCATE)")
    archive(out / "files.tar.xz", "site.model", "first.pub", "sensor", "unheard", "trainer", "backup.zip")
    (out / "messages.json").write_text(json.dumps(sent, indent=2) + "\n")
