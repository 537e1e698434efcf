"""What the fleet functions give back. Times are seconds since 1970. Text may come from a sensor: escape it."""

from typing import Any, Final, Literal, TypeAlias

from msgspec import Struct, field

from soundpost.protocol.messages import State
from soundpost.results import Standing
from soundpost_trainer.adaptation.findings import Finding as Finding
from soundpost_trainer.fleet.registry.devices import Devices
from soundpost_trainer.fleet.registry.operator_settings import OperatorSettings

ChangeStatus: TypeAlias = Literal[
    "collecting",  # The drift is alerted; its evidence has yet to come.
    "queued",
    "waiting",  # For a model that the trainer does not hold.
    "held",  # For the operator: the gate stopped it, or the sensor's merges need consent.
    "applied",  # It is in the head.
    "undone",
    "refused",
    "failed",  # The sensor refused or rolled back the model that had it.
    "replaced",  # By a published model.
    "unusable",
    "settled",  # It needs no model of its own: the model has its sound already, or it is about a limit.
]
# These tuples are also valid SQL, as in f"status IN {UNDER_WAY}".
UNDER_WAY: Final = ("collecting", "queued", "waiting")
"""The statuses of a change that will be applied when it can be."""
TO_DO: Final = (*UNDER_WAY, "held")
"""Those of a change that is not yet in the model, and may be."""
OPEN: Final = ("queued", "waiting", "held")
"""Those of them that it has once its evidence is here."""
TOPIC: Final = "iif(kind = 'limit', json_extract(details, '$.kind'), '') || coalesce(sound, episode)"
"""In SQL, what a change is about. Changes with one topic are reviewed as one."""
VersionStatus: TypeAlias = Literal[
    "offered",
    "installed",
    "confirmed",
    "refused",
    "rolled_back",
    "withdrawn",  # Its rollout stopped before the sensor took it.
    "renumbered",  # The sensor had tried this number or a higher one, so it is offered under another.
]
FAILED: Final = ("refused", "rolled_back")
TAKEN: Final = ("installed", "confirmed")
Attention: TypeAlias = Literal[
    "deaf",
    "known fault",  # A sound that an operator has called a fault is in force.
    "stopped",  # A state has been away for too long, and is not back.
    "overrun",
    "offline",
    "shared id",
    "fault",  # Of the sensor itself.
    "update failed",
    "awaiting review",
    "waiting",
    "drifting",
    "needs upgrade",
]
"""The most urgent first."""


class Sensor(Struct, frozen=True):
    name: str
    named: bool
    """Whether an operator has named it in a command, as opposed to its only turning up."""
    first_seen: float
    last_seen: float | None
    online: bool | None
    """None until it first connects."""
    state: State | None
    """What it last said of itself."""
    faults: dict[str, str]
    """The cause for each component that has not recovered."""
    failure: str | None
    """Why its last update failed."""
    settings: OperatorSettings
    settings_version: int
    head: int | None
    """The version that it should run, and that the next change builds on."""
    refused: int
    """How many of its messages the trainer refused; `refusal` is the latest cause."""
    refusal: str | None
    dropped: int
    """How many rows of its history were dropped for their number, before their time."""
    revision: int
    """Rises whenever its versions, or what a new one depends on, change."""
    lost: int
    """How many of its messages never arrived, and were no longer in its journal."""
    devices: Devices
    site: str | None = None
    """The operator's word for where it is, which groups sensors."""

    @property
    def manual_review(self) -> bool:
        return self.settings.manual_review or (self.state is not None and self.state.review == "manual")


class SensorSummary(Struct, frozen=True):
    sensor: Sensor
    attention: tuple[Attention, ...]
    to_review: int
    """The sounds and held changes that await a person's word."""
    waiting: int
    inherited_sounds: tuple[str, ...]
    """Those of `to_review` that came with a published model, and so have no drift here."""
    overdue: dict[str, str | None]
    """The state that is now `stopped`, and the one that is in an `overrun`."""

    @property
    def inherited(self) -> int:
        return len(self.inherited_sounds)

    @property
    def behind(self) -> int:
        """How many entries of its journal the trainer has yet to fetch."""
        device = self.sensor.state and self.sensor.devices.find(self.sensor.state.device)
        return device.progress.behind if device else 0


