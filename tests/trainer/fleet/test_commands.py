import json
import re
import socket
import subprocess
import sys

import pytest

from soundpost.protocol.base import Background
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.registry import sensors, settings
from tests.support.commands import soundpost
from tests.support.fleet import Voice, tell


@pytest.fixture
def fleet(registry):
    def run(*words, status=0):
        outcome = soundpost("fleet", *words, "--data-dir", registry.data_dir)
        assert outcome.status == status, outcome.err
        return outcome.err if status else outcome.out

    return run


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_review_from_the_command_line(registry, pond, fleet, tmp_path):
    assert fleet("list").startswith("SENSOR")
    pond.publish()
    assert "no change to review" in fleet("accept", "pond", status=1)
    tell(registry, pond.drift("e1"), pond.state(model_version=1))
    one, two, held = pond.hear(1), pond.hear(2), pond.hear(100)
    (line,) = lines(fleet("list", "--json"))
    assert (line["attention"], line["running"], line["head"], line["to_review"]) == (["awaiting review"], 1, 3, 3)
    assert "FAIL  taught sounds: sound 100" in fleet("show", "pond")
    assert f"{one}, {two}, {held} to review" in fleet("accept", "pond", status=1)
    assert f"merge {held}: refused" in fleet("refuse", "pond", held)
    assert f"merge {one}: applied; verdict: fault (pending" in fleet("fault", "pond", one)
    assert f"merge {two}: applied" in fleet("accept", "pond")
    assert "verdict: unknown" in fleet("undo", "pond", two)
    assert "version 4" in fleet("rollback", "pond", "--to", 1)
    (tmp_path / "head.model").write_text("precious")
    assert "exists" in fleet("export", "pond", "-o", tmp_path / "head.model", status=1)
    assert (tmp_path / "head.model").read_text() == "precious"
    fleet("export", "pond", "-o", tmp_path / "head.model", "--overwrite")
    assert (tmp_path / "head.model").read_bytes() == pond.model("a")
    assert [one["version"] for one in lines(fleet("show", "pond", "--json"))[0]["versions"]] == [1, 2, 3, 4]
    done = [action["action"] for action in lines(fleet("log", "--json"))]
    assert done == ["publish", "refuse", "fault", "accept", "undo", "rollback"]
    assert {line["kind"] for line in lines(fleet("history", "pond", "--json"))} == {
        "model",
        "action",
        "drift",
        "change",
    }
    assert len(lines(fleet("history", "pond", "--json", "--limit", 2))) == 2


def test_settings_add_up_and_reset(registry, pond, fleet):
    assert "no sensor named pond" in fleet("set", "pond", "--sensitivity", 1, status=1)
    fleet("add", "pond")
    fleet("set", "pond", "--sensitivity", 0, "--always-notify", "saw", "--always-notify", "shot", "--review", "manual")
    fleet("set", "pond", "--no-clip", "speech", "--scene", "park")
    own = sensors.get(registry, "pond").settings
    assert (own.sensitivity, own.rules.always_notify, own.rules.no_clip) == (0, ("saw", "shot"), ("speech",))
    fleet("set", "pond", "--reset")
    own = sensors.get(registry, "pond").settings
    assert (own.sensitivity, own.rules, own.scene, own.manual_review) == (None, None, None, True)
    assert "from 0 to 1" in fleet("set", "pond", "--sensitivity", "nan", status=1)


def test_a_sensors_text_cannot_steer_the_terminal(registry, pond, fleet):
    text = "\x1b[2J\nforged"
    tell(registry, pond.drift("e", text), pond.event("1", label=text), pond.health(text, False, text))
    for words in (("list",), ("show", "pond"), ("history", "pond"), ("refuse", "pond", 1)):
        assert "\x1b" not in (shown := fleet(*words))
        assert "\nforged" not in shown


def test_a_rollout_keys_and_a_backup(registry, new_sensor, fleet, tmp_path):
    for name in ("pond-1", "pond-2", "mill"):
        new_sensor(name).publish()
    (tmp_path / "new.model").write_bytes(new_sensor("mill").model("new"))
    assert "no sensor matches" in fleet("rollout", tmp_path / "new.model", "lake*", status=1)
    assert "stages of 1, 2" in fleet("rollout", tmp_path / "new.model", "mill", "pond-*", "--stage", 1)
    assert "waiting for mill" in fleet("rollouts")
    assert "3 skipped" in fleet("cancel", 1)
    fleet("keys", "make-recovery", tmp_path / "recovery.key")
    shown = {fleet("keys", "show")}
    for words in (("rotate",), ("recover", tmp_path / "recovery.key")):
        fleet("keys", *words)
        shown.add(fleet("keys", "show"))
    assert len(shown) == 3
    fleet("backup", tmp_path / "backup.zip")
    fleet("forget", "mill", "--yes")
    assert len(lines(fleet("list", "--json"))) == 2
    assert "3 sensors" in soundpost("fleet", "restore", tmp_path / "backup.zip", "--data-dir", tmp_path / "new").out


