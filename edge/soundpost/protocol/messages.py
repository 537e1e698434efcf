"""Every JSON message of the protocol. docs/schemas/ is generated from these types."""

from datetime import datetime
from typing import Annotated, Any, Final, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from soundpost.errors import SoundpostError
from soundpost.protocol.fields import (
    Bands,
    Count,
    Decibels,
    Id,
    Label,
    Labels,
    Name,
    PublicKey,
    Seconds,
    Sha256,
    Share,
    Signature,
    Text,
    Version,
)
from soundpost.protocol.topics import Topic
from soundpost.results import DriftKind, Standing

MAX_MESSAGE_BYTES: Final = 100_000
CHUNK_BYTES: Final = 65_536
ROWS_PER_PART: Final = 240
MAX_PARTS: Final = 64
MAX_ACCEPTED_MERGES: Final = 500
MAX_KEY_CHANGES: Final = 100
UNSIGNED: Final = "0" * 128

Review: TypeAlias = Literal["automatic", "manual"]
Microphone: TypeAlias = Literal["starting", "ok", "missing", "stalled", "dead", "stuck", "clipping"]
ModelStatus: TypeAlias = Literal["installed", "confirmed", "refused", "rolled_back"]
Part: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_PARTS)]
Keys: TypeAlias = Annotated[tuple[PublicKey, ...], Meta(max_length=8)]
Time: TypeAlias = Annotated[datetime, Meta(tz=True)]


def _is(description: str) -> Meta:
    return Meta(description=description)


class Message(Struct, frozen=True, kw_only=True):
    schema: Annotated[Literal[1], _is("The version of the protocol.")] = 1
    sensor: Annotated[Name, _is("The sensor's name, as in the topic.")]


class FromSensor(Message, frozen=True, kw_only=True):
    id: Annotated[Id, _is("Unique, and the same when the message is sent again.")]
    time: Annotated[Time, _is("When the message was made, by the sensor's clock: RFC 3339, UTC.")]
    clock_synced: Annotated[bool, _is("Whether that clock was synchronised then.")]
    boot: Annotated[Id, _is("New each time the sensor's service starts.")]
    seq: Annotated[Count, _is("One counter across all topics. It jumps ahead at a restart.")]
    late: Annotated[bool, _is("True if the message waited in the backlog.")] = False


class Dropped(Struct, frozen=True, kw_only=True):
    """What the sensor has had to drop, over the life of its state folder."""

    audio_s: Annotated[Count, _is("Audio lost to overflow, or because analysis fell behind.")] = 0
    messages: Annotated[Count, _is("Messages dropped from a full outbox.")] = 0
    evidence: Annotated[Count, _is("Episodes of evidence dropped before the trainer stored them.")] = 0
    clips: Annotated[Count, _is("Clips deleted or not written, to keep the quota.")] = 0
    tags: Annotated[Count, _is("Events that the tagger missed, wholly or in part.")] = 0
    inbound: Annotated[Count, _is("Messages to the sensor that were malformed or came too fast.")] = 0


class Outcome(Struct, frozen=True):
    """The content of a report."""

    version: Count
    sha256: Sha256
    status: ModelStatus
    reason: Text = ""


class Background(Struct, frozen=True):
    """The state that the place is in."""

    id: Annotated[Id, _is("Lasts across restarts and model updates.")]
    name: Annotated[Label | None, _is("The operator's word for it, or a known fault's.")]
    standing: Annotated[Standing, _is("`normal`, `unknown`, `routine` (unknown, but it comes and goes) or `fault`.")]


