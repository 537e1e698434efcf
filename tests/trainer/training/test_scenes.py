import numpy as np
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from soundpost.model.file import dumps
from soundpost.model.model import Model
from soundpost.scenes.mixtures import segments_of
from soundpost_trainer.training import discriminant
from soundpost_trainer.training.scenes import fit_scenes
from tests.support.scenes import TRAINED, scene_rows, trained_scenes


def classes():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(8, 8))
    return [rng.normal(size=(200, 8)) @ mixing + rng.normal(size=8) * 2 for _ in range(3)]


def test_the_projection_spans_the_discriminants_of_scikit_learn_and_whitens():
    x = classes()
    ours = discriminant.projection(x, [np.ones(200)] * 3, unseen=np.zeros((8, 8)), dimensions=5, shrinkage=0)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(np.vstack(x), np.repeat(range(3), 200))
    assert subspace_angles(ours.matrix[:, :2], theirs.scalings_[:, :2]).max() < 0.01
    within = np.mean([np.cov(ours.apply(own).T, ddof=0) for own in x], axis=0)
    np.testing.assert_allclose(within, np.eye(5), atol=0.01)


def test_the_classifier_gives_the_logits_of_scikit_learn():
    x = classes()
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.6).fit(np.vstack(x), np.repeat(range(3), 200))
    ours = discriminant.classifier(x, shrinkage=0.6).apply(x[0])
    np.testing.assert_allclose(ours + np.log(1 / 3), theirs.decision_function(x[0]), atol=1e-3)


def test_training_twice_gives_the_same_file():
    again = fit_scenes({scene: segments_of(scene_rows(scene, 120, seed=100)) for scene in TRAINED})
    assert dumps(Model(scenes=again)) == dumps(Model(scenes=trained_scenes()))


def test_quiet_seconds_decide_for_places_but_not_for_loud_sounds_over_one_background():
    quiet = np.split(scene_rows("field", 120, seed=100), 12)
    sounds = {
        name: [np.vstack([gap[:4], rows]) for gap, rows in zip(quiet, np.split(scene_rows(name, 72), 12), strict=True)]
        for name in ("alarm", "motor", "hiss")
    }
    for own in sounds.values():
        for rows in own:
            rows[4:, -1] += 30 * 128  # 30 dB louder
    assert trained_scenes().backgrounds
    assert not fit_scenes(sounds).backgrounds
