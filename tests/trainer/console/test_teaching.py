import json
import re

import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.model.file import dumps
from soundpost.protocol.settings import RemoteRules
from soundpost.sounds.matcher import Match, Matcher
from soundpost.tagger.rules import PIERCING
from soundpost_trainer.adaptation.teaching import teach
from soundpost_trainer.fleet.changes import lessons, parts, rollouts, teaching
from soundpost_trainer.fleet.registry import changes, sensors, settings, versions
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


def test_a_stored_lesson_teaches_what_its_events_would(registry):
    events = events_of("engine") + events_of("knock")
    rows, details = lessons.pack(events, name="a", ignore=True)
    lesson = changes.propose(registry, sensors.add(registry, "pond").name, "teach", rows, summary="", details=details)
    stored = lessons.apply(registry, trained_model(), lesson).model.sounds.taught[0]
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
    parts.publish(registry, "pond", dumps(model_knowing("knock")), name="knocks")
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
    ):
        with pytest.raises(SoundpostError, match=cause):
            teaching.teach(registry, sensor, events, name=name, ignore=False)
        assert teaching.of_sensor(registry, sensor) == []


def lesson(operator, group, decision, label=""):
    return operator.submit("/sensors/pond/teach", events=group, decision=decision, label=label)


def badges(operator):
    cards = operator.get("/sensors/pond/teach").text.split('class="card group"')[1:]
    return [re.search(r"</svg>(Named|Ignored)</span>|</header>", card)[1] for card in cards]


def test_ignoring_one_of_three_groups_with_one_name_leaves_the_others(registry, pond, operator):
    for n in range(2):
        pond.hears("engine", n=n)
    for group in ids(registry):
        lesson(operator, group, "name", "dog")
    assert "Taught" in lesson(operator, ids(registry)[0], "ignore", "dog")
    assert [heard_as(registry, sound) for sound in ("knock", "engine")] == [Match("dog", True), Match("dog")]
    assert badges(operator) == ["Ignored", "Named", "Named"]
    assert len({group.title for group in teaching.groups(registry, "pond")}) == 3


def test_naming_a_group_again_renames_it_and_brings_it_back(registry, pond, operator):
    knocks = ids(registry)[0]
    for decision, label in ("name", "chainsw"), ("name", "chainsaw"), ("ignore", "chainsaw"), ("name", "saw"):
        assert "Taught" in lesson(operator, knocks, decision, label)
        assert len(teaching.known(registry, "pond").taught) == 1
    assert heard_as(registry, "knock") == Match("saw")
    assert "rename “saw” to “Saw”" in operator.submit(
        "/sensors/pond/teach/sound", decision="rename", sound="saw", label="Saw"
    )
    assert heard_as(registry, "knock") == Match("Saw")


def test_an_ignore_is_lifted_under_its_name_wherever_it_came_from(registry, pond, operator):
    ignoring = teach(trained_model(), events_of("knock"), name="gate", ignore=True).model
    rollouts.start(registry, dumps(ignoring), [["pond"]], name="other.model")
    assert "Alert again: gate" in operator.get("/sensors/pond/teach").text
    for name, told in ("door", "it ignores “gate”"), ("GATE", "applied: stop ignoring “gate”"):
        result = soundpost("fleet", "unignore", "pond", name, "--data-dir", registry.data_dir)
        assert told in result.out + result.err
    assert heard_as(registry, "knock") == Match("gate")


def test_a_lesson_is_undone_when_its_models_are_long_gone(registry, pond, operator):
    knocks, whistles = ids(registry)
    lesson(operator, knocks, "ignore", "gate")
    lesson(operator, whistles, "name", "kettle")
    with registry.writing():
        registry.run("DELETE FROM models WHERE sha256 != ?", pond.head.sha256)
    assert "Undone" in operator.submit("/sensors/pond/teach/1/undo")
    assert (heard_as(registry, "knock"), teaching.known(registry, "pond").names) == (Match(), ["kettle"])


def test_rules_follow_a_renaming_and_its_undoing_and_an_ignore_tells_of_its_rule(registry, pond, operator):
    def rules():
        own = sensors.get(registry, "pond").settings.rules
        return own.always_notify, own.notify_after_s

    settings.change(registry, "pond", rules=RemoteRules(always_notify=("Gate", "dog"), notify_after_s={"gate": 5}))
    lesson(operator, ids(registry)[0], "name", "gate")
    operator.submit("/sensors/pond/teach/sound", decision="rename", sound="gate", label="hatch")
    assert rules() == (("hatch", "dog"), {"hatch": 5})
    operator.submit("/sensors/pond/teach/2/undo")
    assert (rules(), heard_as(registry, "knock")) == ((("gate", "dog"), {"gate": 5}), Match("gate"))
    assert "<code>always_notify</code> names “gate”" in lesson(operator, ids(registry)[0], "ignore", "gate")


@pytest.mark.parametrize(("decision", "name"), [("name", "hatch"), ("not", None)])
def test_an_events_page_corrects_its_name(registry, pond, operator, decision, name):
    knocks, whistles = teaching.groups(registry, "pond")
    slip, event = knocks.events[1], knocks.events[0]
    lesson(operator, [slip.id, *(one.id for one in whistles.events)], "name", "dog")
    assert heard_as(registry, "knock") == Match("dog")
    page = f"/sensors/pond/events/{event.event_id}"
    for one in event, slip:
        assert "Taught" in operator.submit(
            f"/sensors/pond/events/{one.event_id}/name", decision=decision, label="hatch"
        )
    assert [heard_as(registry, sound) for sound in ("knock", "whistle")] == [Match(name), Match("dog")]
    assert "You said that it was" in operator.get(page).text


def test_a_lesson_is_given_to_a_sensor_that_has_no_model_and_keeps_its_own(registry, pond, operator):
    shed = Actor(registry, "shed", model=False)
    for n in range(3):
        shed.hears("engine", n=n)
    assert 'value="name">Name' in operator.get("/sensors/shed/teach").text
    teaching.teach(
        registry, "shed", [e.id for e in teaching.groups(registry, "shed")[0].events], name="saw", ignore=False
    )
    for group, name in zip(ids(registry), ("gate", "kettle"), strict=True):
        lesson(operator, group, "name", name)
    assert "gives “gate” to 1 sensor" in operator.submit("/sensors/pond/teach/share", sound="gate")
    model = versions.newest_model(registry, "shed")
    assert (model.site, model.sounds.names) == (None, ["gate", "saw"])


@pytest.mark.parametrize(("tag", "told"), [("Dog", True), (PIERCING, False)])
def test_only_a_taggers_tags_are_put_down_to_it(registry, pond, operator, tag, told):
    with registry.writing():
        registry.run("UPDATE events SET tags = ?", [tag])
    event = teaching.groups(registry, "pond")[0].events[0]
    for page in "teach", f"events/{event.event_id}":
        assert ("The tagger" in operator.get(f"/sensors/pond/{page}").text) == told


def test_groups_come_before_a_bounded_list_of_lessons(registry, pond, operator):
    for n in range(35):
        changes.propose(registry, "pond", "rename", summary=f"lesson {n}.")
    page = operator.get("/sensors/pond/teach").text
    assert page.index('class="card group"') < page.index('id="lessons"')
    assert re.findall(r"Lesson (\d+)\.", page) == ["34", "33", "32", "31", "30"]
    assert "Lesson 0." in operator.get("/sensors/pond/teach?earlier=7").text
