import numpy as np
import pytest

from soundpost.detection.events import CLEAR, SUMMARY_ROWS, EventTracker
from soundpost.features import layout
from soundpost.results import EventEnd, EventStart
from soundpost.sensor.notify import DAY_S, Budget

QUIET = np.zeros((5, layout.WIDTH), np.float32)


def track(pattern, tracker=None, row=None):
    """`#` is a sure second, `+` a faint one and `.` background."""
    tracker, row = tracker or EventTracker(), np.zeros(layout.WIDTH, np.int16) if row is None else row
    log_odds = {"#": 9.0, "+": CLEAR + 0.4, ".": -5.0}
    return [r for t, c in enumerate(pattern) for r in tracker.update(t, row, log_odds[c], QUIET)] + tracker.close()


@pytest.mark.parametrize(
    ("pattern", "spans"),
    [
        ("..#....#..#..", [(2, 11)]),
        ("#.....#", [(0, 1), (6, 7)]),
        ("." + "#" * 60, [(1, 61)]),
        ("+..+..+..+..+..+..+..+..+..+..", []),
        ("+" * 30, [(0, 30)]),
        ("+...##", [(4, 6)]),
    ],
)
def test_one_event_is_one_alert(pattern, spans):
    results = track(pattern)
    assert [type(result) for result in results] == [EventStart, EventEnd] * len(spans)
    assert [(end.start, end.end) for end in results[1::2]] == spans
    assert all(1 <= len(end.rows) <= SUMMARY_ROWS for end in results[1::2])


def test_a_new_sound_is_more_unusual_than_a_louder_familiar_one():
    def sound(bands, level_db):
        values = np.zeros(layout.WIDTH)
        values[layout.POWER][bands] = values[layout.LEVEL] = level_db
        return (values / layout.STEP).astype(np.int16)

    tracker = EventTracker()
    familiar = track("#......" * 5, tracker, sound(slice(0, 10), 20))[-1]
    assert track("#", tracker, sound(slice(20, 30), 12))[0].unusualness > familiar.unusualness


def test_the_budget_holds_in_any_day_and_goes_to_the_most_unusual():
    rng, budget = np.random.default_rng(0), Budget(10)
    times, scores = np.sort(rng.uniform(0, 6 * DAY_S, 3000)), rng.normal(size=3000)
    told = np.array([budget.update(t, score) for t, score in zip(times, scores, strict=True)])
    assert (times[told][10:] - times[told][:-10]).min() >= DAY_S - 1
    assert told.sum() >= 36
    assert scores[told & (times > DAY_S)].min() > np.quantile(scores, 0.92)


def test_a_quiet_place_tells_every_event_and_no_budget_none():
    for per_day, expected in (10, True), (0, False):
        budget = Budget(per_day)
        assert {budget.update(n * DAY_S / 4, 100.0 - n) for n in range(40)} == {expected}


def test_a_restart_does_not_refill_the_budget():
    before, after = Budget(2), Budget(2)
    assert [before.update(1000 + n, n) for n in range(3)] == [True, True, False]
    after.restore(before.snapshot(2000))
    assert not after.update(5, 99)
    assert after.update(DAY_S - 900, 100)
