"""What `doctor` checks. Nothing here changes a sensor's state, so it can run beside one."""

import hashlib
import math
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import numpy as np
from msgspec.structs import replace

from soundpost.arrays import Floats
from soundpost.audio.convert import Converter
from soundpost.audio.devices import NoMicrophone
from soundpost.audio.health import CAUSES, find_defect
from soundpost.audio.kernels.layout import CHUNKS_PER_S
from soundpost.audio.mixing import Gain
from soundpost.clock import Clock
from soundpost.config import Config, exposed_secrets
from soundpost.errors import SoundpostError
from soundpost.features import layout
from soundpost.features.extractor import extract
from soundpost.model.file import load
from soundpost.mqtt.connection import Connection
from soundpost.mqtt.stamps import Stamper
from soundpost.native.library import load_all
from soundpost.protocol import messages
from soundpost.protocol.orders import Diagnosis
from soundpost.protocol.signed import fingerprint
from soundpost.protocol.topics import Topic, Topics
from soundpost.sensor.feed.live import live_input
from soundpost.sensor.host import LOW_DISK_MB, Gauges, diagnose
from soundpost.sensor.remote.status import Status
from soundpost.sensor.settings import ActiveSettings, configured_trust
from soundpost.sensor.updates.taggers import tagger_in_force
from soundpost.tagger.process import try_tagger
from soundpost.tagger.rules import unknown_alarms, unknown_names

LISTEN_S: Final = 3
_ECHO_S: Final = 5.0
_QUIET_DBFS: Final = -80.0
_LOUD_DBFS: Final = -15.0
_MICROPHONE_FIX: Final = "Set `microphone.device` to a name that is found."
_CAMERA_FIX: Final = "Check `camera.url`, and that the camera is on and has audio turned on."
_CERTIFICATE_FIXES: Final = {
    "mismatch": "Reach the broker under a name in its certificate, or add this one: soundpost hub --host NAME",
    "expired": "Renew the broker's certificate, or its CA's. If neither has expired, this clock is ahead.",
    "not yet valid": "This clock is behind, or the broker's was ahead when its certificate was made.",
    "": "Set `broker.ca_file` to the CA that signed the broker's certificate.",
}
"""By a part of OpenSSL's reason."""


_Check = tuple[str, Callable[[Config], Iterator[Diagnosis]], str]
"""Its name, itself, and the fix if it raises."""


def examine(config: Config, config_path: Path | None, *, microphone: bool = True) -> Iterator[Diagnosis]:
    checks: list[_Check] = [
        ("microphone", _microphone, _CAMERA_FIX if config.camera.url else _MICROPHONE_FIX),
        *_of_the_card(),
        ("tagger", _tagger_and_rules, "Copy the tagger again, and install Soundpost with its [tagger] extra."),
        ("keys", _keys, "Copy trainer.pub from the trainer's data folder again."),
        ("broker", _broker, "Correct the `broker` section of the config."),
    ]
    yield from _secrets(config, config_path)
    yield from _run(checks if microphone else checks[1:], config)
    yield from diagnose(Gauges(config.folder).read())


def examine_running(
    config: Config, status: Status, faults: dict[str, str], settings: ActiveSettings
) -> Iterator[Diagnosis]:
    """From inside a sensor. It opens no second microphone, tagger or connection, but tells how its own are doing."""
    if "microphone" in faults:
        yield Diagnosis("microphone", "failed", faults["microphone"])
    elif status.level.dbfs is None:
        yield Diagnosis("microphone", "warning", "it has given no audio yet")
    else:
        yield Diagnosis("microphone", "ok", "it gives healthy audio")
        yield _level(status.level.dbfs)
    yield from _secrets(config, None)
    yield from _run(_of_the_card(), config)
    if status.tagger_names and "tagger" not in faults:
        yield Diagnosis("tagger", "ok", f"it runs, and has {len(status.tagger_names)} classes")
    if "rules" not in faults:
        yield from _rules(replace(config, rules=settings.rules, states=settings.states), status.tagger_names)
    yield Diagnosis("keys", "ok", f"trusts {', '.join(map(fingerprint, settings.trust.keys))}")
    yield Diagnosis("broker", "ok", "it passed this order on")
    measured = list(diagnose(status.host.latest))
    yield from measured
    told = {"microphone", *(finding.check for finding in measured if finding.result == "failed")}
    yield from (Diagnosis(name, "failed", cause) for name, cause in faults.items() if name not in told)


