"""Numbers and names in text for people."""


def hms(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """A name cannot break a row or steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
