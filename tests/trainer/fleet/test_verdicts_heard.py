"""Verdicts on what a real pipeline hears, learned by the real merge."""

import time
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.model.file import dumps
from soundpost.pipeline import Pipeline
from soundpost.protocol.settings import StateSettings
from soundpost.results import Drift, Evidence
from soundpost_trainer.adaptation import merge
from soundpost_trainer.evaluation.synthesis import breeze, hum
from soundpost_trainer.fleet.changes import applying, review, states, verdicts
from soundpost_trainer.fleet.registry import changes, history, sensors, settings, versions
from tests.support.fleet import Voice, tell
from tests.support.showcase import PUMP_OFF, PUMP_ON, ago, report_bands
from tests.support.sites import only, rows_of, trained_model


@cache
def _sound(humming):
    rng = np.random.default_rng(int(humming))
    return rows_of(breeze(240, rng) + humming * hum(240, rng))


def place(*spans_s):
    """Quiet for the first span, humming for the second, and so on."""
    rng = np.random.default_rng(sum(spans_s))
    return np.vstack(
        [
            np.resize(np.roll(_sound(n % 2 == 1), rng.integers(240), 0), (s, _sound(False).shape[1]))
            for n, s in enumerate(spans_s)
        ]
    )


def listen(registry, rows, **how):
    """Plays these rows to the sensor's newest model, and tells the trainer. Gives the drifts, and the last state."""
    voice, newest = Voice(), versions.head(registry, "pond")
    pipeline = Pipeline(states.newest_model(registry, "pond") if newest else None, **how)
    pipeline.configure(sensors.get(registry, "pond").settings.states or {})
    results = pipeline.update_rows(rows)
    in_force = pipeline.in_force
    for one in results + pipeline.finish():
        if isinstance(one, Drift):
            told = {key: getattr(one, key) for key in ("kind", "state", "label", "lasted_s")}
            tell(registry, replace(voice.drift(one.episode, one.change), **told))
        elif isinstance(one, Evidence):
            sha256 = newest and newest.sha256
            tell(registry, *voice.evidence(one.episode, one.rows, sha256, kind=one.kind, drifted=one.drifted))
    return only(Drift, results), in_force


def number(registry, drift):
    return next(one.id for one in changes.of_sensor(registry, "pond") if one.episode == drift.episode)


def said(registry):
    assert sensors.summaries(registry, "pond")[0].to_review == 0
    return {case.word for case in verdicts.cases(registry, "pond") if case.change.kind == "merge"}


@pytest.fixture(autouse=True)
def _pond(registry):
    sensors.add(registry, "pond")


def test_a_fault_that_began_during_enrolment_alerts_by_name_when_it_returns(registry):
    (drone,), _ = listen(registry, place(300, 300), enrol_s=600)
    assert len(review.pending(registry, "pond")) == 2
    review.call_fault(registry, "pond", number(registry, drone), name="drone")
    (again,), in_force = listen(registry, place(120, 180))
    assert (again.label, in_force.standing, in_force.name, said(registry)) == ("drone", "fault", "drone", {"fault"})


def test_a_fault_takes_out_a_later_merge_and_the_new_normal_then_clears_both(registry):
    versions.publish(registry, "pond", dumps(trained_model()), name="site.model")
    (first,), _ = listen(registry, place(100, 180))
    applying.undo(registry, "pond", number(registry, first))
    (second,), _ = listen(registry, place(110, 180))
    assert changes.get(registry, "pond", number(registry, second)).status == "applied"
    review.call_fault(registry, "pond", number(registry, first))
    (third,), in_force = listen(registry, place(120, 180))
    assert (in_force.standing, said(registry)) == ("fault", {"fault"})

    review.call_fault(registry, "pond", number(registry, third), name="hum")
    assert review.accept(registry, "pond", number(registry, third)).status == "applied"
    assert history.actions(registry)[-1].text.endswith("as normal: it took effect")
    drifts, in_force = listen(registry, place(130, 180))
    assert (drifts, in_force.standing, said(registry)) == ([], "normal", {"normal"})
    case = verdicts.case_of(registry, "pond", number(registry, first))
    assert (in_force.id, None, True) in states.of_drift(registry, sensors.get(registry, "pond"), case)


def test_a_cycling_machine_enrols_with_nothing_to_review_and_a_stop_awaits_a_person(registry):
    listen(registry, place(*[150, 120] * 7), enrol_s=7 * 270)
    assert said(registry) <= {"normal"}
    assert review.sensors_to_review(registry) == []

    stopping, before = place(150, 120, 400), versions.head(registry, "pond")
    (stopped,), _ = listen(registry, stopping)
    (held,) = review.pending(registry, "pond")
    assert (stopped.kind, held.kind, versions.head(registry, "pond")) == ("stopped", "limit", before)
    review.call_fault(registry, "pond", held.id)
    assert (review.pending(registry, "pond"), versions.head(registry, "pond")) == ([], before)
    assert review.accept(registry, "pond", held.id).status == "settled"
    assert listen(registry, stopping)[0] == []


def test_accepting_an_overrun_of_the_operators_own_limit_widens_that(registry):
    def limit():
        return sensors.get(registry, "pond").settings.states[state]

    versions.publish(registry, "pond", dumps(trained_model()), name="site.model")
    state = trained_model().site.states[0].id
    settings.change(registry, "pond", states={state: StateSettings(name="calm", longest_s=60)})
    listen(registry, place(100)), listen(registry, place(101))
    (held,) = review.pending(registry, "pond")
    review.accept(registry, "pond", held.id)
    assert (limit(), listen(registry, place(100))[0]) == (StateSettings(name="calm", longest_s=180), [])
    review.refuse(registry, "pond", held.id)
    assert limit().longest_s == 60


@pytest.mark.parametrize(
    ("kind", "key", "during", "after"),
    [("stopped", "away_s", PUMP_OFF, PUMP_ON), ("overrun", "longest_s", PUMP_ON, PUMP_OFF)],
)
@pytest.mark.parametrize("hours", [10, 60])
def test_accepting_a_long_stay_allows_all_of_it_and_not_only_what_had_passed_at_the_alert(
    registry, kind, key, during, after, hours
):
    alerted = time.time() - (hours + 2) * 3_600
    for n in range(0, 4 * hours + 8, 2):
        report_bands(registry, "pond", [(alerted + 900 * n, during if n < 4 * hours else after, 60, -50)])
    drift = Voice().drift("a", kind=kind, state=PUMP_ON.id, lasted_s=3_600, time=ago(time.time() - alerted))
    tell(registry, drift)
    review.accept(registry, "pond", number(registry, drift))
    limit_s = getattr(sensors.get(registry, "pond").settings.states[PUMP_ON.id], key)
    assert limit_s == pytest.approx(1.25 * (hours + 1) * 3_600, abs=2_700)


@pytest.mark.parametrize("label", ["hum", None])
def test_a_published_fault_is_never_merged_unasked_even_if_its_evidence_is_not_recognised(registry, monkeypatch, label):
    model, voice = merge.keep_alerting(trained_model(), _sound(True)[:100], "hum"), Voice()
    newest = versions.publish(registry, "pond", dumps(model), name="site.model")
    monkeypatch.setattr(merge, "is_known_fault", lambda *_: False)
    tell(registry, replace(voice.drift("a"), label=label), *voice.evidence("a", _sound(True)[100:], newest.sha256))
    assert (said(registry), versions.head(registry, "pond")) == ({"fault"}, newest)
