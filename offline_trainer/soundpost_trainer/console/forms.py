"""Forms that several people may have open at once. Each saves only the fields that its user has edited."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Request

from soundpost.errors import SoundpostError
from soundpost_trainer.console.wording import refusal


async def _posted(request: Request) -> dict[str, str]:
    """Of two values under one name the last counts, so a hidden field can stand in for a box that is not ticked."""
    return {key: str(value).strip() for key, value in (await request.form()).items()}


Posted = Annotated[dict[str, str], Depends(_posted)]


def _typed(posted: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    given = (key for key in stored if key in posted)
    return {key: posted[key] for key in given if posted[key] not in (stored[key], posted.get(f"original.{key}"))}


def edits(posted: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    """`original.KEY` is what a field held when the page was opened, and `stored` what it would hold now."""
    edited = _typed(posted, stored)
    for key in edited:
        if posted.get(f"original.{key}", stored[key]) != stored[key]:
            raise SoundpostError(
                f"nothing was saved: since you opened this page, someone else has set {key.replace('_', ' ')} to "
                f"“{stored[key]}”. Save again to replace that"
            )
    return edited


class Refused(NamedTuple):
    posted: Mapping[str, str]
    error: SoundpostError


def context(stored: Mapping[str, str], refused: Refused | None) -> dict[str, Any]:
    """For a form's template. One that was refused shows its user's edits over what is stored now, and holds still."""
    if not refused:
        return {"stored": stored, "shown": stored}
    shown = {**stored, **_typed(refused.posted, stored)}
    return {"stored": stored, "shown": shown, "live": False, "flash": refusal(refused.error)}


def number_in(text: str, what: str, low: float, high: float) -> float:
    """Browsers send a number with a point, however their user writes it."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise SoundpostError(f"{what} must be a number from {low:,} to {high:,}, not “{text.strip()[:40]}”")
    return number
