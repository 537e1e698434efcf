"""Asks sensors for what the trainer lacks of their journals, and finds those that are no longer there."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from soundpost.protocol.journal import Fetch
from soundpost.protocol.topics import Topic
from soundpost_trainer.fleet.registry import sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import Sensor
from soundpost_trainer.fleet.service import intake

log = logging.getLogger(__name__)

ROLL_CALL_S = 35.0
"""Longer than a sensor waits between its tries to connect."""
_FIRST_WAIT_S: Final = 2.0
_LONGEST_WAIT_S: Final = 60.0
_UNANSWERED: Final = 8
_SENSORS_A_TURN: Final = 100


@dataclass
class _Attempt:
    due: float = 0.0
    sent: Fetch | None = None
    tries: int = 0


class Fetcher:
    """Each sensor has one fetch under way at most. One that goes unanswered is sent again, ever later."""

    def __init__(self, registry: Registry, send: Callable[[Fetch], None]) -> None:
        self._registry, self._send = registry, send
        self._attempts: dict[str, _Attempt] = {}
        self._checked: dict[str, str] = {}
        """For each sensor, the boot that has answered a fetch. No other's numbers can be taken on trust."""
        self._absent: set[str] = set()
        self._roll_call_ends = 0.0

    def connected(self) -> None:
        """A broker may have lost a sensor's last will, and some send no retained message to a wildcard."""
        self._absent = set(self._registry.column("SELECT name FROM sensors WHERE online"))
        self._roll_call_ends = time.monotonic() + ROLL_CALL_S
        self._attempts, self._checked = {name: _Attempt() for name in self._absent}, {}

    def heard(self, name: str, topic: Topic, *, retained: bool) -> None:
        """Once the message is stored."""
        if topic == Topic.STATUS or not retained:  # A broker that has kept a status has watched the sensor meanwhile.
            self._absent.discard(name)
        attempt = self._attempts.setdefault(name, _Attempt())
        if topic == Topic.STATUS:
            attempt.due, attempt.tries = 0, 0
        elif topic == Topic.JOURNAL and (sensor := sensors.find(self._registry, name)) and sensor.state:
            self._checked[name] = sensor.state.boot
            fetch = self._wanted(sensor)
            if not (fetch and attempt.sent and fetch.after == attempt.sent.after):  # Else the page was of no use.
                attempt.due, attempt.tries = 0, 0

    def tend(self) -> None:
        now = time.monotonic()
        due = [name for name, attempt in self._attempts.items() if attempt.due <= now]
        for name in due[:_SENSORS_A_TURN]:
            attempt, sensor = self._attempts.pop(name), sensors.find(self._registry, name)
            if sensor and (fetch := self._wanted(sensor)):
                self._send(fetch)
                wait_s = min(_FIRST_WAIT_S * 1.5 ** min(attempt.tries, 30), _LONGEST_WAIT_S)
                self._attempts[name] = _Attempt(now + wait_s, fetch, attempt.tries + 1)
                if attempt.tries == _UNANSWERED and not fetch.shared_id:
                    log.warning("%s answers no fetch: does the broker's ACL allow `fetch` and `journal`?", name)
        if self._absent and now > self._roll_call_ends:
            with self._registry.writing():
                for sensor in filter(None, (sensors.find(self._registry, name) for name in self._absent)):
                    intake.set_online(self._registry, sensor, False, time.time())
            self._absent.clear()

    def _wanted(self, sensor: Sensor) -> Fetch | None:
        devices, state, now = sensor.devices, sensor.state, time.time()
        if state is None or sensor.online is False:
            return None
        device = devices.find(devices.speaking if devices.is_second(devices.speaking, now) else state.device)
        if device is None or device.id is None:
            return None
        progress, shared = device.progress, devices.are_shared(now)
        if not (progress.behind or progress.ahead or shared or self._checked.get(sensor.name) != state.boot):
            return None
        return Fetch(
            sensor=sensor.name, device=device.id, after=progress.through, until=progress.until, shared_id=shared
        )
