"""The messages on each topic, and their encoding. docs/schemas/ is generated from these types."""

from typing import Annotated, Any, Final, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct, field

from soundpost.errors import SoundpostError
from soundpost.protocol.base import CHUNK_BYTES as CHUNK_BYTES
from soundpost.protocol.base import Background as Background
from soundpost.protocol.base import FromSensor as FromSensor
from soundpost.protocol.base import Message as Message
from soundpost.protocol.base import Time, doc
from soundpost.protocol.clips import ClipOrder, ClipPart
from soundpost.protocol.fields import (
    Bands,
    Count,
    Decibels,
    Id,
    Label,
    Labels,
    Seconds,
    Sha256,
    Share,
    Text,
    Version,
)
from soundpost.protocol.host import Host
from soundpost.protocol.journal import Fetch, JournalPage
from soundpost.protocol.orders import Answer, Order
from soundpost.protocol.releases import Installed, ReleaseOffer
from soundpost.protocol.settings import RemoteSettings
from soundpost.protocol.settings import Rules as Rules
from soundpost.protocol.signed import Keys, Signed
from soundpost.protocol.signed import Offer as Offer
from soundpost.protocol.signed import Settings as Settings
from soundpost.protocol.topics import Topic
from soundpost.results import DriftKind, Standing

REVISION: Final = 3
"""Rises when sensors learn something that the trainer must know before it relies on it. `schema` stays 1."""
MAX_MESSAGE_BYTES: Final = 100_000
ROWS_PER_PART: Final = 150
MAX_PARTS: Final = 64

Review: TypeAlias = Literal["automatic", "manual"]
Microphone: TypeAlias = Literal["starting", "ok", "missing", "stalled", "dead", "stuck", "clipping"]
ModelStatus: TypeAlias = Literal["installed", "confirmed", "refused", "rolled_back"]
Held: TypeAlias = Literal["snooze", "rule", "repeat", "learning", "usual"]
"""Why an alert does not notify."""
Part: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_PARTS)]


class Dropped(Struct, frozen=True, kw_only=True):
    """What the sensor has had to drop, over the life of its state folder."""

    audio_s: Annotated[Count, doc("Audio lost to overflow, or because analysis fell behind.")] = 0
    messages: Annotated[Count, doc("Messages dropped from a full outbox.")] = 0
    evidence: Annotated[Count, doc("Episodes of evidence dropped before the trainer stored them.")] = 0
    clips: Annotated[Count, doc("Clips deleted or not written, to keep the quota.")] = 0
    tags: Annotated[Count, doc("Events that the tagger missed, wholly or in part.")] = 0
    inbound: Annotated[Count, doc("Messages to the sensor that were malformed or came too fast.")] = 0


class LastReport(Struct, frozen=True):
    """What became of the last version that was tried."""

    version: Count
    sha256: Sha256
    status: ModelStatus
    reason: Text = ""


class Usage(Struct, frozen=True):
    """Totals since the name was given, over the life of the sensor's state folder."""

    run_s: Annotated[Count, doc("How long a state of this name has been heard.")] = 0
    starts: Annotated[Count, doc("How often one has followed a state of another name, or of none.")] = 0


