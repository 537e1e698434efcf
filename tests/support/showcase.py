"""A made-up fleet with a month of history, and a sensor in every state that the console shows."""

import io
import time
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import soundfile
from msgspec.structs import replace

from soundpost.background.norm import Norm, in_db
from soundpost.drift.words import describe
from soundpost.features import layout
from soundpost.features.blocks import LEVELS, blocks_of, rows_of
from soundpost.model.file import dumps
from soundpost.model.model import Step
from soundpost.protocol.bands import STEP_DB, BandLevels, StateMinute
from soundpost.protocol.base import Background
from soundpost.protocol.messages import Tag
from soundpost.protocol.settings import StateSettings
from soundpost.protocol.topics import OFFLINE, ONLINE, Topic
from soundpost_trainer.fleet.changes import parts, rollouts
from soundpost_trainer.fleet.registry import bands, changes, history, sensors, settings, versions
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.service import intake
from tests.support.fleet import Voice, tell
from tests.support.sites import heard, trained_model
from tests.support.sounds import events_of


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC)


class Actor(Voice):
    """A sensor that tells its story straight to the registry."""

    def __init__(self, registry, name, *, model=True):
        super().__init__(name)
        self.registry = registry
        self.connects(ONLINE)
        if model:
            parts.publish(registry, name, dumps(trained_model()), name="site.model")
        self.catches_up()

    @property
    def head(self):
        return versions.head(self.registry, self.name)

    def connects(self, status):
        intake.take(self.registry, self.name, Topic.STATUS, status)

    def catches_up(self, **state):
        """It runs the model on offer, and says how it is."""
        if head := self.head:
            tell(self.registry, self.report(head, "confirmed"))
            state = {
                "model_version": head.version,
                "model_sha256": head.sha256,
                "highest_version": head.version,
            } | state
        sensor = sensors.get(self.registry, self.name)
        state = {
            "settings_version": sensor.settings_version,
            "settings": settings.remote(self.registry, sensor),
        } | state
        tell(
            self.registry,
            self.state(
                **{"software": version("soundpost"), "level_dbfs": -45.0 - sum(self.name.encode()) % 11} | state
            ),
        )

    def drifts(self, episode="hum", *, evidence=True, ago_s=0, **fields):
        """A hum begins. Gives the id of its change."""
        features = heard(240, seed=3, hum_from_s=0)[0]
        rows, blocks = rows_of(features), in_db(blocks_of(features))
        before, after = Norm.fit(in_db(blocks_of(heard(300, seed=1)[0]))), Norm.fit(blocks)
        spectra = {"before_db": tuple(before.mean[LEVELS].tolist()), "after_db": tuple(after.mean[LEVELS].tolist())}
        drift = self.drift(episode, describe(before, blocks, rows).words, sound=episode, standing="unknown", **fields)
        tell(self.registry, replace(drift, time=ago(ago_s), onset=ago(ago_s + 170), **spectra))
        if evidence:
            tell(self.registry, *self.evidence(episode, rows, self.head.sha256))
        return changes.find(self.registry, self.name, episode, "merge").id

    def hears(self, sound, *, ago_s=0, n=0, **fields):
        examples = events_of(sound)
        rows, background_db = examples[n % len(examples)]
        fields = {"background_db": tuple(background_db.tolist()), "duration_s": float(len(rows))} | fields
        tell(self.registry, self.event(f"{sound}-{n}", rows=rows, start_time=ago(ago_s), **fields))


def add_levels(registry, name, *, days=30, louder_s=0, silent_s=(0, 0)):
    """Loud by day, with a step up `louder_s` ago and a gap."""
    rng, now = np.random.default_rng(0), time.time()
    with registry.writing():
        for past in [*range(days * DAY_S, 2 * DAY_S, -450), *range(2 * DAY_S, 0, -60)]:
            if not silent_s[0] > past > silent_s[1]:
                level = -54 - 4 * np.cos(2 * np.pi * (now - past) / DAY_S - 0.8) + 2 * rng.exponential() ** 1.3 / 2
                history.note_level(registry, name, now - past, float(level + 9 * (past < louder_s)))


def wav(rate=16_000):
    file = io.BytesIO()
    soundfile.write(file, np.arange(500, dtype=np.int16), rate, format="WAV")
    return file.getvalue()


def report_bands(registry, name, heard, runs=()):
    """One message, of (time, state, seconds, band levels) for each stretch."""
    latest = max(at for at, *_ in heard)
    stretches = [
        StateMinute(latest - at, seconds, state.id, np.full(layout.BANDS, db / STEP_DB).astype("<i2").tobytes(), -50.0)
        for at, state, seconds, db in heard
    ]
    message = Voice(name).make(
        BandLevels,
        stretches=stretches,
        states={state for _, state, *_ in heard} | {state for state, _ in runs},
        runs=[(state.id, seconds) for state, seconds in runs],
    )
    bands.take(registry, message, latest)


PUMP_ON, PUMP_OFF = Background("3f9a", "pump on", "normal"), Background("b27c", None, "normal")
HUM = Background("e410", None, "unknown")


