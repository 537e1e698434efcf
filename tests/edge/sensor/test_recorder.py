"""What is kept as a clip, and what may leave the sensor. Each second of the audio here holds its own number."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from msgspec.structs import replace

from soundpost import results
from soundpost.clock import Clock
from soundpost.config import ClipsConfig, Config
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.layout import RATE
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.clips import ClipOrder
from soundpost.protocol.settings import Rules
from soundpost.protocol.signing import SigningKey, Trust
from soundpost.sensor.analysis import Batch
from soundpost.sensor.clips.recorder import Recorder
from soundpost.sensor.remote.orders import Orders
from soundpost.storage.store import Store
from soundpost.tagger.events import Tagged
from soundpost_trainer.fleet.registry.clips import samples_of

KEY = SigningKey.generate()


def bands(db):
    return np.full(layout.BANDS, db, np.float32)


def id_of(start):
    return f"{'a' * 16}-{start}"


class Site:
    def __init__(self, folder, *, no_clip=(), **clips):
        self.config = Config(id="pond", state_dir=folder, clips=ClipsConfig(**{"share": True, "max_s": 10} | clips))
        self.settings = SimpleNamespace(rules=Rules(no_clip=no_clip), trust=Trust((KEY.public,)))
        self.store, self.uplink, self.t = Store(folder), Mock(), 0
        self.restart()

    def restart(self):
        self.recorder = Recorder(self.config, self.store, self.uplink, self.settings, lambda: ["speech", "dog"])
        self.stamp = Stamper("pond", Clock(None))
        actions = dict.fromkeys(("examine", "restart", "enrol", "greeted"))
        self.orders = Orders(self.settings, self.store, self.stamp, self.uplink, Mock(), self.recorder, **actions)

    def until(self, end, db=lambda t: -60):
        for t in range(self.t, end):
            row = np.zeros(layout.WIDTH, np.int16)
            row[layout.POWER] = 128 * db(t)
            self.recorder.hear(Batch([results.Second(t, False, 0, -50, row)], [(t, np.full(RATE, t, np.int16))]))
        self.t = end

    def begin(self, start, label=None):
        self.until(max(self.t, start + 2))
        self.recorder.begin(results.EventStart(start, 9, label, 1), None)

    def end(self, start, end, label=None, tagged=None):
        self.until(max(self.t, end + 2))
        event = results.EventEnd(start, end, 9, label, 1, 1, -30, np.zeros((1, layout.WIDTH), np.int16), bands(-60))
        clip, no_clip = self.recorder.end(event, id_of(start), tagged)
        assert bool(clip) != bool(no_clip), "it has a clip, or the reason why not"
        return clip

    def event(self, start, end, label=None):
        self.begin(start)
        return self.end(start, end, label)

    def seconds(self, subject, take="event"):
        return samples_of(self.recorder.share(subject, take))[::RATE].tolist()

    def answer(self, order):
        self.uplink.send.reset_mock()
        self.orders.send_clip(order)
        return self.uplink.send.called and messages.decode(*self.uplink.send.call_args.args, sensor="pond")

    @property
    def files(self):
        return sorted(path.name.split(".", 2)[2] for path in self.config.folder.glob("clips/*"))


def test_events_that_nest_each_get_their_own_audio_up_to_the_limit(tmp_path):
    site = Site(tmp_path)
    site.begin(50)
    site.event(53, 55)
    site.event(120, 121)
    site.end(50, 150)
    assert site.seconds(id_of(50)) == list(range(49, 59))
    assert site.seconds(id_of(53)) == list(range(52, 56))
    assert site.seconds(id_of(120)) == list(range(119, 122))


def test_no_clip_holds_for_every_clip_that_a_named_sound_reaches(tmp_path):
    site = Site(tmp_path, no_clip=("Speech",))
    site.begin(10)
    assert not site.event(13, 14, "speech")
    assert not site.end(10, 30)

    site.begin(40)
    assert not site.event(60, 61, "speech")
    assert site.end(40, 70), "its clip ends before the speech"

    site.begin(80)
    assert site.event(84, 85, "dog")
    assert not site.end(80, 90, "speech")

    site.begin(92)
    site.recorder.name(92, "speech")
    assert not site.end(92, 98), "only its middle was named"

    site.begin(100)
    assert not site.end(100, 102, tagged=Tagged((), None)), "the tagger missed some of it"
    assert site.files == [f"{id_of(40)}.wav"]


def test_a_drift_that_crept_in_has_audio_from_long_before_it(tmp_path):
    site = Site(tmp_path)
    site.until(2_400, lambda t: -40 if t // 100 % 3 == 1 else -60 + max(t - 600, 0) / 200)
    site.recorder.drift(results.Drift(2_400, 2_200, "ep", 0.9, "+9 dB", bands(-60), bands(-51)))
    site.restart()
    before, after = site.seconds("ep", "before"), site.seconds("ep", "after")
    assert before == list(range(8))
    assert after == list(range(2_392, 2_400))


def test_a_state_that_outstays_its_limit_has_audio_of_the_present(tmp_path):
    site = Site(tmp_path)
    site.until(207)
    site.recorder.drift(results.Drift(207, 207, "ep", 0, "it has lasted", bands(-60), bands(-60), "overrun"))
    assert site.seconds("ep", "after") == list(range(192, 200))


def test_a_drift_keeps_no_audio_under_no_clip_or_without_sharing(tmp_path):
    for name, options in {"rule": {"no_clip": ("dog",)}, "unshared": {"share": False, "enabled": True}}.items():
        site = Site(tmp_path / name, **options)
        site.until(40)
        site.recorder.drift(results.Drift(40, 20, "ep", 0.9, "+9 dB", bands(-60), bands(-51)))
        assert site.files == []


def test_a_clip_from_before_a_no_clip_rule_does_not_leave(tmp_path):
    site = Site(tmp_path)
    site.event(10, 12, "speech")
    site.settings.rules = Rules(no_clip=("speech",))
    site.event(20, 22)
    site.restart()
    assert site.seconds(id_of(20))
    with pytest.raises(SoundpostError, match="older than its `no_clip`"):
        site.seconds(id_of(10))


def test_an_order_works_once_and_only_if_signed_for_this_boot(tmp_path):
    site = Site(tmp_path)
    site.event(10, 12)
    plain = ClipOrder(sensor="pond", boot=site.stamp.boot, serial=5, subject=id_of(10), take="event", offset=0)
    order = KEY.sign(plain)
    for bad in (plain, SigningKey.generate().sign(plain), replace(order, serial=6)):
        assert not site.answer(bad)
    assert site.answer(order).data == site.recorder.share(id_of(10), "event")[:65_536]
    assert not site.answer(order)
    assert not site.answer(KEY.sign(replace(plain, serial=4)))
    assert "no such clip" in site.answer(KEY.sign(replace(plain, serial=6, subject="other"))).refusal
    site.restart()
    assert not site.answer(order)


@pytest.mark.parametrize("clips", [{"share": False, "enabled": True}, {"share": False}, {"enabled": False}])
def test_a_signed_order_gets_no_audio_unless_the_config_shares_it(tmp_path, clips):
    site = Site(tmp_path, **clips)
    assert bool(site.event(10, 12)) == bool(clips.get("enabled"))
    order = ClipOrder(sensor="pond", boot=site.stamp.boot, serial=1, subject=id_of(10), take="event", offset=0)
    part = site.answer(KEY.sign(order))
    assert (part.data, "clips.share" in part.refusal) == (b"", True)
