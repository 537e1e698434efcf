"""A real journal and a real registry, with a wire between them that loses and repeats what the test says."""

import json
import random
import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from soundpost.clock import Clock
from soundpost.features import layout
from soundpost.mqtt import journal
from soundpost.mqtt.outbox import Outbox
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.bands import BandLevels, StateMinute
from soundpost.protocol.journal import Fetch, JournalEntry
from soundpost.protocol.topics import Topic
from soundpost.storage.store import Store
from soundpost_trainer.fleet.registry import bands, history, sensors
from soundpost_trainer.fleet.service import intake
from soundpost_trainer.fleet.service.fetcher import Fetcher
from tests.support.fleet import Voice, tell


class Link:
    def __init__(self, registry, folder, limit=1_000):
        self.registry, self.folder, self.limit = registry, folder, limit
        self.copies = lambda topic: 1
        self.made, self.arrived, self.fetched, self.fetches = [], set(), 0, []
        self.store = None
        self.boot()
        self.restart_trainer()

    def boot(self):
        """What was not committed is lost, as when a sensor with a full disk is killed."""
        if self.store:
            self.store.close()
        self.store = Store(self.folder)
        self.stamp = Stamper("pond", Clock(), self.store, "card")
        self.answers = []
        self.outbox = Outbox(self.store, self.send, limit=self.limit, on_drop=lambda: None)

    def restart_trainer(self):
        self.fetcher = Fetcher(self.registry, self.fetches.append)
        self.fetcher.connected()

    def send(self, topic, payload, done=None):
        for _ in range(self.copies(topic)):
            intake.take(self.registry, "pond", topic, payload)
            self.fetcher.heard("pond", topic, retained=False)
            self.arrived.add(json.loads(payload)["id"])
        self.answers += [done] if done else []

    def alert(self, count=1):
        for _ in range(count):
            self.made.append(self.outbox.add(messages.Health(**self.stamp(), component="disk", ok=True, cause="")).id)
        self.outbox.pump()
        while self.answers:
            self.answers.pop(0)(None)
            self.outbox.pump()

    def talk(self):
        """A `state`, and each fetch that follows from it."""
        state = messages.State(**self.stamp(), journal=self.outbox.sent_through, revision=messages.REVISION)
        self.send(Topic.STATE, messages.encode(state))
        self.fetcher.tend()
        while self.fetches:
            fetch = self.fetches.pop(0)
            for _ in range(self.copies(Topic.FETCH)):
                page = self.outbox.journal.page(fetch, self.stamp(), sent_through=self.outbox.sent_through)
                self.fetched += len(page.entries)
                self.send(Topic.JOURNAL, messages.encode(page))
            self.fetcher.tend()

    def settle(self):
        self.copies = lambda topic: 1
        self.restart_trainer()
        self.alert()
        self.talk()
        (standing,) = sensors.summaries(self.registry)
        assert (standing.behind, standing.sensor.refused) == (0, 0)
        return self.registry.column("SELECT key FROM entries WHERE kind = 'health'"), standing.sensor.lost


@pytest.fixture
def link(registry, tmp_path, request):
    with registry.writing():  # One flush to the disk for the whole test.
        yield (link := Link(registry, tmp_path / "card", getattr(request, "param", 1_000)))
    link.store.close()


def lose_alerts(topic):
    return int(topic != Topic.HEALTH)


def test_only_what_the_broker_dropped_is_fetched(link):
    link.alert(20)
    link.talk()
    link.copies = lose_alerts
    link.alert(3)
    link.copies = lambda topic: 1
    link.alert(50)
    assert sensors.summaries(link.registry)[0].behind == 3
    stored, lost = link.settle()
    assert (sorted(stored), lost, link.fetched) == (sorted(link.made), 0, 3 + 1)


