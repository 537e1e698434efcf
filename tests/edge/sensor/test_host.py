from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from soundpost.clock import Clock
from soundpost.mqtt.stamps import Stamper
from soundpost.sensor import host
from soundpost.sensor.link import faults

FIRMWARE, THERMOMETER = "sys/devices/platform/soc/soc:firmware/get_throttled", "sys/class/thermal/thermal_zone0/temp"
WIRELESS = """\
Inter-| sta-|   Quality        |   Discarded packets               | Missed | WE
 face | tus | link level noise |  nwid  crypt   frag  retry   misc | beacon | 22
 wlan0: 0000   49.  -61.  -256        0      0      0     12      0        0
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def readings(root):
    read = host.Gauges(root, root).read()
    return read.temperature_c, read.under_voltage, read.throttled, read.wifi_dbm


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (None, None, None, None)),
        ({THERMOMETER: "", "proc/net/wireless": WIRELESS[:150]}, (None, None, None, None)),
        ({THERMOMETER: "48312\n", FIRMWARE: "0\n", "proc/net/wireless": WIRELESS}, (48.3, False, False, -61)),
        ({THERMOMETER: "0\n", FIRMWARE: "50005\n"}, (0, True, True, None)),
        ({THERMOMETER: "-5200\n", FIRMWARE: "50000\n"}, (-5.2, False, False, None)),
        (
            {"sys/class/hwmon/hwmon1/name": "rpi_volt\n", "sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1\n"},
            (None, True, None, None),
        ),
    ],
)
def test_each_reading_is_null_where_there_is_none(tmp_path, files, expected):
    write(tmp_path, files)
    assert readings(tmp_path) == expected


def test_trouble_that_comes_and_goes_is_one_fault(tmp_path, monkeypatch):
    clock, sent = SimpleNamespace(now=0.0), []
    for module in (host, faults):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(host.shutil, "disk_usage", lambda _: SimpleNamespace(free=clock.free))
    write(tmp_path, {FIRMWARE: "0", THERMOMETER: "0"})
    health = faults.Faults(Mock(load=lambda *_: None), Stamper("pond", Clock(None)), sent.append)
    watch = host.HostWatch(host.Gauges(tmp_path, tmp_path), health)
    for minute in range(30):
        bad = minute in (1, 3, 8)
        write(tmp_path, {FIRMWARE: "5" if bad else "0", THERMOMETER: "81000" if bad else "70000"})
        clock.now, clock.free = 60.0 * minute, 10**6 * (90 if bad else 110)
        watch.check()
        assert watch.latest.under_voltage == watch.latest.throttled == (1 <= minute < 18)
    components = ["temperature", "power", "space"]
    assert [(one.component, one.ok) for one in sent] == [(name, ok) for ok in (False, True) for name in components]
