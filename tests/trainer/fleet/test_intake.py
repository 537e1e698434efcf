import json
import random
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from soundpost.config import parse_config
from soundpost.errors import SoundpostError
from soundpost.features import blocks
from soundpost.protocol import messages
from soundpost.protocol.topics import Topic, Topics
from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import changes, history, limits, retention, sensors, versions
from soundpost_trainer.fleet.service import intake
from soundpost_trainer.fleet.service.inbox import BACKLOG, RATES, Inbox
from tests.support.fleet import Voice, tell

UNKNOWN = "f" * 64


def test_parts_in_any_order_and_twice_over_merge_once(registry, pond):
    rows = pond.rows(1, 450)
    rows[:, 1] = np.arange(450)
    parts = pond.evidence("e", rows, pond.publish().sha256)
    acks = tell(registry, parts[2], parts[0], parts[2], parts[1], *parts)
    assert [(ack.parts, ack.complete) for ack in acks[:3]] == [((3,), False), ((1, 3), False), ((1, 3), False)]
    assert all(ack.complete for ack in acks[3:])
    assert tell(registry, *parts)[-1].complete
    assert pond.holds == ["train a", "merge 1"]
    assert np.array_equal(changes.evidence(registry, changes.of_sensor(registry, "pond")[0]).rows, rows)


def test_a_state_that_lists_waiting_evidence_is_told_what_is_held(registry, pond):
    tell(registry, pond.evidence("half", pond.rows(1, 300), UNKNOWN)[1], *pond.evidence("whole", pond.rows(1), UNKNOWN))
    acks = tell(registry, pond.state(evidence_waiting=("none", "half", "whole")))
    assert [(ack.parts, ack.complete) for ack in acks] == [((), False), ((2,), False), ((), True)]


def test_bad_evidence_is_refused_and_never_acknowledged(registry, pond):
    tell(registry, pond.evidence("e", pond.rows(1, 300), UNKNOWN)[0])
    for cause, parts in {
        "contradict": pond.evidence("e", pond.rows(1, 600), UNKNOWN)[1:],
        "feature version 99": pond.evidence("f", pond.rows(1), UNKNOWN, feature_version=99),
        "more than 4800 rows": pond.evidence("g", pond.rows(1, 4801), UNKNOWN),
    }.items():
        with pytest.raises(SoundpostError, match=cause):
            tell(registry, *parts)
    assert changes.of_sensor(registry, "pond") == []


def test_an_unknown_sensor_has_room_for_little_evidence_but_always_for_its_enrolment(registry, pond):
    for n in range(limits.STRANGER.open_drifts):
        tell(registry, *pond.evidence(f"e{n}", pond.rows(n + 1, 900), None))
    with pytest.raises(SoundpostError, match="no room"):
        tell(registry, *pond.evidence("more", pond.rows(1), None))
    tell(registry, *pond.evidence("first", pond.rows(7, 4800), None, kind="enrolment"))
    assert len(pond.holds) == 1 + limits.STRANGER.open_drifts


def test_unknown_sensors_are_limited_in_number_and_in_their_evidence_together(registry, new_sensor, monkeypatch):
    monkeypatch.setattr(limits, "UNNAMED_SENSORS", 3)
    monkeypatch.setattr(limits, "STRANGERS_EVIDENCE_BYTES", 5 * (new_sensor("a").rows(1).nbytes + 2 * blocks.WIDTH))
    a, b, c, d = map(new_sensor, "abcd")
    a.hear(1, judged_by=UNKNOWN)
    b.hear(1, judged_by=UNKNOWN)
    with pytest.raises(SoundpostError, match="unknown sensors"):
        c.hear(1, judged_by=UNKNOWN)
    tell(registry, c.state())
    with pytest.raises(SoundpostError, match="fleet add"):
        tell(registry, d.state())
    sensors.add(registry, "d")
    assert d.status(d.hear(1, judged_by=UNKNOWN)) == "waiting"