@pytest.mark.parametrize("link", [10], indirect=True)
def test_a_gap_counts_exactly_what_is_nowhere(link):
    link.alert(5)
    for copies in (0, 1, 0):
        link.copies = lambda topic, copies=copies: copies
        for _ in range(12):
            link.alert()
    stored, lost = link.settle()
    gaps = [entry for entry in history.entries(link.registry, "pond") if entry.kind == "gap"]
    assert (lost, len(stored), len(link.outbox.journal)) == (12 + 3, len(link.made) - 15, 10)
    assert [gap.text.split(" here")[0] for gap in gaps] == ["15 messages are missing"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("link", [1_000, 15], indirect=True)
def test_whatever_is_lost_or_repeated_each_alert_is_stored_once_or_counted(link, seed, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_BYTES", 1_000)
    rng, saved, unsaved_boots = random.Random(seed), set(), seed % 2
    for _ in range(40):
        weights = rng.choice([(0, 1, 0), (1, 0, 0), (2, 4, 1)])
        link.copies = lambda topic, weights=weights: rng.choices((0, 1, 2), weights)[0]
        before = len(link.made)
        link.alert(rng.randrange(8))
        rng.choice([link.talk, link.talk, link.restart_trainer, lambda: None])()
        if unsaved_boots and rng.random() < 0.2:
            link.boot()
            continue
        link.store.commit()
        saved |= set(link.made[before:])
        if rng.random() < 0.2:
            link.boot()
    stored, lost = link.settle()
    assert len(stored) == len(set(stored))
    if link.limit == 1_000:
        assert (set(stored) >= saved | (link.arrived & set(link.made)), lost) == (True, 0)
    elif not unsaved_boots:
        assert len(stored) + lost == len(link.made)


def test_a_released_backlog_joins_the_journal(link):
    waited = [Voice(device=None).health("disk", True) for _ in range(3)]
    for message in waited:
        released = {key: value for key, value in msgspec.to_builtins(message).items() if key != "entry"}
        link.store.put(f"outbox/{len(link.store.keys('outbox/')):016}/2/health", json.dumps(released).encode())
    link.store.commit()
    link.boot()
    assert (len(link.outbox), link.store.keys("outbox/")) == (3, [])
    link.copies = lose_alerts
    link.alert(0)
    assert sorted(link.settle()[0]) == sorted([*(message.id for message in waited), *link.made])


def test_an_entry_that_cannot_be_read_is_counted_and_holds_up_no_other(link):
    link.copies = lose_alerts
    link.alert(3)
    page = link.outbox.journal.page(Fetch(sensor="pond", device="card"), link.stamp(), sent_through=3)
    forged = msgspec.Raw(messages.encode(Voice("other").drift("e")))
    entries = (JournalEntry(1, "event", msgspec.Raw(b"[]")), JournalEntry(2, "drift", forged), page.entries[2])
    tell(link.registry, msgspec.structs.replace(page, entries=entries))
    sensor = sensors.get(link.registry, "pond")
    assert (sensor.lost, sensor.refused, sensor.devices.find("card").progress.through.number) == (2, 2, 3)


def test_missed_levels_and_states_are_filled_in_once(link):
    start = time.time() // 900 * 900 - 900
    off, on = (messages.Background(name, None, "normal") for name in ("off", "on"))
    at = datetime.fromtimestamp(start, UTC)
    tell(link.registry, Voice().state(time=at, level_dbfs=-70.0, background=off))
    minutes = [("off", -69.0), ("off", -60.0), ("on", -50.0), ("on", -40.0)]
    stretches = tuple(
        StateMinute(240 - 60 * n, 60, state, bytes(2 * layout.BANDS), level) for n, (state, level) in enumerate(minutes)
    )
    stamp = link.stamp() | {"time": at + timedelta(seconds=240), "clock_synced": True}
    link.outbox.add(BandLevels(**stamp, stretches=stretches, states=(off, on)))
    link.store.commit()
    assert not link.outbox
    for _ in range(3):  # The trainer's place is in a boot that saved nothing, so it fetches all again.
        link.settle()
        link.boot()
    assert link.fetched > 3
    levels = history.levels(link.registry, "pond", since=start)
    assert [level.mean_dbfs for level in levels] == pytest.approx([-70, -60, -50, -40])
    steps = bands.between(link.registry, "pond", 60, since=0, until=2e10)
    assert [(step.state, step.seconds) for step in steps] == [(state, 60) for state, _ in minutes]


def test_levels_wait_for_another_write_and_a_power_cut_that_takes_them_hides_no_alert(link):
    def levels():
        link.outbox.add(BandLevels(**link.stamp(), stretches=(), states=()))
        link.alert(0)
        return link.store.dirty

    assert levels()
    link.store.commit()
    assert [levels(), levels(), levels()] == [False] * 3
    link.talk()
    link.boot()
    link.copies, link.fetched = lose_alerts, 0
    link.alert(2)  # They get numbers that the trainer has passed.
    link.talk()
    assert (link.registry.column("SELECT key FROM entries WHERE kind = 'health'"), link.fetched) == (link.made, 2)
