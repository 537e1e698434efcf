import numpy as np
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


def test_a_model_with_its_classes_swapped_fails():
    site = trained_on(seed=2).site
    classes = replace(site.classes, foreground=site.classes.background, background=site.classes.foreground)
    swapped = Model(site=replace(site, classes=classes, background_rows=site.foreground_rows))
    assert not outcome(trained_model(), swapped, heard(900, seed=1, hum_from_s=300)[0][:200]).passed


def test_a_merge_and_its_undoing_both_pass():
    evidence, later = np.split(heard(900, seed=1, hum_from_s=300)[0][300:], [400])
    model = trained_model()
    merged = merge_evidence(model, evidence).model
    for old, new in (model, merged), (merged, model), (merged, keep_alerting(model, evidence)):
        assert outcome(old, new, later).passed
