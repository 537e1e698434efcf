import io
import logging
import stat
import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from soundpost.model.file import dumps
from soundpost.model.model import Model
from soundpost.protocol.host import Host
from soundpost.protocol.messages import Followup, LastReport, Tag
from soundpost.protocol.releases import Installed
from soundpost.protocol.topics import OFFLINE, ONLINE, Topic
from soundpost_trainer.fleet.changes import parts, upgrading
from soundpost_trainer.fleet.registry import backup, clocks, history, notices, sensors, taggers, upgrades
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.service import alerts, composing, intake, messenger, notifier, pacing
from soundpost_trainer.release import locks
from tests.support.commands import soundpost
from tests.support.fleet import Voice, tell
from tests.support.sites import heard
from tests.support.waiting import DEADLINE_S, wait_until
from tests.support.webhook import SECRET, Webhook

ADDRESS = "https://sound.example.org"


class Post:
    """A notifier whose clock the test moves."""

    def __init__(self, registry):
        self.now, self.hour, self.outage, self.trouble = 1_000.0, 12, None, None
        clocks = lambda: self.now, lambda: datetime.now().replace(hour=self.hour)
        self.notifier = notifier.Notifier(registry, lambda: self.outage, lambda: self.trouble, *clocks)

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
        pond.drift("held", notify=False),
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


def test_a_drift_goes_by_its_name_and_only_a_standing_makes_it_a_fault(registry, webhook):
    pond, post = Voice(), Post(registry)
    for fields in {"tags": (Tag("Tools", 0.9), Tag("Chainsaw", 0.8))}, {"label": "pump", "standing": "unknown"}:
        tell(registry, pond.drift(next(iter(fields)), **fields))
        post.after(1)
    assert titles(webhook) == ["pond: drift (Chainsaw): +9 dB at 4-6 kHz", "pond: drift (pump): +9 dB at 4-6 kHz"]


@pytest.mark.parametrize("behind_s", [3_600, 10 * DAY_S])
@pytest.mark.parametrize(("synced", "late"), [(False, True), (True, False)], ids=["the sensor's", "the trainer's"])
def test_no_wrong_clock_loses_or_demotes_an_alert(registry, webhook, behind_s, synced, late):
    then = datetime.now(UTC) - timedelta(seconds=behind_s)
    stamp = {"time": then, "start_time": then, "clock_synced": synced, "late": late, "uptime_s": 5.0}
    tell(registry, Voice().event("e", notify=True, matched=("chainsaw",), **stamp))
    notices.sweep(registry, time.time() + 1_000 * DAY_S)
    Post(registry).after()
    assert titles(webhook) == ["pond: heard chainsaw, 12 dB over the background"]
    assert ("clock that was not set" in webhook.received[0]["message"]) == late


def test_alerts_of_over_a_week_ago_arrive_as_one_summary(registry, webhook):
    pond, post, then = Voice(), Post(registry), datetime.now(UTC) - timedelta(days=9)
    for n in range(3):
        tell(registry, pond.event(f"e{n}", notify=True, matched=("chainsaw",), time=then, start_time=then, late=True))
        post.after(notifier.GATHER_S - 1)
    tell(registry, pond.drift("a", time=then, onset=then, late=True))
    post.after(1)
    post.after(notifier.GATHER_S)
    assert titles(webhook) == ["pond: 4 earlier alerts: heard chainsaw x3, drift"]


def test_a_restore_repeats_no_alert_and_sums_up_what_it_cannot_know_was_sent(registry, webhook, tmp_path):
    pond = Voice()
    tell(registry, pond.state(), pond.drift("sent"))
    notices.note_caught_up(registry, "pond")
    Post(registry).after()
    tell(registry, pond.drift("waiting"))
    backup.back_up(registry, tmp_path / "backup")
    restored = backup.restore(tmp_path / "backup", tmp_path / "restored")
    notices.after_restore(restored)
    post = Post(restored)

    def fetch(message):
        alerts.take(restored, message, clocks.Moment(time.time()), is_second=False, fetched=True)
        post.after(1)
        post.after(notifier.GATHER_S)

    fetch(pond.event("since", notify=True, label="dog"))
    notices.note_caught_up(restored, "pond")
    fetch(pond.event("dropped-by-the-broker", notify=True, label="owl"))
    assert titles(webhook)[1:] == [
        "pond: 2 earlier alerts: drift, heard dog",
        "pond: heard owl, 12 dB over the background",
    ]


