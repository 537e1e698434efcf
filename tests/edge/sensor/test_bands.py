import msgspec
import numpy as np
import pytest

from soundpost.clock import Clock
from soundpost.features import layout
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol.bands import STEP_DB, BandLevels
from soundpost.results import InForce, Second
from soundpost.sensor.analysis import Batch
from soundpost.sensor.remote.bands import MESSAGE_S, BandLog


def summaries(seconds, microphone="ok"):
    """Of (state, level) pairs, as the trainer reads them."""
    sent = []
    log = BandLog(Stamper("a-sensor-with-a-name-of-some-length", Clock(None)), sent.append)
    for t, (state, db) in enumerate(seconds):
        row = np.full(layout.WIDTH, 128 * db, np.int16)
        in_force = state and InForce(state, f"the state that is called {state}", "normal")
        log.take(Batch([Second(t, False, 0, db, row, in_force)], microphone=microphone))
    log.flush()
    return [msgspec.json.decode(msgspec.json.encode(message), type=BandLevels) for message in sent]


def test_each_minute_has_the_median_of_each_of_its_states():
    (message,) = summaries([(None, -70)] * 10 + [("on", -40)] * 45 + [("on", -10)] * 5 + [("off", -60)] * 20)
    assert [(one.state, one.seconds, set(np.frombuffer(one.levels, "<i2") * STEP_DB)) for one in message.stretches] == [
        (None, 10, {-70}),
        ("on", 50, {-40}),
        ("off", 20, {-60}),
    ]
    assert message.stretches[1].level_dbfs == pytest.approx(-20, abs=0.1)
    assert [state.id for state in message.states] == ["on", "off"]


def test_a_day_is_under_a_megabyte_however_often_the_state_changes():
    (message,) = summaries((f"{t // 7 % 40:012}", -50) for t in range(MESSAGE_S))
    assert len(msgspec.json.encode(message)) * 86_400 / MESSAGE_S < 1_000_000


def test_a_microphone_that_keeps_clipping_does_not_flood_the_journal():
    sent = summaries([("on", -5)] * (1 + 2 * MESSAGE_S), microphone="clipping")
    assert [message.runs for message in sent] == [(("on", 1),), (("on", MESSAGE_S),), (("on", MESSAGE_S),)]
