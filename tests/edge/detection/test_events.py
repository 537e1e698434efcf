import numpy as np
import pytest

from soundpost.detection.events import SETTLING_S, SUMMARY_ROWS, EventTracker, Novelty
from soundpost.detection.learning import CLEAR
from soundpost.features import layout
from soundpost.results import EventEnd, EventStart

QUIET = np.zeros((5, layout.WIDTH), np.float32)


def track(pattern, tracker=None, row=None):
    """`#` is a sure second, `+` a faint one and `.` background."""
    tracker, row = tracker or EventTracker(Novelty()), np.zeros(layout.WIDTH, np.int16) if row is None else row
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

    tracker = EventTracker(Novelty())
    familiar = track("#......" * 5, tracker, sound(slice(0, 10), 20))[-1]
    assert track("#", tracker, sound(slice(20, 30), 12))[0].unusualness > familiar.unusualness


@pytest.mark.parametrize(("pattern", "alerts_at"), [("#" * 20, SETTLING_S), ("##" + "." * 18, 6)])
def test_an_event_waits_while_the_place_settles_and_keeps_its_true_start(pattern, alerts_at):
    tracker, row = EventTracker(Novelty()), np.zeros(layout.WIDTH, np.int16)
    tracker.settling = True
    given = [(t, r) for t, c in enumerate(pattern) for r in tracker.update(t, row, 9 if c == "#" else -5, QUIET)]
    assert (given[0][0], type(given[0][1]), given[0][1].start) == (alerts_at, EventStart, 0)
