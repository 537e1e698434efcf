import csv
import html
import io
import re
import time
from datetime import datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from soundpost.model.file import dumps
from soundpost.model.model import Model
from soundpost.protocol.topics import OFFLINE
from soundpost_trainer.console import access, timeline
from soundpost_trainer.fleet.changes import review, rollouts, teaching
from soundpost_trainer.fleet.registry import changes, history, sensors, settings, versions
from soundpost_trainer.fleet.registry.limits import DAY_S
from tests.support.fleet import Voice, tell
from tests.support.showcase import Actor, add_levels, ago, fill
from tests.support.sites import heard

MARKUP = """<x-evil onload=f()>"'&amp;{{7*7}}\\"""


def names(page):
    return re.findall(r'<tr id="sensor-(.*?)"', page.text)


def crawl(client):
    """Every page that links lead to, but for other stretches of a timeline."""
    pages, queue = {}, ["/"]
    while queue:
        if (path := queue.pop()) not in pages:
            response = client.get(path, follow_redirects=True)
            assert response.status_code == 200, path
            pages[path] = response.text
            queue += [link for link in map(html.unescape, re.findall(r'href="(.*?)"', response.text)) if _is_page(link)]
    return pages


def _is_page(link):
    assert link[0] in "/#", "it links to another site"
    return link[0] == "/" and "span=" not in link and "until=" not in link


def test_every_link_works_and_the_urgent_come_first(registry, operator):
    fill(registry)
    assert len(crawl(operator)) > 60
    assert names(operator.get("/"))[:7] == [
        "orchard",
        "north-gate",
        "spare",
        "mill-race",
        "boiler-room",
        "pump-house",
        "weir",
    ]
    assert names(operator.get("/?show=drifting")) == ["boiler-room", "weir"]
    assert names(operator.get("/?show=drifting&find=+WEI")) == ["weir"]


def test_text_from_sensors_and_operators_stays_text(registry, operator):
    pond = Actor(registry, "pond")
    pond.hears("knock", label=MARKUP)
    teaching.teach(registry, "pond", [history.events(registry, "pond")[0].id], name=MARKUP, ignore=False)
    tell(registry, pond.drift("a", MARKUP), pond.state(scene=MARKUP), pond.health(MARKUP, False, MARKUP))
    rollouts.start(registry, dumps(Model()), [["pond"]], name=MARKUP)
    tell(registry, pond.report(pond.head, "refused", MARKUP))
    rollouts.advance_all(registry)
    pages = crawl(operator)
    pages |= {path: operator.get(path, params={"find": MARKUP}).text for path in ("/?", "/sensors/<x-evil>")}
    for path, page in pages.items():
        assert "<x-evil" not in page, path
    showing = {path for path, page in pages.items() if MARKUP in html.unescape(page)}
    assert showing >= {"/", "/log", "/models", *(f"/sensors/pond{tab}" for tab in ("", "/drifts", "/teach", "/models"))}


def test_a_thousand_sensors_come_a_page_at_a_time(registry, operator):
    with registry.writing():
        tell(registry, *(Voice(f"s{n:04}").state(drift_active=n == 999) for n in range(1_000)))
    first = operator.get("/")
    assert names(first)[:2] == ["s0999", "s0000"]
    assert len(names(first)) == 100
    assert len(first.content) < 100_000
    assert names(operator.get("/?page=99"))[-1] == "s0998"


def test_a_full_month_makes_a_small_page_that_counts_every_event(registry, operator):
    sensors.add(registry, "pond")
    add_levels(registry, "pond", days=30)
    now = time.time()
    with registry.writing():
        for n in range(20_000):
            columns = {"time": now - n * 120 - 1, "notify": n % 50 == 0, "late": False, "excess_db": 9.0}
            registry.insert("events", sensor="pond", event_id=str(n), **columns)
        for n in range(3_000):
            history.note(
                registry, "pond", ("drift", "model", "health")[n % 3], "x", at=now - n * 800, change=1, ok=False
            )
    page = operator.get("/sensors/pond?span=month")
    assert "20,000 events" in page.text
    assert len(page.content) < 70_000


