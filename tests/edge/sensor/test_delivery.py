import gc
import hashlib
from contextlib import closing
from unittest.mock import Mock

from msgspec.structs import replace

from soundpost.clock import Clock
from soundpost.config import Config
from soundpost.mqtt.stamps import Stamper
from soundpost.pipeline import Pipeline
from soundpost.protocol.messages import LastReport, Offer
from soundpost.protocol.settings import TaggerOffer
from soundpost.sensor.analysis import Batch
from soundpost.sensor.updates.delivery import Delivery
from soundpost.sensor.updates.models import Loaded, Models
from soundpost.sensor.updates.taggers import Taggers
from soundpost.storage.store import Store
from tests.support.sensors import model_bytes, quiet
from tests.support.sites import trained_model


def pipelines():
    return sum(type(thing) is Pipeline for thing in gc.get_objects())


def test_a_trial_that_has_ended_holds_no_memory(tmp_path):
    data, stamp, results = model_bytes(), Stamper("pond", Clock(None)), Pipeline(None).update(quiet(30))
    offer = Offer(sensor="pond", version=1, size=len(data), sha256=hashlib.sha256(data).hexdigest())
    with closing(Store(tmp_path)) as store:
        models = Models(tmp_path, Loaded(), store, stamp, Mock(), trial_s=20)
        models.files.path(offer).parent.mkdir()
        models.files.path(offer).write_bytes(data)
        delivery = Delivery(models, store, stamp, Mock(), Mock())
        gc.collect()
        before = pipelines()
        delivery.want(offer)
        delivery.advance()
        assert pipelines() == before + 2
        delivery.hear(Batch(results, [(0, quiet(30))]))
        delivery.advance()
        assert (delivery.record.last.status, pipelines()) == ("confirmed", before)


def test_a_taggers_record_of_release_0_2_0_goes_on_with_its_trial(tmp_path):
    config, offers = Config(state_dir=tmp_path), []
    taggers = Taggers(config)
    (tmp_path / "taggers").mkdir()
    for version, data in enumerate((b"old", b"new"), 1):
        offers.append(TaggerOffer(version=version, size=3, sha256=hashlib.sha256(data).hexdigest(), name="a.tflite"))
        taggers.files.path(offers[-1]).write_bytes(data)
    last = LastReport(2, offers[1].sha256, "installed")
    with closing(Store(tmp_path)) as store:
        store.save("vital/tagger", {"confirmed": offers[0], "on_trial": offers[1], "deaths": 0, "last": last})
        delivery = Delivery(taggers, store, Mock(), Mock(), Mock())
        assert (delivery.running, delivery.record.last, store.damage) == (offers[1], last, [])
        delivery.roll_back("it fails")
        assert taggers.config.model.read_bytes() == b"old"
        assert Delivery(Taggers(config), store, Mock(), Mock(), Mock()).running == offers[0]


def test_a_forgotten_place_stays_forgotten_but_the_sounds_and_a_later_rollback_do_not(tmp_path):
    data, stamp = model_bytes(), Stamper("pond", Clock(None))
    sounds = Mock(names=["dog"], ignored=[])
    local = Loaded(replace(trained_model(), sounds=sounds), 0, "1" * 64)

    def start():
        models = Models(tmp_path, local, store, stamp, Mock(), trial_s=20)
        return models, Delivery(models, store, stamp, Mock(), Mock())

    with closing(Store(tmp_path)) as store:
        models, delivery = start()
        models.forget_place(delivery.record.confirmed)
        models, delivery = start()
        assert (models.running.model.site, models.running.model.sounds) == (None, sounds)
        offer = Offer(sensor="pond", version=1, size=len(data), sha256=hashlib.sha256(data).hexdigest(), trial=False)
        models.files.path(offer).parent.mkdir()
        models.files.path(offer).write_bytes(data)
        delivery.want(offer)
        delivery.advance()
        assert models.running.model.site
        models.forget_place(delivery.record.confirmed)
        models, delivery = start()
        assert (models.running.version, models.running.model.site) == (1, None)
        delivery.want(replace(offer, version=2))
        delivery.advance()
        assert models.running.model.site
