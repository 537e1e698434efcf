import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.changes import applying, kinds, review
from soundpost_trainer.fleet.registry import changes, history, limits, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.fleet import sha256, tell


def to_review(registry):
    return sensors.summaries(registry, "pond")[0].to_review


def test_evidence_judged_by_an_old_model_is_merged_on_the_newest(pond):
    first = pond.publish()
    pond.hear(1)
    pond.hear(2, judged_by=first.sha256)
    assert pond.holds == ["train a", "merge 1", "merge 2"]
    assert (pond.head.version, pond.head.unreviewed, pond.head.trial) == (3, ("e1", "e2"), True)


def test_accepting_clears_the_review_with_settings_and_no_new_model(registry, pond):
    pond.publish()
    one, two = pond.hear(1), pond.hear(2)
    assert [change.id for change in review.pending(registry, "pond")] == [one, two]
    review.accept(registry, "pond", one)
    sent = settings.to_send(registry, sensors.get(registry, "pond"), ())
    assert (sent.version, sent.accepted_merges, pond.head.version, to_review(registry)) == (1, ("e1",), 3, 1)
    pond.hear(3)
    assert pond.head.unreviewed == ("e2", "e3")
    assert review.accept_applied(registry, "pond") == 2
    assert (to_review(registry), review.pending(registry, "pond")) == (0, [])


def test_undoing_keeps_later_changes_and_skips_the_trial(registry, pond):
    pond.publish()
    one, two, three = pond.hear(1), pond.hear(2), pond.hear(3)
    review.accept(registry, "pond", three)
    applying.undo(registry, "pond", one)
    assert pond.holds == ["train a", "merge 2", "merge 3"]
    assert (pond.head.version, pond.head.unreviewed, pond.head.trial) == (5, ("e2",), False)
    assert [pond.status(change) for change in (one, two, three)] == ["undone", "applied", "applied"]
    with pytest.raises(SoundpostError, match="it is undone"):
        applying.undo(registry, "pond", one)
    assert [action.action for action in history.actions(registry)] == ["publish", "accept", "undo"]


def test_what_the_gate_holds_back_ships_only_on_the_operators_word(registry, pond):
    pond.publish()
    one, held = pond.hear(1), pond.hear(100)
    assert (pond.status(held), pond.head.version) == ("held", 2)
    assert not changes.get(registry, "pond", held).findings[0].passed
    review.accept(registry, "pond", held)
    assert (pond.holds[-1], pond.head.unreviewed, pond.head.trial) == ("merge 100", ("e1",), False)
    applying.undo(registry, "pond", one)
    assert pond.holds == ["train a", "merge 100"]


def test_the_operator_can_think_again(registry, pond):
    pond.publish()
    merge = pond.hear(1)
    for _ in range(2):
        fault = review.call_fault(registry, "pond", merge)
        assert pond.holds == ["train a", "fault 1"]
        review.accept(registry, "pond", merge)
        assert (pond.holds, pond.head.unreviewed, pond.status(fault.id)) == (["train a", "merge 1"], (), "undone")


@pytest.mark.parametrize(
    ("word", "holds"),
    [(review.accept, ["merge 1"]), (review.refuse, []), (review.call_fault, ["fault 1"])],
)
def test_a_drift_can_be_judged_before_its_evidence_comes(registry, pond, word, holds):
    pond.publish()
    tell(registry, pond.drift("e1"))
    (change,) = changes.of_sensor(registry, "pond")
    word(registry, "pond", change.id)
    assert pond.head.version == 1
    pond.hear(1)
    assert (pond.holds[1:], pond.head.unreviewed) == (holds, ())


def test_consent_before_the_evidence_does_not_overrule_the_gate(registry, pond):
    pond.publish()
    tell(registry, pond.drift("e100"))
    review.accept(registry, "pond", changes.of_sensor(registry, "pond")[0].id)
    assert pond.status(pond.hear(100)) == "held"


@pytest.mark.parametrize("who", ["state", "evidence", "operator"])
def test_manual_review_ships_nothing_without_consent(registry, pond, who):
    tell(registry, pond.state(review="manual" if who == "state" else "automatic"))
    policy = {"review": "manual"} if who == "evidence" else {}
    if who == "operator":
        settings.change(registry, "pond", manual_review=True)
    tell(registry, *pond.evidence("first", pond.rows(7), None, kind="enrolment", drifted=True, **policy))
    (enrolment,) = review.pending(registry, "pond")
    assert pond.head is None
    review.accept(registry, "pond", enrolment.id)
    merge = pond.hear(1, **policy)
    assert (pond.holds, pond.status(merge)) == (["enrolment 7"], "held")
    review.accept(registry, "pond", merge)
    assert (pond.holds, pond.head.unreviewed) == (["enrolment 7", "merge 1"], ())