def test_the_level_is_a_mean_of_power_and_has_gaps_where_nothing_was_heard(registry):
    sensor, window = sensors.add(registry, "pond"), timeline.Window.ending("6-hours", None)
    for minute, level in {0: -50, 1: -70, 5: -53, 60: -53}.items():
        history.note_level(registry, "pond", window.since + 60 * minute, level)
    chart = timeline.draw(registry, sensor, window)
    runs = [
        [tuple(map(float, point.split(","))) for point in run.split()] for run in re.findall("M(.*?)h0", chart.mean)
    ]
    assert [[round(x * 3.6, 1) for x, _ in run] for run in runs] == [[2.5, 7.5], [62.5]]
    assert runs[0][0][1] == pytest.approx(chart.axis.y(-52.97), abs=0.11)


def test_ticks_stay_at_local_midnight_across_a_change_of_the_clocks(registry, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        window = timeline.Window.ending("week", datetime(2021, 11, 3, 12).timestamp())
        ticks = timeline.draw(registry, sensors.add(registry, "pond"), window).ticks
    time.tzset()
    assert [tick.text for tick in ticks] == ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"]
    assert (ticks[4].at - ticks[3].at) * 7 * 24 / 100 == pytest.approx(25, abs=0.05)


def test_the_csv_holds_the_span_and_no_formula(registry, operator):
    labels = {"=1+1": "'=1+1", " @a": "' @a", "-5": "'-5", "a;=b": "a;'=b", 'é, "x"\n+y': 'é, "x"\n\'+y', "a-b": "a-b"}
    pond = Actor(registry, "pond", model=False)
    tell(registry, *(pond.event(f"e{n}", label=label, start_time=ago(99 - n)) for n, label in enumerate(labels)))
    tell(registry, pond.event("old", start_time=ago(2 * DAY_S)), pond.drift("a"))
    response = operator.get("/sensors/pond/history.csv?span=day")
    assert response.headers["content-disposition"].startswith('attachment; filename="pond-')
    text = response.content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["label"] for row in rows if row["kind"] == "event"] == list(labels.values())
    assert [row["text"] for row in rows if row["kind"] == "drift"] == ["'+9 dB at 4-6 kHz"]
    assert [float(row["mean_dbfs"]) for row in rows if row["kind"] == "level"] == [pond_level(registry)]
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    for cell in (cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=";") for cell in row):
        assert not cell.lstrip().startswith(tuple("=+-@"))


def pond_level(registry):
    return sensors.get(registry, "pond").state.level_dbfs