class State(FromSensor, frozen=True, kw_only=True):
    """The sensor now. Sent at a set interval and when something in it changes."""

    foreground: Annotated[bool, doc("Whether an event is in progress.")] = False
    level_dbfs: Annotated[Decibels | None, doc("A-weighted Leq of the last interval; null if none was heard.")] = None
    level_dba: Annotated[Decibels | None, doc("The same as sound pressure; null unless calibrated.")] = None
    level_interval_s: Annotated[Count, doc("The length of that interval.")] = 60
    scene: Annotated[Label, doc("The scene, or `unknown`.")] = "unknown"
    background: Annotated[Background | None, doc("The state in force; null until one is known.")] = None
    usage: Annotated[dict[Label, Usage], Meta(max_length=64), doc("By state name.")] = field(default_factory=dict)
    microphone: Annotated[Microphone, doc("The microphone's health.")] = "starting"
    faults: Annotated[Labels, doc("The components whose last `health` was a fault.")] = ()
    heard_s: Annotated[Count, doc("Healthy audio analysed since this boot.")] = 0
    backlog: Annotated[Count, doc("Messages that the broker has yet to take.")] = 0
    journal: Annotated[Count, doc("The last entry of its journal that no longer waits to be sent.")] = 0
    evidence_waiting: Annotated[
        tuple[Id, ...], Meta(max_length=64), doc("Episodes kept for the trainer, which answers each with an `ack`.")
    ] = ()
    dropped: Dropped = Dropped()
    drift_active: Annotated[bool, doc("The background is one that the model does not know.")] = False
    snoozed: Annotated[Labels, doc("The snoozes in force: sounds' names, or `*` for the whole sensor.")] = ()
    needs_review: Annotated[bool, doc("The model has learned a change that no person has accepted.")] = False
    review: Annotated[Review, doc("With `manual`, no merge or enrolled model ships without consent.")] = "automatic"
    enrolling: Annotated[bool, doc("The sensor has no model, and gathers rows for its first.")] = False
    enrol_s: Annotated[Count, doc("How much audio an enrolment takes; 0 if it never enrols.")] = 0
    enrol_left_s: Annotated[Count, doc("How much of that it has yet to hear; 0 unless `enrolling`.")] = 0
    shares_clips: Annotated[bool, doc("Its own config lets the trainer pull its clips.")] = False
    model_version: Annotated[Count | None, doc("The running model: 0 if given locally, null if none.")] = None
    model_sha256: Annotated[Sha256 | None, doc("The SHA-256 of its file.")] = None
    on_trial: Annotated[bool, doc("The running model is not yet confirmed.")] = False
    highest_version: Annotated[Count, doc("The highest version tried. Only a key recovery lowers it.")] = 0
    last_report: Annotated[LastReport | None, doc("What became of that version; null if none was tried.")] = None
    settings_version: Annotated[Count, doc("The signed settings in force; 0 if none.")] = 0
    settings: Annotated[RemoteSettings | None, doc("What they set, for a trainer that has come from a backup.")] = None
    rules: Annotated[Rules | None, doc("Those in force, from config and settings; null if none names a sound.")] = None
    tagger_sha256: Annotated[Sha256 | None, doc("The tagger from the trainer that runs; null if none does.")] = None
    tagger_report: Annotated[LastReport | None, doc("What became of the last that was offered.")] = None
    sensitivity: Annotated[Share, doc("The sensitivity in force.")] = 0.5
    trusted_keys: Annotated[Keys, doc("The keys whose offers and settings it takes.")] = ()
    recovery_serial: Annotated[Count, doc("The last key change by a recovery key; 0 if none.")] = 0
    feature_version: Annotated[Count, doc("The version of its feature rows.")] = 1
    model_format: Annotated[Count, doc("The newest format of model file that it loads.")] = 1
    revision: Annotated[Count, doc("From 3 on, it takes standings and snoozes in its settings.")] = 1
    software: Annotated[Text, doc("Its version of Soundpost.")] = ""
    host: Annotated[Host | None, doc("The computer that it runs on.")] = None
    release: Annotated[Installed | None, doc("Null unless its config has `remote_upgrades: true`.")] = None
    release_report: Annotated[LastReport | None, doc("What became of the last release that was offered.")] = None


class Tag(Struct, frozen=True):
    """What the tagger heard."""

    label: Label
    score: Share


class Alert(FromSensor, frozen=True, kw_only=True):
    """What events and drifts share: their names, and the notify policy's decision."""

    label: Annotated[Label | None, doc("The taught sound that it matches, or the name of a drift's state.")] = None
    tags: Annotated[tuple[Tag, ...], Meta(max_length=16), doc("The tagger's labels, best first.")] = ()
    matched: Annotated[Labels, doc("The names in the sensor's rules that it matches, as the rules spell them.")] = ()
    held: Annotated[Held | None, doc("Why it does not notify; null if it does.")] = None


class _Event(Alert, frozen=True, kw_only=True, tag_field="phase"):
    event_id: Annotated[Id, doc("Shared by the event's start and end.")]
    within: Annotated[Id | None, doc("The `event_id` of the longer event that it sounds within.")] = None
    start_time: Annotated[Time, doc("When the sound began, by the sensor's clock.")]
    start_s: Annotated[Seconds, doc("The same, in audio since the boot in which it began.")]
    excess_db: Annotated[Decibels, doc("How far its loudest second stands over the background.")]
    unusualness: Annotated[float, doc("Orders a site's events: the higher, the more it deserves attention.")]
    notify: Annotated[bool, doc("Worth waking a person for. Decided at the start; the end repeats it.")] = False


