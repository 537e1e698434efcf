import json

import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.model.file import dumps
from soundpost.sounds.matcher import Match, Matcher
from soundpost_trainer.adaptation.teaching import teach
from soundpost_trainer.fleet.changes import lessons, teaching
from soundpost_trainer.fleet.registry import versions
from tests.support.commands import soundpost
from tests.support.showcase import Actor
from tests.support.sites import trained_model
from tests.support.sounds import events_of, model_knowing


@pytest.fixture
def pond(registry):
    pond = Actor(registry, "pond")
    for sound, count in (("knock", 4), ("whistle", 3)):
        for n in range(count):
            pond.hears(sound, n=n)
    return pond


def ids(registry):
    return [[event.id for event in group.sample] for group in teaching.groups(registry, "pond")]


def heard_as(registry, sound):
    """On another recording."""
    sounds = teaching.known(registry, "pond")
    return Matcher(sounds).name(*events_of(sound, seed=2)[0]) if sounds else Match()


def test_a_stored_lesson_teaches_what_its_events_would():
    events = events_of("engine") + events_of("knock")
    stored = lessons.learn(trained_model(), *lessons.pack(events, name="a", ignore=True)).model.sounds.taught[0]
    direct = teach(trained_model(), events, name="a", ignore=True).model.sounds.taught[0]
    assert np.array_equal(stored.rows, direct.rows)
    assert np.abs(stored.backgrounds_db - direct.backgrounds_db).max() < 0.01


def test_the_commands_name_ignore_and_undo_one_lesson_of_two(registry, pond):
    def fleet(*words):
        return soundpost("fleet", *words, "--data-dir", registry.data_dir)

    knocks, whistles = map(json.loads, fleet("sounds", "pond", "--json").out.splitlines())
    assert (knocks["events"], whistles["events"]) == (4, 3)
    assert "teach 1 applied" in fleet("teach", "pond", knocks["group"], " loose  hatch ").out
    assert fleet("teach", "pond", whistles["group"], "--ignore").status == 0
    assert heard_as(registry, "knock") == Match("loose hatch")
    assert heard_as(registry, "whistle").ignored
    assert "name “loose hatch”, from 4 events" in fleet("sounds", "pond").out
    fleet("undo", "pond", 1)
    assert heard_as(registry, "knock") == Match()
    assert heard_as(registry, "whistle").ignored
    assert "no group 99" in fleet("teach", "pond", 99, "x").err
    assert "give the sound a name" in fleet("teach", "pond", knocks["group"]).err


def test_a_form_that_is_sent_twice_teaches_once(registry, pond, operator):
    for _ in range(2):
        assert "Taught" in operator.submit("/sensors/pond/teach", events=ids(registry)[0], decision="name", label="tap")
    assert pond.head.version == 2
    assert "Choose 1 to" in operator.submit("/sensors/pond/teach", decision="name", label="tap")


def test_ignoring_a_taught_sound_is_held_by_the_gate(registry, pond, operator):
    versions.publish(registry, "pond", dumps(model_knowing("knock")), name="knocks")
    for n in range(4):
        pond.hears("knock", n=10 + n)
    notice = operator.submit("/sensors/pond/teach", events=ids(registry)[0], decision="ignore")
    assert "the gate objects" in notice
    assert not heard_as(registry, "knock").ignored
    assert "/sensors/pond/changes/1" in operator.get("/review").text


def test_a_lesson_that_cannot_be_taught_leaves_nothing_behind(registry, pond):
    shed = Actor(registry, "shed", model=False)
    shed.hears("knock")
    knocks, (sheds,) = ids(registry)[0], teaching.groups(registry, "shed")
    for sensor, events, name, cause in (
        ("pond", knocks, "a\x1b[2J", "printable"),
        ("pond", knocks, "a" * 201, "200"),
        ("pond", [sheds.id], "a", "no such events"),
        ("shed", [sheds.id], "a", "no model"),
    ):
        with pytest.raises(SoundpostError, match=cause):
            teaching.teach(registry, sensor, events, name=name, ignore=False)
        assert teaching.of_sensor(registry, sensor) == []
