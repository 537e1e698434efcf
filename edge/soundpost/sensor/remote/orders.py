"""Obeys the hub's orders. An order picks one of a few fixed actions, and cannot bring a command of its own."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Final

import msgspec
from msgspec.structs import replace

from soundpost.errors import SoundpostError
from soundpost.mqtt.stamps import Stamper
from soundpost.protocol import messages
from soundpost.protocol.clips import PART_BYTES, ClipOrder, ClipPart
from soundpost.protocol.fields import MAX_TEXT
from soundpost.protocol.orders import Answer, Diagnosis, Order
from soundpost.protocol.signed import SignedOrder
from soundpost.protocol.topics import Topic
from soundpost.sensor.clips.recorder import Recorder
from soundpost.sensor.link.logbook import Logbook, without_secrets
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.settings import ActiveSettings
from soundpost.storage.store import Store

log = logging.getLogger(__name__)

_ENROL_JOB: Final = "enrol job"
_MOST_LOG_BYTES: Final = messages.MAX_MESSAGE_BYTES - 2_000


class Orders:
    """`restart` and `enrol` raise SoundpostError to refuse."""

    def __init__(
        self,
        settings: ActiveSettings,
        store: Store,
        stamp: Stamper,
        uplink: Uplink,
        logbook: Logbook,
        recorder: Recorder,
        *,
        examine: Callable[[], Iterable[Diagnosis]],
        restart: Callable[[], None],
        enrol: Callable[[], None],
        greeted: Callable[[], None],
    ) -> None:
        self._settings, self._recorder = settings, recorder
        self._serials = {Order.DOMAIN: 0, ClipOrder.DOMAIN: 0}
        self._store, self._stamp, self._uplink, self._logbook = store, stamp, uplink, logbook
        self._examine, self._restart, self._enrol, self._greeted = examine, restart, enrol, greeted

    def obey(self, order: Order) -> None:
        if not self._admits(order):
            return
        answer = Answer(**self._stamp(), job=order.job)
        try:
            answer = self._carry_out(order, answer)
        except SoundpostError as error:
            log.warning("the hub's order to %s is refused: %s", order.action, error)
            answer = replace(answer, refusal=_fit(str(error)))
        self._uplink.send(Topic.ANSWER, messages.encode(answer))

    def send_clip(self, order: ClipOrder) -> None:
        """One part of it, if the sensor's own config allows that."""
        if not self._admits(order):
            return
        part = ClipPart(**self._stamp(), subject=order.subject, take=order.take)
        try:
            clip = self._recorder.share(order.subject, order.take)
        except SoundpostError as error:
            part = replace(part, refusal=str(error))
        else:
            if not order.offset:
                log.info("sending the trainer a clip: %s (%s)", order.subject, order.take)
            data = clip[order.offset : order.offset + PART_BYTES]
            part = replace(
                part, offset=order.offset, size=len(clip), sha256=hashlib.sha256(clip).hexdigest(), data=data
            )
        self._uplink.send(Topic.CLIP_PART, messages.encode(part))

    def _admits(self, order: SignedOrder) -> bool:
        """Once, if a trusted key has signed it for this boot. Any other gets no answer, since anyone can send those."""
        with suppress(SoundpostError):
            self._settings.trust.check(order)
            if order.boot == self._stamp.boot and order.serial > self._serials[order.DOMAIN]:
                self._serials[order.DOMAIN] = order.serial
                return True
        self._uplink.drops.add("inbound")
        return False

    def _carry_out(self, order: Order, answer: Answer) -> Answer:
        match order.action:
            case "logs":
                lines = self._logbook.latest(order.lines)
                while len(msgspec.json.encode(lines)) > _MOST_LOG_BYTES:
                    del lines[: len(lines) // 10]
                return replace(answer, lines=tuple(lines))
            case "doctor":
                findings = (replace(one, detail=_fit(one.detail), fix=_fit(one.fix)) for one in self._examine())
                return replace(answer, findings=tuple(findings)[:50])
            case "restart":
                self._restart()
                log.info("restarting, by the hub's order")
            case "enrol" if self._store.load(_ENROL_JOB, str) != order.job:  # Else only our answer was lost.
                self._enrol()
                self._store.save(_ENROL_JOB, order.job)
                self._store.commit()
                log.info("learning the place afresh, by the hub's order")
            case "greet":
                self._greeted()
        return answer


def _fit(text: str) -> str:
    return without_secrets(text)[:MAX_TEXT]
