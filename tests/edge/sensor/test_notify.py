import numpy as np
import pytest

from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.protocol.settings import Rules
from soundpost.results import Second
from soundpost.sensor.alerting.budget import DAY_S, Budget
from soundpost.sensor.alerting.repeats import NamedSounds, Repeats, Span
from soundpost.sensor.alerting.swells import Swell
from soundpost.tagger.rules import triggers, unknown_alarms
from soundpost.tagger.settings import TaggerConfig
from tests.support.results import event_end, event_start


def test_the_budget_holds_in_any_day_and_goes_to_the_most_unusual():
    rng, budget = np.random.default_rng(0), Budget()
    times, scores = np.sort(rng.uniform(0, 6 * DAY_S, 3000)), rng.normal(size=3000)
    told = np.array([budget.spend(int(t), score, 10) for t, score in zip(times, scores, strict=True)])
    assert (times[told][10:] - times[told][:-10]).min() >= DAY_S - 1
    assert told.sum() >= 36
    assert scores[told & (times > DAY_S)].min() > np.quantile(scores, 0.92)


def test_a_quiet_place_tells_every_event_and_no_budget_none():
    for per_day, expected in (10, True), (0, False):
        budget = Budget()
        assert {budget.spend(n * DAY_S // 4, 100.0 - n, per_day) for n in range(40)} == {expected}


def notified(times, name="Dog", *, new=True, alarms=False, **rules):
    """The times at which a second of this sound notifies."""
    named, rules = NamedSounds(), Rules(**rules)
    wanted = triggers(rules, TaggerConfig(notify_alarms=alarms))
    return [t for t in times if any(named.hear(wanted, rules, Span(t, t + 1), [name], new=new).values())]


def test_a_named_sound_notifies_once_and_again_after_a_quiet_spell_or_a_long_time():
    assert notified([*range(0, 4_000, 15), 4_200, 4_215], always_notify=("dog",)) == [0, 1_800, 3_600, 4_200]


def test_a_named_sound_that_is_far_louder_is_news_again():
    named, rules = NamedSounds(), Rules(always_notify=("alarm",))
    wanted, levels_db = triggers(rules, TaggerConfig()), [8, 12, 20, 31, 35]
    heard = [
        named.hear(wanted, rules, Span(t, t + 1), ["Alarm"], new=True, excess_db=db) for t, db in enumerate(levels_db)
    ]
    assert [any(met.values()) for met in heard] == [True, False, False, True, False]


def test_with_no_quiet_spell_each_event_notifies_but_not_each_second_of_one():
    assert notified([0, 5, 10], always_notify=("dog",), quiet_s=0) == [0, 5, 10]
    assert notified([*range(30), 60], always_notify=("dog",), quiet_s=0, new=False) == [0, 60]


def test_a_duration_outlives_short_pauses_and_starts_again_after_a_long_one():
    rule = {"notify_after_s": {"water": 600}, "new": False}
    assert notified(range(0, 900, 50), "Water", **rule) == [600]
    assert notified([*range(0, 500, 10), *range(600, 1_300, 10)], "Water", **rule) == [1_200]


@pytest.mark.parametrize(
    ("name", "seconds", "expected"),
    [("Smoke detector, smoke alarm", 60, [0]), ("Shatter", 1, [0]), ("Beep, bleep", 60, [19]), ("Beep, bleep", 9, [])],
)
def test_alarms_need_no_rule(name, seconds, expected):
    assert notified(range(seconds), name, alarms=True, new=False) == expected
    assert notified(range(seconds), name, new=False) == []


@pytest.mark.parametrize(
    ("classes", "expected"), [([], 0), (["Wren"], 2), (["Smoke detector, smoke alarm", "Shatter"], 0)]
)
def test_a_tagger_that_cannot_hear_alarms_is_reported(classes, expected):
    assert len(unknown_alarms(TaggerConfig(notify_alarms=True), classes)) == expected


@pytest.mark.parametrize(("hidden", "expected"), [(False, [(7, 31)]), (True, [])])
def test_a_sound_that_swells_is_judged_again_unless_it_has_an_event_of_its_own(hidden, expected):
    event = event_start(0, excess_db=5.0, **heard("tone"))
    swell, start_dbfs = Swell(event, []), layout.decode(event.rows)[0, layout.LEVEL]
    seconds = [Second(t, True, 1, start_dbfs + min(4 * t, 26), event.rows[0]) for t in range(20)]
    judged = {second.t: swell.update(second, hidden=hidden and second.t > 4) for second in seconds}
    assert [(t, round(louder.excess_db)) for t, louder in judged.items() if louder] == expected


def heard(kind, seed=0):
    """An event's rows, and the background under them."""
    n, rng = np.arange(layout.RATE), np.random.default_rng(seed)
    sounds = {"tone": np.sin(n * 1.2) * (n < 9_000), "thud": np.sin(n / 20) * np.exp(-(n % 5_000) / 400) * 4}
    room = rng.normal(0, 60, (2, layout.RATE))
    rows = extract((room + np.outer([0, rng.uniform(500, 700)], sounds[kind])).astype(np.int16).ravel())
    return {"rows": rows[1:], "background_db": layout.decode(rows[0])[layout.POWER]}


class Place:
    def __init__(self):
        self.repeats = Repeats()

    def wakes(self, t, kind, **keys):
        """Whether this event is news, and so notifies."""
        keys |= heard(kind, seed=t)
        start = event_start(t, **keys)
        if news := not self.repeats.is_repeat(start, Rules()):
            self.repeats.add(start)
        self.repeats.end(event_end(t, t + 1, **keys))
        return news


def test_repeats_of_an_unnamed_sound_wake_nobody_while_another_sound_does():
    place = Place()
    assert [t for t in range(0, 900, 30) if place.wakes(t, "thud")] == [0]
    assert place.wakes(900, "tone")
    assert not place.wakes(910, "thud")
    assert place.wakes(920, "thud", excess_db=25.0)
    assert place.wakes(1_100, "thud")


def test_taught_labels_decide_where_both_events_have_one():
    place = Place()
    events = ("thud", "door"), ("tone", "door"), ("thud", "hammer")
    assert [place.wakes(10 * n, kind, label=label) for n, (kind, label) in enumerate(events)] == [True, False, True]
