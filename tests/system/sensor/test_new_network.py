"""A signed model can carry the detector's weights."""

import numpy as np

from soundpost.detection.network import VERSION, shipped_weights
from soundpost.model.file import dumps
from soundpost.model.model import Model
from tests.support.sensors import quiet


def carrying(name, array):
    return dumps(Model(weights={**shipped_weights(), f"detector.{name}": np.float32(array)}))


def test_misfit_weights_are_refused_and_weights_that_hear_an_event_in_anything_do_so(listener, trainer, start):
    sensor = start(trial_s=60)
    trainer.offer(carrying("version", [VERSION + 1]), 1)
    assert "detector's network" in listener.wait("model/report", version=1, status="refused")["reason"]
    trainer.offer(carrying("out_bias", shipped_weights()["detector.out_bias"] + 100), 2)
    listener.wait("model/report", version=2, status="installed")
    sensor.feed(quiet(8))
    sensor.finish()
    assert listener.wait("event", phase="start")["start_s"] == 0