def notify(registry, *words, status=0):
    result = soundpost("fleet", "notify", *words, "--data-dir", registry.data_dir)
    assert (result.status, SECRET in result.out + result.err) == (status, False), result
    return result.out + result.err


def test_quiet_hours_pass_what_is_urgent_and_sum_up_the_rest_afterwards(registry, webhook):
    assert "quiet 22:00-07:00" in notify(registry, "set", 1, "--quiet", "22 - 7:00")
    pond, post = Voice(), Post(registry)
    post.hour = 23
    for message in (
        pond.event("e", notify=True),
        pond.drift("a"),
        pond.health("disk", False, "full"),
        pond.event("alarm", notify=True, matched=("alarm",)),
        pond.drift("b", label="leak", standing="fault"),
        pond.health("microphone", False, "dead"),
    ):
        tell(registry, message)
        post.after(1)
    assert [title.split(": ")[1][:14] for title in titles(webhook)] == [
        "heard alarm, 1",
        "a known fault ",
        "sensor fault (",
    ]
    post = Post(registry)
    for post.hour in (6, 7, 8):
        post.after(3_600)
        assert titles(webhook)[3:] == ["pond: sensor fault (disk): full (and 2 more)"] * (post.hour >= 7)


def test_a_destination_gets_its_sites_and_kinds_and_the_end_of_what_it_was_told(registry, webhook):
    pond, shed, post = Voice(), Voice("shed"), Post(registry)
    tell(registry, pond.state(), shed.state())
    registry.update("sensors", {"name": "pond"}, site="North")
    notify(registry, "set", 1, "--site", "north", "--kind", "drifts, Known fault")
    tell(registry, shed.drift("a"), pond.event("e", notify=True), pond.health("disk", False), pond.drift("b"))
    post.after(1)
    with Webhook() as later:
        notify(registry, "add", later.url)
        for voice, episode in (shed, "a"), (pond, "b"):
            tell(registry, voice.make(Followup, kind="over", text="pump runs again", notify=True, episode=episode))
        tell(registry, pond.health("disk", True))
        post.after(1)
        assert later.received == []
    assert titles(webhook) == ["pond: drift: +9 dB at 4-6 kHz", "pond: pump runs again"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["add", "ntfy://YOUR-TOPIC"], "guide's example"),
        (["add", "https://ntfy.sh/my-secret-topic"], "guide's example"),
        (["add", "ntfy://"], "no valid topic"),
        (["add", "ntfys://ntfy.example.org"], "no valid topic"),
        (["add", "ntfys://127.0.0.1/good/b*d"], "cannot use all"),
        (["add", "json://127.0.0.1/x", "--quiet", "10pm-7am"], "24-hour"),
        (["add", "json://127.0.0.1/x", "--quiet", "7-7"], "never end"),
        (["add", "json://127.0.0.1/x", "--kind", "noise"], "wanted-sound"),
    ],
)
def test_a_destination_that_cannot_work_is_refused(registry, words, expected):
    assert expected in notify(registry, *words, status=1)
    assert notices.targets(registry) == []


def ntfy(registry, server, topics):
    """The stand-in takes ntfy's JSON as it does a webhook's."""
    notify(registry, "add", f"ntfy://127.0.0.1:{server.port}/{topics}")


