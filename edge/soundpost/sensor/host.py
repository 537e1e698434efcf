"""The health of the computer itself: its card, its temperature, its power supply and its Wi-Fi."""

import math
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from soundpost.protocol.host import Host
from soundpost.protocol.orders import Diagnosis
from soundpost.sensor.link.faults import Faults

LOW_DISK_MB: Final = 100
"""The journal and three models can need this much."""
HOT_C: Final = 80
"""A Pi begins to slow itself down here."""
_EVERY_S: Final = 10.0
_HELD_S: Final = 600.0
"""A sag or a hot spell counts for this long, so that one that comes and goes is one fault."""
_UNDER_VOLTAGE: Final = 0b0001
_THROTTLED: Final = 0b1110
"""The bits of the Pi's `get_throttled` for a capped clock, throttling, and the soft temperature limit."""


class Gauges:
    """Reads what Linux exposes under `root`. The files are looked for once."""

    def __init__(self, folder: Path, root: Path = Path("/")) -> None:
        self._folder, self._version = folder, version("soundpost")
        self._thermometer = next(root.glob("sys/class/thermal/thermal_zone0/temp"), None)
        self._wireless = next(root.glob("proc/net/wireless"), None)
        self._firmware = next(root.glob("sys/devices/platform/soc*/*firmware/get_throttled"), None)
        monitors = (name for name in root.glob("sys/class/hwmon/*/name") if _text(name) == "rpi_volt")
        self._alarm = next((name.with_name("in0_lcrit_alarm") for name in monitors), None)

    def read(self) -> Host:
        free_mb = None
        with suppress(OSError):
            free_mb = shutil.disk_usage(self._folder).free // 10**6
        millidegrees, flags, alarm = _number(self._thermometer), _number(self._firmware, 16), _number(self._alarm)
        sags = [bool(bits & _UNDER_VOLTAGE) for bits in (flags, alarm) if bits is not None]
        return Host(
            version=self._version,
            disk_free_mb=free_mb,
            temperature_c=None
            if millidegrees is None or abs(millidegrees) > 200_000
            else round(millidegrees / 1000, 1),
            under_voltage=any(sags) if sags else None,
            throttled=None if flags is None else bool(flags & _THROTTLED),
            wifi_dbm=self._wifi_dbm(),
        )

    def _wifi_dbm(self) -> float | None:
        for line in _text(self._wireless).splitlines()[2:]:  # Such as `wlan0: 0000   54.  -56.  -256 ...`
            with suppress(ValueError, IndexError):
                if -120 < (level := float(line.split()[3])) < 0:
                    return level
        return None


def _text(path: Path | None) -> str:
    with suppress(OSError):
        return path.read_text().strip() if path else ""
    return ""


def _number(path: Path | None, base: int = 10) -> int | None:
    try:
        return int(_text(path), base)
    except ValueError:
        return None


def diagnose(host: Host) -> Iterator[Diagnosis]:
    """Of the temperature and the supply, where this computer can measure them."""
    if host.temperature_c is not None:
        fix = "Shade the box, or give it air."
        yield _finding(
            "temperature", host.temperature_c >= HOT_C, f"the processor is at {host.temperature_c:g} °C", fix
        )
    if host.under_voltage is not None:
        detail = "the supply's voltage is too low" if host.under_voltage else "the supply's voltage is steady"
        yield _finding("power", host.under_voltage, detail, "Use a stronger supply, or a shorter cable.")


def _space(host: Host) -> Iterator[Diagnosis]:
    if (free_mb := host.disk_free_mb) is not None:
        fix = "Free some space, or lower `clips.quota_mb`."
        yield _finding("space", free_mb < LOW_DISK_MB, f"its card has {free_mb} MB free", fix)


def _finding(check: str, failed: bool, detail: str, fix: str) -> Diagnosis:
    return Diagnosis(check, "failed", detail, fix) if failed else Diagnosis(check, "ok", detail)


class HostWatch:
    def __init__(self, gauges: Gauges, faults: Faults) -> None:
        self._gauges, self._faults = gauges, faults
        self._due = self._sagged = self._throttled = -math.inf
        self.latest = Host()

    def check(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due, host = now + _EVERY_S, self._gauges.read()
        for finding in (*diagnose(host), *_space(host)):
            if finding.result == "failed":
                self._faults.report(finding.check, f"{finding.detail}. {finding.fix}")
            else:
                self._faults.clear(finding.check, finding.detail, after_s=_HELD_S)
        self._sagged = now if host.under_voltage else self._sagged
        self._throttled = now if host.throttled else self._throttled
        self.latest = replace(
            host,
            under_voltage=now < self._sagged + _HELD_S or host.under_voltage,
            throttled=now < self._throttled + _HELD_S or host.throttled,
        )
