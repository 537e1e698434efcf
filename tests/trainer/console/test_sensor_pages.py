import base64
import csv
import html
import io
import re
import time

import numpy as np
import pytest
from PIL import Image

from soundpost.protocol.base import Background
from soundpost.protocol.clips import ClipPart
from soundpost.protocol.messages import Tag
from soundpost.protocol.settings import RemoteRules, StateSettings
from soundpost_trainer.console import timeline
from soundpost_trainer.fleet.registry import bands, changes, clips, sensors, settings
from soundpost_trainer.fleet.registry.limits import DAY_S
from tests.support.fleet import Voice, sha256, tell
from tests.support.showcase import PUMP_OFF, PUMP_ON, Actor, ago, report_bands, wav


def pixels(source):
    return np.array(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).convert("RGBA"))


def reached(operator, path):
    """The ids of the events that paging from here leads to."""
    page = operator.get(path).text
    later = re.search(r'id="next-page" href="(.*?)#', page)
    return re.findall(r'/events/(\w+)"', page) + (reached(operator, html.unescape(later[1])) if later else [])


@pytest.fixture
def pond(registry):
    pond = Actor(registry, "pond", model=False)
    pond.catches_up(shares_clips=True)
    return pond


def test_every_event_can_be_reached_filtered_and_exported(registry, operator, pond):
    names = [{"label": "dog & cat"}, {"tags": (Tag("Bark", 0.9),)}, {}]
    with registry.writing():
        tell(registry, *(pond.event(f"e{n}", start_time=ago(n), notify=n > 50, **names[n % 3]) for n in range(59)))
    for query, wanted in {
        "": range(59),
        "notify=true": range(51, 59),
        "label==dog+%26+cat": range(0, 59, 3),
        "label==Bark&notify=true": (52, 55, 58),
        "label==": range(2, 59, 3),
        "label==owl": (),
    }.items():
        assert reached(operator, f"/sensors/pond?{query}") == [f"e{n}" for n in wanted], query
    rows = csv.DictReader(io.StringIO(operator.get("/sensors/pond/history.csv").content.decode("utf-8-sig")))
    assert {row["event_id"] for row in rows if row["kind"] == "event"} == {f"e{n}" for n in range(59)}


def test_the_day_picture_has_each_band_and_state_in_its_place(registry, pond):
    window, loud_top = timeline.Period.ending("day", None), np.r_[np.full(31, -80.0), -40]
    report_bands(
        registry, "pond", [(window.since + 600, PUMP_ON, 40, loud_top), (window.since + 640, PUMP_OFF, 20, loud_top)]
    )
    chart = timeline.draw(registry, sensors.get(registry, "pond"), window, [])
    picture, lane = pixels(chart.picture.source), pixels(chart.shares)
    assert picture.shape == (32, 288, 4)
    assert np.flatnonzero(picture[0, :, 3]).tolist() == np.flatnonzero(lane[0, :, 3]).tolist() == [2]
    assert picture[:, 2, :3].sum(axis=1).argmax() == 0
    colours = {colour: state.id for state, colour in chart.states}
    assert [colours[f"#{bytes(pixel[:3]).hex()}"] for pixel in lane[:, 2]] == [PUMP_OFF.id] * 6 + [PUMP_ON.id] * 12


def test_a_state_keeps_its_trend_name_and_limits_when_a_model_gives_it_a_new_id(registry, pond):
    def hear(days_ago, *stretches):
        with registry.writing():
            report_bands(registry, "pond", [(time.time() - days_ago * DAY_S, one, 60, db) for one, db in stretches])

    def heard():
        return {one.id: (one.origin, bands.levels_of(one.healthy_db)[0]) for one in bands.states(registry, "pond")[:-1]}

    learned, trained = Background("a", None, "normal"), Background("b", None, "normal", was=("a",))
    unknown, merged = Background("u", None, "unknown"), Background("m", None, "normal", was=("u",))
    given = StateSettings(name="pump on", away_s=600)
    settings.change(registry, "pond", states={"a": given})
    tell(registry, pond.drift("late", kind="stopped", state="a", lasted_s=601))
    hear(9, (learned, -50))
    hear(8, (unknown, -45))
    hear(7, (learned, -48), (trained, -48))
    hear(6, (merged, -45))
    assert heard() == {"b": (None, -50), "m": (None, -45)}
    days = bands.between(registry, "pond", DAY_S, since=0, until=time.time(), state="b")
    assert [(day.seconds, day.levels_db[0]) for day in days] == [(60, -50), (120, -48)]
    assert sensors.get(registry, "pond").settings.states == {"b": given}
    assert changes.get(registry, "pond", 1).details["state"] == "b"

    hear(5, (Background("v", None, "unknown"), -49))
    hear(4, (Background("b", None, "normal", was=("a", "v")), -49))
    assert heard().keys() == {"b", "m", "v"}


