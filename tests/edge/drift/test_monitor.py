"""A place with one normal state."""

import re
from functools import cache

import numpy as np
import pytest

from soundpost.background.bank import Bank
from soundpost.background.norm import Norm
from soundpost.background.states import Calibration
from soundpost.drift import watch
from soundpost.features.blocks import blocks_of, rows_of
from soundpost.features.layout import RATE
from soundpost.pipeline import Pipeline
from soundpost.protocol.settings import StateSettings
from soundpost.results import Drift, DriftEnd, EventEnd, Evidence
from soundpost_trainer.adaptation.merge import merge_evidence
from soundpost_trainer.evaluation import synthesis
from tests.support.sites import features_of, heard, only, recalls, replay, trained_model


@pytest.fixture(params=["trained", "no model"])
def model(request):
    return trained_model() if request.param == "trained" else None


@cache
def breeze():
    return synthesis.breeze(60, np.random.default_rng(0))


def minute(gain_db=0.0, added=0.0):
    """`gain_db` is one number, or several that are spread over the minute."""
    gains = np.atleast_1d(10 ** (np.asarray(gain_db, np.float32) / 20))
    return features_of(breeze() * gains.repeat(len(breeze()) // len(gains)) + added)


def after_calm(rows, minutes=10):
    return np.vstack([heard(300, seed=2)[0], *[rows] * minutes])


def test_a_hum_is_one_drift_with_its_onset_words_and_evidence(model):
    rows, labels = heard(900, seed=1, hum_from_s=300)
    results = replay(rows, model)
    (drift,), (evidence,) = only(Drift, results), only(Evidence, results)
    assert 300 < drift.t <= 400
    assert drift.onset == pytest.approx(300, abs=10)
    assert re.match(r"\+1[678] dB at 3\.6-7 kHz", drift.change)
    assert 4000 < drift.peak_hz < 6500
    assert evidence.episode == drift.episode
    np.testing.assert_array_equal(evidence.rows, rows_of(rows[int(drift.onset) :][:420]))
    assert evidence.states == (drift.sound,) * len(evidence.blocks) == (drift.sound,) * 42
    assert min(recalls(results, labels, from_s=410)) > 0.9


@pytest.mark.parametrize(("start", "visit_s"), [(0, 20), (10, 30), (200, 40), (200, 50)])
def test_a_sound_that_visited_while_the_norm_was_young_is_a_drift_when_it_stays(start, visit_s):
    rows = heard(900, seed=1, hum_from_s=600)[0].copy()
    rows[start : start + visit_s] = rows[800 : 800 + visit_s]
    (drift,) = only(Drift, replay(rows))
    assert 600 < drift.t <= 700
    assert re.match(r"\+1[678] dB at 3\.6-7 kHz", drift.change)


def test_a_lull_at_the_moment_of_a_drift_delays_it_by_one_block():
    def confirmed_at(lull):
        watching = watch.StateWatch(Calibration())
        return next(n for n in range(99) if watching.update(np.array([0, 0, 0, 0.98 if n == lull else 1.2, 0])))

    due = confirmed_at(None)
    assert confirmed_at(due) == due + 1


def test_a_lull_in_a_suspected_change_teaches_the_norm_none_of_that_change(monkeypatch):
    rows, pipeline, learned = heard(900, seed=1)[0], Pipeline(trained_model()), []
    pipeline.update_features(rows[:400])
    monkeypatch.setattr(watch.StateWatch, "update", lambda self, surprises: None)
    monkeypatch.setattr(Bank, "learn", lambda self, known, block: learned.append(block))
    monkeypatch.setattr(Norm, "surprise", lambda self, blocks: np.full(5, 1.1))
    pipeline.update_features(rows[400:560])
    monkeypatch.setattr(Norm, "surprise", lambda self, blocks: np.full(5, 0.9))
    pipeline.update_features(rows[560:570])
    before = blocks_of(rows[:400]).tolist()
    assert learned
    assert all(block.tolist() in before for block in learned)


def test_it_is_kd3_that_decides(model, monkeypatch):
    rows = heard(900, seed=1, hum_from_s=300)[0]
    with monkeypatch.context() as patch:
        patch.setattr("soundpost.drift.kd3.total_variation", lambda *samples, **how: 0.0)
        assert not only(Drift, replay(rows, model))
    monkeypatch.setattr("soundpost.drift.kd3.total_variation", lambda *samples, **how: 1.0)
    assert only(Drift, replay(rows, model))[0].t <= 360


def test_alpha_rises_with_what_healthy_audio_adds_up_to_but_never_so_far_as_to_deafen():
    def alphas(*, odd_steps):
        surprises = np.full((400, 5), 0.5)
        surprises[100 : 100 + odd_steps, 0] = 20
        return watch.calibrate(surprises).alphas

    assert (0, 0) == alphas(odd_steps=1) < alphas(odd_steps=6) < alphas(odd_steps=30) == (watch.MOST_ALPHA, 0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: minute(12), "+12 dB across the spectrum"),
        (lambda: minute(-12), "-12 dB across the spectrum"),
        (lambda: minute(added=np.random.default_rng(0).normal(0, 0.008, 60 * RATE)), "kHz"),
        (lambda: minute(added=0.01 * np.sin(2 * np.pi * 700 * np.arange(60 * RATE) / RATE)), "Hz"),
    ],
    ids=["gain up", "gain down", "rain", "fan"],
)
def test_a_lasting_change_is_one_drift_and_no_storm(model, change, words):
    results = replay(after_calm(change()), model)
    (drift,) = only(Drift, results)
    assert 300 < drift.t <= 420
    assert words in drift.change
    assert len([event for event in only(EventEnd, results) if event.start >= 300]) <= 3