def _of_the_card() -> list[_Check]:
    return [
        ("clock", _clock, "Check `clock_synced_file`."),
        ("disk", _disk, "Free some space, or set `state_dir` to a folder that this user can write."),
        ("model", _model, "Copy the model again, or remove `model` and let the sensor enrol."),
    ]


def _run(checks: list[_Check], config: Config) -> Iterator[Diagnosis]:
    for name, check, fix in checks:
        try:
            yield from check(config)
        except SoundpostError as error:
            yield Diagnosis(name, "failed", str(error), fix)
        except OSError as error:
            yield Diagnosis(name, "failed", f"{error.filename or config.folder}: {error.strerror}", fix)


def _secrets(config: Config, config_path: Path | None) -> Iterator[Diagnosis]:
    for path in exposed_secrets(config, config_path):
        yield Diagnosis("secrets", "failed", f"other users can read {path}", f"Run: chmod 600 {path}")


def _microphone(config: Config) -> Iterator[Diagnosis]:
    wanted = config.microphone
    blocks: list[Floats] = []
    try:
        with live_input(config) as microphone:
            while sum(map(len, blocks)) < LISTEN_S * microphone.rate:
                blocks.append(microphone.read()[0])
    except NoMicrophone as error:
        fix = "Plug it in, join the `audio` group, and stop a sensor that has it open: sudo systemctl stop soundpost"
        yield Diagnosis("microphone", "failed", str(error), _CAMERA_FIX if config.camera.url else fix)
        return
    yield Diagnosis("microphone", "ok", f"{microphone.name}, {microphone.rate} Hz, {microphone.channels} channels")
    gain = Gain(channel=wanted.channel, gain_db=wanted.gain_db)
    chunks = [
        gain.update(chunk)
        for chunk in np.array_split(np.concatenate(blocks)[: LISTEN_S * microphone.rate], LISTEN_S * CHUNKS_PER_S)
    ]
    defect, _ = Counter(map(find_defect, chunks)).most_common(1)[0]
    if defect:
        cause, _, fix = CAUSES[defect].partition(": ")
        yield Diagnosis("level", "failed", cause, f"{fix.capitalize()} (`microphone.gain_db`, alsamixer).")
        return
    converter = Converter(microphone.rate)
    samples = np.concatenate([*map(converter.update, chunks), converter.finish()])
    yield _level(float(np.median(layout.decode(extract(samples))[:, layout.LEVEL])))


def _level(dbfs: float) -> Diagnosis:
    detail = f"{dbfs:.0f} dBFS, A-weighted"
    if dbfs < _QUIET_DBFS:
        more = 6 * math.ceil((_QUIET_DBFS + 15 - dbfs) / 6)
        return Diagnosis(
            "level", "warning", f"{detail}: faint sounds will be lost", f"Add {more} to `microphone.gain_db`."
        )
    if dbfs > _LOUD_DBFS:
        return Diagnosis("level", "warning", f"{detail}: loud sounds will clip", "Lower the gain in alsamixer.")
    return Diagnosis("level", "ok", detail)


def _clock(config: Config) -> Iterator[Diagnosis]:
    clock = Clock(config.clock_synced_file)
    now = f"{clock.now():%Y-%m-%d %H:%M:%S} UTC"
    if clock.synced():
        yield Diagnosis("clock", "ok", f"{now}, synchronised")
    else:
        detail = f"{now}, not synchronised: alerts say so, and certificates' dates are not checked"
        yield Diagnosis("clock", "warning", detail, "Let it reach a time server: sudo timedatectl set-ntp true")


def _disk(config: Config) -> Iterator[Diagnosis]:
    folder = next(path for path in (config.folder.absolute(), *config.folder.absolute().parents) if path.exists())
    with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
        probe.write(bytes(65_536))
    free_mb = shutil.disk_usage(folder).free // 10**6
    if free_mb < LOW_DISK_MB:
        fix = "Free some space: the outbox and three models can need 100 MB."
        yield Diagnosis("disk", "warning", f"only {free_mb} MB free for {config.folder}", fix)
    else:
        yield Diagnosis("disk", "ok", f"{free_mb} MB free for {config.folder}")


