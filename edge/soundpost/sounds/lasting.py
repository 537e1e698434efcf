"""Recognises a taught sound or a known fault that goes on and on, so that it never becomes background by itself."""

from collections import deque
from typing import Final

import numpy as np

from soundpost.arrays import Flags, Floats, Rows
from soundpost.background.profile import spectrum
from soundpost.features import layout
from soundpost.model.site import Site
from soundpost.sounds.embedding import Embedded, distances, embed_seconds

TAUGHT_WITHIN: Final = 0.9
FAULT_WITHIN: Final = 0.75
"""A fault is one machine's sound, while a taught sound stands for all of its kind."""
PLAIN_WITHIN: Final = 0.6
"""For a sound with no texture of its own, such as a far rotor's rumble. Many backgrounds are somewhat like it."""
_PLAIN_APART = 1.1
NEARER: Final = 0.8
"""A second must also be this much nearer to the sound than to the background's own seconds."""
_SLACK_A_DB, _MOST_SLACK = 0.015, 0.25
_NEIGHBOURS = 3
TAUGHT_SHARE: Final = 0.5
"""Of a lasting sound's seconds. The gate asks the same, so that what it would merge is not held for ever."""
_CHECK_S, _CHECKS, _LULL = 20, 9, 0.15


class TaughtSounds:
    def __init__(self, site: Site) -> None:
        self._spectra = spectrum(site.profiles)
        self._sounds: list[tuple[Floats, Floats]] = []
        self._loudest_db = 0.0
        # A labelled second may be only the pause between two barks, so it must stand out.
        kinds = ((site.foreground_rows, 0.0, TAUGHT_WITHIN),)
        for rows, least_db, within in kinds:
            places, excess_db = self._place(rows)
            if (kept := excess_db > least_db).any():
                rows, places = rows[kept], places[kept]
                apart = np.linalg.norm(places - self._place(_plain(rows, site.background_rows)).vectors, axis=1)
                self._sounds.append((places, np.clip(PLAIN_WITHIN + apart - _PLAIN_APART, PLAIN_WITHIN, within)))
                self._loudest_db = max(self._loudest_db, float(excess_db.max()))
        self._background = self._place(site.background_rows).vectors

    def match(self, rows: Rows) -> Flags:
        """Which of these seconds (n, WIDTH) hold a taught sound or a known fault."""
        found = np.zeros(len(rows), bool)
        if self._sounds:
            x, excess_db = self._place(rows)
            # From close by, a sound shows detail that the background hid when it was taught.
            slack = np.clip(_SLACK_A_DB * (excess_db - self._loudest_db), 0, _MOST_SLACK)
            limit = NEARER * _nearest(distances(x, self._background))
            for places, within in self._sounds:
                apart = distances(x, places)
                found |= (_nearest(apart) < limit) & (_nearest(apart - within) < slack)
        return found

    def _place(self, rows: Rows) -> Embedded:
        """Each over the loudest known background that could lie under it."""
        excess = layout.decode(rows)[:, None, layout.POWER] - self._spectra
        return embed_seconds(rows, self._spectra[np.maximum(excess, -4 * excess).sum(axis=2).argmin(axis=1)])


class Hold:
    """Is on while such a sound lasts."""

    def __init__(self, site: Site) -> None:
        self.on = False
        self._sounds = TaughtSounds(site)
        # A fault may be there from the first second, and then it never stands out.
        self._always_listens = False
        self._rows: deque[Rows] = deque(maxlen=_CHECK_S)
        self._shares: deque[float] = deque(maxlen=_CHECKS)
        self._seconds = self._foreground_s = 0

    def update(self, row: Rows, *, foreground: bool) -> bool:
        """Whether this second is held in the foreground."""
        self._rows.append(row)
        self._seconds += 1
        self._foreground_s += foreground
        if self._seconds == _CHECK_S:
            if self.on or self._always_listens or self._foreground_s >= 0.8 * _CHECK_S:
                self._shares.append(float(self._sounds.match(np.array(self._rows)).mean()))
                self.on = self._shares[-1] >= _LULL and sum(self._shares) >= TAUGHT_SHARE * len(self._shares)
                if not self.on:
                    self._shares.clear()
            self._seconds = self._foreground_s = 0
        return self.on and bool(self._sounds.match(row[None])[0])


def _plain(rows: Rows, background: Rows) -> Rows:
    """Seconds with the spectra of these, and the texture of the background."""
    plain: Rows = background[np.linspace(0, len(background) - 1, len(rows)).astype(int)]
    shift = rows[:, layout.POWER] - plain[:, layout.POWER]
    for part in layout.POWER, layout.PEAK, layout.FLOOR:
        plain[:, part] += shift
    return plain


def _nearest(apart: Floats) -> Floats:
    count = min(_NEIGHBOURS, apart.shape[1])
    nearest: Floats = np.partition(apart, count - 1, axis=1)[:, :count].mean(axis=1)
    return nearest