def test_chunks_come_from_any_offset_and_only_of_the_sensors_own_models(registry, pond):
    version, data = pond.publish(), pond.model("a")
    for offset in (0, 12_345, len(data) - 1):
        assert tell(registry, pond.request(version, offset))[0].data == data[offset : offset + messages.CHUNK_BYTES]
    with pytest.raises(SoundpostError, match="past the end"):
        tell(registry, pond.request(version, 2**53 - 1))
    with pytest.raises(SoundpostError, match="not offered"):
        tell(registry, Voice("other").request(version, 0))


def test_alerts_that_come_twice_are_stored_once_with_their_first_times(registry, pond):
    then = datetime.now(UTC) - timedelta(days=3)
    old = {"time": then, "start_time": then, "late": True}
    sent = [pond.event("1", **old), pond.event("1", rows=pond.rows(5, 3), label="dog", **old)]
    sent += [pond.drift("e"), pond.health("disk", False, "full")]
    tell(registry, *sent, *sent[::-1])
    assert [entry.kind for entry in history.timeline(registry, "pond")] == ["event", "drift", "health"]
    ((event, rows, background_db),) = history.event_features(registry, "pond")
    assert (event.time, event.late, event.duration_s, event.label) == (pytest.approx(then.timestamp()), True, 3, "dog")
    assert (rows.tolist(), len(background_db)) == (pond.rows(5, 3).tolist(), 32)
    (change,) = changes.of_sensor(registry, "pond")
    assert (change.summary, change.details["after_db"][0]) == ("+9 dB at 4-6 kHz", -51)


@pytest.mark.parametrize(("year", "synced"), [(1970, False), (9000, True)])
def test_a_wrong_clock_does_not_misplace_an_event(registry, pond, year, synced):
    then = datetime(year, 1, 2, tzinfo=UTC)
    tell(registry, pond.event("1", time=then, start_time=then - timedelta(seconds=500), clock_synced=synced))
    assert history.events(registry, "pond")[0].time == pytest.approx(time.time() - 500, abs=100)


def test_levels_are_averaged_as_power(registry, pond):
    start = time.time() // 900 * 900 - 900
    for minute, level in enumerate((-40.0, -60.0)):
        at = datetime.fromtimestamp(start + 60 * minute, UTC)
        tell(registry, pond.state(level_dbfs=level, time=at), pond.state(level_dbfs=level, time=at, foreground=True))
    assert [level.mean_dbfs for level in history.levels(registry, "pond", since=start)] == pytest.approx([-40, -60])
    (quarter,) = history.levels(registry, "pond")
    assert (quarter.mean_dbfs, quarter.highest_dbfs) == pytest.approx((-42.967, -40), abs=1e-3)


def test_an_old_fault_from_the_backlog_does_not_outlive_the_state(registry, pond):
    fault = pond.health("disk", False, "full", late=True)
    tell(registry, pond.state(), fault)
    assert sensors.get(registry, "pond").faults == {}
    tell(registry, pond.health("audio", False, "lost 3 s"), pond.state(faults=("audio",)))
    assert sensors.get(registry, "pond").faults == {"audio": "lost 3 s"}


def test_sensors_that_need_attention_come_first(registry):
    states = {"a": {}, "b": {"drift_active": True}, "c": {"needs_review": True}, "d": {}, "e": {"microphone": "dead"}}
    tell(registry, *(Voice(name).state(**state) for name, state in states.items()))
    intake.take(registry, "d", Topic.STATUS, b"offline")
    stale = Voice("f").state(time=datetime.now(UTC) - timedelta(hours=1))
    intake.take(registry, "f", Topic.STATE, messages.encode(stale), retained=True)
    assert [(one.sensor.name, *one.attention) for one in sensors.summaries(registry)] == [
        ("e", "deaf"),
        ("d", "offline"),
        ("f", "offline"),
        ("c", "awaiting review"),
        ("b", "drifting"),
        ("a",),
    ]