@pytest.mark.parametrize("total_db", [12, -12])
def test_a_creep_over_an_hour_is_alerted_and_raises_no_event(model, total_db):
    creep = [np.tile(minute(gain_db), (3, 1)) for gain_db in np.linspace(0, total_db, 20)]
    results = replay(np.vstack([minute()] * 5 + creep + creep[-1:] * 3), model)
    assert 1 <= len(only(Drift, results)) <= 2
    assert not only(EventEnd, results)


def test_gusts_are_neither_a_drift_nor_a_storm(model):
    gusts = np.interp(np.arange(600), np.arange(0, 600, 30), np.random.default_rng(0).choice([0, 0, 5, 9], 20))
    results = replay(np.vstack([minute(np.roll(gusts, 70 * n)) for n in range(15)]), model)
    assert len(only(Drift, results)) <= 1
    assert len(only(EventEnd, results)) <= 4


@pytest.mark.parametrize("seconds", [20, 35, 50])
@pytest.mark.parametrize("gain", [1, 10])
def test_long_events_that_pause_for_longer_than_they_last_are_no_drift(model, seconds, gain):
    engine = minute(added=gain * synthesis.engine(60, np.random.default_rng(0)))
    passing = np.vstack([engine[:seconds], minute(), minute()[:13]])
    assert not only(Drift, replay(np.vstack([minute()] * 3 + [passing] * 3), model))


def test_a_hum_that_was_there_before_the_sensor_started_is_a_drift():
    assert len(only(Drift, replay(heard(900, seed=1, hum_from_s=300)[0][300:], trained_model()))) == 1


def test_an_episode_survives_restarts_and_ends_when_the_old_background_returns(model):
    rows, pipeline, results, active = heard(900, seed=1, hum_from_s=300)[0], Pipeline(model), [], []
    for part in [*np.split(rows, [320, 600]), heard(300, seed=2)[0]]:
        results += pipeline.update_features(part)
        snapshot, pipeline = pipeline.snapshot(), Pipeline(model)
        pipeline.restore(snapshot)
        active.append(pipeline.drift_active)
    assert active == [False, True, True, False]
    assert len(only(Drift, results)) == 1
    assert [len(evidence.rows) for evidence in only(Evidence, results)] == [420]


def test_a_merge_keeps_the_sound_unknown_under_its_id_and_it_alerts_again_on_its_return():
    hum, pipeline = heard(900, seed=1, hum_from_s=300)[0], Pipeline(trained_model())
    results = pipeline.update_features(hum)
    (first,), (evidence,) = only(Drift, results), only(Evidence, results)
    for model in merge_evidence(trained_model(), evidence).model, trained_model():
        pipeline.switch(model)
        assert not only(Drift | Evidence, pipeline.update_features(hum[300:]))
        assert (pipeline.in_force.id, pipeline.in_force.standing) == (first.sound, "unknown")
        assert pipeline.drift_active
    pipeline.switch(merge_evidence(trained_model(), evidence).model)
    results = pipeline.update_features(hum)
    (end,), (second,) = only(DriftEnd, results), only(Drift, results)
    assert (end.episode, second.sound, second.visit) == (first.episode, first.sound, 2)
    assert not only(Evidence, results + pipeline.finish())


def test_a_verdict_needs_no_model_and_can_be_changed_at_any_time():
    hum, pipeline = heard(900, seed=1, hum_from_s=300)[0], Pipeline(trained_model())
    (first,) = only(Drift, pipeline.update_features(hum))
    for verdict, labels in ("normal", []), ("fault", ["leak"]), ("normal", []), (None, ["leak"]):
        pipeline.update_features(hum[:300])
        saved, pipeline = pipeline.snapshot(), Pipeline(trained_model())
        pipeline.configure({first.sound: StateSettings(standing=verdict, name="leak")})
        pipeline.restore(saved)
        assert [drift.label for drift in only(Drift, pipeline.update_features(hum[300:]))] == labels
        assert pipeline.drift_active == bool(labels)


def test_a_fault_verdict_on_the_state_in_force_alerts_even_if_it_is_the_only_one():
    pipeline = Pipeline(trained_model())
    pipeline.update_features(minute())
    pipeline.configure({pipeline.in_force.id: StateSettings(standing="fault")})
    assert [drift.standing for drift in only(Drift, pipeline.update_features(after_calm(minute())))] == ["fault"]


def test_enrolling_afresh_ends_every_episode_and_forgets_the_place():
    hum, pipeline = heard(900, seed=1, hum_from_s=300)[0], Pipeline(enrol_s=400)
    (drift,) = only(Drift, pipeline.update_features(hum))
    pipeline.enrol()
    results = pipeline.update_features(hum[300:])
    assert [end.episode for end in only(DriftEnd, results)] == [drift.episode]
    assert [evidence.kind for evidence in only(Evidence, results)] == ["enrolment"]
    assert (only(Drift, results), pipeline.in_force.standing) == ([], "normal")