class AppliedChange(Struct, frozen=True, array_like=True):
    change: int
    parent_sha256: str | None


class Version(Struct, frozen=True):
    sensor: str
    version: int
    sha256: str
    size: int
    origin: str
    """`publish`, `rollout`, `rollback`, `undo`, or the kind of the change that made it."""
    note: str
    copy_of: int | None
    """The first version that had this model, if this one is a rollback or was renumbered."""
    trial: bool
    """False if a person ordered it, so that the sensor must not prefer the model before it."""
    unreviewed: tuple[str, ...]
    """The sounds that it learned with no verdict."""
    status: VersionStatus
    reason: str
    created: float
    kept: bool
    """Whether its file is kept, so that it can be rolled back to."""
    applied: tuple[AppliedChange, ...] = field(name="line")
    """The changes made to the published or enrolled model that it comes from, oldest first."""
    states: dict[str, Standing] = {}
    """The standing that each of its states was born with. Empty if it has no place."""


class Change(Struct, frozen=True):
    id: int
    sensor: str
    kind: str
    """`merge` or `limit` for a drift, `enrolment`, or one of lessons.KINDS."""
    episode: str
    status: ChangeStatus
    reason: str
    summary: str
    """For a drift, what changed in plain terms."""
    details: dict[str, Any]
    """For a drift: `onset`, and its message's keys from `distance` on. For an enrolment: `drifted`."""
    findings: tuple[Finding, ...]
    judged_by: str | None
    """The SHA-256 of the model that the sensor ran when it gathered the evidence."""
    consent: bool
    """A person has asked for it, so manual review does not hold it."""
    overrule: bool
    """The operator saw the gate's objection and wants it all the same."""
    created: float
    sound: str | None = None
    """For a drift, the id of its sound's state, or of the state that is overdue."""
    reviewed: bool = True
    """It needs no word from a person, or has had one."""
    ended: float | None = None
    """When a drift was over."""

    @property
    def is_drift(self) -> bool:
        return self.kind in ("merge", "limit")

    @property
    def topic(self) -> str:
        """As TOPIC."""
        return f"{self.details['kind'] if self.kind == 'limit' else ''}{self.sound or self.episode}"


class Event(Struct, frozen=True):
    id: int
    sensor: str
    event_id: str
    time: float
    duration_s: float | None
    """None until its end arrives."""
    label: str | None
    notify: bool
    late: bool
    excess_db: float
    peak_dbfs: float | None
    within: str | None = None
    """The `event_id` of the longer event that it sounds within."""
    clip: bool = False
    """Whether the sensor kept a clip of it."""
    tags: tuple[str, ...] = ()
    """The names in the sensor's rules that it matched, and then the tagger's labels, the most telling first."""
    time_uncertain: bool = False
    """The sensor's clock was not set, and nothing has shown how wrong it was."""
    held: str | None = None
    """Why it did not notify."""
    no_clip: str | None = None
    """Why the sensor kept no clip of it, in its own words."""


class HistoryEntry(Struct, frozen=True):
    time: float
    kind: Literal["event", "drift", "health", "status", "model", "change", "action", "gap"]
    text: str
    details: dict[str, Any] = {}
    time_uncertain: bool = False


class Level(Struct, frozen=True):
    time: float
    mean_dbfs: float
    highest_dbfs: float


class Member(Struct, frozen=True):
    sensor: str
    stage: int
    version: int | None
    status: Literal["pending", "offered", "confirmed", "failed", "skipped"]


class Rollout(Struct, frozen=True):
    id: int
    sha256: str
    note: str
    unreviewed: tuple[str, ...]
    status: Literal["running", "done", "stopped", "cancelled"]
    reason: str
    created: float
    kind: Literal["model", "tagger", "release"] = "model"
    members: tuple[Member, ...] = ()


class Action(Struct, frozen=True):
    time: float
    actor: str
    sensor: str | None
    action: str
    text: str
    change: int | None = None
    settings_version: int | None = None
    """The settings that carry it to the sensor."""
    model_version: int | None = None
    """The model that does."""
