"""No sound hides another, and none becomes background unannounced."""

from functools import cache

import numpy as np
import pytest

from soundpost.detection.detector import Detector
from soundpost.features.blocks import rows_of
from soundpost.features.layout import RATE
from soundpost.model.model import Model
from soundpost.results import EventEnd, EventStart, Second
from soundpost_trainer.evaluation.synthesis import breeze, engine, hum, knock, whistle
from soundpost_trainer.training.sounds import train_sounds
from tests.support.sites import features_of, flags, heard, only, recording, replay, trained_model


@pytest.fixture(params=["trained", "no model"])
def model(request):
    return trained_model() if request.param == "trained" else None


def mixed(seconds, *sounds):
    """Each sound is its start, what makes it, its length and its gain."""
    rng = np.random.default_rng(0)
    audio = breeze(seconds, rng)
    for start, make, length, gain in sounds:
        sound = make(length, rng) * gain
        audio[int(start * RATE) :][: len(sound)] += sound
    return features_of(audio)


def hear(detector, rows, **how):
    return [result for row in rows_of(rows) for result in detector.update(row, **how)]


def detect(rows, model=None):
    detector = Detector(model)
    return hear(detector, rows) + detector.skip(len(rows))


def events(results):
    return [(event.start, event.end, event.within) for event in only(EventEnd, results)]


@cache
def engine_with_sounds():
    return mixed(170, (70, engine, 90, 1), (90, knock, 1, 5), (110, whistle, 35, 3), (130, knock, 1, 25))


def test_a_sound_within_a_longer_event_gets_its_own(model):
    results = detect(engine_with_sounds(), model)
    assert events(results) == [(90, 91, 70), (130, 131, 110), (110, 145, 70), (70, 160, None)]
    assert [(start.start, start.within) for start in only(EventStart, results)] == [
        (70, None),
        (90, 70),
        (110, 70),
        (130, 110),
    ]


def test_a_longer_event_is_described_without_the_sounds_within_it():
    (alone,) = only(EventEnd, detect(mixed(170, (70, engine, 90, 1))))
    assert only(EventEnd, detect(engine_with_sounds()))[-1].peak_dbfs == pytest.approx(alone.peak_dbfs, abs=1)


@pytest.mark.parametrize("pause_s", [1, 2, 4])
def test_after_a_pause_the_same_sound_goes_on_with_its_event_and_another_begins_its_own(model, pause_s):
    def two(later):
        return events(detect(mixed(100, (70, whistle, 2, 1), (72 + pause_s, later, 3, 1)), model))

    assert two(whistle) == [(70, 75 + pause_s, None)]
    assert two(engine) == [(70, 72, None), (72 + pause_s, 75 + pause_s, None)]


def test_another_sound_in_the_pause_of_a_long_event_alerts_once(model):
    rows = mixed(120, (70, engine, 20, 1), (92, whistle, 4, 5))
    assert events(detect(rows, model)) == [(70, 90, None), (92, 96, None)]


def test_a_sound_in_a_pause_is_not_lost_where_the_audio_stops():
    assert events(detect(mixed(75, (70, whistle, 2, 1), (74, engine, 1, 5)))) == [(70, 72, None), (74, 75, None)]


def test_a_sound_that_clips_is_an_event_from_the_first_second_for_as_long_as_it_lasts():
    rows, detector = mixed(60, (0, whistle, 60, 300)), Detector(None)
    results = hear(detector, rows[:40])
    detector.rebase(rows_of(rows[:40]), since_s=40)
    assert events(results + hear(detector, rows[40:]) + detector.skip(60)) == [(0, 60, None)]


@pytest.mark.parametrize("stop", ["skip", "mute"])
def test_a_gap_ends_every_open_event_from_the_inside_out(stop):
    rows, detector = engine_with_sounds(), Detector(None)
    hear(detector, rows[:120])
    results = detector.skip(130) if stop == "skip" else [r for _ in range(6) for r in detector.mute(rows[0])]
    assert events(results) == [(110, 120, 70), (70, 120, None)]
    assert not events(hear(detector, rows[:30]) + detector.skip(200))


@cache
def every_15_s():
    return mixed(700, *((start, engine, 5, 0.7) for start in range(100, 690, 15)))