def add_bands(registry, name, *, days=120, coarse_s=7 * DAY_S, fine_s=DAY_S, hum_s=0, silent_s=(0, 0)):
    """A pump that runs one hour in three, whose bearing has worn by 9 dB near 4 kHz over the last six weeks."""
    rng, now, band = np.random.default_rng(0), time.time(), np.arange(layout.BANDS)
    pasts = [
        *range(days * DAY_S, coarse_s, -8 * 3_600),
        *range(coarse_s, fine_s, -900),
        *range(fine_s, 0, -300),
    ]

    def state_at(past):
        return HUM if hum_s - 900 < past < hum_s else PUMP_ON if past // 3_600 % 3 == 0 else PUMP_OFF

    def stretch(past):
        on, day = past // 3_600 % 3 == 0, (past < coarse_s) * 2 * np.cos(2 * np.pi * (now - past) / DAY_S - 0.8)
        wear = 9 * max(1 - past / (42 * DAY_S), 0) ** 1.5 * np.exp(-(((band - 24) / 2) ** 2))
        db = -62 - 0.6 * band - day + rng.normal(0, 0.5, layout.BANDS) + on * (7 + 7 * np.isin(band, (3, 7)) + wear)
        db += (past < hum_s) * 15 * np.isin(band, (0, 1, 2))
        return now - past, state_at(past), 60, db

    with registry.writing():
        for before, past in zip([pasts[0] + 300, *pasts], pasts, strict=False):
            if not silent_s[0] > past > silent_s[1]:
                runs = [(state_at(then), 300) for then in range(before, past, -300)]
                report_bands(registry, name, [stretch(past - 60 * n) for n in range(5 if past <= fine_s else 1)], runs)


def fill(registry):
    """Gives the ids of a merged drift at pump-house and of one that is held at boiler-room."""
    rng = np.random.default_rng(1)
    pump = Actor(registry, "pump-house")
    add_levels(registry, pump.name, louder_s=5 * 3_600, silent_s=(15 * 3_600, 13.5 * 3_600))
    add_bands(registry, pump.name, hum_s=5 * 3_600, silent_s=(15 * 3_600, 13.5 * 3_600))
    with registry.writing():
        for n, past in enumerate(np.r_[rng.uniform(0, 30 * DAY_S, 60), rng.uniform(0, 13 * 3_600, 50)].tolist()):
            sound = ("knock", "whistle", "knock", "engine", "knock")[n % 5]
            label = "valve" if sound == "engine" else None
            pump.hears(
                sound,
                ago_s=past,
                n=n,
                label=label,
                clip="clip.wav",
                notify=n % 9 == 0,
                excess_db=float(rng.uniform(9, 20)),
            )
    tell(
        registry,
        pump.health("microphone", False, "no signal", time=ago(15 * 3_600)),
        pump.health("microphone", True, "the signal is back", time=ago(13.5 * 3_600)),
    )
    settings.change(registry, pump.name, states={PUMP_ON.id: StateSettings(name=PUMP_ON.name, longest_s=7_200)})
    merged = pump.drifts(ago_s=5 * 3_600 - 170, tags=(Tag("Hum", 0.6),), state=PUMP_OFF.id, notify=True)
    pump.catches_up(needs_review=True, scene="plant room", background=PUMP_ON, shares_clips=True)

    boiler = Actor(registry, "boiler-room")
    settings.change(registry, boiler.name, manual_review=True)
    held = boiler.drifts("leak", ago_s=1_800)
    boiler.catches_up(drift_active=True)

    orchard = Actor(registry, "orchard")
    tell(registry, orchard.health("microphone", False, "the microphone has given only zeros for 30 s"))
    Actor(registry, "north-gate").connects(OFFLINE)
    registry.update("sensors", {"name": "north-gate"}, last_seen=time.time() - 3 * 3_600)
    Actor(registry, "weir").catches_up(drift_active=True)
    Actor(registry, "compressor").catches_up(drift_active=True, background=Background("77d1", "air leak", "fault"))
    Actor(registry, "new-barn", model=False).catches_up(enrolling=True, enrol_s=DAY_S, enrol_left_s=15 * 3_600)
    sensors.add(registry, "spare")

    other = dumps(replace(trained_model(), lineage=(Step("train", "spring"),)))
    mill = Actor(registry, "mill-race")
    failed = parts.publish(registry, mill.name, other, name="spring.model")
    tell(registry, mill.report(failed, "rolled_back", "it called 64% of the seconds foreground, against 3% before"))
    ponds = [Actor(registry, f"pond-{n}") for n in range(1, 6)]
    rollouts.start(registry, other, rollouts.in_stages([pond.name for pond in ponds], (1, 2)), name="spring.model")
    for pond in ponds[:2]:
        pond.catches_up()
        rollouts.advance_all(registry)
    for site, names in {
        "Waterworks": ("pump-house", "boiler-room", "compressor", "weir"),
        "Farm": ("orchard", "new-barn"),
    }.items():
        for name in names:
            sensors.set_site(registry, name, site)
    return merged, held
