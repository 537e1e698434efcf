import pytest

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import MAX_COUNT
from soundpost.protocol.messages import LastReport
from soundpost_trainer.fleet.changes import parts, rollouts
from soundpost_trainer.fleet.registry import history, sensors, versions
from tests.support.fleet import sha256, tell

OTHER = "f" * 64


def test_versions_count_from_one_and_keep_the_file_as_it_is(registry, pond):
    assert [pond.publish(name).version for name in "aba"] == [1, 2, 3]
    assert versions.read_file(registry, pond.head.sha256) == pond.model("a")


def test_a_damaged_model_is_not_published(registry, pond):
    with pytest.raises(SoundpostError, match=r"cut\.model"):
        parts.publish(registry, "pond", pond.model("a")[:-1], name="cut.model")
    assert sensors.summaries(registry) == []


def test_versions_are_numbered_above_what_the_sensor_has_tried(registry, pond):
    tell(registry, pond.state(highest_version=7))
    assert pond.publish().version == 8


@pytest.mark.parametrize("tried", [1, 7])
def test_an_offer_that_the_sensor_has_counted_past_is_renumbered(registry, pond, tried):
    first = pond.publish()
    pond.says("refused", reason="old: version 1 is not above 7")
    for _ in range(2):
        tell(registry, pond.state(highest_version=tried, model_version=tried, model_sha256=OTHER))
    assert (pond.head.version, pond.head.sha256) == (tried + 1, first.sha256)


@pytest.mark.parametrize("status", ["refused", "rolled_back"])
@pytest.mark.parametrize("report_is_lost", [False, True])
def test_a_failed_model_stops_being_the_head_and_is_never_offered_again(registry, pond, status, report_is_lost):
    good = pond.publish()
    pond.says("confirmed")
    merge, bad = pond.hear(1), pond.head
    running = {"highest_version": 2, "model_version": 1, "model_sha256": good.sha256}
    tell(registry, pond.state(**running))
    if not report_is_lost:
        pond.says(status, reason="worse")
    tell(registry, pond.state(**running, last_report=LastReport(2, bad.sha256, status, "worse")))
    assert (pond.head.version, pond.status(merge)) == (1, "failed")
    assert "update failed" in sensors.summaries(registry)[0].attention
    if report_is_lost:  # The trainer then fetches it from the journal.
        pond.says(status, bad, "worse")
    assert sum("worse" in entry.text for entry in history.entries(registry, "pond") if entry.kind == "model") == 1
    pond.hear(2)
    assert (pond.head.version, pond.holds) == (3, ["train a", "merge 2"])
    pond.says("installed")
    assert sensors.get(registry, "pond").failure is None


def test_a_change_that_the_sensor_never_got_is_offered_again_when_a_later_one_fails(registry, pond):
    good = pond.publish()
    pond.says("confirmed")
    pond.hear(1)
    pond.hear(2)
    for tried, head in ((3, 4), (4, 1)):
        pond.says("rolled_back")
        running = {"model_version": 1, "model_sha256": good.sha256, "trusted_keys": (registry.fact("key"),)}
        tell(registry, pond.state(highest_version=tried, **running))
        assert pond.head.version == head


def test_a_new_card_after_a_failure_gets_the_last_good_model_under_a_higher_number(registry, pond):
    good = pond.publish("a")
    pond.says("confirmed")
    pond.publish("b")
    pond.says("rolled_back")
    tell(registry, pond.state())
    assert pond.head.version == 1
    tell(registry, pond.state(trusted_keys=(registry.fact("key"),)))
    assert (pond.head.version, pond.head.sha256) == (3, good.sha256)


def test_reports_out_of_order_or_for_a_forged_offer_change_nothing(registry, pond):
    pond.publish("a")
    second = pond.publish("b")
    tell(registry, pond.make(type(pond.report(second, "refused")), version=2, sha256=OTHER, status="refused"))
    pond.says("confirmed")
    pond.says("installed")
    assert (pond.head.version, pond.head.status) == (2, "confirmed")


