"""Numbers and names in text for people."""

from collections.abc import Sequence


def hms(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_of(names: Sequence[object], most: int = 1) -> str:
    """Such as "a.wav and 19 more"."""
    return ", ".join(map(str, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def printable(text: str) -> str:
    """A name cannot break a row or steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