def test_a_mistaken_publish_leaves_no_trainer_behind(pond, tmp_path):
    good, bad, data_dir = tmp_path / "good.model", tmp_path / "bad.model", tmp_path / "new"
    good.write_bytes(pond.model("a"))
    bad.write_text("hello")
    for model, name, cause in (
        (bad, "pond", "bad.model"),
        (good, "../pond", "cannot name"),
        (tmp_path / "no", "a", "No such"),
    ):
        outcome = soundpost("publish", model, "--sensor", name, "--data-dir", data_dir)
        assert (outcome.status, cause in outcome.err, data_dir.exists()) == (1, True, False)
    outcome = soundpost("publish", good, "--sensor", "pond", "--data-dir", data_dir)
    assert ("version 1" in outcome.out, "new trainer" in outcome.err) == (True, True)


def test_serve_says_what_to_do_about_a_busy_port(registry, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        outcome = soundpost("serve", "--data-dir", registry.data_dir, "--port", busy.getsockname()[1])
    assert (outcome.status, "Choose another with --port" in outcome.err) == (1, True)


def test_set_takes_patterns_lists_and_states(registry, fleet):
    for name in ("pond-1", "pond-2", "mill"):
        fleet("add", name)
    lists = ("--always-notify", "dog, baby", "--always-notify", "[smoke alarm, dog]", "--notify-after", "water=10m")
    assert fleet("set", "pond-*", *lists, "--quiet", 0).count("settings version") == 2
    fleet("set", "pond-2", "--state", "s1", "--name", "pump", "--longest", "1.5h")
    fleet("set", "pond-2", "--state", "pump", "--away", "600", "--longest", "none")
    mill, one, two = lines(fleet("list", "--json"))
    rules = {"always_notify": ["dog", "baby", "smoke alarm"], "notify_after_s": {"water": 600}, "quiet_s": 0}
    assert (mill["rules"], one["rules"], two["rules"], one["states"]) == (None, rules, rules, None)
    assert two["states"] == {"s1": {"name": "pump", "longest_s": None, "away_s": 600, "standing": None}}
    tell(registry, Voice("mill").state(background=Background("s7", "fan", "normal")))
    assert "s7     fan   normal" in fleet("show", "mill")
    for state, is_slip in (("fan", False), ("fna", True)):
        told = soundpost("fleet", "set", "mill", "--state", state, "--away", 60, "--data-dir", registry.data_dir).err
        assert ("It has reported: s7 (fan)" in told) == is_slip
    for words, cause in {
        ("lake*", "--scene", "x"): "no sensor matches",
        ("mill", "--away", "1h"): "--state goes with",
        ("mill", "--state", "s", "--away", "soon"): "not a time",
        ("mill", "--notify-after", "water"): "water=10m",
        ("mill", "--remind", "5"): "remind_s",
    }.items():
        assert cause in fleet("set", *words, status=1)


def test_a_state_is_found_by_the_start_of_its_id_and_the_log_says_what_was_set(registry, fleet):
    tell(registry, Voice().state(background=Background("ae585e5fef34", None, "unknown")))
    fleet("set", "pond", "--state", "ae58", "--name", "fan", "--always-notify", "dog, baby", "--review", "manual")
    assert lines(fleet("list", "--json"))[0]["states"].keys() == {"ae585e5fef34"}
    assert [line["text"] for line in lines(fleet("log", "--json"))] == [
        "set review to manual; set rules.always_notify to dog, baby",
        "set states.ae585e5fef34.name to fan",
    ]
    shown = fleet("show", "pond")
    assert "always_notify: dog, baby" in shown
    assert "ae585e5fef34 (name: fan)" in shown


def test_a_retired_sensor_stays_away_until_it_is_added(registry, pond, fleet):
    mosquitto.set_up(registry.data_dir, hosts=["pi-host.example"])
    mosquitto.add_sensor(registry.data_dir, "pond")
    tell(registry, pond.state())
    assert "no sensor named pnod" in fleet("retire", "pnod", status=1)
    assert "no terminal" in fleet("retire", "pond", status=1)
    fleet("retire", "pond", "--yes")
    tell(registry, pond.state())
    assert (fleet("list", "--json"), mosquitto.access(registry.data_dir, "pond")) == ("", None)
    fleet("add", "pond")
    tell(registry, pond.state())
    assert lines(fleet("list", "--json"))[0]["microphone"] == "ok"


def test_list_imports_nothing_that_is_slow(registry):
    words = ["-X", "importtime", "-m", "soundpost", "fleet", "list", "--data-dir", registry.data_dir]
    imports = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True).stderr
    assert "registry.sensors" in imports
    assert not re.findall(
        r" (scipy|sklearn|numba|paho|cryptography|fastapi|soundpost\.pipeline)$", imports, re.MULTILINE
    )


