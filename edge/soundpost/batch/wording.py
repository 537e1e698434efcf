"""Numbers and names in text for people."""

from collections.abc import Sequence


def hms(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_of(names: Sequence[object]) -> str:
    """Such as "a.wav and 19 more"."""
    return f"{names[0]} and {len(names) - 1:,} more" if names[1:] else str(names[0])


def printable(text: str) -> str:
    """A name cannot break a row or steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
