"""Settings from the trainer to a sensor's own `ActiveSettings`, and its `state` back, with no broker between."""

from contextlib import closing
from unittest.mock import Mock

import pytest

from soundpost.config import parse_config
from soundpost.protocol import messages
from soundpost.protocol.settings import RemoteRules, StateSettings
from soundpost.protocol.signing import Trust
from soundpost.protocol.topics import Topic
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store
from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import backup, keys, sensors, settings, taggers
from tests.support.fleet import Voice, tell

CONFIG = """
rules: {always_notify: glass, never_notify: wind, no_clip: speech, quiet_s: 30}
states: {pump: {longest_s: 60, away_s: 600}}
"""


class Card(Voice):
    def __init__(self, registry, store):
        super().__init__()
        self.faults, self.trust = Mock(), Trust((keys.signing_key(registry).public,))
        self.settings = ActiveSettings(parse_config(CONFIG), self.trust, store, self.faults)

    def talk(self, registry):
        """As at a connection: what is retained comes before the trainer hears the sensor."""
        for _ in range(2):
            if sent := settings.to_send(registry, sensors.add(registry, "pond"), keys.key_changes(registry)):
                payload = messages.encode(keys.signing_key(registry).sign(sent))
                self.settings.receive(messages.decode(Topic.SETTINGS, payload, sensor="pond"))
            tell(registry, self.state(**self.settings.state_fields))
        self.faults.report.assert_not_called()
        return self.settings


@pytest.fixture
def card(registry, tmp_path):
    with closing(Store(tmp_path / "card")) as store:
        sensors.add(registry, "pond")
        yield Card(registry, store)


def test_each_rule_is_set_apart_and_none_lifts_the_configs_no_clip(registry, card):
    settings.change(registry, "pond", rules=RemoteRules(always_notify=("dog",)))
    rules = card.talk(registry).rules
    assert (rules.always_notify, rules.never_notify, rules.no_clip) == (("dog",), ("wind",), ("speech",))
    for no_clip in (("music",), ()):
        settings.change(registry, "pond", rules=RemoteRules(never_notify=(), no_clip=no_clip, remind_s=60))
        rules = card.talk(registry).rules
        assert (rules.always_notify, rules.never_notify, rules.no_clip) == (("dog",), (), ("speech", *no_clip))
        assert (rules.quiet_s, rules.remind_s) == (30, 60)


def test_a_states_limits_lie_over_the_configs(registry, card):
    settings.change(registry, "pond", states={"pump": StateSettings(away_s=5), "s2": StateSettings(name="fan")})
    assert card.talk(registry).states == {
        "pump": StateSettings(longest_s=60, away_s=5),
        "s2": StateSettings(name="fan"),
    }
    settings.change(registry, "pond", states={"pump": None})
    assert card.talk(registry).states["pump"].away_s == 600


@pytest.mark.parametrize("changes_since", [0, 1, 5])
def test_newer_settings_survive_a_restore_and_so_does_what_was_set_since(registry, card, tmp_path, changes_since):
    settings.change(registry, "pond", sensitivity=0.1, rules=RemoteRules(always_notify=("dog",)))
    card.talk(registry)
    backup.back_up(registry, tmp_path / "backup.zip")
    settings.change(registry, "pond", sensitivity=0.2, rules=RemoteRules(no_clip=("music",)))
    settings.change(registry, "pond", notify_per_day=3)
    card.talk(registry)

    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    for _ in range(changes_since):
        settings.change(restored, "pond", rules=RemoteRules(always_notify=("saw",)))
    card.talk(restored)
    settings.change(restored, "pond", scene="park")
    now = card.talk(restored)
    assert (now.sensitivity, now.notify_per_day, now.remote.scene) == (0.2, 3, "park")
    assert (now.rules.no_clip, now.rules.always_notify) == (("speech", "music"), ("saw" if changes_since else "dog",))


@pytest.mark.parametrize("judge", [review.accept, review.call_fault, review.refuse])
def test_a_merge_that_was_judged_after_the_backup_needs_no_second_review(registry, pond, card, tmp_path, judge):
    pond.publish()
    judged, other = pond.hear(1), pond.hear(2)
    card.talk(registry)
    backup.back_up(registry, tmp_path / "backup.zip")
    judge(registry, "pond", judged)
    card.talk(registry)

    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    card.talk(restored)
    (summary,) = sensors.summaries(restored, "pond")
    assert ([one.id for one in review.pending(restored, "pond")], summary.to_review) == ([other], 1)
    assert set(summary.sensor.settings.accepted) == set(sensors.get(registry, "pond").settings.accepted)


def test_a_rotation_straight_after_a_restore_reaches_the_sensor(registry, card, tmp_path):
    card.talk(registry)
    backup.back_up(registry, tmp_path / "backup.zip")
    settings.change(registry, "pond", sensitivity=0.2)
    card.talk(registry)
    restored = backup.restore(tmp_path / "backup.zip", tmp_path / "restored")
    new = keys.rotate(restored)
    assert (card.talk(restored).trust.keys, card.settings.sensitivity) == ((new,), 0.2)


def test_a_thiefs_settings_do_not_outlive_a_recovery(registry, card, tmp_path):
    keys.make_recovery_key(registry, tmp_path / "recovery.key")
    settings.change(registry, "pond", sensitivity=0.7)
    card.talk(registry)
    card.settings.receive(keys.signing_key(registry).sign(messages.Settings(sensor="pond", version=99, sensitivity=0)))
    keys.recover(registry, tmp_path / "recovery.key")
    tell(registry, card.state(**card.settings.state_fields))
    assert card.talk(registry).sensitivity == 0.7


def test_settings_go_out_again_after_an_upgrade_and_never_to_a_release_that_cannot_verify_them(registry):
    def sent():
        return settings.to_send(registry, sensors.get(registry, "pond"), ())

    tell(registry, Voice().state(revision=1))
    settings.change(registry, "pond", rules=RemoteRules(always_notify=("dog",)))
    assert sent() is None
    tell(registry, Voice().state(settings_version=1))
    assert (sent().version, sent().rules) == (2, RemoteRules(always_notify=("dog",)))


def test_a_failed_tagger_gives_way_to_the_last_that_worked_unless_that_was_taken_back(registry):
    def offered_after(name, status):
        tagger = taggers.publish(registry, "pond", name.encode(), name=name)
        tell(registry, Voice().state(tagger_report=messages.LastReport(tagger.version, tagger.sha256, status)))
        offer = sensors.get(registry, "pond").settings.tagger
        return offer and offer.name

    assert offered_after("good", "confirmed") == "good"
    assert {offered_after(f"bad {n}", "refused") for n in range(8)} == {"good"}
    assert len(taggers.of_sensor(registry, "pond")) == 7
    taggers.take_back(registry, "pond")
    assert offered_after("bad", "rolled_back") is None
