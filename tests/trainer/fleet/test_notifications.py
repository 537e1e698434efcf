import io
import logging
import stat
import time
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from soundpost.model.file import dumps
from soundpost.model.model import Model
from soundpost.protocol.messages import Tag
from soundpost.protocol.topics import OFFLINE, ONLINE, Topic
from soundpost_trainer.fleet.registry import backup, history, notices, versions
from soundpost_trainer.fleet.service import intake, notifier
from tests.support.commands import soundpost
from tests.support.fleet import Voice, tell
from tests.support.sites import heard
from tests.support.waiting import DEADLINE_S, wait_until
from tests.support.webhook import SECRET, Webhook

ADDRESS = "https://sound.example.org"


class Post:
    """A notifier whose clock the test moves."""

    def __init__(self, registry):
        self.now, self.outage, self.trouble = 1_000.0, None, None
        self.notifier = notifier.Notifier(registry, lambda: self.outage, lambda: self.trouble, lambda: self.now)

    def after(self, seconds=0):
        self.now += seconds
        self.notifier.step()
        self.notifier.wait(DEADLINE_S)


@pytest.fixture
def webhook(registry):
    registry.set_fact(notices.ADDRESS_FACT, ADDRESS)
    with Webhook() as webhook:
        notices.add_target(registry, webhook.url, service="JSON")
        yield webhook


def titles(webhook):
    return [message["title"] for message in webhook.received]


def test_each_alert_names_its_sensor_says_what_changed_and_links_to_its_page(registry, webhook):
    pond, post = Voice(), Post(registry)
    start = pond.event("e1", notify=True, label="dog\nforged: line")
    for message in (
        start,
        start,
        pond.event("e2"),
        pond.drift("a"),
        replace(pond.drift("b"), label="leak"),
        pond.health("microphone", False, "no signal"),
        pond.health("microphone", True, "it is back"),
    ):
        tell(registry, message)
        post.after(1)
    assert [(one["title"], one["message"].splitlines()[1:], one["type"]) for one in webhook.received] == [
        ("pond: heard dog\\nforged: line, 12 dB over the background", [f"{ADDRESS}/sensors/pond/events/e1"], "warning"),
        ("pond: drift: +9 dB at 4-6 kHz", [f"{ADDRESS}/sensors/pond/episodes/a"], "warning"),
        ("pond: a known fault is sounding (leak): +9 dB at 4-6 kHz", [f"{ADDRESS}/sensors/pond/episodes/b"], "failure"),
        ("pond: sensor fault (microphone): no signal", [f"{ADDRESS}/sensors/pond"], "failure"),
        ("pond: microphone recovered: it is back", [f"{ADDRESS}/sensors/pond"], "success"),
    ]


def test_an_event_goes_by_the_rule_that_it_matched_before_its_best_tag(registry, webhook):
    tell(registry, Voice().event("e", notify=True, matched=("chainsaw",), tags=(Tag("Light engine", 0.9),)))
    Post(registry).after()
    assert titles(webhook) == ["pond: heard chainsaw, 12 dB over the background"]


def test_history_that_a_new_trainer_fetches_is_not_news(registry, webhook):
    then = datetime.fromtimestamp(time.time() - 3_600, UTC)
    tell(registry, Voice().event("old", notify=True, time=then, start_time=then, late=True))
    Post(registry).after()
    assert webhook.received == []


def test_a_flood_is_grouped_and_holds_up_no_drift(registry, webhook):
    pond, shed, post = Voice(), Voice("shed"), Post(registry)
    for n in range(60):
        tell(registry, pond.event(f"e{n}", notify=True), *([shed.drift("a")] if n == 20 else []))
        post.after(1)
    assert titles(webhook)[notifier.BURST :] == ["shed: drift: +9 dB at 4-6 kHz (and 16 more)"]
    post.after(notifier.GAP_S)
    assert len(webhook.received) == notifier.BURST + 2
    assert "and 38 like it before" in webhook.received[-1]["message"]


def test_a_flood_of_drifts_is_grouped_too(registry, webhook):
    pond, post = Voice(), Post(registry)
    for n in range(20):
        tell(registry, pond.drift(f"d{n}", f"+{n} dB"))
        post.after(1)
    post.after(notifier.GAP_S)
    assert titles(webhook)[notifier.BURST :] == ["pond: drift: +19 dB (and 14 more)"]


def test_a_summary_names_every_sound_and_a_wanted_one_first(registry, webhook):
    pond = Voice()
    tell(registry, pond.event("saw", notify=True, matched=("chainsaw",)), pond.event("dog", notify=True, label="dog"))
    tell(registry, *(pond.event(f"e{n}", notify=True, excess_db=-1.0) for n in range(3)), pond.drift("a"))
    Post(registry).after()
    assert [line.partition(" (")[0] for line in webhook.received[0]["message"].splitlines()[::3]] == [
        "pond: heard chainsaw, 12 dB over the background",
        "pond: drift: +9 dB at 4-6 kHz",
        "pond: heard an unusual sound",
        "pond: heard dog, 12 dB over the background",
    ]


