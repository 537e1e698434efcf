import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.features.blocks import rows_of, with_empty_views
from soundpost.model.file import dumps, loads
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.results import EventEnd
from soundpost.sounds.examples import MOST_EXAMPLES, MOST_SOUNDS, Kind, Sound, Sounds, Summary
from soundpost.sounds.matcher import Match, Matcher
from soundpost_trainer.adaptation.teaching import rename, teach, undo, unignore, unteach
from soundpost_trainer.training.grouping import MOST_EVENTS, group_events
from soundpost_trainer.training.sounds import train_sounds
from tests.support.sites import heard, recording, trained_model
from tests.support.sounds import events_of, model_knowing


def failed(merge):
    return [finding.check for finding in merge.findings if not finding.passed]


def test_labels_become_sounds_and_one_with_no_name_stays_so():
    rows, labels = heard(400, seed=1000)
    labels = [(start, end, "" if name == "knock" else name) for start, end, name in labels]
    sounds = train_sounds([recording(rows, labels)], trained_model().site)
    assert sounds.names == ["engine", "whistle"]
    assert Matcher(sounds).name(*events_of("knock")[0]) == Match()
    assert train_sounds([recording(rows), recording(rows, [])], trained_model().site) is None


def test_a_clip_that_is_all_event_is_set_against_the_sites_background():
    clips = [recording(with_empty_views(rows), [(0, len(rows), "knock")]) for rows, _ in events_of("knock")]
    assert Matcher(train_sounds(clips, trained_model().site)).name(*events_of("knock", 2)[0]) == Match("knock")


def test_too_many_examples_are_bounded_and_a_rare_variant_stays():
    rows, labels = heard(400, seed=1000)
    knocks = [label for label in labels if label[2] == "knock"]
    rare = next((start, end, "knock") for start, end, name in labels if name == "whistle")
    sounds = train_sounds([recording(rows, [rare])] + [recording(rows, knocks)] * 20, trained_model().site)
    assert max(len(sound.rows) for sound in sounds.taught) <= MOST_EXAMPLES
    assert Matcher(sounds).name(*events_of("whistle")[0]).label == "knock"


def test_similar_events_are_grouped():
    named = [
        (name, event) for seed in (1, 2) for name in ("whistle", "knock", "engine") for event in events_of(name, seed)
    ]
    groups = group_events([event for _, event in named])
    assert sorted(n for group in groups for n in group) == list(range(len(named)))
    assert all(len({named[n][0] for n in group}) == 1 for group in groups)
    assert len(groups) <= 4  # The whistles differ in pitch.
    assert (group_events([]), group_events(events_of("knock")[:1])) == ([], [[0]])
    with pytest.raises(SoundpostError, match="too many"):
        group_events(events_of("knock")[:1] * (MOST_EVENTS + 1))


@pytest.mark.parametrize("has_place", [False, True])
def test_a_lesson_teaches_a_name_and_leaves_the_place_alone(has_place):
    model = trained_model() if has_place else Model()
    merge = teach(model, events_of("knock"), name=" gate ", ignore=False)
    taught = loads(dumps(merge.model))
    assert failed(merge) == []
    assert {Matcher(taught.sounds).name(*event) for event in events_of("knock", 2)} == {Match("gate")}
    assert merge.model.site is model.site
    assert taught.lineage[-1].action == "teach"
    assert dumps(teach(model, events_of("knock"), name="gate", ignore=False).model) == dumps(merge.model)


def test_ignoring_keeps_the_taught_sounds_and_can_be_reversed():
    merge = teach(model_knowing("whistle"), events_of("knock"), name="Gate", ignore=True)
    assert failed(merge) == []
    assert (merge.model.sounds.names, merge.model.sounds.ignored) == (["whistle"], ["Gate"])
    assert all(Matcher(merge.model.sounds).name(*event).ignored for event in events_of("knock", 2))
    again = teach(merge.model, events_of("knock", 2), name="gate", ignore=False).model
    assert Matcher(again.sounds).name(*events_of("knock")[0]) == Match("Gate")


def test_the_gate_refuses_to_ignore_a_taught_sound_under_another_name():
    merge = teach(model_knowing("whistle"), events_of("whistle") + events_of("whistle", 2), name="kettle", ignore=True)
    assert not merge.passed


def test_no_lesson_deletes_another_sound_unasked():
    model = teach(model_knowing("whistle"), events_of("knock"), name="gate", ignore=False).model
    alike = teach(model, events_of("knock", 2), name="nuisance", ignore=True)
    assert alike.model.sounds.names == ["gate", "whistle"]
    assert not alike.passed
    assert failed(teach(model, events_of("knock"), name="nuisance", ignore=True)) == ["keeps the other sounds"]