def test_metrics(registry, stranger):
    pond, shed = Actor(registry, "pond", model=False), Actor(registry, "shed", model=False)
    label = f'{MARKUP}"}} 1\nforged 1'
    tell(registry, pond.event("a", label=label), pond.event("b"), pond.event("old", start_time=ago(4_000)))
    tell(registry, *(shed.event(f"e{n}", label=f"sound {n}") for n in range(70)))
    shed.connects(OFFLINE)
    text = stranger.get("/metrics", headers={"Authorization": f"Bearer {access.new_metrics_token(registry)}"}).text
    found = {
        (sample.name.removeprefix("soundpost_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert found["sensors",] == 2
    assert (found["sensor_up", "pond"], found["sensor_up", "shed"]) == (1, 0)
    assert found["sensor_attention", "offline", "shed"] == 1
    assert found["sensor_level_dbfs", "pond"] == pond_level(registry)
    assert ("sensor_level_dbfs", "shed") not in found
    assert found["sensor_events_last_hour", label, "pond"] == found["sensor_events_last_hour", "", "pond"] == 1
    assert found["sensor_events_last_hour", "", "shed"] == 70 - 64
    assert ("forged",) not in found


def test_a_wrong_address_gets_a_page_that_names_the_cause(registry, operator):
    sensors.add(registry, "pond")
    for path, status, cause in (
        ("/nothing", 404, "no page"),
        ("/sensors/shed", 404, "no sensor named shed"),
        ("/sensors/pond/changes/7", 404, "no change 7"),
        (f"/sensors/pond/changes/{10**30}", 400, "number"),
        ("/sensors/pond?span=year", 400, "span"),
        ("/sensors/pond/history.csv?until=nan", 400, "until"),
        ("/?page=0", 400, "page"),
    ):
        response = operator.get(path)
        assert (response.status_code, cause in response.text) == (status, True), path


def test_the_gate_is_overruled_only_by_one_who_has_seen_its_objection(registry, operator):
    pond = Actor(registry, "pond")
    review.call_fault(registry, "pond", pond.drifts("leak"))
    held = pond.drifts("again")
    path = f"/sensors/pond/changes/{held}"
    assert "the gate has objected" in operator.submit(path, decision="accept").lower()
    assert changes.get(registry, "pond", held).status == "held"
    assert re.search(r'Failed: is no taught sound.*value="overrule"', operator.get(path).text, re.DOTALL)
    assert "Accepted" in operator.submit(path, decision="overrule")
    assert changes.get(registry, "pond", held).status == "applied"
    assert 'class="notice' not in operator.get(path).text


def test_a_drift_can_be_judged_early_and_the_judgement_changed(registry, operator):
    def statuses():
        return {change.kind: change.status for change in changes.of_sensor(registry, "pond")}

    pond = Actor(registry, "pond")
    path = f"/sensors/pond/changes/{pond.drifts(evidence=False)}"
    assert "once the sensor" in operator.submit(path, decision="fault")
    pond.drifts()
    assert statuses() == {"merge": "refused", "fault": "applied"}
    assert "Undone" in operator.submit(path, decision="refuse")
    assert statuses() == {"merge": "refused", "fault": "undone"}
    operator.submit(path, decision="accept")
    assert statuses() == {"merge": "applied", "fault": "undone"}
    actions = history.actions(registry, "pond")[-3:]
    assert [(one.actor, one.action) for one in actions] == [("console", word) for word in ("fault", "undo", "accept")]
    crawl(operator)


def test_a_merge_that_needs_consent_and_one_that_came_with_a_published_model(registry, operator):
    pond, shed = Actor(registry, "pond"), Actor(registry, "shed")
    settings.change(registry, "pond", manual_review=True)
    held = pond.drifts()
    shed.drifts()
    versions.publish(registry, "barn", versions.read_file(registry, shed.head.sha256), name="shed.model")
    assert re.findall(r'id="sensor-(\w+)"', operator.get("/review").text) == ["barn", "pond", "shed"]
    operator.submit(f"/sensors/pond/changes/{held}", decision="accept")
    assert "/sensors/barn/accept-all" in operator.get("/sensors/barn/drifts").text
    assert operator.submit("/sensors/barn/accept-all") == "Accepted 1 change."
    assert re.findall(r'id="sensor-(\w+)"', operator.get("/review").text) == ["shed"]


def test_enrolments_and_changes_that_are_stuck_have_pages_too(registry, operator):
    rows = heard(300, seed=1)[0]
    barn, shed, pond = (
        Actor(registry, "barn", model=False),
        Actor(registry, "shed", model=False),
        Actor(registry, "pond"),
    )
    tell(registry, *barn.evidence("first", rows, None, kind="enrolment", drifted=True, review="manual"))
    tell(registry, *shed.evidence("judged-elsewhere", rows, "0" * 64))
    tell(registry, *pond.evidence("brief", rows[:5], pond.head.sha256))
    shed.hears("knock")
    pages = crawl(operator)
    assert "changed while the sensor enrolled" in pages["/sensors/barn/changes/1"]
    assert "publish that model" in pages["/sensors/shed/changes/2"]
    assert "cannot be taught yet" in pages["/sensors/shed/teach"]
    assert 'name="decision"' not in pages["/sensors/pond/changes/3"]
    assert "barn is offered this model" in operator.submit("/sensors/barn/changes/1", decision="accept")
    assert "Enrolment" in operator.get("/sensors/barn/models").text


def test_a_rollout_is_cancelled_and_a_failure_dismissed(registry, operator):
    pond, _ = Actor(registry, "pond", model=False), Actor(registry, "shed", model=False)
    rollouts.start(registry, dumps(Model()), [["shed"]], name="new.model")
    assert "Waiting for" in operator.get("/models").text
    assert "cancelled" in operator.submit("/rollouts/1/cancel")
    assert rollouts.get(registry, 1).status == "cancelled"
    assert "not running" in operator.submit("/rollouts/1/cancel")
    tell(registry, pond.report(versions.publish(registry, "pond", dumps(Model()), name="a"), "refused", "too big"))
    assert names(operator.get("/?show=update failed")) == ["pond"]
    operator.submit("/sensors/pond/dismiss")
    assert names(operator.get("/?show=update failed")) == []