def test_mangled_messages_are_stored_or_refused_and_never_crash(registry, pond):
    version, rng = pond.publish(), random.Random(0)
    samples = [
        pond.state(level_dbfs=-50.0),
        pond.event("1", rows=pond.rows(1, 2)),
        pond.drift("e"),
        pond.health("x", True),
    ]
    samples += [
        *pond.evidence("e", pond.rows(1), version.sha256),
        pond.request(version, 0),
        pond.report(version, "installed"),
    ]
    nasty = [
        None,
        -1,
        0,
        2**53 - 1,
        1e308,
        "",
        "../x",
        "\0",
        "\ud800",
        "0001-01-01T00:00:00+23:59",
        "9999-12-31T23:59:59-23:59",
        [],
        {},
        True,
    ]
    stored = 0
    with registry.writing():
        for _ in range(3000):
            message = rng.choice(samples)
            fields = json.loads(messages.encode(message)) | {"boot": f"b{rng.random()}"}
            fields[rng.choice(list(fields))] = rng.choice(nasty)
            with suppress(SoundpostError):
                intake.take(registry, "pond", messages.topic_of(message), json.dumps(fields).encode())
                stored += 1
            sensors.get(registry, "pond")
    assert 100 < stored < 2900
    assert history.timeline(registry, "pond")
    assert [one.sensor.name for one in sensors.summaries(registry)] == ["pond"]


def test_the_inbox_refuses_a_flood_but_not_a_backlog_or_a_neighbour():
    now = [0.0]
    inbox = Inbox(Topics(), lambda: now[0])

    def refusal(path, payload=b"{}"):
        inbox.put(path, payload, False, lambda: None)
        return inbox.take(1)[0].refusal

    assert not any(refusal("soundpost/a/event") for _ in range(RATES[Topic.EVENT].burst))
    assert "too many" in refusal("soundpost/a/event")
    assert [refusal("soundpost/a/drift"), refusal("soundpost/b/event")] == [None, None]
    assert refusal("soundpost/a/event", messages.encode(Voice().event("1", late=True))) is None
    now[0] += 1
    assert refusal("soundpost/a/event") is None
    assert "over the limit" in refusal("soundpost/b/event", bytes(100_001))
    assert all(
        "not a sensor's" in refusal(f"soundpost/{name}/event") for name in ("..", "a b", "", "trainer", "x" * 65)
    )


def test_the_largest_outbox_fits_the_allowance_for_a_backlog():
    with pytest.raises(SoundpostError, match="max_messages"):
        parse_config(f"outbox: {{max_messages: {BACKLOG.burst + 1}}}")


def test_history_is_bounded_in_number_and_age(registry, pond, monkeypatch):
    monkeypatch.setattr(limits, "STRANGER", limits.STRANGER._replace(events=50, events_with_features=5))
    with registry.writing():
        tell(registry, pond.drift("e"), *(pond.event(str(n), rows=pond.rows(1, 2)) for n in range(120)))
    retention.trim_busy(registry)
    assert [event.event_id for event in history.events(registry, "pond")] == [str(n) for n in range(70, 120)]
    assert (len(history.event_features(registry, "pond")), sensors.get(registry, "pond").dropped) == (5, 70)
    assert [entry.kind for entry in history.entries(registry, "pond")] == ["drift"]
    sensors.add(registry, "pond")
    tell(registry, Voice("stranger").state())
    retention.sweep(registry, time.time() + limits.HISTORY_S - 3600)
    assert (len(history.events(registry, "pond")), len(sensors.summaries(registry))) == (50, 2)
    retention.sweep(registry, time.time() + limits.HISTORY_S + 3600)
    assert (history.timeline(registry, "pond"), len(sensors.summaries(registry))) == ([], 1)


def test_model_files_are_bounded_and_an_undo_still_works(registry, pond, monkeypatch):
    monkeypatch.setattr(limits, "VERSIONS_WITH_FILES", 2)
    pond.publish()
    made = [review.accept(registry, "pond", pond.hear(sound)).id for sound in range(1, 13)]
    before = registry.value("PRAGMA page_count")
    retention.sweep(registry, time.time() + 2 * limits.HISTORY_S)
    assert registry.value("SELECT count(*) FROM models") == 2
    assert registry.value("PRAGMA page_count") < before / 2
    with pytest.raises(SoundpostError, match="no longer kept"):
        versions.roll_back(registry, "pond", 1)
    review.undo(registry, "pond", made[0])
    assert pond.standings["s1"] == "unknown"
    assert tell(registry, *pond.evidence("e1", pond.rows(1), pond.head.sha256))[0].complete
    assert pond.head.version == 13
