"""Sets each second against its background: the last five minutes, and what the model knows.

Only differences reach the network, never a level, so that what it learned carries over to other places and gains.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soundpost.arrays import Floats, Rows
from soundpost.background.profile import BAND_WEIGHTING_DB, Q, distances_db, profile_of
from soundpost.detection.recurrence import Recurrence
from soundpost.features import layout
from soundpost.model.site import Site

HISTORY_S: Final = 300
_REFRESH_S: Final = 10
_YOUNG_S: Final = 30
TOWERING_DB: Final = 12.0
_STRANGER_S, _OVER_QUIET_DB = 60, 15.0
"""With no model, a first minute cannot show that a loud sound is usual here, even one that fills half of it."""

# A second's values: its decoded row, then what is derived from it. The history keeps those up to _KEPT.
_ODDS, _FIT, _KEPT = range(layout.WIDTH, layout.WIDTH + 3)
_AGE, _ZERO = _KEPT + 3, _KEPT + 4
_RECURRENCE = slice(_KEPT, _AGE)
_PREVIOUS = slice(_ZERO + 1, _ZERO + 1 + layout.BANDS)
_SMOOTH = slice(_PREVIOUS.stop, _PREVIOUS.stop + layout.BANDS)

_ODDS_AND_FIT = np.array([[1.0, 0.0], [-1.0, 1.0]])
"""From the log-likelihoods under P_fg and P_bg."""
_LOWEST, _HIGHEST = np.array([[-100, -200], [100, np.inf]])
"""Past these, more says only that the sound is unlike anything known."""
_SMOOTHING, _ONE = np.array(0.25, np.float32), np.array(1, np.float32)  # numpy converts a plain number at each call.

Columns = NDArray[np.intp]


class _Input(NamedTuple):
    """(value - less - a quantile of a background's column + offset) / unit."""

    value: Columns | int
    quantile: Q | None = None
    of: Columns | int | None = None
    """The background's column, where it is not the value's own."""
    less: Columns | int = _ZERO
    offset: Floats | float = 0.0
    unit: float = 3.0
    site: bool = False
    """Whether it needs a model, and is 0 without one."""
    known: bool = False
    """Whether the quantile is that of the model's nearest background, not of the history."""


def _inputs() -> tuple[list[_Input], list[_Input]]:
    """Those that each band has, and those of the whole second."""
    index = np.arange(_SMOOTH.stop)
    power, peak, floor = index[layout.POWER], index[layout.PEAK], index[layout.FLOOR]
    bins = layout.BAND_CENTRES_HZ * layout.FFT_SIZE / layout.RATE
    tonality = index[layout.TONALITY][np.searchsorted(layout.TONALITY_BINS[1:-1], bins)]
    flux = index[layout.FLUX].repeat(8)
    bands = [
        *(_Input(power, q) for q in Q),
        *(_Input(peak, q) for q in (Q.LOW, Q.HIGH, Q.HIGHEST)),
        *(_Input(floor, q) for q in (Q.LOWEST, Q.MIDDLE, Q.HIGHEST)),
        _Input(peak, less=power, offset=-3),
        _Input(power, less=floor, offset=-3),
        _Input(power, less=index[_PREVIOUS]),
        _Input(index[_SMOOTH], Q.LOW, of=power),
        *(_Input(tonality, q, unit=0.5) for q in (Q.LOW, Q.HIGHEST)),
        _Input(flux, Q.MIDDLE, unit=0.5),
        _Input(power, Q.LOW, of=layout.LEVEL, offset=BAND_WEIGHTING_DB + 12, unit=6),
        _Input(_ZERO, offset=np.linspace(-3, 3, layout.BANDS)),
        *(_Input(power, q, site=True, known=True) for q in (Q.MIDDLE, Q.HIGHEST)),
        _Input(peak, Q.HIGHEST, site=True, known=True),
        _Input(tonality, Q.HIGHEST, unit=0.5, site=True, known=True),
    ]
    whole = [
        *(_Input(layout.LEVEL, q) for q in Q),
        *(_Input(c, Q.MIDDLE, unit=u) for c, u in zip(index[layout.PURSUIT], (2, 1, 0.5, 0.3), strict=True)),
        *(_Input(c, Q.MIDDLE) for c in index[layout.MFCC_SPREAD][:4]),
        *(_Input(c, unit=4, offset=-6) for c in index[_RECURRENCE]),
        _Input(_AGE, unit=1),
        _Input(_ZERO, offset=3, site=True),
        *(_Input(layout.LEVEL, q, site=True, known=True) for q in (Q.MIDDLE, Q.HIGHEST)),
        _Input(_ODDS, unit=12, site=True),
        *(_Input(_ODDS, q, unit=12, site=True) for q in (Q.LOW, Q.HIGH)),
        _Input(_FIT, unit=20, site=True),
        *(_Input(_FIT, q, unit=20, site=True) for q in (Q.LOW, Q.HIGH)),
    ]
    return bands, whole


_BANDS, _WHOLE = _inputs()
BAND_INPUTS: Final = len(_BANDS)


def _flat(field: list[Columns | Floats | float]) -> NDArray[np.float64]:
    """One entry for each input, band by band and then the whole second's."""
    bands = np.column_stack([np.broadcast_to(item, layout.BANDS) for item in field[:BAND_INPUTS]])
    return np.concatenate([bands.ravel(), np.array(field[BAND_INPUTS:])], dtype=np.float64)


def _reference(item: _Input) -> Columns | int:
    """Its place in the history's profile and the model's, laid end to end before a zero."""
    if item.quantile is None:
        return -1
    return (item.known * len(Q) + item.quantile) * _KEPT + (item.value if item.of is None else item.of)


_ALL = _BANDS + _WHOLE
_VALUE: Final = _flat([item.value for item in _ALL]).astype(np.intp)
_LESS: Final = _flat([item.less for item in _ALL]).astype(np.intp)
_REFERENCE: Final = _flat([_reference(item) for item in _ALL]).astype(np.intp)
_OFFSET: Final = _flat([item.offset for item in _ALL]).astype(np.float32)
_GAIN: Final = _flat([1 / item.unit for item in _ALL]).astype(np.float32)
NEEDS_SITE: Final = _flat([item.site for item in _ALL]).astype(bool)


class Context:
    """Keeps the running background, and gives the network's inputs for each second."""

    def __init__(self, site: Site | None) -> None:
        self._rows = np.zeros((HISTORY_S, layout.WIDTH), np.int16)
        self._history = np.zeros((HISTORY_S, _KEPT), np.float32)
        self._count = 0
        self._values = np.zeros(_SMOOTH.stop, np.float32)
        self._profiles = np.zeros(2 * len(Q) * _KEPT + 1, np.float32)
        self._recurrence = Recurrence()
        self._fresh = True
        self.profile: Floats = self._profiles[: len(Q) * _KEPT].reshape(len(Q), _KEPT)[:, : layout.WIDTH]
        """Of the running background."""
        self.switch(site)

    @property
    def rows(self) -> Rows:
        """The history, oldest first."""
        return np.roll(self._rows, -self._count, axis=0)[HISTORY_S - min(self._count, HISTORY_S) :]

    @property
    def towers(self) -> bool:
        """Whether the latest second is far louder than most of the history, and than the model expects."""
        return bool(self._values[layout.LEVEL] > self._towering_dbfs)

    def switch(self, site: Site | None) -> None:
        self._site = site
        self._gain = _GAIN if site else _GAIN * ~NEEDS_SITE
        if site:
            self._usual = np.array([0, np.median(site.classes.background.log_likelihood(site.background_vectors))])
        self.rebase(self.rows)

    def rebase(self, rows: Rows) -> None:
        """Makes these rows the running background."""
        rows = rows[-HISTORY_S:]
        self._count = len(rows)
        if self._count:
            self._rows[: self._count] = rows
            self._describe(rows, self._history[: self._count])
            self._refresh()

    def interrupt(self) -> None:
        """The next second does not follow on from the last."""
        self._fresh = True

    def update(self, row: Rows, *, learn: bool = True) -> Floats:
        values = self._values
        power, previous, smooth = values[layout.POWER], values[_PREVIOUS], values[_SMOOTH]
        previous[:] = power
        self._describe(row, values)
        if self._fresh:
            previous[:] = smooth[:] = power
            self._fresh = False
        smooth += (power - smooth) * _SMOOTHING
        if learn or not self._count:
            slot = self._count % HISTORY_S
            self._rows[slot], self._history[slot] = row, values[:_KEPT]
            self._count += 1
            if self._count <= _YOUNG_S or self._count % _REFRESH_S == 0:
                self._refresh()
        values[_RECURRENCE] = self._recurrence.of(values)
        x = (values.take(_VALUE) - values.take(_LESS) - self._subtrahend) * self._gain
        squashed: Floats = x / np.sqrt(np.abs(x) + _ONE)
        return squashed

    def _describe(self, rows: Rows, out: Floats) -> None:
        out[..., : layout.WIDTH] = layout.decode(rows)
        if self._site:
            likelihoods = self._site.classes.log_likelihoods(self._site.normalisation.vectors(rows))
            odds_and_fit = likelihoods.T.dot(_ODDS_AND_FIT) - self._usual
            out[..., _ODDS:_KEPT] = np.minimum(np.maximum(odds_and_fit, _LOWEST), _HIGHEST)

    def _refresh(self) -> None:
        seconds = min(self._count, HISTORY_S)
        running, known = self._profiles[:-1].reshape(2, len(Q), _KEPT)
        running[:] = profile_of(self._history[:seconds])
        self._towering_dbfs = running[Q.HIGH, layout.LEVEL] + TOWERING_DB
        if self._site:
            known[:, : layout.WIDTH] = self._site.profiles[distances_db(self._site.profiles, running).argmin()]
            self._towering_dbfs = max(self._towering_dbfs, known[Q.HIGHEST, layout.LEVEL] + TOWERING_DB / 2)
        elif seconds <= _STRANGER_S:
            self._towering_dbfs = min(self._towering_dbfs, running[Q.LOWEST, layout.LEVEL] + _OVER_QUIET_DB)
        self._recurrence.refresh(self._history[:seconds], running)
        self._values[_AGE] = np.log(HISTORY_S / seconds)
        self._subtrahend = self._profiles.take(_REFERENCE) - _OFFSET