def _model(config: Config) -> Iterator[Diagnosis]:
    if not all(library.linked for library in load_all()):
        fix = "Install binutils, and delete the kernel from Soundpost's cache folder."
        yield Diagnosis("features", "warning", "built without a linker, which costs 55 MB of memory", fix)
    pulled = _pulled_models(config)
    for path in pulled:
        if hashlib.sha256(path.read_bytes()).hexdigest() != path.stem:
            yield Diagnosis("model", "failed", f"{path} is damaged", "Restart the sensor, which pulls it again.")
        else:
            load(path)
            yield Diagnosis("model", "ok", f"the pulled model {path.stem[:12]} gives its known answer")
    if config.model:
        load(config.model)
        yield Diagnosis("model", "ok", f"{config.model} gives its known answer")
    elif not pulled:
        yield Diagnosis("model", "ok", "none yet: the sensor detects without one")


def _pulled_models(config: Config) -> list[Path]:
    """The newest last."""
    return sorted((config.folder / "models").glob("*.model"), key=lambda path: path.stat().st_mtime)


def _tagger_and_rules(config: Config) -> Iterator[Diagnosis]:
    tagger, known = tagger_in_force(config), list[str]()
    if tagger.model:
        known += try_tagger(tagger)
        yield Diagnosis("tagger", "ok", f"{tagger.model} runs, and has {len(known)} classes")
        for name in unknown_alarms(tagger, known):
            yield Diagnosis("rules", "failed", str(name), "Use YAMNet, or turn `tagger.notify_alarms` off.")
    yield from _rules(config, known)


def _rules(config: Config, classes: Sequence[str]) -> Iterator[Diagnosis]:
    """`classes` are the tagger's."""
    if not unknown_names(config.rules, ()):  # They name nothing.
        return
    known = [*classes, *(state.name for state in config.states.values() if state.name)]
    if path := [config.model, *_pulled_models(config)][-1]:
        with suppress(SoundpostError, OSError):  # The model's own check says so.
            sounds = load(path).sounds
            known += [*sounds.names, *sounds.ignored] if sounds else []
    fix = "`soundpost tags` lists the tagger's classes." if classes else "Teach that sound, or set `tagger.model`."
    unknown = unknown_names(config.rules, known)
    yield from (Diagnosis("rules", "failed", str(name), fix) for name in unknown)
    if not unknown:
        yield Diagnosis("rules", "ok", "each names a taught sound or one of the tagger's classes")


def _keys(config: Config) -> Iterator[Diagnosis]:
    trust = configured_trust(config)
    if trust.keys:
        yield Diagnosis("keys", "ok", f"trusts {', '.join(map(fingerprint, trust.keys))}")
    else:
        yield Diagnosis("keys", "warning", "none is trusted, so no update is taken", "Set `trust` to trainer.pub.")


def _broker(config: Config) -> Iterator[Diagnosis]:
    broker = config.broker.resolve()
    if broker is None:
        yield Diagnosis("broker", "warning", "none is set, so alerts are only printed", "Set `broker.url`.")
        return
    clock, topics = Clock(config.clock_synced_file), Topics(config.broker.prefix)
    path, echo = topics.of(config.name, Topic.PROBE), threading.Event()
    probe = messages.encode(messages.Probe(**Stamper(config.name, clock)()))

    def heard(_: str, payload: bytes) -> None:
        if payload == probe:
            echo.set()

    with Connection(broker, subscriptions=[path], on_message=heard, clock_synced=clock.synced) as connection:
        try:
            connection.wait()
        except SoundpostError as error:
            yield _refusal(str(error))
            return
        refusal = connection.deliver(path, probe)
        echoed = refusal is None and echo.wait(_ECHO_S)
    yield Diagnosis("broker", "ok", f"{broker}, MQTT {connection.protocol}")
    fix = f"In the broker's ACL, let {broker.username or 'it'} write and read under {path.removesuffix('probe')}"
    if refusal:
        yield Diagnosis("credentials", "failed", f"the broker refuses a message on {path}: {refusal}", fix)
    elif not echoed:
        yield Diagnosis("credentials", "failed", f"a message sent on {path} did not come back", fix)
    else:
        yield Diagnosis("credentials", "ok", f"a message sent on {path} came back")


def _refusal(error: str) -> Diagnosis:
    if "refused us" in error:
        return Diagnosis("credentials", "failed", error, "Check `broker.username` and the password.")
    if "certificate was refused" in error:
        fix = next(fix for reason, fix in _CERTIFICATE_FIXES.items() if reason in error)
        return Diagnosis("broker", "failed", error, fix)
    return Diagnosis("broker", "failed", error, "Check the network, the host and port, and that the broker runs.")
