"""What the messages share."""

from datetime import datetime
from typing import Annotated, Final, Literal, TypeAlias

from msgspec import Meta, Struct

from soundpost.protocol.fields import Count, Id, Label, Name, Seconds
from soundpost.results import Standing

CHUNK_BYTES: Final = 65_536
MOST_FORMER_IDS: Final = 4

Time: TypeAlias = Annotated[datetime, Meta(tz=True)]


def doc(description: str) -> Meta:
    """A key's description in docs/schemas/."""
    return Meta(description=description)


class Message(Struct, frozen=True, kw_only=True):
    schema: Annotated[Literal[1], doc("The version of the protocol.")] = 1
    sensor: Annotated[Name, doc("The sensor's name, as in the topic.")]


class FromSensor(Message, frozen=True, kw_only=True):
    id: Annotated[Id, doc("Unique, and the same when the message is sent again.")]
    time: Annotated[Time, doc("When the message was made, by the sensor's clock: RFC 3339, UTC.")]
    clock_synced: Annotated[bool, doc("Whether that clock was synchronised then.")]
    boot: Annotated[Id, doc("New each time the sensor's service starts.")]
    seq: Annotated[Count, doc("One counter across all topics. It jumps ahead at a restart.")]
    late: Annotated[bool, doc("True if the message waited in the backlog.")] = False
    device: Annotated[Id | None, doc("Tells this card in this machine from any other that has the sensor's id.")] = None
    uptime_s: Annotated[Seconds | None, doc("Seconds since this boot, by a clock that is never set.")] = None
    entry: Annotated[Count, doc("Its number in the sensor's journal; 0 if it is not kept there.")] = 0


class Background(Struct, frozen=True):
    """The state that the place is in."""

    id: Annotated[Id, doc("Lasts across restarts and model updates.")]
    name: Annotated[Label | None, doc("The operator's word for it, or a known fault's.")]
    standing: Annotated[Standing, doc("`normal`, `unknown`, `routine` (unknown, but it comes and goes) or `fault`.")]
    was: Annotated[tuple[Id, ...], Meta(max_length=MOST_FORMER_IDS), doc("Its ids from before a model had it.")] = ()