def test_a_thiefs_version_does_not_use_up_the_numbers(registry, pond):
    pond.publish()
    tell(registry, pond.state(highest_version=MAX_COUNT, model_version=MAX_COUNT, model_sha256=OTHER))
    with pytest.raises(SoundpostError, match="key recovery"):
        pond.publish("b")
    tell(registry, pond.state(highest_version=0, recovery_serial=1))
    assert pond.publish("b").version == 2


def test_each_rollback_goes_one_further_back_under_a_new_number(registry, pond):
    pond.publish()
    one, two = pond.hear(1), pond.hear(2)
    versions.roll_back(registry, "pond")
    assert (pond.head.version, pond.head.trial, pond.holds, pond.status(two)) == (
        4,
        False,
        ["train a", "merge 1"],
        "undone",
    )
    versions.roll_back(registry, "pond")
    assert pond.holds == ["train a"]
    with pytest.raises(SoundpostError, match="no earlier model"):
        versions.roll_back(registry, "pond")
    versions.roll_back(registry, "pond", 3)
    assert (pond.head.version, pond.status(one), pond.status(two)) == (6, "applied", "applied")


@pytest.fixture
def five(new_sensor):
    fleet = [new_sensor(f"s{n}") for n in range(5)]
    for sensor in fleet:
        sensor.publish("old")
    return fleet


def begin(registry, fleet):
    stages = rollouts.in_stages([sensor.name for sensor in fleet], [1, 2])
    return rollouts.start(registry, fleet[0].model("new"), stages, name="new").id


def offered(registry, fleet):
    rollouts.advance_all(registry)
    return [sensor.name for sensor in fleet if sensor.holds[0] == "train new"]


def test_a_stage_begins_only_when_the_last_has_confirmed(registry, five):
    rollout = begin(registry, five)
    five[0].says("installed")
    assert offered(registry, five) == ["s0"]
    five[0].hear(1)
    five[0].says("confirmed", versions.get(registry, "s0", 2), "its trial was cut short")
    assert offered(registry, five) == ["s0"]
    five[0].says("confirmed")
    assert offered(registry, five) == ["s0", "s1", "s2"]
    five[1].says("confirmed")
    assert len(offered(registry, five)) == 3
    five[2].says("confirmed")
    assert len(offered(registry, five)) == 5
    for sensor in five[3:]:
        sensor.says("confirmed")
    rollouts.advance_all(registry)
    assert rollouts.get(registry, rollout).status == "done"


def test_a_rollout_stops_at_the_first_failure_and_withdraws_what_is_not_taken(registry, five):
    rollout = begin(registry, five)
    five[0].says("confirmed")
    offered(registry, five)
    five[1].says("rolled_back", reason="it finds nothing")
    assert offered(registry, five) == ["s0"]
    ended = rollouts.get(registry, rollout)
    assert (ended.status, ended.reason) == ("stopped", "s1 rolled back: it finds nothing")
    assert [member.status for member in ended.members] == ["confirmed", "failed", "skipped", "skipped", "skipped"]
    five[2].says("installed", versions.get(registry, "s2", 2))  # Its report was on the way.
    assert five[2].head.sha256 == sha256(five[2].model("new"))


def test_a_sensor_is_in_one_rollout_at_a_time(registry, five):
    rollout = begin(registry, five)
    with pytest.raises(SoundpostError, match="still running"):
        begin(registry, five)
    rollouts.cancel(registry, rollout)
    assert offered(registry, five) == []
    assert begin(registry, five) > rollout


def test_default_stages():
    assert [len(stage) for stage in rollouts.in_stages([f"s{n}" for n in range(100)])] == [1, 10, 89]
    assert rollouts.in_stages(["a", "a"]) == [["a"]]