class State(FromSensor, frozen=True, kw_only=True):
    """The sensor now. Sent at a set interval and when something in it changes."""

    foreground: Annotated[bool, _is("Whether an event is in progress.")] = False
    level_dbfs: Annotated[Decibels | None, _is("A-weighted Leq of the last interval; null if none was heard.")] = None
    level_dba: Annotated[Decibels | None, _is("The same as sound pressure; null unless calibrated.")] = None
    level_interval_s: Annotated[Count, _is("The length of that interval.")] = 60
    scene: Annotated[Label, _is("The scene, or `unknown`.")] = "unknown"
    background: Annotated[Background | None, _is("The state in force; null until one is known.")] = None
    microphone: Annotated[Microphone, _is("The microphone's health.")] = "starting"
    faults: Annotated[Labels, _is("The components whose last `health` was a fault.")] = ()
    heard_s: Annotated[Count, _is("Healthy audio analysed since this boot.")] = 0
    backlog: Annotated[Count, _is("Messages that the broker has yet to take.")] = 0
    evidence_waiting: Annotated[
        tuple[Id, ...], Meta(max_length=64), _is("Episodes kept for the trainer, which answers each with an `ack`.")
    ] = ()
    dropped: Dropped = Dropped()
    drift_active: Annotated[bool, _is("The background is one that the model does not know.")] = False
    needs_review: Annotated[bool, _is("The model has learned a change that no person has accepted.")] = False
    review: Annotated[Review, _is("With `manual`, no merge or enrolled model ships without consent.")] = "automatic"
    enrolling: Annotated[bool, _is("The sensor has no model, and gathers rows for its first.")] = False
    model_version: Annotated[Count | None, _is("The running model: 0 if given locally, null if none.")] = None
    model_sha256: Annotated[Sha256 | None, _is("The SHA-256 of its file.")] = None
    on_trial: Annotated[bool, _is("The running model is not yet confirmed.")] = False
    highest_version: Annotated[Count, _is("The highest version tried. Only a key recovery lowers it.")] = 0
    last_report: Annotated[Outcome | None, _is("What became of that version; null if none was tried.")] = None
    settings_version: Annotated[Count, _is("The signed settings in force; 0 if none.")] = 0
    sensitivity: Annotated[Share, _is("The sensitivity in force.")] = 0.5
    trusted_keys: Annotated[Keys, _is("The keys whose offers and settings it takes.")] = ()
    recovery_serial: Annotated[Count, _is("The last key change by a recovery key; 0 if none.")] = 0
    feature_version: Annotated[Count, _is("The version of its feature rows.")] = 1
    software: Annotated[Text, _is("Its version of Soundpost.")] = ""


class Tag(Struct, frozen=True):
    """What the tagger heard."""

    label: Label
    score: Share


class _Event(FromSensor, frozen=True, kw_only=True, tag_field="phase"):
    event_id: Annotated[Id, _is("Shared by the event's start and end.")]
    within: Annotated[Id | None, _is("The `event_id` of the longer event that it sounds within.")] = None
    start_time: Annotated[Time, _is("When the sound began, by the sensor's clock.")]
    start_s: Annotated[Seconds, _is("The same, in audio since the boot in which it began.")]
    excess_db: Annotated[Decibels, _is("How far its loudest second stands over the background.")]
    unusualness: Annotated[float, _is("Orders a site's events: the higher, the more it deserves attention.")]
    label: Annotated[Label | None, _is("The taught sound that it matches.")] = None
    tags: Annotated[tuple[Tag, ...], Meta(max_length=16), _is("The tagger's labels, best first.")] = ()
    notify: Annotated[
        bool, _is("Worth waking a person for. Decided at the start; only a rule can turn it on at the end.")
    ] = False


class EventStart(_Event, frozen=True, kw_only=True, tag="start"):
    """A sound stands out."""


class EventEnd(_Event, frozen=True, kw_only=True, tag="end"):
    """The sound is over."""

    duration_s: Annotated[Seconds, _is("Its length; if interrupted, the part known to have been heard.")]
    interrupted: Annotated[bool, _is("The sensor died during the event, and closed it at its restart.")] = False
    score: Annotated[Share | None, _is("The highest score of its seconds; null if interrupted.")] = None
    peak_dbfs: Annotated[Decibels | None, _is("Its loudest second, A-weighted; null if interrupted.")] = None
    feature_version: Annotated[Count, _is("The version of `rows`.")]
    rows: Annotated[bytes, Meta(max_length=8_192), _is("Up to eight feature rows, as little-endian int16.")] = b""
    background_db: Annotated[Bands, _is("The level of each band of the background under it.")] = ()
    clip: Annotated[Text | None, _is("The name of its clip on the sensor, if one was kept.")] = None


