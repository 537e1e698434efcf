"""What release 0.1.0 stored or sent opens whole."""

import json
import zlib
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.key_files import load_public_key
from soundpost.model.file import dumps, loads
from soundpost.pipeline import Pipeline
from soundpost.protocol import messages
from soundpost.protocol.settings import RemoteRules
from soundpost.protocol.signing import Trust
from soundpost.protocol.topics import Topic
from soundpost.results import Drift, EventEnd
from soundpost.scenes.classifier import SceneTracker
from soundpost_trainer import locks
from soundpost_trainer.adaptation.merge import merge_evidence, state_of
from soundpost_trainer.fleet.changes import parts, review, rollouts, teaching
from soundpost_trainer.fleet.registry import backup, changes, keys, sensors, versions
from soundpost_trainer.fleet.registry.database import SCHEMA, SERVE_LOCK, Registry
from tests.released.files import MESSAGES, released, released_bytes
from tests.support.commands import soundpost
from tests.support.fleet import Voice, tell
from tests.support.scenes import scene_audio, scene_rows
from tests.support.sites import evidence_of, features_of, heard, only, replay


@pytest.fixture
def registry(tmp_path):
    with closing(Registry(released("trainer", tmp_path))) as registry:
        yield registry


def model_of(registry, sensor):
    return loads(versions.read_file(registry, versions.head(registry, sensor).sha256))


def test_the_model_detects_with_its_taught_sounds_and_scenes():
    model, (rows, labels) = loads(released_bytes("site.model")), heard(300, seed=1)
    events = only(EventEnd, replay(rows, model))
    for name in ("whistle", "knock"):
        spans = [(start, end) for start, end, label in labels if label == name]
        named = [any(e.label == name and e.start < end and start < e.end for e in events) for start, end in spans]
        assert np.mean(named) >= 0.8
    scenes = SceneTracker(model.scenes)
    for row in scene_rows("pump room", 60):
        scenes.update(row)
    assert scenes.scene == "pump room"


def test_the_model_can_be_merged():
    model, hum = loads(released_bytes("site.model")), features_of(scene_audio("pump room", 600))
    merged = loads(dumps(merge_evidence(model, evidence_of(hum[:300]), standing="normal").model))
    stream = np.concatenate([features_of(scene_audio("field", 120)), hum[300:]])
    assert (len(only(Drift, replay(stream, model))), only(Drift, replay(stream, merged))) == (1, [])
    assert merged.sounds.names == model.sounds.names


def test_a_snapshot_taken_during_a_drift_does_not_alert_it_again():
    pipeline = Pipeline(loads(released_bytes("site.model")))
    pipeline.restore(zlib.decompress(released_bytes("unheard/pipeline.snapshot")))
    assert only(Drift, pipeline.update_features(heard(300, seed=3, hum_from_s=0)[0])) == []
    assert pipeline.drift_active


def test_the_trainers_folder_keeps_its_merges_lessons_fault_and_rollout(registry):
    assert registry.value("PRAGMA user_version") == SCHEMA.version
    assert (registry.value("PRAGMA integrity_check"), registry.column("PRAGMA foreign_key_check")) == ("ok", [])
    made = changes.of_sensor(registry, "shed")
    assert [one.status for one in made] == ["applied", "applied", "held", "collecting"]
    assert [(one.sensor, one.status) for one in rollouts.get(registry, 1).members] == [
        ("yard", "offered"),
        ("attic", "pending"),
    ]
    pond = sensors.get(registry, "pond").settings
    assert (pond.sensitivity, pond.rules) == (0.6, RemoteRules(always_notify=("whistle",), no_clip=("speech",)))
    hiss = state_of(model_of(registry, "shed"), scene_rows("hiss", 300, seed=1))
    assert (made[1].sound, sensors.get(registry, "shed").settings.standing(hiss.id)) == (hiss.id, "fault")
    assert any(group.lesson for group in teaching.groups(registry, "shed"))
    for words in (("list",), ("show", "shed"), ("history", "pond", "--days", 1e5), ("rollouts",), ("log",)):
        assert soundpost("fleet", *words, "--data-dir", registry.data_dir).status == 0


def test_its_evidence_and_lessons_can_still_be_applied(registry):
    lesson, fault, held, half = changes.of_sensor(registry, "shed")
    assert review.accept(registry, "shed", held.id).status == "applied"
    review.undo(registry, "shed", lesson.id)
    model = model_of(registry, "shed")
    assert (list(model.sounds.ignored), changes.get(registry, "shed", fault.id).status) == ([], "applied")
    assert state_of(model, scene_rows("hiss", 300, seed=1)).standing == "fault"
    assert review.accept(registry, "shed", lesson.id).status == "applied"
    assert len(model_of(registry, "shed").sounds.ignored) == 1

    rest = scene_rows("motor", 300)[240:, : layout.WIDTHS[1]]
    first = versions.get(registry, "shed", 1).sha256
    (part,) = Voice("shed").evidence("half", rest, first, feature_version=1)
    tell(registry, replace(part, part=2, parts=2))
    assert changes.evidence(registry, half).rows.shape == (300, layout.WIDTH)


def test_a_folder_that_an_older_service_uses_is_not_migrated_under_it(tmp_path):
    folder = released("trainer", tmp_path)
    with locks.exclusive(folder / SERVE_LOCK, "", wait_s=1), pytest.raises(SoundpostError, match="restart it"):
        Registry(folder)
    assert (folder / "registry.db").read_bytes() == released_bytes("trainer/registry.db")


def test_the_backup_is_restored(tmp_path):
    restored = backup.restore(released("backup.zip", tmp_path), tmp_path / "restored")
    assert versions.read_file(restored, versions.head(restored, "pond").sha256) == released_bytes("site.model")
    assert keys.signing_key(restored).public == json.loads(MESSAGES["settings"])["key"]


def test_its_signed_messages_are_accepted(tmp_path):
    sent, offer = (messages.decode(topic, MESSAGES[topic], sensor="pond") for topic in (Topic.SETTINGS, Topic.OFFER))
    trust = Trust((load_public_key(released("first.pub", tmp_path)),)).follow(sent.key_changes)
    trust.check(sent)
    trust.check(offer)


def test_its_sensor_is_offered_no_new_model_until_it_is_upgraded(registry):
    new = parts.publish(registry, "pond", dumps(loads(released_bytes("site.model"))), name="new")
    assert versions.to_offer(registry, sensors.get(registry, "pond")) is None
    with pytest.raises(SoundpostError, match="until it is upgraded"):
        versions.requested(registry, sensors.get(registry, "pond"), Voice().request(new, 0))
    listed = soundpost("fleet", "list", "--data-dir", registry.data_dir)
    assert ("needs upgrade" in listed.out, "older release" in listed.err) == (True, True)
    tell(registry, Voice().state())
    assert versions.to_offer(registry, sensors.get(registry, "pond")).version == new.version
