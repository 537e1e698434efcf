"""How a rollout ends, and what it replaces. test_versions.py has its stages."""

import io

import pytest

from soundpost.protocol.messages import LastReport
from soundpost_trainer.fleet.changes import review, rollouts
from soundpost_trainer.fleet.registry import backup, sensors, taggers, versions
from tests.support.commands import soundpost
from tests.support.fleet import tell

TAGGER = b"\0\0\0\0TFL3 and the rest"


@pytest.fixture
def two(new_sensor):
    fleet = [new_sensor(name) for name in ("pond", "shed")]
    for sensor in fleet:
        sensor.publish("old")
        sensor.says("confirmed")
    return fleet


def begin(registry, two, data=None):
    return rollouts.start(registry, data or two[0].model("new"), [["pond"], ["shed"]], name="new").id


def statuses(registry, rollout):
    return [member.status for member in rollouts.get(registry, rollout).members]


def fleet(registry, *words):
    return soundpost("fleet", *words, "--data-dir", registry.data_dir)


@pytest.mark.parametrize(("report", "status"), [("confirmed", "confirmed"), ("rolled_back", "failed")])
def test_a_trial_that_outlasts_a_cancelled_rollout_is_still_counted(registry, two, report, status):
    rollout = begin(registry, two)
    two[0].says("installed")
    assert "1 offered, 1 skipped; by the operator; still on trial at pond" in fleet(registry, "cancel", rollout).out
    two[0].says(report)
    assert statuses(registry, rollout) == [status, "skipped"]
    assert "trial" not in fleet(registry, "rollouts").out


def test_an_offline_sensor_keeps_its_own_model_and_all_it_learned_when_a_rollout_is_cancelled(registry, two):
    pond, own = two[0], two[0].head.sha256
    review.call_fault(registry, "pond", pond.hear(1))
    pond.says("confirmed")
    rollout = begin(registry, two)
    review.call_fault(registry, "pond", pond.hear(2, judged_by=own))
    assert pond.holds == ["train new", "merge 2"]
    rollouts.cancel(registry, rollout)
    assert pond.holds == ["train old", "merge 1", "merge 2"]
    assert statuses(registry, rollout) == ["skipped", "skipped"]


def test_what_a_later_stage_learns_while_it_waits_is_carried_over(registry, two):
    pond, shed = two
    begin(registry, two)
    review.call_fault(registry, "shed", shed.hear(1))
    pond.says("confirmed")
    rollouts.advance_all(registry)
    tell(registry)
    assert shed.holds == ["train new", "merge 1"]


def test_the_command_asks_before_it_replaces_a_verdict_and_leaves_out_older_sensors(
    registry, two, tmp_path, monkeypatch
):
    pond, shed = two
    (path := tmp_path / "new.model").write_bytes(pond.model("new"))
    review.call_fault(registry, "pond", pond.hear(1))
    tell(registry, shed.state(model_format=0))
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    refused = fleet(registry, "rollout", path, "*")
    assert (refused.status, "pond: fault s1" in refused.err, rollouts.listed(registry)) == (1, True, [])
    assert "need an upgrade to load it: shed" in fleet(registry, "rollout", path, "*", "--yes").err
    assert (pond.holds, statuses(registry, 1)) == (["train new"], ["offered"])


def test_a_rollback_of_a_confirmed_sensor_stops_the_rollout(registry, two):
    rollout = begin(registry, two)
    two[0].says("confirmed")
    rollouts.advance_all(registry)
    versions.roll_back(registry, "pond")
    rollouts.advance_all(registry)
    assert (rollouts.get(registry, rollout).reason, statuses(registry, rollout)) == (
        "pond was rolled back",
        ["failed", "skipped"],
    )
    assert [sensor.holds for sensor in two] == [["train old"]] * 2


def test_a_tagger_goes_out_in_stages_beside_the_models(registry, two):
    rollout = begin(registry, two, TAGGER)
    (offer,) = taggers.of_sensor(registry, "pond")
    report = {"version": offer.version, "sha256": offer.sha256, "status": "confirmed", "reason": ""}
    tell(registry, two[0].state(tagger_report=LastReport(**report)))
    rollouts.advance_all(registry)
    assert sensors.get(registry, "shed").settings.tagger.sha256 == offer.sha256
    rollouts.cancel(registry, rollout)
    assert (statuses(registry, rollout), sensors.get(registry, "shed").settings.tagger) == (
        ["confirmed", "skipped"],
        None,
    )
    assert [sensor.holds for sensor in two] == [["train old"]] * 2


def test_a_tagger_that_is_taken_back_stops_its_rollout(registry, two):
    rollout = begin(registry, two, TAGGER)
    taggers.take_back(registry, "pond")
    rollouts.advance_all(registry)
    assert (rollouts.get(registry, rollout).status, statuses(registry, rollout)) == ("stopped", ["failed", "skipped"])


def test_a_rollout_that_was_cancelled_after_the_backup_does_not_go_on_after_a_restore(registry, two, tmp_path):
    rollout = begin(registry, two)
    two[0].says("confirmed")
    backup.back_up(registry, tmp_path / "backup.zip")
    rollouts.cancel(registry, rollout)
    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    rollouts.advance_all(restored)
    assert (statuses(restored, rollout), versions.head(restored, "shed").version) == (["confirmed", "skipped"], 1)


def test_a_failed_tagger_needs_attention_although_a_model_is_then_confirmed(registry, pond):
    tagger = taggers.publish(registry, "pond", TAGGER, name="birds")
    tell(registry, pond.state(tagger_report=LastReport(tagger.version, tagger.sha256, "refused", "no room")))
    pond.says("confirmed", pond.publish())
    assert sensors.get(registry, "pond").failure == "the tagger birds refused: no room"
