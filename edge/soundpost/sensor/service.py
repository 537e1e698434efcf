"""Puts the sensor together, and runs its loop."""

import logging
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from soundpost.audio.conditioning import Conditioner
from soundpost.clock import Clock
from soundpost.config import Config
from soundpost.errors import SoundpostError
from soundpost.mqtt.stamps import Stamper, device_id
from soundpost.native.library import load_all
from soundpost.pipeline import Pipeline
from soundpost.protocol import messages
from soundpost.protocol.orders import Diagnosis
from soundpost.protocol.topics import Topic
from soundpost.sensor.alerting.alerts import Alerts
from soundpost.sensor.analysis import Analysis, Batch
from soundpost.sensor.clips.recorder import Recorder
from soundpost.sensor.disk import Disk
from soundpost.sensor.feed import Feed
from soundpost.sensor.handoff import BoundedHandoff, Handoff
from soundpost.sensor.host import Gauges, HostWatch
from soundpost.sensor.link.logbook import Logbook
from soundpost.sensor.link.uplink import Uplink
from soundpost.sensor.remote.bands import BandLog
from soundpost.sensor.remote.orders import Orders
from soundpost.sensor.remote.status import Status
from soundpost.sensor.settings import ActiveSettings, configured_trust
from soundpost.sensor.tagging import Tagging
from soundpost.sensor.updates.deliveries import Deliveries
from soundpost.sensor.updates.models import Loaded, local_model
from soundpost.sensor.usage import UsageMeter, machines
from soundpost.sensor.watchdog import Watchdog
from soundpost.storage.store import Store
from soundpost.tagger.rules import named_sounds

log = logging.getLogger(__name__)

_TICK_S: Final = 0.25
_IDLE_TICK_S: Final = 1.5
"""Longer than the time between two batches of live audio, which wake the loop anyway."""
_FIRST_CONNECT_S: Final = 3.0
_DELIVER_S: Final = 10.0
_STOP_DELIVER_S: Final = 3.0
_AUDIO_RECOVERY_S: Final = 10.0
HUNG_S = 60.0


