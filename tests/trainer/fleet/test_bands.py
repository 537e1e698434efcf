import time

import numpy as np
import pytest

from soundpost.protocol.base import Background
from soundpost_trainer.fleet.registry import bands, hours, sensors
from soundpost_trainer.fleet.registry.limits import DAY_S
from tests.support.showcase import report_bands

ON, OFF = Background("on", "pump on", "normal"), Background("off", None, "normal")


@pytest.fixture
def today(registry):
    sensors.add(registry, "pond")
    return time.time() // DAY_S * DAY_S


def test_every_step_has_the_mean_of_its_seconds_in_whatever_order_they_came(registry, today):
    rng = np.random.default_rng(0)
    heard = [
        (int(today - rng.integers(1, DAY_S)), (ON, OFF)[n % 2], int(rng.integers(1, 61)), -n / 4) for n in range(200)
    ]
    with registry.writing():
        for n in range(0, len(heard), 5):
            report_bands(registry, "pond", heard[n : n + 5])
    for step_s in bands.KEPT_S:
        steps = bands.between(registry, "pond", step_s, since=0, until=today, state="on")
        assert sum(step.seconds for step in steps) == sum(one[2] for one in heard[::2])
        for step in steps:
            own = [(db, seconds) for at, _, seconds, db in heard[::2] if 0 <= at - step.time < step_s]
            assert step.levels_db == pytest.approx(sum(db * seconds for db, seconds in own) / step.seconds, abs=1e-3)


def test_the_healthy_level_is_the_first_day_until_it_is_measured_again(registry, today):
    def healthy_db():
        return set(bands.levels_of(bands.state(registry, "pond", "on").healthy_db).tolist())

    for ago_h, db in ((100, -50), (80, -52), (70, -30)):
        report_bands(registry, "pond", [(today - 3_600 * ago_h, ON, 60, db)])
    assert healthy_db() == {-51}
    bands.renew_healthy(registry, "pond", "on")
    for ago_h, db in ((50, -55), (60, -30), (10, -40)):
        report_bands(registry, "pond", [(today - 3_600 * ago_h, ON, 60, db)])
    assert healthy_db() == {-55}


def test_storage_is_bounded_and_passing_sounds_push_out_no_normal_state(registry, today):
    with registry.writing():
        for day in range(450, 0, -1):
            passing = Background(f"x{day}", None, "unknown")
            report_bands(registry, "pond", [(today - day * DAY_S, ON if day > 100 else passing, 60, -50)])
    bands.sweep(registry, today)
    assert len(bands.states(registry, "pond")) == bands.MOST_STATES + 1
    for step_s, state, count in ((60, None, 1), (900, None, 34), (DAY_S, "on", 299), (DAY_S, bands.WHOLE, 399)):
        assert len(bands.between(registry, "pond", step_s, since=0, until=today, state=state)) == count


def test_a_state_that_gets_a_new_id_has_not_started_again(registry, today):
    renamed = Background("new", "pump on", "normal", was=("on",))
    for minutes, state in ((4, OFF), (3, ON), (2, renamed)):
        report_bands(registry, "pond", [(today - 60 * minutes, state, 60, -50)])
    uses = [span.of(frozenset({"new"})) for span in hours.spans(registry, sensors.get(registry, "pond"), "month")]
    assert (sum(use.seconds for use in uses), sum(use.starts for use in uses)) == (120, 1)