def test_a_named_sound_is_ignored_and_alerts_again_under_its_name():
    merge = teach(model_knowing("whistle", "knock"), events_of("knock"), name="knock", ignore=True)
    assert (failed(merge), merge.model.sounds.ignored) == ([], ["knock"])
    assert Matcher(unignore(merge.model, "Knock").sounds).name(*events_of("knock", 2)[0]) == Match("knock")


@pytest.mark.parametrize("name", ["horn", None])
def test_a_lesson_corrects_a_wrong_name(name):
    rows, labels = heard(400, seed=1000)
    slips = [(start, end, "whistle") for start, end, kind in labels if kind == "engine"][:1]
    labelled = recording(rows, [label for label in labels if label[2] == "whistle"] + slips)
    model, (first, *later) = Model(sounds=train_sounds([labelled], trained_model().site)), events_of("engine")
    assert Matcher(model.sounds).name(*later[0]) == Match("whistle")
    corrected = Matcher(teach(model, [first, *events_of("engine", 2)[:1]], name=name, ignore=False).model.sounds)
    assert {corrected.name(*event) for event in later} == {Match(name)}
    assert {corrected.name(*event) for event in events_of("whistle")} == {Match("whistle")}


def test_an_old_change_is_undone_and_later_ones_stay():
    first = model_knowing("whistle")
    second = teach(first, events_of("knock"), name="gate", ignore=True).model
    third = unteach(second, "whistle")
    last = teach(third, events_of("engine"), name="saw", ignore=False).model
    assert undo(last, first.sounds, second.sounds, "").sounds.kinds == [Kind("saw")]
    restored = undo(last, second.sounds, third.sounds, "").sounds
    assert (restored.names, restored.ignored) == (["saw", "whistle"], ["gate"])
    assert Matcher(restored).name(*events_of("whistle")[0]) == Match("whistle")


def test_sounds_are_renamed_joined_and_forgotten():
    model = model_knowing("whistle", "knock")
    assert rename(model, "KNOCK", "Knock").sounds.names == ["Knock", "whistle"]
    joined = rename(model, "knock", "whistle")
    assert Matcher(joined.sounds).name(*events_of("knock")[0]) == Match("whistle")
    assert unteach(joined, "whistle").sounds is None
    with pytest.raises(SoundpostError, match="ignores no sound"):
        unignore(model, "knock")


def test_the_gate_refuses_the_background_as_a_sound():
    rows, background = rows_of(heard(200, seed=1002, events=False)[0]), events_of("knock")[0].background_db
    merge = teach(trained_model(), [Summary(part, background) for part in np.split(rows, 25)], name="air", ignore=False)
    assert failed(merge) == ["stands out"]


def test_many_lessons_leave_the_model_bounded_and_the_first_sound_known():
    model = model_knowing("whistle")
    for lesson in range(4):
        merge = teach(model, events_of("knock", 1 + lesson % 2), name="knock", ignore=False)
        assert failed(merge) == []
        model = merge.model
    assert Matcher(model.sounds).name(*events_of("whistle")[0]) == Match("whistle")
    assert len(dumps(model)) < len(dumps(model_knowing("whistle"))) + 200_000


def test_what_cannot_be_taught_is_refused():
    knocks, model = events_of("knock"), trained_model()
    full = replace(model, sounds=Sounds(tuple(Sound.of(str(n), knocks[:1]) for n in range(MOST_SOUNDS))))
    for given, events, name, cause in [
        (model, knocks, " ", "1 to 200"),
        (model, knocks, "a\x1b[0m", "printable"),
        (model, [], "gate", "no event"),
        (model, [Summary(knocks[0].rows[:0], np.zeros(0))], "gate", "no summary"),
        (full, events_of("engine"), "gate", "limit"),
    ]:
        with pytest.raises(SoundpostError, match=cause):
            teach(given, events, name=name, ignore=False)


def test_after_a_lesson_the_pipeline_alerts_on_all_but_the_ignored_sound():
    model = teach(model_knowing("whistle"), events_of("knock"), name="gate", ignore=True).model
    rows, labels = heard(300, seed=2)
    pipeline = Pipeline(model)
    events = [r for r in pipeline.update_features(rows) + pipeline.finish() if isinstance(r, EventEnd)]
    wanted = [(start, name) for start, _, name in labels if name != "knock"]
    assert [event.label for event in events] == [name if name == "whistle" else None for _, name in wanted]
    np.testing.assert_allclose([event.start for event in events], [start for start, _ in wanted], atol=1.5)