def test_a_sound_that_keeps_coming_stays_an_event(model):
    assert [start for start, _, _ in events(detect(every_15_s(), model))] == list(range(100, 690, 15))


def test_a_recording_that_begins_too_quietly_is_no_endless_event():
    rng = np.random.default_rng(0)
    results = detect(features_of(np.r_[breeze(3, rng) / 30, breeze(100, rng)]))
    assert not flags(results)[60:].any()


@cache
def pump():
    """It starts at 100 s. The second recording has a knock soon after."""
    return mixed(200, (100, hum, 100, 3)), mixed(140, (100, hum, 40, 3), (103, knock, 1, 15))


@pytest.mark.parametrize(("recorded", "expected"), [(0, []), (1, [(103, 104, None)])])
def test_a_switch_of_state_is_no_event_and_hides_none(recorded, expected):
    rows, detector = pump()[recorded], Detector(None)
    results = hear(detector, rows[:100]) + hear(detector, rows[100:106], settling=True)
    detector.rebase(rows_of(pump()[0][140:]), since_s=6)
    assert events(results + hear(detector, rows[106:140]) + detector.skip(140)) == expected


def test_a_lasting_sound_is_one_event_until_it_is_made_the_background():
    rows, detector = pump()[0], Detector(None)
    results = hear(detector, rows[:180])
    detector.rebase(rows_of(rows[120:180]), since_s=80)
    assert events(results + hear(detector, rows[180:])) == [(100, 179, None)]


@cache
def taught_model():
    site = trained_model().site
    return Model(site=site, sounds=train_sounds([recording(*heard(400, seed=1000))], site))


def test_a_taught_sound_is_never_made_the_background():
    detector = Detector(taught_model())
    rows = mixed(200, (60, engine, 140, 1))
    results = hear(detector, rows[:150])
    detector.rebase(rows_of(rows[90:150]), since_s=90)
    assert events(results + hear(detector, rows[150:]) + detector.skip(200)) == [(60, 200, None)]


@pytest.mark.parametrize(("gain", "least_share"), [(0.3, 0.9), (2, 1)])
def test_a_taught_sound_that_keeps_coming_is_not_made_the_background_with_the_quiet_between(gain, least_share):
    """The faint one stands only 4 dB over the breeze, so a repeat may lie just under the threshold."""
    starts, detector = range(150, 390, 9), Detector(taught_model())
    rows = mixed(400, *((start + 0.8, engine, 2.4, gain) for start in starts))
    results = hear(detector, rows[:300])
    detector.rebase(rows_of(rows[150:300]), since_s=150)
    alerted = [start for start, *_ in events(results + hear(detector, rows[300:]) + detector.skip(400))]
    heard_at = [start for start in starts if any(start <= t <= start + 2 for t in alerted)]
    assert len(alerted) == len(heard_at)
    assert len(heard_at) >= least_share * len(starts)
    assert set(heard_at) >= {start for start in starts if start >= 300}


@pytest.mark.parametrize("lasting", [(hum, 500, 3), (engine, 500, 1)], ids=["a drift", "a taught sound"])
def test_nothing_that_lasts_hides_a_sound_before_or_after_its_drift_alert(lasting):
    starts = list(range(130, 590, 30))
    rows = mixed(600, (100, *lasting), *((start, whistle, 2, 4) for start in starts))
    assert [event.start for event in only(EventStart, replay(rows, taught_model()))] == [100, *starts]


def test_a_taught_sound_that_comes_from_the_first_seconds_is_never_habituated():
    rows = mixed(400, *((start, knock, 1, 0.6) for start in range(4, 390, 8)))
    assert [start for start, _, _ in events(detect(rows, taught_model()))] == list(range(4, 390, 8))


def test_a_recorder_that_pauses_every_ten_seconds_is_judged_as_one_that_does_not(model):
    rows, whole, paused = heard(300, seed=2)[0], Detector(model), Detector(model)
    expected = only(Second, hear(whole, rows))
    results = [r for t in range(0, 300, 10) for r in hear(paused, rows[t : t + 10]) + paused.skip(t + 10)]
    # The last second before a pause has no later one to help it.
    said = [second.score for second in only(Second, results) if second.t % 10 < 9]
    assert said == [second.score for second in expected if second.t % 10 < 9]
