"""The notify policy, from made-up results to the messages that are published."""

import base64
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from soundpost import results
from soundpost.clock import Clock
from soundpost.config import Config
from soundpost.features import layout
from soundpost.features.layout import RATE
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.settings import RemoteRules, Rules, Snooze, StateSettings
from soundpost.protocol.signing import SigningKey, Trust
from soundpost.sensor.alerting import calendar
from soundpost.sensor.alerting.alerts import NAMING_S, Alerts
from soundpost.sensor.alerting.budget import DAY_S
from soundpost.sensor.analysis import Batch
from soundpost.sensor.clips.recorder import Kept
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store
from soundpost.tagger.drifts import DriftTagger
from soundpost.tagger.events import Tagged
from soundpost.tagger.settings import TaggerConfig
from tests.edge.sensor.test_notify import heard
from tests.support.results import event_end, event_start

KEY = SigningKey.generate()
HOUR = 3_600
SOUNDS = {kind: heard(kind) for kind in ("tone", "thud")}
# As version 0.1.0 stored it, at 2,000 s, having spent a budget of two at 1,000 s.
RELEASED_BUDGET = base64.b64decode(
    "eJwtTsuOgzAM7P5J5XMOTsoj8CsFIYOdXQ5NVk3aVYX49yZ05zQveXz6Oh3YYJpukogp0TRBv0EMD8+/ISboYRvAhfuN0gD9AD6k"
    "1b3O84O/JTtqgKfc4xp8TnVW8YdM3RxVrmq22GiaaUa0F2cttU5XC0nducVeTJsL2lLnHHLFYjsz27prWm7JyHJcX4JP4sv2Vsb/"
    "MjGImBN5Zj9mfb1qRKPMqArRSn8IKhxH9f/xKlyah11K477Dvp8/eAPPtEy6"
)


class Sensor:
    """Each call gives what it made the sensor publish."""

    def __init__(self, folder, *, learning=False, taught=("dog",), **config):
        self.config, self.store, self.learning = Config(id="pond", **config), Store(folder), learning
        self.taught = lambda: list(taught)
        self.version = self.episodes = 0
        self.restart()

    def restart(self):
        self.uplink, self.t = Mock(), 0
        self.settings = ActiveSettings(self.config, Trust((KEY.public,)), self.store, Mock())
        stamp, recorder = Stamper("pond", Clock()), Mock(**{"end.return_value": Kept(), "excerpt.return_value": Kept()})
        self.alerts = Alerts(
            self.store, stamp, self.uplink, self.settings, recorder, review="automatic", pace=0, taught=self.taught
        )

    def take(self, *made, tags=(), **keys):
        self.uplink.publish.reset_mock()
        tagged = {0: Tagged(tuple(tag if isinstance(tag, tuple) else (tag, 0.9) for tag in tags), {})}
        batch = Batch(list(made), t=self.t, learning=self.learning, tagged=tagged, tagger=self.config.tagger, **keys)
        self.alerts.take(batch)
        return [call.args[0] for call in self.uplink.publish.call_args_list]

    def wait(self, seconds, state=None):
        self.t += seconds
        return self.take(results.Second(self.t - 1, False, 0, -60, SOUNDS["tone"]["rows"][0], state)) + self.take()

    def set(self, **keys):
        self.version += 1
        self.settings.receive(KEY.sign(messages.Settings(sensor="pond", version=self.version, **keys)))
        return self.take()

    def snooze(self, sound="*", for_s=4 * HOUR, until_s=4 * HOUR):
        snooze = Snooze(for_s, datetime.now(UTC) + timedelta(seconds=until_s))
        return self.set(rules=RemoteRules(snoozes={sound: snooze}))

    def event(self, kind="tone", *, tags=(), end_label=None, **keys):
        """Its start."""
        self.wait(200)
        keys = SOUNDS[kind] | keys
        made = event_start(self.t - 1, **keys), event_end(self.t - 1, self.t, **keys | {"label": end_label})
        return self.take(*made, tags=tags)[0]

    def drift(self, sound="s1", *, tags=(), **keys):
        self.episodes += 1
        bands, keys = np.full(layout.BANDS, -50.0), {"learning": self.learning, "sound": sound} | keys
        drift = results.Drift(self.t, self.t - 60, f"e{self.episodes}", 0.8, "+9 dB", bands - 9, bands, **keys)
        return self.take(drift, tags=tags)[0]

    def end(self, drift):
        return self.take(results.DriftEnd(self.t, drift.episode, drift.kind, drift.sound or drift.state))[0]


