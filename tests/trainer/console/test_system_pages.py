"""Orders and upgrades in the console, with made-up sensors."""

import pytest

from soundpost.protocol.host import Host
from soundpost.protocol.orders import Answer, Diagnosis
from soundpost.protocol.releases import Installed
from soundpost_trainer.fleet.changes import rollouts
from soundpost_trainer.fleet.registry import orders, upgrades
from soundpost_trainer.release import locks
from tests.support.fleet import Voice, tell

PLATFORM = "cp313-aarch64"


def hear(registry, name, version="0.0.9", **fields):
    installed = Installed(platform=PLATFORM, wheels=b"".join(wheel.mark for wheel in locks.wheels(PLATFORM)))
    host, voice = Host(version=version, disk_free_mb=5_210, temperature_c=0.0, wifi_dbm=-61), Voice(name)
    usual = {"host": host, "release": installed, "trusted_keys": (registry.fact("key"),), "software": version}
    tell(registry, voice.state(**usual | fields))
    return voice


@pytest.fixture
def pond(registry):
    return hear(registry, "pond")


def test_an_order_is_pending_until_the_sensor_answers_and_its_text_stays_text(registry, operator, pond):
    assert "5,210 MB free · 0 °C · Wi-Fi -61 dBm" in operator.get("/sensors/pond/system").text
    for action in ("logs", "doctor", "restart", "restart"):
        operator.post(f"/sensors/pond/orders/{action}", data={"csrf": operator.csrf})
    assert operator.get("/sensors/pond/system").text.count("Asked ") == 3
    for action, fields in (
        ("logs", {"lines": ("<b>one</b>", "two")}),
        ("doctor", {"findings": (Diagnosis("clock", "warning", "<b>unset</b>", "Set it."),)}),
        ("restart", {"refusal": "<b>busy</b>"}),
    ):
        tell(registry, pond.make(Answer, job=orders.latest(registry, "pond", action).job, **fields))
    page = operator.get("/sensors/pond/system").text
    assert all(f"&lt;b&gt;{word}&lt;/b&gt;" in page for word in ("one", "unset", "busy"))
    assert "Asked " not in page
    assert operator.post("/sensors/pond/orders/greet", data={"csrf": operator.csrf}).status_code == 400


def test_the_software_page_upgrades_those_that_can_be_in_stages(registry, operator, pond):
    hear(registry, "barn")
    hear(registry, "ahead", "99.0.0")
    hear(registry, "closed", release=None)
    hear(registry, "earlier", host=None, release=None)
    page = operator.get("/software").text
    assert all(text in page for text in ("Upgrade 2 sensors", "--allow-older", "remote_upgrades", "by hand"))
    assert "by hand" in operator.get("/sensors/earlier/system").text
    assert "brings 2 sensors" in operator.submit("/software", names="barn pond")
    assert [bool(upgrades.latest(registry, name)) for name in ("barn", "pond")] == [True, False]
    assert "still running" in operator.submit("/software", names="pond")
    rollouts.cancel(registry, 1)
    assert upgrades.to_offer(upgrades.latest(registry, "barn")) is None
    assert "brings 1 sensor" in operator.submit("/software", names="pond")
