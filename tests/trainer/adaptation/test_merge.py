import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.model import file
from soundpost.model.model import Model
from soundpost.pipeline import Pipeline
from soundpost.results import Drift
from soundpost_trainer.adaptation.merge import is_known_fault, keep_alerting, merge_evidence
from soundpost_trainer.adaptation.overlay import overlay
from soundpost_trainer.evaluation import synthesis
from tests.support.plant import room, room_model
from tests.support.sites import flags, heard, only, recalls, replay, rows_of, trained_model
from tests.support.sounds import model_knowing


def evidence():
    return heard(900, seed=1, hum_from_s=300)[0][300:720]


def failed(merge):
    return {finding.check for finding in merge.findings if not finding.passed}


def test_a_merge_learns_the_background_but_not_its_events_and_keeps_the_old():
    merge = merge_evidence(trained_model(), evidence())
    assert merge.passed, merge.findings
    new, old = heard(300, seed=2, hum_from_s=0), heard(300, seed=2)
    for rows, labels in new, old:
        assert min(recalls(replay(rows, merge.model), labels)) > 0.9
    assert not only(Drift, replay(np.vstack([new[0], old[0], new[0]]), merge.model))


def test_a_near_background_widens_a_state_and_a_far_one_adds_one():
    near, far = (room(420, "squeal", last_db=db) for db in (-28, 0))
    for rows, states in (near, 1), (far, 2):
        assert only(Drift, replay(rows, room_model()))
        model = merge_evidence(room_model(), rows).model
        assert len(model.site.states) == states
        assert not only(Drift, replay(np.vstack([rows, room(300), rows]), model))


def test_it_is_cmgmm_that_teaches_the_mixtures_a_new_background(monkeypatch):
    monkeypatch.setattr("soundpost_trainer.adaptation.merge.combine", lambda current, *vectors, **how: current)
    assert "fits the new background" in failed(merge_evidence(trained_model(), evidence()))


def test_a_taught_sound_that_runs_for_ten_minutes_stays_foreground_and_is_held_back():
    rng = np.random.default_rng(0)
    audio = synthesis.breeze(800, rng)
    audio[100 * layout.RATE : 700 * layout.RATE] += np.tile(synthesis.engine(60, rng), 10)
    rows = rows_of(audio)
    results = replay(rows, model_knowing("engine"))
    assert flags(results)[100:700].all()
    assert not flags(results)[705:].any()
    assert "is no taught sound" in failed(merge_evidence(model_knowing("engine"), rows[100:520]))


def test_a_taught_sound_is_held_back_when_its_loud_parts_pass_for_events():
    rng = np.random.default_rng(0)
    audio = synthesis.breeze(400, rng) + synthesis.hum(400, rng) / 2
    for start in range(0, 400, 100):
        audio[start * layout.RATE : (start + 60) * layout.RATE] += 4 * synthesis.engine(60, rng)
    assert "is no taught sound" in failed(merge_evidence(model_knowing("engine"), rows_of(audio)))


def test_a_fault_keeps_alerting_from_a_cold_start():
    model = keep_alerting(trained_model(), evidence())
    rows, _ = heard(300, seed=2, hum_from_s=0)
    pipeline = Pipeline(model)
    assert len(only(Drift, pipeline.update_rows(rows))) == 1
    assert pipeline.in_force.standing == "fault"
    assert is_known_fault(model, rows)
    assert min(recalls(replay(heard(300, seed=2)[0], model), heard(300, seed=2)[1])) > 0.9


def test_after_100_merges_the_model_is_bounded_and_knows_its_first_background_and_taught_sounds():
    rng, model, sizes = np.random.default_rng(0), trained_model(), []
    t = np.arange(60 * layout.RATE, dtype=np.float32) / layout.RATE
    breeze = synthesis.breeze(60, rng)
    for _ in range(100):
        tones = sum(
            np.sin(2 * np.pi * hz * t) for hz in np.geomspace(80, 7000, 200)[rng.integers(200, size=2)].tolist()
        )
        rows = rows_of(breeze * np.float32(rng.uniform(0.3, 3)) + tones * np.float32(rng.uniform(0.005, 0.02)))
        model = merge_evidence(model, rows).model
        sizes.append(len(file.dumps(model)))
    assert sizes[-1] < 1.02 * sizes[69] < 2.5e6
    assert model.site.classes.background.size <= 48
    assert model.site.classes.foreground.size <= 16
    rows, labels = heard(300, seed=2)
    results = replay(rows, model)
    assert min(recalls(results, labels)) > 0.9
    assert not only(Drift, results)
    assert min(recalls(replay(rows, model, method="cm"), labels)) > 0.8


def test_an_overlay_is_near_the_rows_of_the_real_mixture():
    rng = np.random.default_rng(0)
    sound, background = synthesis.engine(10, rng), synthesis.breeze(10, rng) + synthesis.hum(10, rng)
    reckoned, real, alone = (
        layout.decode(rows).mean(axis=0)
        for rows in (overlay(rows_of(sound), rows_of(background)), rows_of(sound + background), rows_of(sound))
    )
    np.testing.assert_allclose(reckoned[layout.POWER], real[layout.POWER], atol=0.7)
    assert np.abs(reckoned - real)[layout.MFCC].mean() < np.abs(alone - real)[layout.MFCC].mean() / 5


@pytest.mark.parametrize("seconds", [0, 20])
def test_too_little_evidence_is_refused(seconds):
    with pytest.raises(SoundpostError, match="and needs 50"):
        merge_evidence(trained_model(), evidence()[:seconds])


def test_a_model_without_a_site_is_refused():
    with pytest.raises(SoundpostError, match="no background"):
        merge_evidence(Model(), evidence())