@pytest.mark.parametrize("drifted", [False, True])
def test_an_enrolment_needs_review_only_if_it_drifted(registry, pond, drifted):
    tell(registry, *pond.evidence("first", pond.rows(7, 500), None, kind="enrolment", drifted=drifted))
    assert (pond.head.version, pond.head.unreviewed, to_review(registry)) == (1, ("first",) * drifted, drifted)
    with pytest.raises(SoundpostError, match="first model"):
        applying.undo(registry, "pond", pond.head.applied[0].change)


def test_a_new_cards_enrolment_does_not_replace_the_sensors_own_model(registry, pond):
    pond.publish()
    pond.hear(1)
    (ack,) = tell(registry, *pond.evidence("first", pond.rows(7), None, kind="enrolment"))
    assert (ack.complete, pond.holds) == (True, ["train a", "merge 1"])


def test_evidence_from_a_model_not_held_waits_until_that_model_is_published(registry, pond):
    change = pond.hear(1, judged_by=sha256(pond.model("b")))
    pond.publish("a")
    tell(registry)
    assert (pond.status(change), pond.holds) == ("waiting", ["train a"])
    assert "waiting" in sensors.summaries(registry)[0].attention
    pond.publish("b")
    tell(registry)
    assert pond.holds == ["train b", "merge 1"]


def test_unusable_evidence_changes_nothing(registry, pond):
    pond.publish()
    change = pond.hear(0)
    assert (changes.get(registry, "pond", change).reason, pond.head.version) == ("the rows are silent", 1)


def test_no_unreviewed_merge_passes_out_of_reach_of_an_undo(registry, pond, monkeypatch):
    monkeypatch.setattr(limits, "UNDO_DEPTH", 3)
    pond.publish()
    made = [pond.hear(sound) for sound in range(1, 5)]
    assert [pond.status(change) for change in made] == ["applied"] * 3 + ["held"]
    review.accept(registry, "pond", made[0])
    assert pond.status(pond.hear(5)) == "applied"
    with pytest.raises(SoundpostError, match="latest 3 changes"):
        applying.undo(registry, "pond", made[0])


def test_a_new_kind_of_change_joins_the_model_and_can_be_undone(registry, pond, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "lesson", kinds.KINDS["fault"])
    pond.publish()
    merge = pond.hear(1)
    lesson = changes.propose(registry, "pond", "lesson", pond.rows(9), summary="a dog")
    assert applying.advance(registry, "pond", lesson.id).status == "applied"
    applying.undo(registry, "pond", merge)
    assert (pond.holds, pond.head.unreviewed) == (["train a", "fault 9"], ())
    applying.undo(registry, "pond", lesson.id)
    assert pond.holds == ["train a"]


def test_a_model_published_during_a_merge_is_not_overwritten(registry, pond, monkeypatch):
    pond.publish("a")
    merge, interrupted = kinds.KINDS["merge"], []

    def slow(*arguments):
        if not interrupted:
            interrupted.append(versions.publish(Registry(registry.data_dir), "pond", pond.model("b"), name="b"))
        return merge.apply(*arguments)

    monkeypatch.setitem(kinds.KINDS, "merge", merge._replace(apply=slow))
    pond.hear(1)
    assert pond.holds == ["train b", "merge 1"]


def test_threads_working_on_one_sensor_lose_nothing(registry, pond):
    first = pond.publish()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sound: pond.hear(sound, judged_by=first.sha256), range(1, 7)))
    assert sorted(pond.holds[1:]) == [f"merge {sound}" for sound in range(1, 7)]
    assert pond.head.version == 7


@pytest.mark.parametrize("seed", range(4))
def test_the_newest_model_always_holds_exactly_the_changes_marked_applied(registry, pond, seed):
    rng, highest = random.Random(seed), pond.publish().version
    for sound in range(1, 30):
        made = changes.of_sensor(registry, "pond")
        word = rng.choice([None, None, review.accept, review.refuse, review.call_fault, "rollback", "failure"])
        try:
            if word is None or not made:
                pond.hear(sound + rng.choice([0, 0, 100]))
            elif word == "rollback":
                versions.roll_back(registry, "pond", rng.randint(1, highest))
            elif word == "failure" and pond.head.version > 1:
                pond.says("rolled_back")
            elif callable(word):
                word(registry, "pond", rng.choice(made).id)
        except SoundpostError:
            continue
        highest = versions.of_sensor(registry, "pond")[-1].version
        applied = [change for change in changes.of_sensor(registry, "pond") if change.status == "applied"]
        assert sorted(pond.holds[1:]) == sorted(f"{change.kind} {change.episode[1:]}" for change in applied)
        assert len({change.episode for change in applied}) == len(applied)
        accepted = sensors.get(registry, "pond").settings.accepted
        flagged = set(pond.head.unreviewed) | set(accepted)
        assert all(change.episode in flagged for change in applied if change.kind == "merge")
        unreviewed = {change.episode for change in review.pending(registry, "pond") if change.status == "applied"}
        assert unreviewed == set(pond.head.unreviewed) - set(accepted)
