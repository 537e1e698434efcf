"""An operator's day: Chromium, a real trainer, Mosquitto and a real sensor."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from soundpost.features.layout import RATE
from soundpost.model.file import dumps
from soundpost_trainer.evaluation.synthesis import BED_RMS, SOUNDS, breeze, hum, to_samples
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import keys
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.console import chromium, tab
from tests.support.fleet import Trainer
from tests.support.mosquitto import Listener, Mosquitto
from tests.support.sensors import Process, write_config
from tests.support.sites import trained_model
from tests.support.waiting import wait_until

EVIDENCE_BY_S = 540


class Site:
    def __init__(self, registry, broker, trainer, client, sensor, page):
        self.broker, self.trainer, self.client, self.sensor, self.page = broker, trainer, client, sensor, page
        self.registry, self._rng = registry, np.random.default_rng(5)

    def play(self, seconds, *, under=None, sounds=()):
        """The breeze, with `under` throughout, and one of `sounds` every 20 s."""
        audio = breeze(seconds, self._rng)
        if under:
            audio += under(seconds, self._rng)
        for n, name in enumerate(sounds):
            length_s = 9 if name == "engine" else 3
            rng = np.random.default_rng(0) if name == "whistle" else self._rng  # An alarm, which never varies.
            audio[(20 * n + 10) * RATE :][: length_s * RATE] += 1.3 * SOUNDS[name](length_s, rng)
        self.sensor.feed(to_samples(audio))

    def labels_for(self, *sounds):
        """Plays them and then a long engine, whose end shows that the others have been judged."""
        seen = len(self.client.messages("event", phase="end"))
        self.play(20 * len(sounds) + 30, sounds=(*sounds, "engine"))

        def ends():
            return self.client.messages("event", phase="end")[seen:]

        wait_until(lambda: any(one["duration_s"] > 7 for one in ends()), ends)
        return [one["label"] for one in ends()[:-1]]

    def state_becomes(self, **wanted):
        def latest():
            return self.client.messages("state")[-1:]

        wait_until(lambda: latest() and wanted.items() <= latest()[0].items(), lambda: f"{wanted} in {latest()}")

    def open(self, navigation, name):
        self.page.get_by_role("navigation", name=navigation).get_by_role("link", name=name).click()

    def press(self, name, notice, within=None):
        (within or self.page).get_by_role("button", name=name).click()
        expect(self.page.locator(".notice.good")).to_contain_text(notice)


def rumble(seconds, rng):
    """Unlike the hum."""
    t = np.arange(seconds * RATE) / RATE
    return 3 * BED_RMS * sum(np.sin(2 * np.pi * hz * t) for hz in (900, 1_150, 1_400, 1_700)).astype(np.float32)


@pytest.fixture
def site(tmp_path):
    registry = Registry(tmp_path / "trainer", create=True)
    keys.ensure(registry)
    parts.publish(registry, "pond", dumps(trained_model()), name="site.model")
    config = write_config(tmp_path, id="pond", trust=registry.data_dir / "trainer.pub", state_dir="card", trial_s=30)
    with (
        Mosquitto(tmp_path / "mosquitto") as broker,
        Listener(broker.url) as client,
        Process("run", "--config", config, "--input", "-", "--broker", broker.url) as sensor,
        Trainer(registry.data_dir, "--broker", broker.url) as trainer,
        chromium() as browser,
        tab(browser) as page,
    ):
        link = re.search(r"Console: (http://127\.0\.0\.1:\d+)/\?token=(\w+)", trainer.output)
        assert page.goto(link[1]).status == 401
        page.goto(f"{link[1]}/?token={link[2]}")
        expect(page).to_have_url(f"{link[1]}/")
        site = Site(registry, broker, trainer, client, sensor, page)
        site.state_becomes(model_version=1)
        yield site
        assert trainer.output.count(link[2]) == 1
        assert "Traceback" not in trainer.output


def test_one_drift_is_accepted_and_another_is_called_a_fault(site):
    page = site.page
    site.play(120)
    site.play(EVIDENCE_BY_S, under=hum)
    site.state_becomes(model_version=2, needs_review=True)
    page.get_by_role("link", name="1 change for you to judge").click()  # The fleet page was never reloaded.
    page.get_by_role("link", name="kHz").click()
    expect(page.get_by_role("img", name="spectrum before and after")).to_be_visible()
    expect(page.locator("#gate")).to_contain_text(re.compile("no objection.*keeps the old background", re.DOTALL))
    site.press("This is the new normal", "is the new normal")
    site.state_becomes(model_version=2, needs_review=False)

    site.play(200, under=hum)
    site.play(EVIDENCE_BY_S, under=lambda *how: hum(*how) + rumble(*how))
    site.open("Console", "Review")
    page.get_by_role("link", name="Hz").click()
    page.get_by_label("Name of the fault").fill("loose fan")
    site.press("This is a fault", "is a fault")
    site.state_becomes(model_version=3, needs_review=False)
    site.play(60, under=lambda *how: hum(*how) + rumble(*how))
    site.open("Console", "Fleet")
    expect(page.locator("#sensor-pond")).to_contain_text(re.compile("Known fault sounding.*loose fan", re.DOTALL))
    page.get_by_role("link", name="pond").click()
    site.open("Sensor", "Drifts")
    expect(page.locator("#changes .badge").last).to_have_text("The new normal")
    expect(page.locator("#changes")).to_contain_text(re.compile("loose fan.*Called a fault", re.DOTALL))
    site.open("Console", "Log")
    expect(page.locator("tbody")).to_contain_text(
        re.compile("a fault, named “loose fan”.*In force on the sensor.*as normal.*Logged in", re.DOTALL)
    )

    site.open("Console", "Fleet")
    site.broker.stop()
    expect(page.get_by_role("alert")).to_contain_text("no connection to its broker")
    site.trainer.stop()
    expect(page.get_by_role("status")).to_contain_text("The trainer does not answer")


def test_sounds_are_named_and_ignored_and_that_is_undone_and_rolled_back(site):
    page, label = site.page, "<b>loose hatch</b>"
    site.play(60)
    assert site.labels_for(*["knock"] * 5, *["whistle"] * 4) == [None] * 9
    page.get_by_role("link", name="pond").click()
    expect(page.locator("#events li")).to_have_count(10)
    site.open("Sensor", "Teaching")
    knocks = page.get_by_role("region", name="5 events")
    knocks.get_by_label("Name of the sound").fill(label)
    site.press("Name", "Taught", knocks)
    site.state_becomes(model_version=2)
    site.press("Ignore", "Taught", page.get_by_role("region", name="4 events"))
    site.state_becomes(model_version=3)
    assert site.labels_for("whistle", "knock") == [label]
    site.open("Sensor", "Timeline")
    expect(page.locator("#events")).to_contain_text(label)

    site.open("Sensor", "Teaching")
    site.press("Undo: ignore", "Undone")
    site.state_becomes(model_version=4)
    assert site.labels_for("whistle", "knock") == [None, label]

    site.open("Sensor", "Models")
    site.press("Roll back to version 1", "as version 5")
    expect(page.locator("#version-5")).to_contain_text("Running")
    assert site.labels_for("knock") == [None]