class SensorService:
    """Build it and `run` it on one thread. Only `stop` may be called from elsewhere, or from a signal handler.

    With `model_optional`, a damaged `config.model` is a fault to report and not a reason to stay deaf.
    """

    def __init__(
        self,
        config: Config,
        feed: Feed,
        *,
        observers: Iterable[Callable[[messages.FromSensor], None]] = (),
        model_optional: bool = False,
    ) -> None:
        broker, anchor, folder = config.broker.resolve(), configured_trust(config), config.folder
        load_all()  # The first time, this compiles for longer than any watchdog would wait.
        local, local_damage = local_model(config.model, optional=model_optional)
        self._config, self._handoff, self._watchdog = config, Handoff(), Watchdog()
        self._store = store = _open_store(config)
        self._logbook = Logbook(folder, [broker.password] if broker else [])
        logging.getLogger("soundpost").addHandler(self._logbook)
        stamp = Stamper(config.name, Clock(config.clock_synced_file), store, device_id(store, folder))
        self.boot = stamp.boot
        self._uplink = uplink = Uplink(config, broker, store, stamp, self._handoff)
        uplink.observers += observers
        self._faults = uplink.faults
        self._disk = Disk(folder, store, uplink)
        self._settings = settings = ActiveSettings(config, anchor, store, uplink.faults)
        self._host = HostWatch(Gauges(folder), uplink.faults)
        self._deliveries = deliveries = Deliveries(config, local, settings, store, stamp, uplink, self._disk)
        self._models = models = deliveries.models
        if local_damage and models.running.model is None:
            uplink.faults.report("model", f"{local_damage}; the sensor runs without a model")
        elif not deliveries.model.lost:
            uplink.faults.clear("model", "the model loads")

        pipeline, recorder = self._restored_pipeline(), Recorder(config, store, uplink, settings, self._taught)
        self._alerts = Alerts(
            store, stamp, uplink, settings, recorder, review=config.review, pace=feed.pace, taught=self._taught
        )
        usage = UsageMeter(store, settings)
        self._status = Status(config, stamp, uplink, settings, deliveries, self._alerts, self._host, usage, pipeline)
        self._bands = BandLog(stamp, uplink.publish, config.level_interval_s)
        self._tagging, self._analysis = self._listeners(pipeline, feed)

        orders = Orders(
            settings,
            store,
            stamp,
            uplink,
            self._logbook,
            recorder,
            examine=self._examine,
            restart=self._restart,
            enrol=self._enrol,
            greeted=deliveries.releases.greeted,
        )
        models.on_switch, deliveries.taggers.swap = self._switch, self._tagging.swap
        settings.on_change.append(self._apply_settings)
        uplink.on_connect.append(self._status.resend)
        uplink.handlers |= {
            Topic.SETTINGS: settings.receive,
            Topic.ORDER: orders.obey,
            Topic.CLIP_ORDER: orders.send_clip,
        }
        self._name_sounds()
        self._feed = feed
        self._ended = self._stopping = self._restarting = False
        self._error: BaseException | None = None
        self._silent_s = 0.0

    def stop(self) -> None:
        self._stopping, self._restarting = True, False
        self._handoff.post(self._analysis.stop)

    def run(self) -> None:
        """Returns when the input ends or after `stop`. If any part dies, it raises, and the status is `offline`."""
        try:
            self._tagging.start()
            self._connect()
            self._analysis.start()
            self._watchdog.notify("READY=1")
            while not self._ended:
                self._step(_TICK_S if self._uplink.quiet_s < _TICK_S else _IDLE_TICK_S)
                self._check_analysis()
        except Exception as error:
            self._analysis.stop()
            self._crashed(error)
        self._watchdog.notify("STOPPING=1")
        try:
            self._deliver()
        finally:
            self._tagging.close()
            self._uplink.close()
            self._store.close()
            logging.getLogger("soundpost").removeHandler(self._logbook)
        if self._restarting and not _under_systemd():
            os.execv(sys.executable, sys.orig_argv)
        if isinstance(self._error, Exception):
            raise self._error
        if self._error:  # Such as SystemExit, which would pass for success.
            raise RuntimeError("a thread has ended") from self._error

    def _listeners(self, pipeline: Pipeline, feed: Feed) -> tuple[Tagging, Analysis]:
        """Audio goes through the analysis and then the tagging, each on its own thread, and comes to `_take`."""
        config, batches = self._config, BoundedHandoff(self._handoff, depth=8)
        tagging = Tagging(
            self._deliveries.taggers.config,
            clip_s=config.clips.max_s if config.clips.kept else 0,
            live=feed.pace >= 1,
            on_batch=lambda batch: batches.post(partial(self._take, batch)),
            on_end=lambda error: self._handoff.post(partial(self._input_ended, error)),
            rules=lambda: self._settings.rules,
            sounds=lambda: model.sounds if (model := self._models.running.model) else None,
        )
        return tagging, Analysis(
            pipeline,
            Conditioner(channel=config.microphone.channel, gain_db=config.microphone.gain_db),
            feed,
            model_sha256=self._models.running.sha256,
            on_batch=tagging.take,
            on_end=tagging.end,
        )

    def _apply_settings(self) -> None:
        self._analysis.set_sensitivity(self._settings.sensitivity)
        self._analysis.configure(self._settings.states)
        self._name_sounds()

    def _name_sounds(self) -> None:
        settings = self._settings
        self._uplink.name_sounds(named_sounds(settings.rules, self._config.tagger), machines(settings.states))

    def _examine(self) -> Iterable[Diagnosis]:
        from soundpost.sensor.checks import examine_running  # Seldom needed, and it imports every kind of input.

        return examine_running(self._config, self._status, self._faults.causes, self._settings)

    def _restart(self) -> None:
        if self._deliveries.release.record.attempt:
            raise SoundpostError("it is being upgraded, which restarts it")
        is_pipe = self._feed.stall_s is not None  # No other feed leaves it to us to notice a stall.
        if is_pipe and not _under_systemd():
            raise SoundpostError("it reads its audio from a pipe, which it could not open again")
        self.stop()
        self._restarting = True

    def _enrol(self) -> None:
        self._models.forget_place(self._deliveries.model.record.confirmed)
        self._analysis.enrol()

    def _restored_pipeline(self) -> Pipeline:
        try:
            if snapshot := self._disk.read_snapshot():
                pipeline = self._new_pipeline()
                pipeline.restore(snapshot)
                return pipeline
        except SoundpostError as error:
            self._store.damage.append(f"what was known of the background is lost, and is learned again: {error}")
        return self._new_pipeline()

    def _new_pipeline(self) -> Pipeline:
        config, settings = self._config, self._settings
        pipeline = Pipeline(
            self._models.running.model,
            method=config.method,
            sensitivity=settings.sensitivity,
            enrol_s=config.enrol_s,
            review=config.review,
        )
        pipeline.configure(settings.states)
        return pipeline

    def _connect(self) -> None:
        """Gives the broker a moment, so that a replay's first alerts are live and meet the retained settings."""
        if connection := self._uplink.connection:
            connection.start()
            with suppress(SoundpostError):
                connection.wait(_FIRST_CONNECT_S)
        self._step(0)

    def _step(self, wait_s: float = _TICK_S) -> None:
        began = time.monotonic()
        self._handoff.run(wait_s)
        self._silent_s += min(time.monotonic() - began, wait_s)  # A pause of the whole process is not a hang.
        if not self._error:
            self._deliveries.advance()
        self._host.check()
        self._uplink.check()
        self._uplink.drops.save()
        self._disk.flush()
        self._uplink.pump()
        self._status.pump()
        self._uplink.pump_for_trainer()
        self._deliveries.pump()

    def _check_analysis(self) -> None:
        if self._silent_s > HUNG_S:
            raise RuntimeError(f"the analysis has not answered for {HUNG_S:g} s")

    def _take(self, batch: Batch) -> None:
        self._silent_s = 0
        self._alerts.take(batch)
        if self._uplink.connection:  # Nobody else reads these.
            self._status.take(batch)
            self._bands.take(batch)
        self._deliveries.hear(batch)
        if batch.snapshot:
            self._disk.keep_snapshot(batch.snapshot)
        if batch.cause:
            self._faults.report("microphone", f"{batch.microphone}: {batch.cause}", kind=batch.microphone)
        elif batch.microphone == "ok":
            self._faults.clear("microphone", "it gives healthy audio again")
        if trouble := self._feed.trouble:
            self._faults.report("camera", trouble)
        else:
            self._faults.clear("camera", "its connection holds")
        if batch.tagger_fault:
            self._faults.report("tagger", f"events get no tags: {batch.tagger_fault}")
        elif batch.tagger_fault is not None:
            self._faults.clear("tagger", "it works again")
        if batch.lost_s:
            self._uplink.drops.add("audio_s", batch.lost_s)
            self._faults.report(
                "audio", f"{batch.lost_s:.1f} s were lost: the input overflowed or analysis fell behind"
            )
        elif batch.audio:
            self._faults.clear("audio", "audio is analysed without loss", after_s=_AUDIO_RECOVERY_S)
        if batch.audio or batch.cause:
            self._watchdog.feed()

    def _taught(self) -> Sequence[str]:
        return self._models.taught

    def _switch(self, loaded: Loaded) -> None:
        self._analysis.switch(loaded.model, loaded.sha256)
        self._status.switch(loaded.model)

    def _input_ended(self, error: BaseException | None) -> None:
        self._ended = True
        if error and self._analysis.crashed and not isinstance(error, SoundpostError):
            self._crashed(error)
        elif error:
            self._error = error
            if "microphone" not in self._faults.active:
                self._faults.report("audio", f"the sensor stops: {error}", kind="input")

    def _crashed(self, error: BaseException) -> None:
        self._error = self._error or error
        self._uplink.handlers.clear()  # They would wait for an analysis that may never answer.
        self._logbook.write("".join(traceback.format_exception(error)))
        self._deliveries.abandon(f"the sensor crashed during its trial: {error!r}")
        self._faults.report("audio", f"the sensor has crashed, and exits: {error!r}", kind="crash")

    def _deliver(self) -> None:
        uplink, began = self._uplink, time.monotonic()
        self._bands.flush()
        uplink.outbox.journal.save()
        self._disk.flush(force=True)
        while time.monotonic() - began < (_STOP_DELIVER_S if self._stopping else _DELIVER_S):
            if uplink.connection and not uplink.online:
                if self._stopping:
                    break
                uplink.connection.retry_now()
            self._step(_TICK_S if uplink.connection else 0)
            # A replay stays for the trainer's answer, so that even a fast one gets the model merged from its drift.
            talking = self._deliveries.busy or uplink.expecting
            if uplink.delivered and (self._stopping or self._error or not talking):
                break
        if self._ended and (batch := self._analysis.settle()):
            self._take(batch)
        self._deliveries.stop()
        uplink.drops.save(now=True)
        self._disk.flush(force=True)
        self._status.pump(force=True)
        if uplink.outbox and uplink.connection:
            where = "are lost, as the disk takes no writes" if self._store.error else "wait for the next run"
            log.warning("%d messages were not delivered, and %s", len(uplink.outbox), where)


def _under_systemd() -> bool:
    """Which starts the sensor again when it exits."""
    return "NOTIFY_SOCKET" in os.environ


def _open_store(config: Config) -> Store:
    store = Store(config.folder)
    owner = store.load("vital/sensor", str)
    if owner is None:
        store.save("vital/sensor", config.name)
    elif owner != config.name:
        store.close()
        raise SoundpostError(
            f"{config.folder} holds the alerts and models of the sensor {owner}, not {config.name}: "
            "give each sensor its own --state-dir"
        )
    return store