class EventStart(_Event, frozen=True, kw_only=True, tag="start"):
    """A sound stands out."""


class EventEnd(_Event, frozen=True, kw_only=True, tag="end"):
    """The sound is over."""

    duration_s: Annotated[Seconds, doc("Its length; if interrupted, the part known to have been heard.")]
    interrupted: Annotated[bool, doc("The sensor died during the event, and closed it at its restart.")] = False
    score: Annotated[Share | None, doc("The highest score of its seconds; null if interrupted.")] = None
    peak_dbfs: Annotated[Decibels | None, doc("Its loudest second, A-weighted; null if interrupted.")] = None
    feature_version: Annotated[Count, doc("The version of `rows`.")]
    rows: Annotated[bytes, Meta(max_length=8_192), doc("Up to eight feature rows, as little-endian int16.")] = b""
    background_db: Annotated[Bands, doc("The level of each band of the background under it.")] = ()
    clip: Annotated[Text | None, doc("The name of its clip on the sensor, if one was kept.")] = None
    no_clip: Annotated[Text | None, doc("Why none was, in plain terms.")] = None


Event: TypeAlias = EventStart | EventEnd


class Drift(Alert, frozen=True, kw_only=True):
    """The background has changed and stayed changed. One alert an episode."""

    episode: Annotated[Id, doc("Also names the episode's evidence, and the merge made from it.")]
    onset: Annotated[Time, doc("When the change began, by the sensor's clock.")]
    onset_s: Annotated[Seconds, doc("The same, in audio since this boot; negative if before it.")]
    distance: Annotated[Share, doc("The total variation between the known background and the new.")]
    change: Annotated[Text, doc("In plain terms, such as `+9 dB at 4-6 kHz`.")]
    before_db: Annotated[Bands, doc("The level of each band of the known background.")]
    after_db: Annotated[Bands, doc("The same for the new background.")]
    kind: Annotated[DriftKind, doc("`change`, `recurring`, `stopped` or `overrun`.")] = "change"
    peak_hz: Annotated[float | None, doc("Where the state in force changed most.")] = None
    state: Annotated[Id | None, doc("The state that changed, or that has stayed or stayed away for too long.")] = None
    lasted_s: Annotated[Count | None, doc("How long it has stayed (`overrun`) or been away (`stopped`).")] = None
    notify: Annotated[bool, doc("Worth waking a person for.")] = True
    at_s: Annotated[Seconds | None, doc("When it was raised, in audio since this boot.")] = None
    sound: Annotated[Id | None, doc("The id of the new sound's state, which is the same on each return.")] = None
    standing: Annotated[Standing | None, doc("That sound's standing: `fault` for a known fault.")] = None
    visit: Annotated[Count, doc("1 the first time that this sound is alerted, then 2, and so on.")] = 1
    unusualness: Annotated[float, doc("Orders a site's drifts: the higher, the less like its usual changes.")] = 0.0

    @property
    def is_known_fault(self) -> bool:
        """A journal can hold drifts from before they had a standing. Only a fault had a label then."""
        return self.standing == "fault" if self.standing else self.label is not None


class Followup(FromSensor, frozen=True, kw_only=True):
    """Follows earlier alerts: a drift is over, or this sums up what a snooze or a tag has held back."""

    kind: Literal["over", "summary"]
    text: Annotated[Text, doc("In plain terms, such as `pump runs again`.")]
    notify: Annotated[bool, doc("True for a summary, and for the end of a drift that notified.")]
    episode: Annotated[Id | None, doc("The drift that is over.")] = None


class Health(FromSensor, frozen=True, kw_only=True):
    """A fault, or the recovery from one."""

    component: Annotated[Label, doc("`microphone`, `audio`, `disk`, `state`, `outbox`, `broker`, `model`, ...")]
    ok: Annotated[bool, doc("False for a fault, true for a recovery.")]
    cause: Annotated[Text, doc("What is wrong, or what has ended.")]