@pytest.fixture
def wall(monkeypatch):
    """The calendar's wall clock, which stands still until the test moves it."""
    wall = SimpleNamespace(now=time.time())
    monkeypatch.setattr(calendar, "time", SimpleNamespace(time=lambda: wall.now))
    return wall


def test_a_learning_sensor_publishes_all_and_notifies_only_for_rules_limits_and_loud_sounds(tmp_path):
    rules, states = Rules(always_notify=("chainsaw",)), {"p": StateSettings(away_s=60)}
    sensor = Sensor(tmp_path, learning=True, rules=rules, states=states, review="manual")
    assert [sensor.event(excess_db=4.0).held, sensor.drift().held] == ["learning", "learning"]
    assert sensor.event(excess_db=25.0, unusualness=25.0).notify
    assert sensor.event(excess_db=4.0, tags=["Chainsaw"]).notify
    assert sensor.drift(None, kind="stopped", state="p").notify
    saw = sensor.drift("s2", tags=["Chainsaw"])
    assert (saw.notify, saw.matched, saw.tags[0].label, saw.at_s) == (True, ("chainsaw",), "Chainsaw", sensor.t)


@pytest.mark.parametrize(
    ("config", "expected"), [({}, "usual"), ({"review": "manual"}, None), ({"rules": Rules(drifts="all")}, None)]
)
def test_a_change_like_the_usual_ones_notifies_only_beside_a_machine(tmp_path, config, expected):
    sensor = Sensor(tmp_path, learning=True, **config)
    for n in range(12):
        sensor.wait(2 * HOUR)
        sensor.drift(f"s{n}", unusualness=float(n))
    sensor.learning = False
    sensor.restart()
    assert sensor.drift("wind", unusualness=2.0).held == expected
    assert (engine := sensor.drift("engine", unusualness=30.0)).notify
    assert sensor.end(engine).notify == (expected is None)
    assert sensor.drift("leak", unusualness=0.0, standing="fault").notify
    sensor.set(states={"wind": StateSettings(standing="unknown")})
    assert sensor.drift("wind", unusualness=2.0).notify


