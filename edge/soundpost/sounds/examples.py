"""The sounds that a user has taught, kept as examples."""

import zlib
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats, Rows
from soundpost.errors import SoundpostError
from soundpost.features import layout

EXAMPLE_S: Final = 4
MOST_EXAMPLES: Final = 48
MOST_SOUNDS: Final = 64
MOST_NAME_CHARACTERS: Final = 200


class Summary(NamedTuple):
    """An event, as its end describes it."""

    rows: Rows  # (1 to 8, WIDTH)
    background_db: Floats  # (BANDS,)

    @property
    def fingerprint(self) -> int:
        """The same for an event and for the example that was made of it, in any feature version."""
        loudest = self.rows[self.rows[:, layout.LEVEL] == self.rows[:, layout.LEVEL].max()]
        return min(zlib.crc32(row[: layout.WIDTHS[1]].astype("<i2").tobytes()) for row in loudest)


class Sound(Struct, frozen=True, eq=False):
    name: str | None
    """None for the events that a person marked but did not name."""
    rows: Rows  # (examples, EXAMPLE_S, WIDTH)
    backgrounds_db: Floats  # (examples, BANDS)
    ignored: bool = False

    def __post_init__(self) -> None:
        count = len(self.rows)
        if self.rows.shape[1:] != (EXAMPLE_S, layout.WIDTH) or self.backgrounds_db.shape != (count, layout.BANDS):
            raise ValueError("a taught sound's examples do not fit the features")
        if not count or (self.name is not None and not 0 < len(self.name) <= MOST_NAME_CHARACTERS):
            raise ValueError("a taught sound has no example, or a name that is empty or too long")

    @classmethod
    def of(cls, name: str | None, events: Sequence[Summary], *, ignored: bool = False) -> "Sound":
        """Keeps each event's loudest seconds, and repeats those of a brief one."""
        loudest = [rows[np.argsort(rows[:, layout.LEVEL], kind="stable")[::-1]] for rows, _ in events]
        rows = np.array([np.resize(rows, (EXAMPLE_S, layout.WIDTH)) for rows in loudest])
        return cls(name, rows, np.array([event.background_db for event in events], np.float32), ignored)

    @property
    def examples(self) -> list[Summary]:
        return list(map(Summary, self.rows, self.backgrounds_db))

    def is_called(self, name: str) -> bool:
        return self.name is not None and self.name.casefold() == name.casefold()


class Sounds(Struct, frozen=True, eq=False):
    """A name can stand for two of them: one that alerts, and a kind of it that is ignored."""

    taught: tuple[Sound, ...]

    def __post_init__(self) -> None:
        if not self.taught:
            raise ValueError("the list of taught sounds is empty")

    @property
    def names(self) -> list[str]:
        """Those that an event can carry."""
        return sorted(sound.name for sound in self.taught if sound.name and not sound.ignored)

    @property
    def ignored(self) -> list[str]:
        return sorted(sound.name for sound in self.taught if sound.name and sound.ignored)


def tidy_name(name: str) -> str:
    return " ".join(name.split())


def checked_name(typed: str) -> str:
    if not 0 < len(name := tidy_name(typed)) <= MOST_NAME_CHARACTERS or not name.isprintable():
        raise SoundpostError(f"give the sound a name, of 1 to {MOST_NAME_CHARACTERS} printable characters")
    return name