def test_a_site_selects_sensors(registry, fleet):
    for name in ("pond-1", "pond-2", "mill"):
        fleet("add", name)
    fleet("site", " North  farm", "pond-1")
    assert "North farm  2" in fleet("site", "north FARM", "mill")
    fleet("set", "--site", "north farm", "--sensitivity", 0.7)
    fleet("set", "pond-*", "--site", "North farm", "--scene", "field")
    given = {
        one.sensor.name: (one.sensor.settings.sensitivity, one.sensor.settings.scene)
        for one in sensors.summaries(registry)
    }
    assert given == {"mill": (0.7, None), "pond-1": (0.7, "field"), "pond-2": (None, None)}
    assert [line["sensor"] for line in lines(fleet("list", "--site", "north farm", "--json"))] == ["mill", "pond-1"]
    assert "the sites are North farm" in fleet("set", "--site", "south", "--sensitivity", 1, status=1)
    assert "no sensor is at the site ''" in fleet("set", "--site", "", "--sensitivity", 1, status=1)
    assert "name the sensors" in fleet("set", "--sensitivity", 1, status=1)


def test_the_log_lists_only_what_changed_and_calls_it_pending_until_the_sensor_confirms(registry, fleet):
    def logged():
        return [(line["text"], line["on_sensor"]) for line in lines(fleet("log", "--json")) if line["action"] == "set"]

    fleet("add", "pond")
    fleet("set", "pond", "--sensitivity", 0.7)
    fleet("set", "pond", "--sensitivity", 0.7, "--always-notify", "dgo")
    fleet("set", "pond", "--always-notify", "dgo")
    texts = ["set sensitivity to 0.7", "set rules.always_notify to dgo"]
    assert logged() == [(text, "pending: the sensor is offline") for text in texts]
    assert lines(fleet("list", "--json"))[0]["pending"] == texts
    voice, sensor, cause = (
        Voice(),
        sensors.get(registry, "pond"),
        "a rule can never match: `always_notify` names 'dgo', which is none",
    )
    tell(
        registry,
        voice.state(settings_version=2, settings=settings.remote(registry, sensor)),
        voice.health("rules", False, cause),
    )
    assert logged() == [(texts[0], "in force"), (texts[1], f"not in force: {cause}")]


@pytest.mark.parametrize("words", [("log",), ("history", "pond")])
def test_a_limit_that_sqlite_cannot_hold_is_refused(fleet, words):
    fleet("add", "pond")
    assert "--limit" in fleet(*words, "--limit", 2**64, status=2)


@pytest.mark.parametrize("words", [("set", "pond", "--scene"), ("snooze", "pond", "--for", "1h", "--sound")])
def test_a_word_that_is_not_text_is_refused(fleet, words):
    fleet("add", "pond")
    assert "not valid utf-8" in fleet(*words, "caf\udce9", status=1)


def test_a_verdict_goes_to_the_state_that_the_sensors_config_names_and_never_spoils_its_settings(registry, pond, fleet):
    tell(registry, pond.state(background=Background("s7", "pump on", "unknown")))
    fleet("set", "pond", "--state", "pump on", "--standing", "normal")
    assert "needs a state's id" in fleet("set", "pond", "--state", "pump off", "--standing", "normal", status=1)
    assert (pond.standings, pond.sent.accepted_merges) == ({"s7": "normal"}, ("s7",))


def test_show_gives_a_verdict_once_the_sensor_has_confirmed_it(registry, pond, fleet):
    heard = Background("s7", None, "unknown")
    tell(registry, pond.state(background=heard))
    fleet("set", "pond", "--state", "s7", "--name", "leak", "--standing", "fault")
    assert "s7     -     unknown" in fleet("show", "pond")
    tell(registry, pond.state(background=heard, settings=settings.remote(registry, sensors.get(registry, "pond"))))
    assert "s7     leak  fault" in fleet("show", "pond")


def test_the_log_tells_of_a_snooze_in_words(fleet):
    fleet("add", "pond")
    fleet("snooze", "pond", "--for", "90m", "--sound", "saw")
    fleet("snooze", "pond", "--off")
    assert [line["text"] for line in lines(fleet("log", "--json"))[1:]] == [
        "snoozed saw for 1:30:00",
        "ended its snoozes",
    ]