def test_everyday_events_leave_ntfy_a_reserve_across_restarts_and_an_alarm_has_priority(registry, monkeypatch):
    monkeypatch.setattr(pacing, "_DAILY", 12)
    monkeypatch.setattr(pacing, "_RESERVES", (float("-inf"), 4, 8))
    pond = Voice()
    with Webhook() as server:
        ntfy(registry, server, SECRET)
        for n in range(8):
            tell(registry, pond.event(f"e{n}", notify=True))
            Post(registry).after()
        assert [one["priority"] for one in server.received] == [None] * 4
        tell(registry, pond.event("alarm", notify=True, matched=("alarm",)))
        Post(registry).after()
        assert (titles(server)[4][-12:], server.received[4]["priority"]) == ("(and 4 more)", "high")


def test_a_day_of_floods_stays_within_the_public_limit_of_ntfy():
    pace, sent = pacing.Pace(pacing.Bucket.daily()), []
    for now in range(0, DAY_S, 10):
        for kind in "event", "drift", "offline":
            if pace.allows(kind, now):
                pace.spend(kind, now, 1)
                sent.append(kind)
    assert 150 < len(sent) <= 200
    assert pace.allows("wanted sound", DAY_S)


@pytest.mark.parametrize("url", ["ntfy://ntfy.sh/k3x9", "ntfy://k3x9", "http://ntfy.sh/k3x9", "ntfy://ntfy.sh:80/k3x9"])
def test_the_public_ntfy_is_only_reached_over_tls(url):
    service = messenger._service(url)
    assert (service.secure, service.port, messenger.is_public_ntfy(url)) == (True, None, True)


def test_a_recipient_that_fails_gets_it_later_and_the_others_get_it_once(registry):
    pond = Voice()
    with Webhook() as server:
        ntfy(registry, server, "anna/bert")
        server.refuses, post = "bert", Post(registry)
        for episode in "ab":
            tell(registry, pond.drift(episode, episode))
            for _ in range(3):
                post.after(2)
        assert notices.target(registry, 1).failure
        server.refuses = None
        for _ in range(2):
            Post(registry).after()
    assert [(one["topic"], one["title"]) for one in server.received] == [
        ("anna", "pond: drift: a"),
        ("anna", "pond: drift: b"),
        ("bert", "pond: drift: b (and 1 more)"),
    ]
    assert notices.target(registry, 1).failure is None


@pytest.mark.parametrize("room", [(250, 4_000), (250, 200), (20, 500), (0, 160), (0, 100)])
@pytest.mark.parametrize("count", [1, 20])
def test_a_message_fits_its_service_with_its_headline_once_and_its_link_whole(room, count):
    made = [notices.Notice(n, f"s{n}", 0, "drift", "drift", ": " + "é" * 90, f"/s{n}/e/5c1f") for n in range(count)]
    title, body, _ = composing.compose(made, ADDRESS, composing.Room(*room))
    assert len(title.encode()) <= room[0]
    assert len(body.encode()) <= room[1]
    assert (title + body).count(f"s{count - 1}: drift") == 1
    assert f"{ADDRESS}/s{count - 1}/e/5c1f" in body.splitlines()


def test_a_flood_is_grouped_and_holds_up_no_drift(registry, webhook):
    pond, shed, post = Voice(), Voice("shed"), Post(registry)
    for n in range(60):
        tell(registry, pond.event(f"e{n}", notify=True), *([shed.drift("a")] if n == 20 else []))
        post.after(1)
    assert titles(webhook)[pacing.BURST :] == ["shed: drift: +9 dB at 4-6 kHz (and 16 more)"]
    post.after(pacing.GAP_S)
    assert len(webhook.received) == pacing.BURST + 2
    assert "and 38 like it before" in webhook.received[-1]["message"]


def test_a_flood_of_drifts_is_grouped_too(registry, webhook):
    pond, post = Voice(), Post(registry)
    for n in range(20):
        tell(registry, pond.drift(f"d{n}", f"+{n} dB"))
        post.after(1)
    post.after(pacing.GAP_S)
    assert titles(webhook)[pacing.BURST :] == ["pond: drift: +19 dB (and 14 more)"]


