import gc
import hashlib
from contextlib import closing
from unittest.mock import Mock

from soundpost.clock import Clock
from soundpost.mqtt.stamps import Stamper
from soundpost.pipeline import Pipeline
from soundpost.protocol.messages import Offer
from soundpost.sensor.updates.active import ActiveModel
from soundpost.sensor.updates.folder import Loaded, ModelFolder
from soundpost.storage.store import Store
from tests.support.sensors import model_bytes
from tests.support.sites import heard


def pipelines():
    return sum(type(thing) is Pipeline for thing in gc.get_objects())


def test_a_trial_that_has_ended_holds_no_memory(tmp_path):
    data, folder = model_bytes(), ModelFolder(tmp_path)
    offer = Offer(sensor="pond", version=1, size=len(data), sha256=hashlib.sha256(data).hexdigest())
    folder.path(offer).parent.mkdir(exist_ok=True)
    folder.path(offer).write_bytes(data)
    rows = heard(30, seed=1)[0]
    with closing(Store(tmp_path)) as store:
        active = ActiveModel(folder, Loaded(), store, Stamper("pond", Clock(None)), Mock(), trial_s=len(rows))
        gc.collect()
        before = pipelines()
        active.install(offer)
        assert pipelines() == before + 2
        for row in rows:
            active.hear(row)
        assert (active.record.last.status, pipelines()) == ("confirmed", before)