class Evidence(FromSensor, frozen=True, kw_only=True):
    """One part of the feature rows of a drift episode or an enrolment."""

    kind: Literal["drift", "enrolment"]
    episode: Annotated[Id, doc("Shared by all parts.")]
    part: Annotated[Part, doc("Counts from 1.")]
    parts: Annotated[Part, doc("How many parts the episode has.")]
    model_sha256: Annotated[Sha256 | None, doc("The model that it was judged by; null if there was none.")]
    drifted: Annotated[bool, doc("The background changed during this enrolment.")] = False
    review: Annotated[Review, doc("As in `state`, which this message can overtake.")] = "automatic"
    feature_version: Annotated[Count, doc("The version of `rows`.")]
    rows: Annotated[bytes, Meta(max_length=CHUNK_BYTES), doc("Feature rows, one a second, as little-endian int16.")]
    block_version: Annotated[Count, doc("The version of `blocks`; 0 if there are none.")] = 0
    blocks: Annotated[bytes, Meta(max_length=CHUNK_BYTES), doc("One for each ten rows, as little-endian int16.")] = b""
    states: Annotated[tuple[Id, ...], Meta(max_length=ROWS_PER_PART), doc("The id of each block's state.")] = ()

    def __post_init__(self) -> None:
        if self.part > self.parts:
            raise ValueError(f"there is no part {self.part} of {self.parts}")


class Request(FromSensor, frozen=True, kw_only=True):
    """Asks for one chunk of the offered model."""

    version: Version
    sha256: Sha256
    offset: Annotated[Count, doc("The first byte wanted. It can be any byte.")]
    length: Annotated[int, Meta(ge=1, le=CHUNK_BYTES), doc("The most bytes wanted.")] = CHUNK_BYTES


class Report(FromSensor, frozen=True, kw_only=True):
    """What became of an offer."""

    version: Count
    sha256: Sha256
    status: Annotated[ModelStatus, doc("`installed` at the switch, then `confirmed` or `rolled_back`; or `refused`.")]
    reason: Text = ""


class Ack(Message, frozen=True, kw_only=True):
    """What the trainer has stored of an episode. The sensor sends the rest."""

    episode: Id
    parts: Annotated[tuple[Part, ...], Meta(max_length=MAX_PARTS), doc("Every part stored so far.")] = ()
    complete: Annotated[bool, doc("The trainer needs no more of it, so the sensor deletes it.")] = False


class Chunk(Message, frozen=True, kw_only=True):
    """Answers a request."""

    version: Version
    sha256: Annotated[Sha256, doc("Of the whole model.")]
    offset: Count
    data: Annotated[bytes, Meta(min_length=1, max_length=CHUNK_BYTES)]
    device: Annotated[Id | None, doc("The request's. Any other device ignores the chunk.")] = None


class Probe(FromSensor, frozen=True, kw_only=True):
    """`soundpost doctor` sends this and listens for it, to see that the broker passes the sensor's messages on."""


TYPES: Final[dict[Topic, Any]] = {
    Topic.STATE: State,
    Topic.EVENT: Event,
    Topic.DRIFT: Drift,
    Topic.HEALTH: Health,
    Topic.FOLLOWUP: Followup,
    Topic.EVIDENCE: Evidence,
    Topic.REQUEST: Request,
    Topic.REPORT: Report,
    Topic.PROBE: Probe,
    Topic.JOURNAL: JournalPage,
    Topic.FETCH: Fetch,
    Topic.CLIP_PART: ClipPart,
    Topic.CLIP_ORDER: ClipOrder,
    Topic.ACK: Ack,
    Topic.SETTINGS: Settings,
    Topic.OFFER: Offer,
    Topic.CHUNK: Chunk,
    Topic.RELEASE: ReleaseOffer,
    Topic.ORDER: Order,
    Topic.ANSWER: Answer,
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
        if isinstance(message, Signed):
            message.received_as(msgspec.json.decode(payload))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SoundpostError(f"not a valid `{topic}` message: {str(error)[:200]}") from error
    if message.sensor != sensor:
        raise SoundpostError(f"a `{topic}` message on {sensor}'s topic names the sensor {message.sensor}")
    return message


def _check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise SoundpostError(f"a message of {len(payload)} bytes is over the limit of {MAX_MESSAGE_BYTES}")
