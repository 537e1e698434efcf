"""The `tagger` section of the sensor's config."""

from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from soundpost.protocol.fields import Share

TaggerMode: TypeAlias = Literal["events", "always"]


class TaggerConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: Path | None = None
    labels: Path | None = None
    rate_hz: Annotated[int, Meta(ge=1_000, le=384_000)] | None = None
    sha256: Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$")] | None = None
    min_score: Share = 0.3
    mode: TaggerMode = "events"
    notify_alarms: bool = False
