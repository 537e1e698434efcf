"""The verdicts, trends and logins that release 0.2.0 stored, and the rules that 0.1.0 did."""

import sqlite3
from contextlib import closing

import pytest

from soundpost.protocol.settings import RemoteRules, StateSettings
from soundpost_trainer.console import access
from soundpost_trainer.fleet.changes import review, verdicts
from soundpost_trainer.fleet.registry import changes, history, sensors, versions
from soundpost_trainer.fleet.registry.database import Registry
from tests.released import files as first_release
from tests.released.v0_2_0.files import HISS, HUM, METRICS_TOKEN, PUMP, SESSION, SQUEAL, released


@pytest.fixture
def registry(tmp_path):
    with closing(Registry(released("trainer", tmp_path))) as registry:
        yield registry


def said(registry, sensor):
    return {case.change.id: (case.word, case.name, case.pending) for case in verdicts.cases(registry, sensor)}


def edited(folder, *statements):
    with closing(sqlite3.connect(folder / "registry.db")) as db, db:
        for statement in statements:
            db.execute(*statement)
    return closing(Registry(folder))


def test_verdicts_become_standings_and_an_unjudged_merge_alerts_again(registry):
    pump = sensors.get(registry, "pump")
    assert pump.settings.states == {
        PUMP: StateSettings(name="pump on", longest_s=7_200),
        SQUEAL: StateSettings(name="bearing squeal", standing="fault"),
        HUM: StateSettings(standing="normal"),
        HISS: StateSettings(standing="unknown"),
    }
    assert pump.settings_version > pump.state.settings_version
    squeal = ("fault", "bearing squeal", False)
    assert said(registry, "pump") == {
        1: squeal,
        3: ("normal", None, False),
        4: (None, None, False),
        5: squeal,
        6: ("unknown", None, True),
    }
    assert {action.change for action in history.actions(registry, "pump")} == {None, 1, 3, 4}
    assert sensors.summaries(registry, "pump")[0].to_review == 1


def test_they_can_be_changed_and_the_unjudged_judged(registry):
    review.undo(registry, "pump", 3)
    review.accept(registry, "pump", 5)
    review.accept(registry, "pump", 6)
    (summary,) = sensors.summaries(registry, "pump")
    assert [summary.sensor.settings.standing(sound) for sound in (HUM, SQUEAL, HISS)] == ["unknown", "normal", "normal"]
    assert (summary.to_review, summary.sensor.head) == (0, 7)
    assert review.accept_applied(registry, "mill") == 2


def test_a_verdict_whose_evidence_is_no_longer_kept_still_finds_its_state(tmp_path):
    with edited(released("trainer", tmp_path), ("UPDATE evidence SET rows = x''",)) as registry:
        assert [changes.get(registry, "pump", number).sound for number in (1, 3, 6)] == [SQUEAL, HUM, HISS]


def test_a_merge_that_only_widened_a_state_awaits_review_and_a_verdict_gives_it_a_state_of_its_own(tmp_path):
    widened = ("UPDATE changes SET details = json_set(details, '$.state', ?) WHERE id = 6", (HISS,))
    with edited(released("trainer", tmp_path), widened) as registry:
        assert (changes.get(registry, "pump", 6).sound, said(registry, "pump")[6]) == (None, (None, None, True))
        before = versions.head_states(registry, "pump")
        change = review.call_fault(registry, "pump", 6, name="leak")
        assert versions.head_states(registry, "pump").keys() - before.keys() == {change.sound}
        assert said(registry, "pump")[6] == ("fault", "leak", False)


def test_verdicts_on_limits_and_those_given_ahead_of_the_evidence_are_kept(registry):
    shed = said(registry, "shed")
    assert [shed[number][::2] for number in (10, 12, 14, 15, 17)] == [
        (None, True),
        ("fault", False),
        ("normal", False),
        ("fault", False),
        (None, True),
    ]
    assert (shed[12][1], changes.get(registry, "shed", 12).status) == ("rattle", "collecting")
    assert review.accept(registry, "shed", 10).status == "applied"


def test_logins_and_the_hours_of_its_trends_are_kept(registry):
    assert access.is_metrics_token(registry, METRICS_TOKEN)
    assert registry.value("SELECT kind FROM logins WHERE hash = ?", access._hash(SESSION)) == "session"
    heard_s = registry.value("SELECT sum(seconds) FROM bands WHERE step_s = 86400 AND state = '*'")
    assert registry.column("SELECT sum(seconds) FROM hours GROUP BY period") == [heard_s] * 3


NONE = 'set {"rules":{"always_notify":[],"never_notify":[],"no_clip":["speech"]}}'
DOG = NONE.replace('"never_notify":[]', '"never_notify":["dog"]')


@pytest.mark.parametrize(
    ("logged", "emptied"),
    [
        ([NONE], {}),
        ([DOG, NONE], {"never_notify": ()}),
        ([NONE, NONE], {"always_notify": (), "never_notify": ()}),
        ([DOG, NONE, 'set {"rules":null}', NONE], {}),
        ([DOG, NONE, "cleared rules.never_notify"], {}),
    ],
)
def test_a_rule_that_was_emptied_on_purpose_under_the_first_release_stays_empty(tmp_path, logged, emptied):
    wishes = '{"rules":{"always_notify":[],"never_notify":[],"no_clip":["speech"]}}'
    log = [("INSERT INTO actions VALUES (NULL, 0, '', 'yard', 'set', ?)", (text,)) for text in logged]
    stored = ("UPDATE sensors SET wishes = ? WHERE name = 'yard'", (wishes,))
    with edited(first_release.released("trainer", tmp_path), stored, *log) as registry:
        assert sensors.get(registry, "yard").settings.rules == RemoteRules(no_clip=("speech",), **emptied)
