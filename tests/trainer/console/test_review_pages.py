import html
import re
import time

import numpy as np
from msgspec.structs import replace

from soundpost.model.file import dumps
from soundpost.model.model import Model
from soundpost.protocol.clips import ClipPart
from soundpost_trainer.evaluation.synthesis import breeze, engine
from soundpost_trainer.fleet.changes import parts, review, rollouts
from soundpost_trainer.fleet.registry import changes, history, sensors, settings, versions
from soundpost_trainer.fleet.registry.limits import DAY_S
from tests.support.console import crawl, names
from tests.support.fleet import Voice, sha256, tell
from tests.support.showcase import PUMP_OFF, PUMP_ON, Actor, ago, report_bands, wav
from tests.support.sites import features_of, heard
from tests.support.sounds import model_knowing


def listed(operator, query=""):
    """The sensor of each entry in Review."""
    return re.findall(r'class="strong" href="/sensors/([\w-]+)/', operator.get(f"/review{query}").text)


def test_the_gate_is_overruled_only_by_one_who_has_seen_its_objection(registry, operator):
    pond = Actor(registry, "pond")
    parts.publish(registry, "pond", dumps(model_knowing("engine")), name="engines")
    rng = np.random.default_rng(3)
    tell(registry, *pond.evidence("engine", features_of(breeze(120, rng) + engine(120, rng)), pond.head.sha256))
    held = changes.find(registry, "pond", "engine", "merge").id
    path = f"/sensors/pond/changes/{held}"
    assert "the gate objects" in operator.submit(path, decision="accept").lower()
    assert changes.get(registry, "pond", held).status == "held"
    assert re.search(r'Failed: is no taught sound.*value="overrule"', operator.get(path).text, re.DOTALL)
    assert "is the new normal" in operator.submit(path, decision="overrule")
    tell(registry)
    assert changes.get(registry, "pond", held).status == "applied"
    assert 'class="notice' not in operator.get(path).text


def test_a_drift_can_be_judged_early_and_the_judgement_changed(registry, operator):
    def standing():
        return sensors.get(registry, "pond").settings.standing("hum")

    pond = Actor(registry, "pond")
    path = f"/sensors/pond/changes/{pond.drifts(evidence=False)}"
    assert "is a fault" in operator.submit(path, decision="fault", fault_name="leak")
    assert (standing(), "has yet to confirm" in operator.get(path).text) == ("fault", True)
    pond.catches_up()
    page = operator.get(path).text
    assert ("and the sensor alerts on each return" in page, "This erases the known fault “leak”" in page) == (
        True,
        True,
    )
    operator.submit(path, decision="refuse")
    assert standing() == "unknown"
    operator.submit(path, decision="accept")
    assert standing() == "normal"
    actions = history.actions(registry, "pond")[-3:]
    assert [(one.actor, one.action) for one in actions] == [("console", word) for word in ("fault", "undo", "accept")]
    crawl(operator)


def test_a_merge_that_needs_consent_and_one_that_came_with_a_published_model(registry, operator):
    pond, shed = Actor(registry, "pond"), Actor(registry, "shed")
    settings.change(registry, "pond", manual_review=True)
    held = pond.drifts()
    shed.drifts()
    parts.publish(registry, "barn", versions.read_file(registry, shed.head.sha256), name="shed.model")
    assert listed(operator) == ["pond", "shed", "barn"]
    operator.submit(f"/sensors/pond/changes/{held}", decision="accept")
    assert "/sensors/barn/accept-all" in operator.get("/sensors/barn/drifts").text
    assert operator.submit("/sensors/barn/accept-all") == "Accepted 1 change."
    assert listed(operator) == ["shed"]


def test_enrolments_and_changes_that_are_stuck_have_pages_too(registry, operator):
    rows = heard(300, seed=1)[0]
    barn, shed, pond = (
        Actor(registry, "barn", model=False),
        Actor(registry, "shed", model=False),
        Actor(registry, "pond"),
    )
    tell(registry, *barn.evidence("first", rows, None, kind="enrolment", drifted=True, review="manual"))
    tell(registry, *shed.evidence("judged-elsewhere", rows, "0" * 64))
    tell(registry, *pond.evidence("brief", rows[:10], pond.head.sha256, states=["s"]))
    shed.hears("knock")
    pages = crawl(operator)
    assert "changed while the sensor enrolled" in pages["/sensors/barn/changes/1"]
    assert "publish that model" in pages["/sensors/shed/changes/2"]
    assert "It is not in the model" in pages["/sensors/pond/changes/3"]
    assert "barn is offered this model" in operator.submit("/sensors/barn/changes/1", decision="accept")
    assert "Enrolment" in operator.get("/sensors/barn/models").text


def test_a_rollout_is_cancelled_and_a_failure_dismissed(registry, operator):
    pond, _ = Actor(registry, "pond", model=False), Actor(registry, "shed", model=False)
    rollouts.start(registry, dumps(Model()), [["shed"]], name="new.model")
    assert "Waiting for" in operator.get("/models").text
    assert "cancelled" in operator.submit("/rollouts/1/cancel")
    assert rollouts.get(registry, 1).status == "cancelled"
    assert "not running" in operator.submit("/rollouts/1/cancel")
    tell(registry, pond.report(parts.publish(registry, "pond", dumps(Model()), name="a"), "refused", "too big"))
    assert names(operator.get("/?show=update failed")) == ["pond"]
    operator.submit("/sensors/pond/dismiss")
    assert names(operator.get("/?show=update failed")) == []