Event: TypeAlias = EventStart | EventEnd


class Drift(FromSensor, frozen=True, kw_only=True):
    """The background has changed and stayed changed. One alert an episode."""

    episode: Annotated[Id, _is("Also names the episode's evidence, and the merge made from it.")]
    onset: Annotated[Time, _is("When the change began, by the sensor's clock.")]
    onset_s: Annotated[Seconds, _is("The same, in audio since this boot; negative if before it.")]
    distance: Annotated[Share, _is("The total variation between the known background and the new.")]
    change: Annotated[Text, _is("In plain terms, such as `+9 dB at 4-6 kHz`.")]
    before_db: Annotated[Bands, _is("The level of each band of the known background.")]
    after_db: Annotated[Bands, _is("The same for the new background.")]
    kind: Annotated[DriftKind, _is("`change`, `recurring`, `stopped` or `overrun`.")] = "change"
    peak_hz: Annotated[float | None, _is("Where the state in force changed most.")] = None
    state: Annotated[Id | None, _is("The state that changed, or that has stayed or stayed away for too long.")] = None
    label: Annotated[Label | None, _is("The name of the known fault that it is.")] = None
    lasted_s: Annotated[Count | None, _is("How long it has stayed (`overrun`) or been away (`stopped`).")] = None


class Health(FromSensor, frozen=True, kw_only=True):
    """A fault, or the recovery from one."""

    component: Annotated[Label, _is("`microphone`, `audio`, `disk`, `state`, `outbox`, `broker`, `model`, ...")]
    ok: Annotated[bool, _is("False for a fault, true for a recovery.")]
    cause: Annotated[Text, _is("What is wrong, or what has ended.")]


class Evidence(FromSensor, frozen=True, kw_only=True):
    """One part of the feature rows of a drift episode or an enrolment."""

    kind: Literal["drift", "enrolment"]
    episode: Annotated[Id, _is("Shared by all parts.")]
    part: Annotated[Part, _is("Counts from 1.")]
    parts: Annotated[Part, _is("How many parts the episode has.")]
    model_sha256: Annotated[Sha256 | None, _is("The model that it was judged by; null if there was none.")]
    drifted: Annotated[bool, _is("The background changed during this enrolment.")] = False
    review: Annotated[Review, _is("As in `state`, which this message can overtake.")] = "automatic"
    feature_version: Annotated[Count, _is("The version of `rows`.")]
    rows: Annotated[bytes, Meta(max_length=CHUNK_BYTES), _is("Feature rows, one a second, as little-endian int16.")]

    def __post_init__(self) -> None:
        if self.part > self.parts:
            raise ValueError(f"there is no part {self.part} of {self.parts}")


class Request(FromSensor, frozen=True, kw_only=True):
    """Asks for one chunk of the offered model."""

    version: Version
    sha256: Sha256
    offset: Annotated[Count, _is("The first byte wanted. It can be any byte.")]
    length: Annotated[int, Meta(ge=1, le=CHUNK_BYTES), _is("The most bytes wanted.")] = CHUNK_BYTES


class Report(FromSensor, frozen=True, kw_only=True):
    """What became of an offer."""

    version: Count
    sha256: Sha256
    status: Annotated[ModelStatus, _is("`installed` at the switch, then `confirmed` or `rolled_back`; or `refused`.")]
    reason: Text = ""


class Ack(Message, frozen=True, kw_only=True):
    """What the trainer has stored of an episode. The sensor sends the rest."""

    episode: Id
    parts: Annotated[tuple[Part, ...], Meta(max_length=MAX_PARTS), _is("Every part stored so far.")] = ()
    complete: Annotated[bool, _is("The trainer needs no more of it, so the sensor deletes it.")] = False


class Chunk(Message, frozen=True, kw_only=True):
    """Answers a request."""

    version: Version
    sha256: Annotated[Sha256, _is("Of the whole model.")]
    offset: Count
    data: Annotated[bytes, Meta(min_length=1, max_length=CHUNK_BYTES)]


