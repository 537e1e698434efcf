"""How the trainer pulls a clip from a sensor that shares them: one signed order for each part."""

from typing import Annotated, ClassVar, Final, Literal, TypeAlias

from msgspec import Meta

from soundpost.protocol.base import FromSensor, Message, doc
from soundpost.protocol.fields import Count, Id, PublicKey, Sha256, Signature, Text
from soundpost.protocol.signed import UNSIGNED, Signed

PART_BYTES: Final = 65_536
MAX_CLIP_BYTES: Final = 4_000_000
"""A little over the longest clip that a config allows."""

Take: TypeAlias = Literal["event", "before", "after"]
"""An event's clip, or the background on one side of a drift."""


class ClipOrder(Message, Signed, frozen=True, kw_only=True):
    """Asks for one part of a clip. A sensor obeys an order once at most."""

    DOMAIN: ClassVar = "clip order"

    boot: Annotated[Id, doc("The sensor's present `boot`. An order is void in any other.")]
    serial: Annotated[Count, doc("Higher than that of every order before it in this boot.")]
    subject: Annotated[Id, doc("An `event_id`, or a drift's `episode`.")]
    take: Take
    offset: Annotated[Count, doc("The first byte wanted.")]
    key: Annotated[PublicKey, doc("The signer's Ed25519 key.")] = "0" * 64
    signature: Annotated[Signature, doc("Covers every other key of the message.")] = UNSIGNED


class ClipPart(FromSensor, frozen=True, kw_only=True):
    """Answers an order."""

    subject: Id
    take: Take
    offset: Count = 0
    size: Annotated[int, Meta(ge=0, le=MAX_CLIP_BYTES, description="Of the whole WAV file.")] = 0
    sha256: Annotated[Sha256 | None, doc("Of the whole file; null if it is refused.")] = None
    data: Annotated[bytes, Meta(max_length=PART_BYTES)] = b""
    refusal: Annotated[Text, doc("Why the sensor does not send it; empty if it does.")] = ""
