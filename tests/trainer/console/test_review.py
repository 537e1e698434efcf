import html
import re

from msgspec.structs import replace

from soundpost_trainer.fleet.changes import review
from soundpost_trainer.fleet.registry import changes, sensors
from tests.support.fleet import tell
from tests.support.showcase import Actor


def seen_on(operator, path):
    return re.search(r'name="seen" value="(.*?)"', operator.get(path).text)[1]


def test_a_stale_page_leaves_a_later_decision_alone(registry, operator):
    merge = Actor(registry, "pond").drifts()
    path = f"/sensors/pond/changes/{merge}"
    stale = seen_on(operator, path)
    fault = review.call_fault(registry, "pond", merge, name="leak")
    for decision in "refuse", "accept", "fault":
        assert "This was decided since" in operator.submit(path, decision=decision, seen=stale)
    assert changes.get(registry, "pond", fault.id).status == "applied"

    operator.submit(path, decision="fault", fault_name="steam <leak>", seen=seen_on(operator, path))
    for page in path, "/sensors/pond/drifts", "/log":
        assert html.escape("steam <leak>") in operator.get(page).text
    assert f'href="/sensors/pond/changes/{fault.id}"' in operator.get("/log").text
    assert "Undone" in operator.submit(path, decision="refuse", seen=seen_on(operator, path))


def test_review_lists_a_drift_that_is_collecting_and_a_sensor_that_enrols(registry, operator):
    assert "Nothing awaits review" in operator.get("/review").text
    Actor(registry, "pond").drifts(evidence=False)
    Actor(registry, "barn", model=False).catches_up(enrolling=True)
    page = operator.get("/review").text
    assert sorted(re.findall(r'id="sensor-(\w+)"', page)) == ["barn", "pond"]
    assert "Collecting evidence" in page


def test_a_state_is_named_from_a_drifts_page(registry, operator):
    pond = Actor(registry, "pond")
    tell(registry, replace(pond.drift("a"), state="s1"))
    assert 'name="state" value="s1"' in operator.get("/sensors/pond/changes/1").text
    assert "pump running" in operator.submit("/sensors/pond/changes/1/state", state="s1", state_name=" pump running")
    assert sensors.get(registry, "pond").settings.states["s1"].name == "pump running"
    operator.submit("/sensors/pond/changes/1/state", state="s1")
    assert sensors.get(registry, "pond").settings.states is None