class Offer(Message, frozen=True, kw_only=True):
    """The model that this sensor should run."""

    version: Annotated[Version, _is("Only rises. A rollback is an old model under a new version.")]
    size: Annotated[Version, _is("In bytes.")]
    sha256: Sha256
    trial: Annotated[bool, _is("False if a person ordered it: it is not compared with the old model.")] = True
    key: Annotated[PublicKey, _is("The signer's Ed25519 key.")] = "0" * 64
    signature: Annotated[Signature, _is("Covers every other key of the message.")] = UNSIGNED


class Rules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Rules on an event's label and tags. Letter case does not matter."""

    always_notify: Annotated[Labels, _is("These notify, whatever is left of the budget.")] = ()
    never_notify: Annotated[Labels, _is("These do not, unless `always_notify` also matches.")] = ()
    no_clip: Annotated[Labels, _is("No clip of these is kept.")] = ()


class KeyChange(Struct, frozen=True, kw_only=True):
    """Replaces the trusted keys. Signed by one of those that it replaces, or by a recovery key."""

    serial: Annotated[Version, _is("Rises with each change.")]
    trusted_keys: Annotated[Keys, Meta(min_length=1)]
    recovery_keys: Annotated[Keys, _is("Taken from a recovery key, or by a sensor that has none.")] = ()
    key: Annotated[PublicKey, _is("The signer's Ed25519 key.")] = "0" * 64
    signature: Annotated[Signature, _is("Covers every other key of the change.")] = UNSIGNED


class Settings(Message, frozen=True, kw_only=True):
    """What the operator sets from afar. A null leaves the sensor's own config in force."""

    version: Annotated[Version, _is("Only rises.")]
    sensitivity: Share | None = None
    notify_per_day: Annotated[int, Meta(ge=0, le=10_000)] | None = None
    rules: Rules | None = None
    scene: Annotated[Label | None, _is("The scene that the operator gave the site.")] = None
    accepted_merges: Annotated[
        tuple[Id, ...], Meta(max_length=MAX_ACCEPTED_MERGES), _is("The episodes that a person has accepted.")
    ] = ()
    key_changes: Annotated[
        tuple[KeyChange, ...], Meta(max_length=MAX_KEY_CHANGES), _is("Every change of trusted keys, oldest first.")
    ] = ()
    key: Annotated[PublicKey, _is("The signer's Ed25519 key.")] = "0" * 64
    signature: Annotated[Signature, _is("Covers every other key of the message.")] = UNSIGNED


class Probe(FromSensor, frozen=True, kw_only=True):
    """`soundpost doctor` sends this and listens for it, to see that the broker passes the sensor's messages on."""


TYPES: Final[dict[Topic, Any]] = {
    Topic.STATE: State,
    Topic.EVENT: Event,
    Topic.DRIFT: Drift,
    Topic.HEALTH: Health,
    Topic.EVIDENCE: Evidence,
    Topic.REQUEST: Request,
    Topic.REPORT: Report,
    Topic.PROBE: Probe,
    Topic.ACK: Ack,
    Topic.SETTINGS: Settings,
    Topic.OFFER: Offer,
    Topic.CHUNK: Chunk,
}
"""The type on each topic. `status` is plain text."""


def topic_of(message: Message) -> Topic:
    return next(topic for topic, kind in TYPES.items() if isinstance(message, kind))


def encode(message: Message) -> bytes:
    payload = msgspec.json.encode(message)
    _check_size(payload)
    return payload


def decode(topic: Topic, payload: bytes, *, sensor: str) -> Message:
    """Checks an untrusted payload that arrived on this topic of this sensor."""
    _check_size(payload)
    try:
        message: Message = msgspec.json.decode(payload, type=TYPES[topic])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SoundpostError(f"not a valid `{topic}` message: {str(error)[:200]}") from error
    if message.sensor != sensor:
        raise SoundpostError(f"a `{topic}` message on {sensor}'s topic names the sensor {message.sensor}")
    return message


def _check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise SoundpostError(f"a message of {len(payload)} bytes is over the limit of {MAX_MESSAGE_BYTES}")