def test_a_summary_names_every_sound_and_a_wanted_one_first(registry, webhook):
    pond = Voice()
    tell(registry, pond.event("saw", notify=True, matched=("chainsaw",)), pond.event("dog", notify=True, label="dog"))
    tell(registry, *(pond.event(f"e{n}", notify=True, excess_db=-1.0) for n in range(3)), pond.drift("a"))
    Post(registry).after()
    lines = [*titles(webhook), *webhook.received[0]["message"].splitlines()[3::3]]
    assert [line.partition(" (")[0] for line in lines] == [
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
    version = parts.publish(registry, "pond", dumps(Model()), name="a")
    tell(registry, pond.report(version, "refused", "old: version 2 has already been tried"))
    tell(registry, pond.report(version, "refused", "too big"))
    post.after(1)
    assert titles(webhook) == [
        "pond: its first model awaits your word",
        "pond: an update failed: version 1 was refused: too big",
    ]


def test_a_tagger_and_a_release_that_failed_are_told(registry, webhook):
    pond, post, platform = Voice(), Post(registry), locks.platforms()[0]
    installed = Installed(platform=platform, wheels=b"".join(wheel.mark for wheel in locks.wheels(platform)))
    told = {"host": Host(version="0.0.9"), "release": installed, "trusted_keys": (registry.fact("key"),)}
    tell(registry, pond.state(**told))
    upgrading.begin(registry, plan := upgrading.plan(registry, sensors.listed(registry)))
    for key, offer in (
        ("tagger_report", taggers.publish(registry, "pond", b"tagger", name="birds")),
        ("release_report", upgrades.latest(registry, "pond").offer),
    ):
        told[key] = LastReport(offer.version, offer.sha256, "rolled_back", "it crashed")
        tell(registry, pond.state(**told), pond.state(**told))
        post.after(1)
    assert titles(webhook) == [
        "pond: an update failed: the tagger birds was rolled back: it crashed",
        f"pond: an update failed: the release {plan.software} was rolled back: it crashed",
    ]


def test_each_destination_counts_the_alerts_that_were_dropped_before_it_had_them(registry, webhook, monkeypatch):
    monkeypatch.setattr(notices, "MOST_A_SENSOR", 3)
    notices.add_target(registry, "json://127.0.0.1/other", service="JSON")
    pond = Voice()
    tell(registry, pond.drift("a"), *(pond.event(f"e{n}", notify=True) for n in range(2)))
    notices.note_sent(registry, 1, [one.id for one in notices.waiting(registry, 1)])
    tell(registry, *(pond.event(f"e{n}", notify=True) for n in range(2, 6)))
    assert [(one.waiting, one.dropped) for one in notices.targets(registry)] == [(3, 1), (4, 3)]
    assert "4        3" in soundpost("fleet", "notify", "list", "--data-dir", registry.data_dir).out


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
    with Webhook() as webhook:
        assert "json://" in notify(registry, "add", f"http://127.0.0.1:1/{SECRET}", status=1)
        assert "cannot use" in notify(registry, "add", f"nothing://{SECRET}", status=1)
        monkeypatch.setattr("sys.stdin", io.StringIO(f" {webhook.url}\r\n"))
        assert "1: JSON (office)" in notify(registry, "add", "-", "--name", "office")
        assert "1: JSON (office)" in notify(registry, "add", webhook.url)
        assert "sent" in notify(registry, "test")
        assert titles(webhook) == ["Soundpost: a test"]
        webhook.status = 404
        assert "404" in notify(registry, "test", 1, status=1)
    assert "failed" in notify(registry, "test", status=1)
    assert "office" in notify(registry, "list")
    assert "office" in notify(registry, "list", "--json")
    backup.back_up(registry, tmp_path / "backup")
    for path in (tmp_path / "backup", *registry.data_dir.glob("registry.db*")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "no such destination" in notify(registry, "remove", 2, status=1)
    assert "Removed" in notify(registry, "remove", webhook.url)
    assert "no destination" in notify(registry, "list")
    assert SECRET not in str(history.actions(registry))
    registry.run("PRAGMA wal_checkpoint(TRUNCATE)")
    assert SECRET.encode() not in registry.path.read_bytes()
