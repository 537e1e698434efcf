"""A pump that cycles, and what goes wrong with it."""

import numpy as np
import pytest

from soundpost.drift.durations import LEAST_CYCLES
from soundpost.pipeline import Pipeline
from soundpost.protocol.settings import StateSettings
from soundpost.results import Drift, EventStart, Second
from soundpost_trainer.adaptation.merge import keep_alerting, merge_evidence
from tests.support.plant import cycles, pump_model, room, room_model
from tests.support.sites import only, replay


def running():
    return max(pump_model().site.states, key=lambda state: state.norm.mean.mean())


def drifts(*parts, model=None):
    return only(Drift, replay(np.vstack(parts), model or pump_model()))


def test_a_switch_between_known_states_is_neither_an_event_nor_a_drift():
    results = replay(cycles(6, on_s=100, off_s=140), pump_model())
    assert not only(Drift | EventStart, results)
    states = [second.state.id for second in only(Second, results)]
    assert [states[t] == running().id for t in (100, 160, 230, 270)] == [False, True, True, False]


@pytest.mark.parametrize("settings", [{}, {"review": "manual", "enrol_s": 86_400}])
def test_with_no_model_a_regular_cycle_becomes_normal_and_its_fault_is_then_alerted(settings):
    pipeline = Pipeline(**settings)
    assert 1 <= len(only(Drift, pipeline.update_rows(cycles(8)))) <= LEAST_CYCLES + 1
    assert not only(Drift | EventStart, pipeline.update_rows(cycles(4)))
    assert len(only(Drift, pipeline.update_rows(cycles(4, "squeal")))) == 1


@pytest.mark.parametrize(("fault", "kind", "hz"), [("squeal", "change", 3100), ("knocking", "recurring", 900)])
def test_a_fault_is_one_drift_however_often_the_pump_rests_and_is_described_against_its_running(fault, kind, hz):
    healthy = cycles(3)
    (drift,) = drifts(healthy, cycles(6, fault))
    assert 0 < drift.t - len(healthy) - 120 <= 90
    assert (drift.kind, drift.state) == (kind, running().id)
    assert drift.peak_hz == pytest.approx(hz, rel=0.12)
    assert "across the spectrum" not in drift.change


def test_a_fault_adds_up_over_runs_that_are_each_too_short_to_show_it():
    assert len(drifts(cycles(3, on_s=40, off_s=60), cycles(6, "squeal", on_s=40, off_s=60))) == 1


def test_a_fault_that_comes_back_is_alerted_each_time():
    assert len(drifts(*[cycles(3), cycles(2, "squeal")] * 4)) == 4


def test_wear_is_alerted_early_and_again_as_it_grows():
    stages = [cycles(3, "squeal", last_db=db) for db in range(-21, 16, 3)]
    times = [drift.t / sum(map(len, stages)) for drift in drifts(*stages)]
    assert times[0] < 0.6
    assert 2 <= len(times) <= 5


def test_a_known_fault_is_alerted_by_name_from_a_cold_start():
    pipeline = Pipeline(keep_alerting(pump_model(), room(300, "pump", "squeal"), "dry bearing"))
    (drift,) = only(Drift, pipeline.update_rows(cycles(3, "squeal")))
    assert drift.label == pipeline.in_force.name == "dry bearing"
    assert pipeline.in_force.standing == "fault"
    assert not only(Drift, pipeline.update_rows(cycles(3)))
    assert not pipeline.drift_active


@pytest.mark.parametrize(("sounds", "kind"), [((), "stopped"), (("pump",), "overrun")])
def test_a_pump_that_stays_off_or_on_is_alerted_once(sounds, kind):
    before = np.vstack([cycles(2), room(120 * len(sounds))])
    (drift,) = drifts(before, room(2000, *sounds), cycles(2))
    assert (drift.kind, drift.state) == (kind, running().id)
    assert 180 < drift.lasted_s == pytest.approx(drift.t - len(before), abs=10)


def test_a_stop_is_timed_across_a_restart():
    first, second = Pipeline(pump_model()), Pipeline(pump_model())
    assert not only(Drift, first.update_rows(np.vstack([cycles(2), room(150)])))
    second.restore(first.snapshot())
    assert [drift.kind for drift in only(Drift, second.update_rows(room(150)))] == ["stopped"]


def test_the_operator_names_a_state_and_sets_its_limit():
    pipeline = Pipeline(pump_model())
    pipeline.configure({running().id: StateSettings(name="pump running", longest_s=600)})
    (drift,) = only(Drift, pipeline.update_rows(np.vstack([cycles(2), room(120), room(900, "pump")])))
    assert drift.change == '"pump running" has lasted for over 10 min'
    assert pipeline.in_force.name == "pump running"


def test_what_the_operator_set_on_the_first_day_holds_under_the_first_model_and_after_a_restart():
    first, second = Pipeline(), Pipeline(pump_model())
    first.update_rows(cycles(7))
    before = first.in_force.id
    first.switch(pump_model())
    second.restore(first.snapshot())
    second.configure({before: StateSettings(name="pump running", longest_s=600)})
    (drift,) = only(Drift, second.update_rows(np.vstack([room(120), room(900, "pump")])))
    assert drift.change.startswith('"pump running" has lasted for over 10 min')
    assert (second.in_force.id, second.in_force.was) == (running().id, (before,))


def test_an_event_is_no_switch_to_a_rare_state_that_it_only_resembles():
    model = merge_evidence(room_model(), room(300, "pump")).model
    assert not only(EventStart, replay(np.vstack([room(200), room(60, "pump"), room(60)]), model))
    assert only(EventStart, replay(np.vstack([room(200), room(20, "pump", "leak"), room(60)]), model))