def test_a_first_model_that_needs_consent_and_a_failed_update_are_told(registry, webhook):
    pond, post = Voice(), Post(registry)
    tell(registry, *pond.evidence("first", heard(300, seed=1)[0], None, kind="enrolment", review="manual"))
    post.after()
    assert webhook.received[0]["message"].endswith(f"{ADDRESS}/sensors/pond/changes/1")
    tell(registry, pond.report(versions.publish(registry, "pond", dumps(Model()), name="a"), "refused", "too big"))
    post.after(1)
    assert titles(webhook) == [
        "pond: its first model awaits your word",
        "pond: an update failed: version 1 was refused: too big",
    ]


def test_a_service_that_is_down_gets_it_later_and_holds_up_no_other(registry, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    with Webhook() as hung:
        notices.add_target(registry, hung.url, service="JSON")
        webhook.status, post = 503, Post(registry)
        hung.answering.clear()
        tell(registry, Voice().drift("a"))
        post.notifier.step()
        wait_until(lambda: notices.target(registry, 1).failure, "the failure")
        assert "503" in notices.target(registry, 1).failure
        assert hung.tries == 0
        hung.answering.set()
        post.after(1)
        post.after(1)
        assert (webhook.tries, len(hung.received)) == (1, 1)
    webhook.status = 200
    for _ in range(2):
        Post(registry).after()  # As after a restart.
    assert titles(webhook) == ["pond: drift: +9 dB at 4-6 kHz"]
    assert notices.target(registry, 1).failure is None
    assert SECRET not in caplog.text


def test_an_offline_sensor_is_told_once_unless_it_is_soon_back_or_the_broker_is_gone(registry, webhook):
    def status(payload):
        intake.take(registry, "pond", Topic.STATUS, payload)

    post = Post(registry)
    tell(registry, Voice().state())
    for payload in (ONLINE, OFFLINE, ONLINE, OFFLINE):
        status(payload)
        post.after(notifier.GRACE_S - 1)
    assert titles(webhook) == []
    post.after(notifier.GRACE_S)
    assert titles(webhook) == ["pond: is offline"]
    post = Post(registry)
    post.after(notifier.GRACE_S)
    post.after(notifier.GRACE_S)
    assert titles(webhook) == ["pond: is offline"]
    post.outage = "it refuses connections"
    post.after(notifier.GRACE_S)
    post.after(notifier.GRACE_S)
    post.outage = None
    post.after(notifier.GRACE_S)
    status(ONLINE)
    post.after(notifier.GRACE_S)
    assert titles(webhook)[1:] == [
        "Soundpost: the trainer has lost its broker, and hears no sensor: it refuses connections",
        "Soundpost: the trainer has its broker again",
        "pond: is back online",
    ]


def test_a_full_disk_is_told_once_and_makes_no_message_repeat(registry, webhook):
    post = Post(registry)
    tell(registry, Voice().drift("a"))
    # It fails as a full disk does, with an OperationalError.
    registry.run("CREATE TRIGGER full BEFORE UPDATE ON notify_targets BEGIN SELECT abs(-9223372036854775808); END")
    post.after()
    post.trouble = "the trainer cannot write"
    for _ in range(4):
        post.after(600)
    assert notices.target(registry, 1).waiting == 1
    registry.run("DROP TRIGGER full")
    post.after(600)
    assert titles(webhook) == ["pond: drift: +9 dB at 4-6 kHz", "Soundpost: the trainer cannot write"]
    assert notices.target(registry, 1).waiting == 0


def test_the_commands_never_show_a_url(registry, tmp_path, monkeypatch):
    def notify(*words, status=0):
        result = soundpost("fleet", "notify", *words, "--data-dir", registry.data_dir)
        assert (result.status, SECRET in result.out + result.err) == (status, False), result
        return result.out + result.err

    with Webhook() as webhook:
        assert "json://" in notify("add", f"http://127.0.0.1:1/{SECRET}", status=1)
        assert "cannot use" in notify("add", f"nothing://{SECRET}", status=1)
        monkeypatch.setattr("sys.stdin", io.StringIO(f" {webhook.url}\r\n"))
        assert "1: JSON (office)" in notify("add", "-", "--name", "office")
        assert "1: JSON (office)" in notify("add", webhook.url)
        assert "sent" in notify("test")
        assert titles(webhook) == ["Soundpost: a test"]
        webhook.status = 404
        assert "404" in notify("test", 1, status=1)
    assert "failed" in notify("test", status=1)
    assert "office" in notify("list")
    assert "office" in notify("list", "--json")
    backup.back_up(registry, tmp_path / "backup")
    for path in (tmp_path / "backup", *registry.data_dir.glob("registry.db*")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "no such destination" in notify("remove", 2, status=1)
    assert "Removed" in notify("remove", webhook.url)
    assert "no destination" in notify("list")
    assert SECRET not in str(history.actions(registry))
    registry.run("PRAGMA wal_checkpoint(TRUNCATE)")
    assert SECRET.encode() not in registry.path.read_bytes()
