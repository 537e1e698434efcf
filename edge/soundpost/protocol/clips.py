"""How the trainer pulls a clip from a sensor that shares them: one signed order for each part."""

from typing import Annotated, ClassVar, Final, Literal, TypeAlias

from msgspec import Meta

from soundpost.protocol.base import FromSensor, doc
from soundpost.protocol.fields import Count, Id, Sha256, Text
from soundpost.protocol.signed import SignedOrder

PART_BYTES: Final = 65_536
MAX_CLIP_BYTES: Final = 4_000_000
"""A little over the longest clip that a config allows."""

Take: TypeAlias = Literal["event", "before", "after"]
"""An event's clip, or the background on one side of a drift."""


class ClipOrder(SignedOrder, frozen=True, kw_only=True):
    """Asks for one part of a clip. A sensor obeys an order once at most."""

    DOMAIN: ClassVar = "clip order"

    subject: Annotated[Id, doc("An `event_id`, or a drift's `episode`.")]
    take: Take
    offset: Annotated[Count, doc("The first byte wanted.")]


class ClipPart(FromSensor, frozen=True, kw_only=True):
    """Answers an order."""

    subject: Id
    take: Take
    offset: Count = 0
    size: Annotated[int, Meta(ge=0, le=MAX_CLIP_BYTES, description="Of the whole WAV file.")] = 0
    sha256: Annotated[Sha256 | None, doc("Of the whole file; null if it is refused.")] = None
    data: Annotated[bytes, Meta(max_length=PART_BYTES)] = b""
    refusal: Annotated[Text, doc("Why the sensor does not send it; empty if it does.")] = ""
