import pytest

from soundpost.protocol.settings import Rules
from soundpost.results import Second
from soundpost.sensor.analysis import Batch
from soundpost.sensor.tagging import Tagging
from soundpost.tagger.naming import ENOUGH_S
from soundpost.tagger.settings import TaggerConfig
from tests.edge.sensor.test_alerts import Sensor
from tests.support.results import event_end, event_start
from tests.support.sounds import events_of, model_knowing


@pytest.mark.parametrize(
    ("rule", "sound", "expected"),
    [
        ("never_notify", "engine", [("engine", False)]),
        ("never_notify", "knock", [("knock", True)]),
        ("always_notify", "engine", [(None, False), ("engine", True), ("engine", True)]),
    ],
)
def test_a_lasting_sound_whose_start_had_no_name_meets_its_rule_in_mid_event(tmp_path, rule, sound, expected):
    rules, (rows, background_db) = Rules(**{rule: ("engine",)}), events_of(sound)[0]
    sensor = Sensor(tmp_path, taught=["engine"], rules=rules, notify_per_day=10 * (rule == "never_notify"))
    handlers = {"on_batch": sensor.alerts.take, "on_end": print, "rules": lambda: rules}
    sounds = model_knowing("engine", "knock").sounds
    start = event_start(0, rows=rows[:1], background_db=background_db)
    seconds = [Second(t, True, 1, -30, rows[t % len(rows)]) for t in range(1, ENOUGH_S + 1)]
    Tagging(TaggerConfig(), clip_s=0, live=False, sounds=lambda: sounds, **handlers).take(Batch([start, *seconds]))
    assert [(call.args[0].label, call.args[0].notify) for call in sensor.uplink.publish.call_args_list] == expected


def test_an_event_that_ends_under_a_model_with_no_sounds_is_not_named_later(tmp_path):
    sensor, (rows, background_db) = Sensor(tmp_path), events_of("engine")[0]
    known = model_knowing("engine", "knock").sounds
    handlers = {"on_batch": sensor.alerts.take, "on_end": print, "rules": Rules}
    tagging = Tagging(TaggerConfig(), clip_s=0, live=False, sounds=iter([known, None, known]).__next__, **handlers)
    heard = {"rows": rows[:1], "background_db": background_db}
    tagging.take(Batch([event_start(0, **heard)]))
    tagging.take(Batch([event_end(0, 1, **heard)]))
    tagging.take(later := Batch([Second(t, True, 1, -30, rows[t % len(rows)]) for t in range(9, 9 + ENOUGH_S)]))
    assert later.tagged == {}
