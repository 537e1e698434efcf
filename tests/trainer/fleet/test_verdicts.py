"""A verdict belongs to a sound. The learning is toy_learning's; test_verdicts_heard.py has the real thing."""

import random

import pytest
from msgspec.structs import replace

from soundpost_trainer.fleet.changes import applying, review, verdicts
from soundpost_trainer.fleet.registry import changes, history, limits, sensors, settings, versions
from tests.support.commands import soundpost
from tests.support.fleet import tell


def words(registry):
    return {case.change.episode: case.word for case in verdicts.cases(registry, "pond")}


def to_review(registry):
    count = sensors.summaries(registry, "pond")[0].to_review
    assert count == len(review.pending(registry, "pond"))
    return count


def last_logged(registry):
    return history.actions(registry)[-1]


def test_calling_an_undone_episode_a_fault_takes_out_the_later_merge_of_its_sound(registry, pond):
    pond.publish()
    first = pond.hear(1)
    applying.undo(registry, "pond", first)
    pond.hear(1, "again"), pond.hear(2)
    review.call_fault(registry, "pond", first)
    assert pond.holds == ["train a", "merge 2", "fault 1"]
    assert (words(registry), to_review(registry)) == ({"e1": "fault", "again": "fault", "e2": None}, 1)
    assert pond.head.trial is False


def test_changing_one_of_two_faults_to_normal_changes_both(registry, pond):
    pond.publish()
    first = pond.hear(1)
    review.call_fault(registry, "pond", first)
    second = pond.hear(1, "again")
    assert (words(registry), to_review(registry)) == ({"e1": "fault", "again": "fault"}, 0)
    review.call_fault(registry, "pond", second, name="drone")
    assert {case.fault_name for case in verdicts.cases(registry, "pond")} == {"drone"}
    review.accept(registry, "pond", second)
    assert pond.holds == ["train a", "merge 1"]
    assert (words(registry), to_review(registry)) == ({"e1": "normal", "again": "normal"}, 0)


def test_one_word_clears_every_episode_of_the_sound(registry, pond):
    first = pond.publish()
    applied = [pond.hear(1, episode, judged_by=first.sha256) for episode in "ab"]
    settings.change(registry, "pond", manual_review=True)
    held = pond.hear(1, "c", judged_by=first.sha256)
    review.accept(registry, "pond", applied[0])
    assert (pond.status(held), pond.head.version, to_review(registry)) == ("settled", 3, 0)
    assert pond.status(pond.hear(1, "late", judged_by=first.sha256)) == "settled"
    applying.undo(registry, "pond", applied[0])
    assert (pond.holds, set(words(registry).values())) == (["train a"], {None})


def test_a_sound_that_alerts_although_the_model_knew_it_as_normal_is_reviewed_again(registry, pond):
    pond.publish()
    review.accept(registry, "pond", pond.hear(1))
    pond.hear(1, "worse")
    assert (words(registry)["worse"], to_review(registry)) == (None, 1)


def test_a_word_given_ahead_of_the_evidence_yields_to_a_later_one(registry, pond):
    pond.publish()
    first = pond.hear(1)
    tell(registry, pond.drift("again"))
    review.accept(registry, "pond", changes.find(registry, "pond", "again", "merge").id)
    assert last_logged(registry).text.endswith("not yet in effect")
    review.call_fault(registry, "pond", first)
    pond.hear(1, "again")
    assert (pond.holds, set(words(registry).values())) == (["train a", "fault 1"], {"fault"})
    assert not any(action.text.endswith("not yet in effect") for action in history.actions(registry))


def test_a_verdict_overrides_one_that_is_too_old_to_undo(registry, pond, monkeypatch):
    monkeypatch.setattr(limits, "UNDO_DEPTH", 2)
    pond.publish()
    first, *_ = [review.accept(registry, "pond", pond.hear(sound)).id for sound in (1, 2, 3)]
    review.call_fault(registry, "pond", first)
    assert (pond.holds[-1], words(registry)["e1"]) == ("fault 1", "fault")
    review.accept(registry, "pond", first)
    assert (pond.holds[-2:], words(registry)["e1"]) == (["merge 3", "merge 1"], "normal")


def test_a_rollback_takes_a_verdict_back_on_every_page(registry, pond):
    pond.publish()
    review.call_fault(registry, "pond", pond.hear(1))
    pond.hear(1, "again")
    versions.roll_back(registry, "pond", 1)
    assert set(words(registry).values()) == {None}


def test_an_enrolment_is_reviewed_with_the_drifts_that_it_heard(registry, pond):
    tell(registry, pond.drift("drone"), *pond.evidence("drone", pond.rows(1), None))
    assert [one.sensor.name for one in review.sensors_to_review(registry)] == ["pond"]
    tell(registry, *pond.evidence("first", pond.rows(7), None, kind="enrolment", drifted=True))
    assert to_review(registry) == 2
    review.call_fault(registry, "pond", changes.find(registry, "pond", "drone", "merge").id)
    assert (pond.holds, to_review(registry)) == (["enrolment 7", "fault 1"], 0)


def test_the_log_gives_outcomes_and_overrules(registry, pond):
    pond.publish()
    tell(registry, pond.drift("e100", "a hiss"))
    change = changes.find(registry, "pond", "e100", "merge").id
    review.accept(registry, "pond", change)
    pond.hear(100)
    assert last_logged(registry).text == (
        f"accepted “a hiss” (change {change}) as normal: it did not take effect (the gate objects: sound 100)"
    )
    review.accept(registry, "pond", change)
    assert last_logged(registry).text.startswith("overruled the gate")
    assert last_logged(registry).text.endswith("it took effect")
    assert last_logged(registry).change == change


def test_the_commands_list_what_is_coming_and_keep_a_later_decision(registry, pond):
    def fleet(*words):
        return soundpost("fleet", *words, "--data-dir", registry.data_dir)

    pond.publish()
    assert "Nothing awaits" in fleet("review").out
    tell(registry, pond.drift("e1", "a hiss"), replace(pond.state(enrolling=True), sensor="barn"))
    assert all(text in fleet("review").out for text in ("collecting", "a hiss", "barn", "enrolling"))
    fleet("fault", "pond", "--name", " steam  leak ")
    merge = pond.hear(1)
    assert "steam leak" in fleet("review", "pond").out
    assert "decided since" in fleet("undo", "pond", merge).err
    assert pond.holds == ["train a", "fault 1"]


@pytest.mark.parametrize("seed", range(2))
def test_the_model_and_every_episode_agree_with_the_latest_word(registry, pond, seed):
    rng, said, heard = random.Random(seed), {}, {}
    first = pond.publish()
    for n in range(25):
        if not heard or rng.random() < 0.4:
            sound = rng.randint(1, 3)
            heard[pond.hear(sound, f"n{n}", judged_by=first.sha256)] = sound
            continue
        change, word = rng.choice(list(heard)), rng.choice(["normal", "fault"])
        (review.accept if word == "normal" else review.call_fault)(registry, "pond", change)
        said[heard[change]] = word
        for case in verdicts.cases(registry, "pond"):
            sound = heard[case.change.id]
            assert (case.word, case.pending) == (said.get(sound), sound not in said)
            kinds = {step.split()[0] for step in pond.holds if step.endswith(f" {sound}")}
            assert kinds == {"fault" if said.get(sound) == "fault" else "merge"}
