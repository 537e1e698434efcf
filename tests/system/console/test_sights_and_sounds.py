"""Being told, hearing and seeing: Chromium, a real hub with TLS, a real sensor and a webhook."""

import io
import re
import resource
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from soundpost.features.layout import RATE
from soundpost.model.file import dumps
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.console import access
from soundpost_trainer.evaluation.synthesis import breeze, hum, to_samples
from soundpost_trainer.fleet.changes import parts
from soundpost_trainer.fleet.registry import keys, notices, settings
from soundpost_trainer.fleet.registry.database import Registry
from tests.support import fleet
from tests.support.commands import soundpost
from tests.support.console import chromium, tab
from tests.support.fleet import Trainer
from tests.support.mosquitto import Listener
from tests.support.sensors import Process, eventful, quiet, write_config
from tests.support.sites import trained_model
from tests.support.waiting import free_port, listening, wait_until
from tests.support.webhook import SECRET, Webhook

PATIENT = "from soundpost.sensor.feed import recording; recording.STALL_S = 1e6"
"""Its input pauses while the operator works."""


@pytest.fixture
def site(tmp_path):
    registry = Registry(tmp_path / "trainer", create=True)
    keys.ensure(registry)
    parts.publish(registry, "pond", dumps(trained_model()), name="site.model")
    settings.change(registry, "pond", manual_review=True)
    mosquitto.set_up(registry.data_dir, hosts=["127.0.0.1"], port=free_port(), bind="127.0.0.1")
    account, consumer = (
        mosquitto.add_sensor(registry.data_dir, "pond"),
        mosquitto.add_consumer(registry.data_dir, "test").broker,
    )
    url, hub = (
        str(mosquitto.address(registry.data_dir)),
        ("hub", "--data-dir", registry.data_dir, "--console-port", free_port()),
    )
    with Webhook() as webhook:
        assert soundpost("fleet", "notify", "add", webhook.url, "--data-dir", registry.data_dir).status == 0
        config = write_config(
            tmp_path,
            id="pond",
            state_dir=tmp_path / "state",
            trust=[registry.data_dir / keys.PUBLIC_FILE],
            trial_s=10,
            broker={
                "url": url,
                "username": "pond",
                "password_file": account.password_file,
                "ca_file": consumer.ca_file,
            },
            clips={"share": True},
        )
        with (
            fleet.Process(tmp_path / "hub.log", *hub) as trainer,
            Listener(url, username=consumer.username, password=consumer.password, ca_file=consumer.ca_file) as client,
            Process("run", "--config", config, "--input", "-", prelude=PATIENT) as sensor,
            chromium() as browser,
            tab(browser) as page,
        ):
            trainer.wait_for("listening to the sensors")
            page.goto(access.login_link(registry))
            client.wait("state", model_version=1)
            yield SimpleNamespace(**locals())


def link_to(webhook, text):
    return re.search(r"http://\S+", webhook.wait(text)["message"])[0]


def played(page, player):
    """Its samples, once the browser has played some of them."""
    player.evaluate("audio => audio.play()")
    wait_until(lambda: player.evaluate("audio => audio.currentTime > 0"), "the clip to play")
    return soundfile.read(io.BytesIO(page.request.get(player.evaluate("audio => audio.src")).body()), dtype="int16")[0]


def test_an_operator_is_told_hears_it_and_sees_it(site):
    page, registry = site.page, site.registry
    site.webhook.status = 503
    site.sensor.feed(np.concatenate([quiet(330), eventful(1)]))
    wait_until(lambda: notices.target(registry, 1).failure, "the webhook to refuse the event")
    expect(page.locator(".notice")).to_contain_text("Notifications to JSON are failing")
    site.trainer.kill()
    wait_until(lambda: not listening(site.consumer.port), "Mosquitto to end with its hub")
    site.webhook.status = 200
    site.trainer.start().wait_for("listening to the sensors")

    page.goto(link := link_to(site.webhook, "pond: heard an unusual sound"))
    page.get_by_role("button", name="Hear it").click()
    samples = played(page, page.locator("audio"))
    kept = site.tmp_path / "state/clips" / site.client.wait("event", phase="end", notify=True)["clip"]
    assert np.array_equal(samples, soundfile.read(kept, dtype="int16")[0])
    expect(page.get_by_role("img", name="A spectrogram of the event")).to_be_visible()

    rng = np.random.default_rng(5)
    site.sensor.feed(to_samples(breeze(150, rng) + hum(150, rng)))
    page.goto(link_to(site.webhook, "pond: drift"))
    page.get_by_role("button", name="Hear before and after").click()
    before, after = (played(page, page.locator(f"#take-{take} audio")) for take in ("before", "after"))
    assert len(before) == len(after) == 8 * RATE
    assert after.std() > 1.5 * before.std()
    page.get_by_role("link", name="Log").click()
    expect(page.get_by_text("Asked for the audio of")).to_have_count(2)

    page.get_by_role("link", name="pond").first.click()
    expect(page.locator("#picture image")).to_have_count(2)
    page.get_by_role("link", name="States").click()
    page.locator("main h2 a").first.click()
    page.locator("#title").fill("calm <day>")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#in-force")).to_have_text("In force on the sensor")
    site.sensor.feed(quiet(200, seed=8))
    wait_until(lambda: (site.client.messages("state")[-1]["background"] or {}).get("name") == "calm <day>", "its name")
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("#sensor-pond .state")).to_have_text("calm <day>")

    page.get_by_role("link", name="pond", exact=True).click()
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Sensitivity").fill("0.7")
    page.get_by_role("button", name="Save").click()
    site.client.wait("state", sensitivity=0.7)
    assert sum(link in message["message"].split() for message in site.webhook.received) == 1
    assert SECRET not in site.trainer.log.read_text()


def test_a_login_on_a_full_disk_says_so_and_the_link_still_works_later(tmp_path):
    with Trainer(tmp_path / "trainer", "--port", 0) as trainer, httpx.Client(trust_env=False, timeout=90) as client:
        link = access.login_link(Registry(tmp_path / "trainer"))
        # The trainer's log is shorter than this, and the registry's is longer.
        resource.prlimit(trainer.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        refused = client.get(link)
        assert (refused.status_code, "See that its disk has room" in refused.text) == (503, True)
        resource.prlimit(trainer.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert client.get(link, follow_redirects=True).status_code == 200
        trainer.stop()
