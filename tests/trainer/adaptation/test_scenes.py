import numpy as np
import pytest

from soundpost.errors import SoundpostError
from soundpost.gmm.mixture import Mixture
from soundpost.scenes.classifier import name_scene
from soundpost_trainer.adaptation import igmm
from soundpost_trainer.adaptation.scenes import MOST_COMPONENTS, adapt_scene, merge_scene
from soundpost_trainer.training.scenes import KEPT_SEGMENTS
from tests.support.scenes import TRAINED, scene_rows, trained_scenes


def failed(findings):
    return [finding.check for finding in findings if not finding.passed]


def test_a_merge_teaches_the_operators_scene_and_keeps_every_old_one():
    old, later = trained_scenes(), scene_rows("hiss", 10, seed=1)
    assert not name_scene(old, later).known
    new, findings = merge_scene(old, " Workshop", scene_rows("hiss", 90))
    assert (len(findings), failed(findings)) == (2, [])
    assert name_scene(new, later)[::2] == ("workshop", True)
    assert [name_scene(new, scene_rows(scene, 10)).scene for scene in TRAINED] == list(TRAINED)
    assert new.mixtures["field"] is old.mixtures["field"]


def test_evidence_of_another_scene_fails_the_gate():
    assert failed(merge_scene(trained_scenes(), "field", scene_rows("pump room", 90))[1])


def test_a_merge_that_takes_audio_from_another_scene_fails_the_gate():
    hiss = scene_rows("hiss", 90)
    faintly_known = adapt_scene(trained_scenes(), "workshop", hiss[:30])
    assert "keeps the other scenes" in failed(merge_scene(faintly_known, "field", np.tile(hiss[:30], (5, 1)))[1])


def test_a_scene_that_the_model_lacks_changes_nothing_and_says_so():
    new, (finding,) = merge_scene(trained_scenes(), "harbour", scene_rows("hiss", 90))
    assert new is trained_scenes()
    assert not finding.passed
    assert "field, pump room, workshop" in finding.detail


def test_too_little_evidence_is_refused():
    with pytest.raises(SoundpostError, match="holds 30 s"):
        merge_scene(trained_scenes(), "field", scene_rows("hiss", 90)[:30])


def test_many_merges_stay_bounded_and_keep_the_first_sound():
    scenes = trained_scenes()
    for n in range(40):
        scenes = adapt_scene(scenes, "field", scene_rows(("hiss", "motor", "alarm")[n % 3], 90))
    assert scenes.mixtures["field"].size <= MOST_COMPONENTS
    assert len(scenes.examples["field"].lengths) <= KEPT_SEGMENTS
    assert name_scene(scenes, scene_rows("field", 90))[::2] == ("field", True)


UNIT = Mixture(np.ones(1), np.zeros((1, 3)), np.ones((1, 3)))


def test_igmm_with_one_component_keeps_the_exact_moments():
    x = np.random.default_rng(0).normal(1, 2, (100, 3))
    learned = igmm.learn(UNIT, x, memory=100, novelty=np.inf, most_components=4, variance_floor=1e-6)
    np.testing.assert_allclose(learned.means[0], x.mean(axis=0) / 2)
    np.testing.assert_allclose(learned.variances[0], (1 + (x**2).mean(axis=0)) / 2 - learned.means[0] ** 2)


def test_igmm_starts_components_for_novel_rows_up_to_its_cap():
    x = np.repeat([[20.0], [20], [40], [60], [80]], 3, axis=1)
    learned = igmm.learn(UNIT, x, memory=100, novelty=3, most_components=3, variance_floor=1)
    np.testing.assert_allclose(learned.means[:, 0], [0, 20, 80], atol=1e-6)
    np.testing.assert_allclose(learned.weights, np.array([100, 2, 1]) / 103)
