"""What a detection method says of one second."""

from typing import Final, NamedTuple

from soundpost.arrays import Rows

CLEAR: Final = 2.0
"""The log-odds from which a second belongs to an event, and is not learned, so that a new sound stays new.

It is well over 0, since a wrong second costs little and a wrong alert much.
"""


class Verdict(NamedTuple):
    row: Rows
    log_odds: float
    """Of foreground against background."""
