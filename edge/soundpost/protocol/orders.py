"""What an operator can have a sensor do from afar, and its answer."""

from typing import Annotated, ClassVar, Final, Literal, TypeAlias

from msgspec import Meta, Struct

from soundpost.protocol.base import FromSensor, doc
from soundpost.protocol.fields import Id, Label, Text
from soundpost.protocol.signed import SignedOrder

MOST_LINES: Final = 1_000

Action: TypeAlias = Literal["logs", "doctor", "restart", "enrol", "greet"]
"""`greet` shows a release on trial that the hub hears it, and that it can still verify what the hub signs."""


class Order(SignedOrder, frozen=True, kw_only=True):
    """One of a fixed list of actions. A sensor obeys an order once at most."""

    DOMAIN: ClassVar = "order"

    job: Annotated[Id, doc("Stays the same when the hub repeats an unanswered order under a new serial.")]
    action: Action
    lines: Annotated[int, Meta(ge=1, le=MOST_LINES), doc("For `logs`: how many of the latest lines.")] = 100


class Diagnosis(Struct, frozen=True):
    """One finding of `doctor`."""

    check: Label
    result: Literal["ok", "warning", "failed"]
    detail: Text
    fix: Text = ""


class Answer(FromSensor, frozen=True, kw_only=True):
    """Answers an order."""

    job: Id
    refusal: Annotated[Text, doc("Why the sensor has not obeyed; empty if it has.")] = ""
    lines: Annotated[tuple[Text, ...], Meta(max_length=MOST_LINES), doc("For `logs`, oldest first.")] = ()
    findings: Annotated[tuple[Diagnosis, ...], Meta(max_length=100), doc("For `doctor`.")] = ()
