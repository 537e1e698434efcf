"""Settings that a sensor's config and the trainer can both give."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from soundpost.protocol.base import doc
from soundpost.protocol.fields import Label, Labels

Limit: TypeAlias = Annotated[int, Meta(ge=1, le=366 * 86_400)]


class Rules(Struct, frozen=True, kw_only=True):
    """Rules on an event's label and tags. Letter case does not matter."""

    always_notify: Annotated[Labels, doc("These notify, whatever is left of the budget.")] = ()
    never_notify: Annotated[Labels, doc("These do not, unless `always_notify` also matches.")] = ()
    no_clip: Annotated[Labels, doc("No clip of these is kept.")] = ()


class StateSettings(Struct, frozen=True, kw_only=True):
    """The operator's word on one state of the background. A null leaves it to what the model has learned."""

    name: Label | None = None
    longest_s: Annotated[Limit | None, doc("Staying for longer than this is an `overrun`.")] = None
    away_s: Annotated[Limit | None, doc("Staying away for longer than this is `stopped`.")] = None


States: TypeAlias = Annotated[dict[Label, StateSettings], Meta(max_length=64)]
"""By a state's id or name."""
