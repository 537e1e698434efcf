from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost.model.model import Model
from soundpost.sensor.updates.trial import Trial
from soundpost_trainer.adaptation.merge import keep_alerting, merge_evidence
from soundpost_trainer.training.site import train_site
from tests.support.sites import heard, recording, trained_model


def outcome(old, new, rows):
    trial = Trial(old, new, seconds=len(rows))
    *early, last = [trial.update(row) for row in rows]
    assert not any(early)
    return last


def trained_on(**how):
    return Model(site=train_site([recording(*heard(300, **how))]))


def test_a_retrained_model_passes_even_if_the_background_changes_meanwhile():
    for old in trained_model(), None:
        assert outcome(old, trained_on(seed=2), heard(900, seed=1, hum_from_s=300)[0][150:550]).passed


def test_a_model_of_another_place_fails():
    result = outcome(trained_model(), trained_on(seed=2, hum_from_s=0), heard(900, seed=1, hum_from_s=300)[0][:200])
    assert not result.passed
    assert "old model" in result.reason


@cache
def merged():
    """With its evidence, and more audio of the merged background."""
    evidence, later = np.split(heard(900, seed=1, hum_from_s=300)[0][300:600], [180])
    return merge_evidence(trained_model(), evidence).model, evidence, later


@pytest.mark.parametrize("playing", ["the old background", "the merged one"])
def test_a_merge_with_its_mixtures_swapped_fails(playing):
    model, _, later = merged()
    classes = model.site.classes
    classes = replace(classes, foreground=classes.background, background=classes.foreground)
    swapped = replace(model, site=replace(model.site, classes=classes))
    rows = later if playing == "the merged one" else heard(900, seed=1, hum_from_s=300)[0][:120]
    assert "for foreground" in outcome(trained_model(), swapped, rows).reason
    assert outcome(trained_model(), model, rows).passed


def test_a_merge_that_loses_the_old_background_fails():
    model = merged()[0]
    lost = replace(model, site=replace(model.site, states=model.site.states[-1:]))
    assert "it knows 0%" in outcome(trained_model(), lost, heard(900, seed=1, hum_from_s=300)[0][:120]).reason


def test_an_undo_and_a_fault_verdict_pass():
    model, evidence, later = merged()
    for new in trained_model(), keep_alerting(model, evidence), keep_alerting(trained_model(), evidence):
        assert outcome(model, new, later).passed
