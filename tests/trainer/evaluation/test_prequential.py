import numpy as np
import pytest
from sklearn.metrics import f1_score

from soundpost.scenes.classifier import name_scene
from soundpost.scenes.mixtures import segments_of
from soundpost_trainer.evaluation.comparison import Method, run
from soundpost_trainer.evaluation.detectors import Adwin, Hddm, Kd3, Periodic
from soundpost_trainer.evaluation.prequential import Cmgmm, Igmm, Learner, macro_f1
from tests.support.scenes import scene_rows, trained_scenes


def clips(sound, label, repeats=1):
    return [(rows, label) for rows in segments_of(scene_rows(sound, 90))] * repeats


@pytest.mark.parametrize("adaptor", [Cmgmm(), Igmm()], ids=repr)
@pytest.mark.parametrize("detector", [Kd3(), Adwin(), Hddm(), Periodic(5)], ids=repr)
def test_every_method_recovers_from_a_drift(detector, adaptor):
    hiss = scene_rows("hiss", 90)
    label = next(name for name in trained_scenes().names if name != name_scene(trained_scenes(), hiss).scene)
    stream = clips(label, label) + clips("hiss", label, 3)
    assert not run(trained_scenes(), stream, Method(None, detector)).right[9:].any()
    right = run(trained_scenes(), stream, Method(adaptor, detector)).right
    assert not right[9], "the first drifted clip is named before its label is read"
    assert right[-9:].all()


@pytest.mark.parametrize("detector", [Kd3(alpha=2, beta=0.45), Adwin(0.002), Hddm(0.001)], ids=repr)
def test_a_cautious_detector_leaves_a_steady_scene_alone(detector):
    assert run(trained_scenes(), clips("field", "field", 4), Method(Cmgmm(), detector)).adaptations == 0


def test_only_the_labelled_scene_learns_whatever_was_predicted():
    learner = Learner(trained_scenes(), Periodic(3), Cmgmm())
    for rows, label in clips("pump room", "field"):
        learner.update(rows, label)
    changed = [name for name, old in trained_scenes().mixtures.items() if learner.scenes.mixtures[name] is not old]
    assert (changed, learner.adaptations) == (["field"], 3)


def test_f1_is_that_of_scikit_learn():
    truth, said = np.random.default_rng(0).choice(list("abcd"), (2, 50)).tolist()
    said[0] = "unknown"
    assert macro_f1(truth, said) == pytest.approx(f1_score(truth, said, labels=list("abcd"), average="macro"))
