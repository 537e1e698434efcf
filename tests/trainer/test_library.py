import doctest
from pathlib import Path

import numpy as np
import pytest

from soundpost import KD3, Listener, Norm, OnlineMixture, SoundpostError, extract
from soundpost_trainer import CMGMM, EMLambda, Tally, train

X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.arange(60) % 2


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs/library.md").read_text().replace("```", "")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(manual, {}, "manual", None, 0))
    assert (failed, attempted > 30) == (0, True)


def updated(*vectors):
    mixture = OnlineMixture()
    for vector in vectors:
        mixture.update(vector)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: EMLambda(unlabelled_weight=2), "from 0 to 1"),
        (lambda: EMLambda().predict(X), "call `fit` first"),
        (lambda: EMLambda().fit(X, Y[:-1]), r"shape \(60,\)"),
        (lambda: EMLambda().fit(X, Y * 0), "1 for foreground"),
        (lambda: EMLambda().fit(X[:, 0], Y), r"shape \(n, d\)"),
        (lambda: EMLambda().fit(X, Y).predict(X[:, :2]), r"shape \(n, 3\)"),
        (lambda: CMGMM(new_share=1), "between 0 and 1"),
        (lambda: CMGMM().partial_fit(X), "call `fit` first"),
        (lambda: CMGMM().fit(X * np.nan), "NaN"),
        (lambda: CMGMM().fit(X[:0]), "shape"),
        (lambda: CMGMM().fit([["a"]]), "array of numbers"),
        (lambda: KD3(window=1), "from 2"),
        (lambda: KD3(beta=1), "under 1"),
        (lambda: KD3().update(X[0]), "one finite number"),
        (lambda: KD3().update(np.nan), "one finite number"),
        (lambda: updated(X[0], X[0, :2]), r"shape \(3,\)"),
        (lambda: OnlineMixture().score_samples(X), "call `update` first"),
        (lambda: Norm.fit(X), r"shape \(n, 704\)"),
        (lambda: Tally().update([(1, 2)], Y, []), "a start, an end and a name"),
        (lambda: Tally().update([], Y, [1, 2]), r"shape \(n, 2\)"),
        (lambda: Tally().update([("dog", 1, 2)], Y, []), "a start, an end and a name"),
        (lambda: Tally().update([(1, np.nan, "dog")], Y, []), "must not end before"),
        (lambda: Tally().update([], Y, [(-3, 2)]), "start at 0 s or later"),
        (lambda: EMLambda().fit(X, Y, sample_weight=Y), "sample_weight must not"),
        (lambda: Tally().update([], Y, [(1, 2), (3,)]), "array of numbers"),
        (lambda: CMGMM(new_share="half"), "array of numbers"),
        (lambda: EMLambda(unlabelled_weight=None), "the settings"),
        (lambda: train(sounds=["a", "b"]), "one path each"),
        (lambda: train("yard", network="missing"), "No such file"),
        (lambda: extract(np.zeros((2, 16_000))), "shape"),
        (lambda: Listener().update(X[:, 0] * 3_000), "full scale at 1"),
    ],
)
def test_a_bad_argument_is_named_with_its_remedy(call, remedy):
    with pytest.raises(SoundpostError, match=remedy):
        call()


def test_a_listener_that_is_given_16_bit_audio_as_int32_says_that_it_hears_nothing():
    with pytest.warns(UserWarning, match="must be int16"):
        Listener().update(np.random.default_rng(0).integers(-3_000, 3_000, 20 * 16_000, np.int32))


def test_a_first_fit_keeps_to_the_most_components():
    assert CMGMM(most_components=2).fit(np.tile(X, (9, 1))).mixture_.size == 2