def test_the_settings_form_gives_back_what_it_shows_and_an_empty_field_hands_back(registry, operator, pond):
    def shown():
        fields = re.findall(r'<input name="(\w+)" id="\w+" value="(.*?)"', operator.get(path).text)
        return {name: html.unescape(value) for name, value in fields}

    path, rules = (
        "/sensors/pond/settings",
        RemoteRules(always_notify=("Baby cry, infant cry", "[x]"), never_notify=(), quiet_s=0),
    )
    settings.change(registry, "pond", sensitivity=0, notify_per_day=0, rules=rules)
    assert operator.submit(path, **shown()) == "Nothing was changed."
    for bad in (
        {"sensitivity": "nan"},
        {"notify_per_day": "-1"},
        {"no_clip": '"speech'},
        {"notify_after_s": "dog"},
        {"scene": "x" * 201},
    ):
        assert "Saved" not in operator.submit(path, **shown() | bad)
    assert "Saved" in operator.submit(
        path,
        **shown()
        | {"sensitivity": "", "always_notify": " ", "no_clip": "speech, dog", "notify_after_s": "a=b = 5, dog=10m"},
    )
    given = sensors.get(registry, "pond").settings
    assert (given.sensitivity, given.notify_per_day) == (None, 0)
    assert given.rules == RemoteRules(
        never_notify=(), no_clip=("speech", "dog"), quiet_s=0, notify_after_s={"a=b": 5, "dog": 600}
    )


def test_a_settings_form_that_is_refused_keeps_what_was_typed(registry, operator, pond):
    typed = {"never_notify": "rain & wind", "notify_after_s": "dog 60", "manual_review": "true"}
    page = operator.post("/sensors/pond/settings", data={"csrf": operator.csrf} | typed).text
    assert all(text in page for text in ("as in water=10m", "rain &amp; wind", "dog 60", '"true" checked'))
    assert not sensors.get(registry, "pond").settings.manual_review


def test_a_clip_is_served_to_a_session_alone_and_in_ranges(registry, operator, stranger, pond):
    pond.hears("knock", clip="a.wav")
    operator.post("/sensors/pond/events/knock-0/hear", data={"csrf": operator.csrf})
    assert "Fetching" in operator.get("/sensors/pond/events/knock-0").text
    data = wav()
    tell(registry, pond.make(ClipPart, subject="knock-0", take="event", size=len(data), sha256=sha256(data), data=data))
    path = re.search(r'<audio .*?src="(.*?)"', operator.get("/sensors/pond/events/knock-0").text)[1]
    assert stranger.get(path).status_code == 401
    for asked, wanted in {"": data, "bytes=0-1": data[:2], "bytes=40-": data[40:], "bytes=9999-": data}.items():
        response = operator.get(path, headers={"Range": asked})
        assert (response.content, response.status_code) == (wanted, 200 if wanted == data else 206)
    assert clips.find(registry, "pond", "knock-0", "event").status == "here"


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"enrolling": True, "enrol_s": DAY_S, "enrol_left_s": 64_800}, "has heard 6 h of 24 h.*in about 18 h"),
        ({"enrol_s": DAY_S}, "heard enough"),
        ({}, "is not enrolling"),
    ],
)
def test_it_says_truly_when_a_first_model_will_come(operator, pond, state, words):
    pond.catches_up(**state)
    assert re.search(words, operator.get("/sensors/pond").text)


def test_the_fleet_tells_a_known_fault_from_a_fault_of_the_sensor(registry, operator, pond):
    pond.catches_up(background=Background("f", "air leak", "fault"), drift_active=True)
    shed, barn = Actor(registry, "shed", model=False), Actor(registry, "barn", model=False)
    shed.catches_up(background=PUMP_ON)
    registry.update("sensors", {"name": "shed"}, lost=3)
    tell(registry, shed.health("disk", False, "it is full"), barn.drift("a"))
    tell(registry, Voice("shed").event("e", clock_synced=False, late=True, uptime_s=5.0))
    rows = dict(re.findall(r'<tr id="sensor-(\w+)">(.*?)</tr>', operator.get("/").text, re.DOTALL))
    assert list(rows) == ["pond", "shed", "barn"]
    for name, words in {
        "pond": ("Known fault sounding", "air leak"),
        "shed": ("Sensor fault", "pump on", "gaps: 3 messages", "1 event is uncertain"),
        "barn": ("/sensors/barn/changes/1", "collecting evidence"),
    }.items():
        assert all(word in rows[name] for word in words), rows[name]


def test_a_sensor_with_only_taught_sounds_still_shows_its_enrolment(registry, operator):
    Actor(registry, "pond").catches_up(enrolling=True, enrol_s=1_000, enrol_left_s=750)
    assert "v1, enrolling, 25%" in operator.get("/").text


def test_backticks_in_a_message_become_code_and_its_markup_does_not(registry, operator):
    tell(registry, Actor(registry, "pond").health("rules", False, "`always_notify` names <b>"))
    for path in ("/", "/sensors/pond"):
        assert "<code>always_notify</code> names &lt;b&gt;" in operator.get(path).text


def test_an_events_page_says_why_it_did_not_notify(registry, operator):
    Actor(registry, "pond").hears("knock", held="snooze")
    assert "Snoozed" in operator.get("/sensors/pond/events/knock-0").text