def test_at_a_restless_place_only_a_few_drifts_a_day_notify_and_they_are_the_most_unusual(tmp_path):
    sensor, told = Sensor(tmp_path), []
    for n, unusualness in enumerate(np.random.default_rng(0).uniform(1, 2, 120)):
        sensor.wait(DAY_S // 30)
        told += [unusualness] * (sensor.drift(f"s{n}", unusualness=unusualness).notify and n >= 60)
    assert 3 <= len(told) <= 60 / 4
    assert min(told) > 1.75


def test_at_a_quiet_place_every_drift_notifies(tmp_path):
    sensor = Sensor(tmp_path)
    for n in range(20):
        sensor.wait(DAY_S)
        assert sensor.drift(f"s{n}", unusualness=20.0 - n).notify


def test_returns_notify_ever_more_rarely_but_daily(tmp_path, wall):
    sensor, told = Sensor(tmp_path), []
    for n in range(200):
        told += [n] * sensor.drift(visit=n + 1).notify
        sensor.wait(HOUR // 2)
        if n == 20:
            sensor.take(snapshot=b"1")
            sensor.restart()
    assert np.diff(told).tolist() == [1, 1, 2, 4, 8, 16, 32, 48, 48]
    assert sensor.drift().held == "repeat"
    assert sensor.drift(standing="fault").notify


def test_never_notify_holds_a_drift_but_no_known_fault(tmp_path):
    sensor = Sensor(tmp_path, review="manual", rules=Rules(never_notify=("rain", "dog")))
    assert [sensor.drift(tags=["Rain"]).held, sensor.drift(label="dog").held] == ["rule", "rule"]
    assert sensor.drift(tags=["Rain"], standing="fault").notify


def test_a_tag_that_another_clearly_outscores_does_not_hold_a_drift(tmp_path):
    sensor = Sensor(tmp_path, rules=Rules(never_notify=("cricket",)))
    assert sensor.drift(tags=[("Hum", 0.8), ("Cricket", 0.35)]).notify


@pytest.mark.parametrize(("drifts", "limit_s"), [("unusual", DAY_S), ("all", Rules().remind_s)])
@pytest.mark.parametrize("label", [None, "dog"])
def test_a_tag_holds_a_drift_that_goes_on_only_for_a_while_and_a_label_for_good(tmp_path, wall, drifts, limit_s, label):
    sensor = Sensor(tmp_path, rules=Rules(never_notify=("cricket", "dog"), drifts=drifts))
    hiss = results.InForce("merged", None, "unknown", former_ids=("s1",))
    assert sensor.drift("s1", tags=["Cricket"], label=label).held == "rule"
    assert sensor.wait(limit_s - 10, hiss) + sensor.wait(1, hiss) == []
    sensor.take(snapshot=b"1")
    sensor.restart()
    assert sensor.wait(20) + sensor.wait(1) == [], "another state is in force"
    told = [(one.kind, one.notify, one.text) for _ in range(3) for one in sensor.wait(DAY_S, hiss)]
    text = "drift (Cricket, +9 dB) still goes on. A rule held it back by its tag, which may be wrong"
    assert told == ([] if label else [("summary", True, text)])


def test_a_taught_drift_notifies_once_it_has_lasted_as_its_rule_asks(tmp_path):
    sensor = Sensor(tmp_path, rules=Rules(notify_after_s={"dog": 120}))
    assert sensor.drift(label="dog").held == "rule"
    sent = [one for _ in range(100) for one in sensor.wait(1, results.InForce("s1", None, "unknown"))]
    assert [(one.notify, one.matched, one.start_s) for one in sent] == [(True, ("dog",), -60)] * 2
    assert sent[1].duration_s == 120


def test_an_end_keeps_the_rule_that_its_start_matched_although_the_whole_event_gets_no_name(tmp_path):
    sensor = Sensor(tmp_path, rules=Rules(always_notify=("dog",)))
    sent = sensor.take(event_start(0, label="dog", **SOUNDS["tone"]), event_end(0, 5, label=None, **SOUNDS["tone"]))
    assert [(one.label, one.matched, one.notify) for one in sent] == [("dog", ("dog",), True), (None, ("dog",), True)]


def test_a_taught_sound_whose_name_comes_late_is_held_by_its_rule_and_others_are_not(tmp_path):
    sensor = Sensor(tmp_path, rules=Rules(never_notify=("dog",)))
    start = sensor.event(end_label="dog")
    assert (start.label, start.held) == ("dog", "rule")
    assert sensor.event("thud").notify
    sensor.wait(200)
    assert sensor.take(event_start(sensor.t, **SOUNDS["tone"])) == sensor.wait(NAMING_S - 1) == []
    assert sensor.wait(1)[0].notify


@pytest.mark.parametrize("rule", ["never_notify", "always_notify"])
@pytest.mark.parametrize(("speech", "expected"), [(0.4, True), (0.8, False)])
def test_a_rule_for_a_long_sound_does_not_silence_another_within_it(tmp_path, rule, speech, expected):
    sensor = Sensor(tmp_path, rules=Rules(**{rule: ("speech",)}))
    (outer,) = sensor.take(event_start(0, **SOUNDS["thud"]), tags=["Speech"])
    (inner,) = sensor.take(event_start(9, within=0, **SOUNDS["tone"]), tags=["Siren", ("Speech", speech)])
    assert (inner.within, inner.notify) == (outer.event_id, expected)


def test_those_told_of_a_stop_or_a_fault_are_told_of_its_end_even_after_a_restart(tmp_path):
    sensor = Sensor(tmp_path, rules=Rules(never_notify=("fan",)))
    drifts = [
        sensor.drift(None, kind="stopped", state="p", label="pump"),
        sensor.drift(None, kind="stopped", state="f", label="fan"),
        sensor.drift("s1", standing="fault", label="leak"),
        sensor.drift("s2"),
        sensor.drift("s3"),
    ]
    sensor.set(states={"s3": StateSettings(name="squeal", standing="fault")})
    sensor.restart()
    assert [(end.text, end.notify) for end in map(sensor.end, drifts)] == [
        ("pump runs again", True),
        ("fan runs again", False),
        ("leak has gone (+9 dB)", True),
        ("the new sound has gone (+9 dB)", False),
        ("squeal has gone (+9 dB)", True),
    ]


def test_a_snooze_passes_what_is_urgent_outlives_a_restart_and_ends_with_one_summary(tmp_path, wall):
    sensor = Sensor(tmp_path, tagger=TaggerConfig(notify_alarms=True), notify_per_day=1)
    sensor.snooze()
    assert [sensor.event(tags=["Drill"]).held for _ in range(3)] == ["snooze"] * 3
    sensor.end(sensor.drift("s1"))
    assert sensor.drift("s2", label="hum").held == "snooze"
    assert sensor.event(tags=["Fire alarm"]).notify
    assert sensor.drift("s3", standing="fault").notify
    wall.now += 3 * HOUR
    sensor.restart()
    assert (sensor.wait(HOUR - 60), sensor.alerts.snoozed) == ([], ("*",))
    (summary,) = sensor.wait(60)
    assert summary.notify
    assert summary.text == "the snooze is over. Still going on: drift (hum, +9 dB). Held back: Drill x3, drift (+9 dB)"
    sensor.restart()
    assert (sensor.wait(1), sensor.alerts.snoozed) == ([], ())
    assert sensor.event().notify


def test_a_snooze_of_one_sound_holds_only_that_even_if_it_is_wanted(tmp_path):
    sensor = Sensor(tmp_path, rules=Rules(always_notify=("chainsaw",)))
    sensor.snooze("Chainsaw")
    assert [sensor.event(tags=["Chainsaw"]).held, sensor.drift(tags=["Chainsaw"]).held] == ["snooze", "snooze"]
    assert sensor.event("thud").notify
    assert "the snooze of Chainsaw is over" in sensor.snooze("s7")[0].text
    assert [sensor.drift(sound, standing="fault").held for sound in ("s7", "s8")] == ["snooze", None]


@pytest.mark.parametrize("synced", [True, False])
def test_a_snooze_that_arrives_after_its_time_holds_nothing_if_the_clock_can_tell(tmp_path, monkeypatch, synced):
    monkeypatch.setattr(Clock, "synced", lambda _: synced)
    sensor = Sensor(tmp_path)
    sensor.snooze(until_s=-1)
    assert sensor.event().notify == synced


@pytest.mark.parametrize(("off_s", "expected"), [(HOUR, False), (DAY_S, True), (-50 * 365 * DAY_S, False)])
def test_the_budget_counts_days_also_while_the_sensor_is_off(tmp_path, wall, off_s, expected):
    sensor = Sensor(tmp_path, notify_per_day=1)
    assert sensor.event().notify
    wall.now += off_s + 200
    sensor.restart()
    assert sensor.event("thud", unusualness=50.0).notify == expected


def test_an_upgrade_does_not_refill_the_budget(tmp_path, wall):
    sensor = Sensor(tmp_path, notify_per_day=2)
    sensor.store.put("event/budget", RELEASED_BUDGET)
    sensor.restart()
    assert sensor.event(unusualness=99.0).held == "usual"
    wall.now += DAY_S - 1_100
    sensor.restart()
    assert sensor.event("thud", unusualness=100.0).notify


def test_a_drift_is_tagged_with_what_is_new_and_not_with_the_places_own_sounds():
    tagger = DriftTagger(lambda samples: {"Bird": 0.8, "Engine": samples.mean() / 100}, 0.3)
    bands = np.zeros(layout.BANDS)
    for onset in 600, 900:  # At its return, the samples from before it hold its first visit.
        for t in range(onset - 200, onset + 100):
            tagger.hear(t, np.full(RATE, 60 * (t >= onset or 600 <= t < 700), np.int16))
        drift = results.Drift(onset + 100, onset, "e", 1, "", bands, bands, sound="s1")
        assert tagger.tags(drift) == (("Engine", 0.6),)
