"""Hours, starts, trends, names and limits, by machine."""

import csv
import io
import json
import random
import re
import time
from collections import Counter
from datetime import date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from soundpost.protocol.base import Background
from soundpost.protocol.settings import StateSettings
from soundpost_trainer.console import access, trends
from soundpost_trainer.fleet.registry import history, hours, machines, sensors, settings
from soundpost_trainer.fleet.registry.limits import DAY_S
from tests.support.commands import soundpost
from tests.support.fleet import tell
from tests.support.showcase import PUMP_OFF, PUMP_ON, Actor, add_bands, report_bands

OFF, ON, WORN, HALF = (Background(key, None, "normal") for key in ("off0", "on00", "worn", "half"))
SQUEAL = Background("sque", "squeal", "fault")


@pytest.fixture
def pond(registry):
    return Actor(registry, "pond", model=False)


@pytest.fixture
def summer_time(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def name(registry, title, *states):
    machines.set_name(registry, "pond", [state.id for state in states], title)


def hear(registry, end, *runs):
    report_bands(
        registry,
        "pond",
        [(end - sum(s for _, s in runs), runs[0][0], 60, -50)] + [(end, one, 1, -50) for one, _ in runs],
        runs,
    )


def words(registry):
    return {
        one.name or one.id: trend.words for one, trend in trends.of_machines(registry, sensors.get(registry, "pond"))
    }


@pytest.mark.usefixtures("summer_time")
def test_hours_and_starts_agree_with_a_count_second_by_second(registry, pond):
    rng, pump = random.Random(1), {ON, WORN, SQUEAL}
    tell(registry, pond.drift("a", sound=SQUEAL.id, state=ON.id))
    at, last, ran, starts, heard = int(time.time()) - 300 * DAY_S, None, Counter(), Counter(), Counter()
    with registry.writing():
        for _ in range(60):
            # Each message ends soon after a midnight, so that many span one.
            at = (
                int(
                    datetime.combine(
                        date.fromtimestamp(at) + timedelta(rng.randint(1, 4)), datetime.min.time()
                    ).timestamp()
                )
                - 200
            )
            runs = [(rng.choice([OFF, OFF, *sorted(pump, key=str)]), rng.randint(1, 100)) for _ in range(6)]
            for state in (state for state, seconds in runs for _ in range(seconds)):
                day = date.fromtimestamp(at)
                heard[day] += 1
                ran[day] += state in pump
                starts[day] += state in pump and last == OFF
                at, last = at + 1, state
            hear(registry, at, *runs)
    name(registry, "pump 2", ON, WORN)
    sensor = sensors.get(registry, "pond")
    for period, key in {
        "day": date.toordinal,
        "week": lambda day: day.isocalendar()[:2],
        "month": lambda day: (day.year, day.month),
    }.items():
        spans = hours.spans(registry, sensor, period)
        for span in spans:
            days = [day for day in heard if key(day) == key(span.first_day)]
            assert span.of(machines.counted(registry, sensor)["pump 2"]) == (
                sum(map(ran.get, days)),
                sum(map(starts.get, days)),
            )
        for later, span in pairwise(spans[1:-1]):
            length_s = time.mktime(later.first_day.timetuple()) - time.mktime(span.first_day.timetuple())
            assert span.unheard_s == length_s - sum(s for day, s in heard.items() if key(day) == key(span.first_day))


def test_the_page_the_csv_the_command_and_prometheus_give_the_same_hours(registry, operator, pond):
    midnight = datetime.combine(date.today(), datetime.min.time()).timestamp()
    hear(registry, midnight - 7_200, *[(OFF, 1_800), (ON, 1_800), (HALF, 900)] * 4)
    hear(registry, max(time.time(), midnight + 2), (OFF, 1), (ON, 1))
    name(registry, "=pump", ON, HALF)
    yesterday = {"from": str(date.today() - timedelta(1)), "hours": 3.0, "starts": 4, "hours_not_heard": 2.0}
    lines = soundpost("fleet", "hours", "pond", "--json", "--data-dir", registry.data_dir).out.splitlines()
    assert json.loads(lines[0]) == yesterday | {"name": "=pump"}
    row = next(csv.DictReader(io.StringIO(operator.get("/sensors/pond/hours.csv").content.decode("utf-8-sig"))))
    assert row == {key: str(value) for key, value in yesterday.items()} | {
        "sensor": "pond",
        "period": "day",
        "name": "'=pump",
    }
    assert re.search(r"3\.0 h</td>\s*<td[^>]*>4</td>\s*<td[^>]*>2\.0 h", operator.get("/sensors/pond/states/half").text)
    text = operator.get("/metrics", headers={"Authorization": f"Bearer {access.new_metrics_token(registry)}"}).text
    today = {
        one.name: one.value
        for family in text_string_to_metric_families(text)
        for one in family.samples
        if one.labels.get("period") == "day"
    }
    assert (today["soundpost_sensor_run_seconds"], today["soundpost_sensor_starts"]) == (1, 1)


def test_wear_shows_in_the_trend_of_its_machine_alone(registry, operator, pond):
    add_bands(registry, "pond", days=60, fine_s=0)
    worn = words(registry)["pump on"]
    assert re.fullmatch(r"It is (7|8|9|10|11) dB over its healthy level near 3\.9 kHz\.", worn)
    assert words(registry)[PUMP_OFF.id] == "Every band is within 3 dB of its healthy level."
    assert worn in operator.get("/sensors/pond/states").text
    operator.submit(f"/sensors/pond/states/{PUMP_ON.id}/healthy")
    assert worn not in operator.get("/sensors/pond/states").text
    assert history.actions(registry)[-1].action == "healthy"


@pytest.mark.parametrize("stays_on", [False, True])
def test_on_is_not_judged_against_off_though_it_first_came_as_a_drift_from_it(registry, pond, stays_on):
    tell(registry, pond.drift("a", sound=ON.id, state=OFF.id))
    for hour in range(72):
        state = ON if hour % 2 or (stays_on and hour) else OFF
        report_bands(registry, "pond", [(time.time() - (72 - hour) * 3_600, state, 60, -36 if state == ON else -70)])
    assert words(registry)[ON.id] == "Every band is within 3 dB of its healthy level."


@pytest.mark.parametrize("named", [(ON,), (ON, WORN, HALF)])
def test_wear_adds_up_through_the_states_that_it_makes_and_half_speed_is_no_wear(registry, pond, named):
    tell(registry, pond.drift("a", sound=WORN.id, state=ON.id), pond.drift("b", sound=HALF.id, state=WORN.id))
    with registry.writing():
        for day in range(30):
            at, worn = time.time() - (29 - day) * DAY_S, np.where(np.arange(32) == 24, min(day, 21) * 3 / 7, 0) - 50
            heard = [(at, ON if day < 12 else WORN, 60, worn), (at, OFF, 60, -70), (at, HALF, 1, -58)]
            report_bands(registry, "pond", heard[: 2 + (day > 15)])
    name(registry, "pump 2", *named)
    assert words(registry)["pump 2"] == "It is 9 dB over its healthy level near 3.9 kHz."


def test_states_join_a_machine_only_on_purpose_and_then_share_its_limits(registry, operator, pond):
    def given():
        return sensors.get(registry, "pond").settings.states

    hear(registry, time.time(), (ON, 60), (WORN, 60))
    on, worn = (f"/sensors/pond/states/{one.id}" for one in (ON, WORN))
    assert "not a time" in operator.submit(on, title="pump", longest="soon")
    assert given() is None
    operator.submit(on, title=" Pump  2 ", longest="1.5m")
    assert "name of another state" in operator.submit(worn, title="pump 2")
    refused = operator.post(worn, data={"csrf": operator.csrf, "title": "pump 2"}).text
    assert ('id="title" value="pump 2"' in refused, "data-live" in refused) == (True, False), "what was typed stays"
    operator.submit(worn, title="pump 2", same="true")
    assert given() == dict.fromkeys((ON.id, WORN.id), StateSettings(name="Pump 2", longest_s=90))
    done = soundpost(
        "fleet", "set", "pond", "--state", "pump 2", "--name", "main", "--away", "2h", "--data-dir", registry.data_dir
    )
    assert (done.status, set(given().values())) == (0, {StateSettings(name="main", longest_s=90, away_s=7_200)})
    operator.submit(f"{worn}/word", word="fault")
    operator.submit(f"{worn}/word", word="apart")
    assert given()[WORN.id] == StateSettings(standing="fault")


def test_limits_that_were_set_under_a_configured_name_are_shown_and_kept(registry, operator, pond):
    report_bands(registry, "pond", [(time.time(), PUMP_ON, 60, -50)])
    settings.change(registry, "pond", states={"pump on": StateSettings(away_s=7_200)})
    assert 'id="away" value="2h"' in operator.get(f"/sensors/pond/states/{PUMP_ON.id}").text
    operator.submit(f"/sensors/pond/states/{PUMP_ON.id}", longest="90")
    assert sensors.get(registry, "pond").settings.states == {PUMP_ON.id: StateSettings(longest_s=90, away_s=7_200)}
