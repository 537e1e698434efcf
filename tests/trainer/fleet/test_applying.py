import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.features import blocks
from soundpost_trainer.adaptation import merge
from soundpost_trainer.fleet.changes import parts, review
from soundpost_trainer.fleet.registry import changes, sensors, settings, versions
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.fleet import sha256, tell


def to_review(registry):
    return sensors.summaries(registry, "pond")[0].to_review


def test_evidence_judged_by_an_old_model_is_merged_on_the_newest(pond):
    first = pond.publish()
    pond.hear(1)
    pond.hear(2, judged_by=first.sha256)
    assert pond.holds == ["train a", "merge 1", "merge 2"]
    assert (pond.head.version, pond.head.unreviewed, pond.head.trial) == (3, ("s1", "s2"), True)


def test_accepting_clears_the_review_with_settings_and_no_new_model(registry, pond):
    pond.publish()
    one, two = pond.hear(1), pond.hear(2)
    assert [change.id for change in review.pending(registry, "pond")] == [one, two]
    review.accept(registry, "pond", one)
    assert ("s1" in pond.sent.accepted_merges, pond.head.version, to_review(registry)) == (True, 3, 1)
    pond.hear(3)
    assert pond.head.unreviewed == ("s2", "s3")
    assert review.accept_applied(registry, "pond") == 2
    assert (to_review(registry), review.pending(registry, "pond")) == (0, [])
    assert pond.standings == dict.fromkeys(("s1", "s2", "s3"), "normal")


def test_a_sound_that_the_model_has_is_not_merged_again(pond):
    pond.publish()
    pond.hear(1)
    again = pond.drifts(1, "again")
    assert (
        pond.status(again)
        == pond.status(pond.hear(1, "again"))
        == pond.status(pond.hear(1, "unannounced"))
        == "settled"
    )
    assert pond.head.version == 2


def test_blocks_and_their_states_are_rejoined_whatever_the_order_of_the_parts(registry, pond):
    rows, states = pond.rows(7, 400), tuple(f"s{n % 3}" for n in range(40))
    sent = np.random.default_rng(0).integers(-999, 999, (40, blocks.WIDTH), np.int16)
    tell(registry, *pond.evidence("first", rows, None, kind="enrolment", blocks=sent, states=states)[::-1])
    evidence = changes.evidence(registry, changes.of_sensor(registry, "pond")[0])
    assert (evidence.kind, evidence.states, evidence.blocks.tolist()) == ("enrolment", states, sent.tolist())
    with pytest.raises(SoundpostError, match="blocks that do not fit"):
        tell(registry, *pond.evidence("odd", rows, None, blocks=sent, states=states[:3]))


def test_what_the_gate_holds_back_ships_only_on_the_operators_word(registry, pond):
    pond.publish()
    _, held = pond.hear(1), pond.hear(100)
    assert (pond.status(held), pond.head.version) == ("held", 2)
    assert not changes.get(registry, "pond", held).findings[0].passed
    review.accept(registry, "pond", held)
    assert (pond.holds[-1], pond.head.unreviewed, pond.head.trial) == ("merge 100", ("s1",), False)


def test_consent_before_the_evidence_does_not_overrule_the_gate(registry, pond):
    pond.publish()
    review.accept(registry, "pond", pond.drifts(100))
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


def test_a_first_model_needs_no_review_and_cannot_be_undone(registry, pond):
    tell(registry, *pond.evidence("first", pond.rows(7, 500), None, kind="enrolment"))
    assert (pond.head.version, pond.head.unreviewed, to_review(registry)) == (1, (), 0)
    with pytest.raises(SoundpostError, match="first model"):
        review.undo(registry, "pond", pond.head.applied[0].change)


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


def test_a_model_published_during_a_merge_is_not_overwritten(registry, pond, monkeypatch):
    pond.publish("a")
    real, interrupted = merge.merge_evidence, []

    def slow(*arguments, **options):
        if not interrupted:
            interrupted.append(parts.publish(Registry(registry.data_dir), "pond", pond.model("b"), name="b"))
        return real(*arguments, **options)

    monkeypatch.setattr(merge, "merge_evidence", slow)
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
        unjudged = set(pond.head.unreviewed) - set(sensors.get(registry, "pond").settings.accepted)
        pending = {change.sound for change in review.pending(registry, "pond") if change.status == "applied"}
        assert unjudged <= pending == {change.sound for change in applied} - pond.standings.keys()
