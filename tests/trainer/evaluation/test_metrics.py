from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import recall_score

from soundpost.features.blocks import FEATURES_WIDTH
from soundpost_trainer.datasets.recordings import BACKGROUND, FOREGROUND, UNLABELLED, Recording
from soundpost_trainer.evaluation.metrics import Share, Tally


def tally_of(labels, *, said=(False,) * 100, alerts=()):
    rows = np.zeros((100, FEATURES_WIDTH), np.int16)
    recording, tally = Recording.from_labels(Path(), rows, labels), Tally()
    tally.update(labels, said, alerts)
    return tally, recording


def test_recalls_agree_with_scikit_learn():
    said = np.random.default_rng(0).random(100) < 0.4
    tally, recording = tally_of([(3.7, 20.2, "dog"), (50.1, 71.9, "car")], said=said)
    known = recording.kinds != UNLABELLED
    expected = recall_score(recording.kinds[known], said[known], labels=[BACKGROUND, FOREGROUND], average=None)
    assert [tally.background.ratio, tally.foreground.seconds.ratio] == pytest.approx(expected)
    assert tally.by_name["dog"].seconds == Share(said[4:20].sum(), 16)


def test_events_found_and_false_alerts():
    labels = [(10, 15, "dog"), (30, 35, "dog"), (50, 50, "click"), (0, 80, "background")]
    tally, _ = tally_of(labels, alerts=[(9, 11), (13, 16), (22, 29), (48, 50), (60, 62), (90, 95)])
    assert (tally.foreground.events, tally.by_name["dog"].events) == (Share(2, 3), Share(1, 2))
    assert (tally.alerts, tally.false_alerts) == (6, 2)  # The last lies where nobody listened.
    assert tally.false_alerts_per_hour == pytest.approx(2 / 69 * 3600)


def test_with_nothing_to_count_there_is_no_rate():
    tally, _ = tally_of([(0, 100, "rain")])
    assert (tally.background.ratio, tally.false_alerts_per_hour) == (None, None)