def seen_on(operator, path):
    return re.search(r'name="seen" value="(.*?)"', operator.get(path).text)[1]


def test_a_stale_page_leaves_a_later_decision_alone(registry, operator):
    merge = Actor(registry, "pond").drifts()
    path = f"/sensors/pond/changes/{merge}"
    stale = seen_on(operator, path)
    fault = review.call_fault(registry, "pond", merge, name="leak")
    for decision in "refuse", "accept", "fault":
        assert "This was decided since" in operator.submit(path, decision=decision, seen=stale)
    assert sensors.get(registry, "pond").settings.standing("hum") == "fault"

    operator.submit(path, decision="fault", fault_name="steam <leak>", seen=seen_on(operator, path))
    for page in path, "/sensors/pond/drifts", "/log":
        assert html.escape("steam <leak>") in operator.get(page).text
    assert f'href="/sensors/pond/changes/{fault.id}"' in operator.get("/log").text
    assert "neither" in operator.submit(path, decision="refuse", seen=seen_on(operator, path))


def test_review_lists_a_drift_that_is_collecting_and_a_sensor_that_enrols(registry, operator):
    assert "Nothing awaits review" in operator.get("/review").text
    Actor(registry, "pond").drifts(evidence=False)
    tell(registry, Voice("known").drift("a", label="leak"), Voice("stale").drift("a", time=ago(2 * DAY_S)))
    assert re.findall(r'id="collecting-(\w+)"', operator.get("/").text) == ["pond"]
    Actor(registry, "barn", model=False).catches_up(enrolling=True)
    assert listed(operator) == ["stale", "pond", "barn"]


def test_a_state_is_named_from_a_drifts_page(registry, operator):
    pond = Actor(registry, "pond")
    tell(registry, replace(pond.drift("a"), state="s1"))
    assert 'name="state" value="s1"' in operator.get("/sensors/pond/changes/1").text
    assert "saved" in operator.submit("/sensors/pond/name-state", state="s1", state_name=" pump running")
    assert sensors.get(registry, "pond").settings.states["s1"].name == "pump running"
    operator.submit("/sensors/pond/name-state", state="s1")
    assert sensors.get(registry, "pond").settings.states is None


def test_a_cancelled_rollout_shows_who_is_still_on_trial_and_which_stages_were_skipped(registry, operator):
    pond, _ = Actor(registry, "pond", model=False), Actor(registry, "shed", model=False)
    rollouts.start(registry, dumps(Model()), [["pond"], ["shed"]], name="new.model")
    tell(registry, pond.report(pond.head, "installed"))
    operator.submit("/rollouts/1/cancel")
    assert re.search(r"0 of 1 confirmed.*Still on trial at.*Stage 2.*skipped", operator.get("/models").text, re.DOTALL)
    tell(registry, pond.report(pond.head, "confirmed"))
    page = operator.get("/models").text
    assert ("1 of 1 confirmed" in page, "Still on trial" in page, "Waiting for" in page) == (True, False, False)


def test_groups_and_drifts_can_be_heard_where_clips_are_shared_and_seen_where_not(registry, operator):
    pond = Actor(registry, "pond")
    pond.hears("knock", clip="knock-0.wav")
    paths = "/sensors/pond/teach", f"/sensors/pond/changes/{pond.drifts(evidence=False)}"
    assert "Its loudest seconds" in operator.get(paths[0]).text
    assert not any("/hear" in operator.get(path).text for path in paths)
    pond.catches_up(shares_clips=True)
    assert all("/hear" in operator.get(path).text for path in paths)

    action = html.unescape(re.search(r'formaction="(.*?)"', operator.get(paths[0]).text)[1])
    page = operator.post(action, data={"csrf": operator.csrf}, headers={"Referer": paths[0]}, follow_redirects=True)
    assert (page.url.path, "Fetching" in page.text, "data-live" in page.text) == (paths[0], True, True)
    data = wav()
    tell(registry, pond.make(ClipPart, subject="knock-0", take="event", size=len(data), sha256=sha256(data), data=data))
    pond.hears("knock", n=1, clip="knock-1.wav")
    page = operator.get(paths[0])
    assert ("<audio" in page.text, "data-live" in page.text) == (True, False)


def test_a_first_model_shows_the_states_that_it_would_take_as_normal(registry, operator):
    barn = Actor(registry, "barn", model=False)
    report_bands(registry, "barn", [(time.time() - 60 * n, PUMP_OFF if n % 4 else PUMP_ON, 60, -50) for n in range(8)])
    tell(registry, *barn.evidence("first", heard(300, seed=1)[0], None, kind="enrolment", review="manual"))
    page = operator.get("/sensors/barn/changes/1").text
    assert re.search(r"What it heard.*pump on.*25% of the time.*75% of the time.*Around that time", page, re.DOTALL)


def test_a_stop_says_what_its_limit_would_become(registry, operator):
    pond = Actor(registry, "pond")
    tell(registry, pond.drift("a", kind="stopped", state="s1", lasted_s=600))
    path = "/sensors/pond/changes/1"
    assert "The limit becomes 20 min" in operator.get(path).text
    assert "becomes 20 min" in operator.submit(path, decision="accept")
    assert "the limit was set to 20 min" in operator.get(path).text
    assert "neither" in operator.submit(path, decision="refuse")
    assert sensors.get(registry, "pond").settings.states is None
