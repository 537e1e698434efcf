"""A place with one normal state."""

import re
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.drift import watch
from soundpost.features.layout import RATE
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.results import Drift, EventEnd, Evidence
from soundpost_trainer.adaptation.merge import merge_evidence
from soundpost_trainer.evaluation import synthesis
from tests.support.sites import heard, only, recalls, replay, rows_of, trained_model


@pytest.fixture(params=["trained", "no model"])
def model(request):
    return trained_model() if request.param == "trained" else None


@cache
def breeze():
    return synthesis.breeze(60, np.random.default_rng(0))


def minute(gain_db=0.0, added=0.0):
    """`gain_db` is one number, or several that are spread over the minute."""
    gains = np.atleast_1d(10 ** (np.asarray(gain_db, np.float32) / 20))
    return rows_of(breeze() * gains.repeat(len(breeze()) // len(gains)) + added)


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
    np.testing.assert_array_equal(evidence.rows, rows[int(drift.onset) :][:420])
    assert min(recalls(results, labels, from_s=410)) > 0.9


def test_it_is_kd3_that_decides(model, monkeypatch):
    rows = heard(900, seed=1, hum_from_s=300)[0]
    with monkeypatch.context() as patch:
        patch.setattr("soundpost.drift.kd3.total_variation", lambda *samples, **how: 0.0)
        assert not only(Drift, replay(rows, model))
    monkeypatch.setattr("soundpost.drift.kd3.total_variation", lambda *samples, **how: 1.0)
    assert only(Drift, replay(rows[:300], model))


def test_alpha_rises_with_what_healthy_audio_adds_up_to_but_never_so_far_as_to_deafen():
    def alpha(*, odd_steps):
        surprises = np.ones((400, 2))
        surprises[100 : 100 + odd_steps] = 20
        return watch.calibrate(surprises).alphas[0]

    assert (
        watch.LEAST_ALPHAS[0] == alpha(odd_steps=0) < alpha(odd_steps=6) < alpha(odd_steps=30) == watch.MOST_ALPHAS[0]
    )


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
def test_long_events_are_no_drift(model, seconds, gain):
    engine = minute(added=gain * synthesis.engine(60, np.random.default_rng(0)))
    passing = np.vstack([engine[:seconds], minute()[:43]])
    assert not only(Drift, replay(np.vstack([minute()] * 3 + [passing] * 3), model))


def test_a_hum_that_was_there_before_the_sensor_started_is_a_drift():
    assert len(only(Drift, replay(heard(900, seed=1, hum_from_s=300)[0][300:], trained_model()))) == 1


def test_an_episode_survives_restarts_and_ends_when_the_old_background_returns(model):
    rows, pipeline, results, active = heard(900, seed=1, hum_from_s=300)[0], Pipeline(model), [], []
    for part in [*np.split(rows, [320, 600]), heard(300, seed=2)[0]]:
        results += pipeline.update_rows(part)
        snapshot, pipeline = pipeline.snapshot(), Pipeline(model)
        pipeline.restore(snapshot)
        active.append(pipeline.drift_active)
    assert active == [False, True, True, False]
    assert len(only(Drift, results)) == 1
    assert [len(evidence.rows) for evidence in only(Evidence, results)] == [420]


def test_a_merge_ends_the_episode_and_undoing_it_reopens_it_without_new_evidence():
    rows, pipeline = heard(900, seed=1, hum_from_s=300)[0], Pipeline(trained_model())
    (evidence,) = only(Evidence, pipeline.update_rows(rows))
    for model, active in (merge_evidence(trained_model(), evidence.rows).model, False), (trained_model(), True):
        pipeline.switch(model)
        assert pipeline.drift_active == active
        assert not only(Drift | Evidence, pipeline.update_rows(rows[300:]))
        assert pipeline.drift_active == active


def test_an_event_that_goes_on_is_a_drift_even_where_the_state_is_wide_enough_for_it():
    site = trained_model().site
    wide = [replace(state, norm=replace(state.norm, variance=state.norm.variance + 100)) for state in site.states]
    pipeline = Pipeline(Model(site=replace(site, states=tuple(wide))))
    assert len(only(Drift, pipeline.update_rows(heard(900, seed=1, hum_from_s=300)[0]))) == 1
    assert pipeline.drift_active
