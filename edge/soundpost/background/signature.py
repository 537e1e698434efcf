"""What half a minute is like between its events, and how far that lies from a state's norm.

Shapes: a signature is (SIZE,). A norm's arrays are too, or (states, SIZE) where several are stacked.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
from msgspec import Struct

from soundpost.arrays import Floats, Rows
from soundpost.features import layout
from soundpost.native.library import CompiledFunction, load

WINDOW_S: Final = 30
STEP_S: Final = 10
BEAT_S: Final = 3
PAUSE_S: Final = 4 * BEAT_S

_B = layout.BANDS
FLOOR, POWER, BEAT, RECURRING = (slice(n * _B, (n + 1) * _B) for n in range(4))
"""The level that each band reaches in every tenth of a second, in every second, every BEAT_S and every PAUSE_S."""
LEVELS: Final = slice(0, RECURRING.stop)
TONALITY: Final = slice(LEVELS.stop, LEVELS.stop + 8)
FLUX: Final = slice(TONALITY.stop, TONALITY.stop + 4)
TONE: Final = slice(FLUX.stop, FLUX.stop + _B)
"""How far each band's floor stands over its neighbours'. Weather and traffic move smoothly, and leave this alone."""
SIZE: Final = TONE.stop

EXPLAINED: Final = 2.7
"""The surprise up to which a state explains a signature. Healthy machines and places nearly always stay under it."""
NEARLY: Final = 1.2 * EXPLAINED
"""Up to here KD3 sees no change, so a signature that no state explains still belongs to the nearest."""
GAIN_DB: Final = 3.0
"""Wind and distance sway a whole background by this much, so it counts for nothing."""
_LEAST_SPREAD = np.r_[[0.6] * LEVELS.stop, [0.15] * (TONE.start - LEVELS.stop), [0.6] * _B].astype(np.float32)
_JITTER_SHARE = 0.7
"""Training audio understates how far a state varies. How its seconds differ from each other tells what to expect."""
FALL = np.full(SIZE, -0.7, np.float32)
"""Lulls are commoner than faults that take sound away. A sound that stops recurring is no news, and any loud event
can mask a texture."""
FALL[RECURRING] = FALL[TONALITY] = FALL[FLUX] = 0
STRENGTHS = 0.5, 1.25
"""A change is the same one from half its size until it has grown by a quarter, and clearly worse after that."""
_SHAPE_ERROR = 0.1
COUNTED: Final = 4
"""The columns that make the surprise: a tone in one band lifts its floor, power and beat, and a neighbour."""
TONE_JITTER: Final = 0.6
LOW_RANK, MIDDLE_RANK = 2, 12
"""Among a window's seconds. Events only add sound, and even a run of them leaves three seconds alone."""
KERNELS: Final = "soundpost.background.kernels.entries"


class Window(NamedTuple):
    signature: Floats
    jitter: Floats
    """How far the window's typical second lies over its signature."""


def window_of(rows: Rows) -> Window:
    """Of (WINDOW_S, WIDTH)."""
    signatures, jitters = windows_of(rows)
    return Window(signatures[0], jitters[0])


def windows_of(rows: Rows) -> Window:
    """One for each step through these rows. Too few for one are repeated."""
    if len(rows) < WINDOW_S:
        rows = rows.take(np.arange(WINDOW_S), axis=0, mode="wrap")
    count = (len(rows) - WINDOW_S) // STEP_S + 1
    windows = Window(np.empty((count, SIZE), np.float32), np.empty((count, SIZE), np.float32))
    load(KERNELS)["windows"](np.ascontiguousarray(rows).reshape(len(rows), layout.WIDTH), count, *windows)
    return windows


def with_tones(signature: Floats, jitter: Floats) -> Window:
    """From all columns before TONE."""
    window = Window(*(np.pad(part.astype(np.float32), (0, SIZE - len(part))) for part in (signature, jitter)))
    load(KERNELS)["tones"](*window)
    return window


class Norm(Struct, frozen=True, dict=True, eq=False):
    """A state's signatures, as a Gaussian."""

    mean: Floats
    variance: Floats
    jitter: Floats
    change: Floats
    """How it differs from the state that it changed. Zeros for a normal state."""

    def __post_init__(self) -> None:
        if any(part.shape[-1:] != (SIZE,) for part in (self.mean, self.variance, self.jitter, self.change)):
            raise ValueError("a state does not fit the features")

    @classmethod
    def of(cls, rows: Rows) -> "Norm":
        """From medians, so that the events among the rows count for little."""
        signatures, jitters = windows_of(rows)
        mean = np.median(signatures, axis=0)
        spread = np.quantile(np.abs(without_gain(signatures - mean)), 0.68, axis=0)
        return cls.around(Window(mean, np.quantile(jitters, 0.3, axis=0)), spread**2)

    @classmethod
    def around(cls, window: Window, variance: Floats) -> "Norm":
        return cls(*np.array([window.signature, variance, window.jitter, np.zeros(SIZE)], np.float32))

    @classmethod
    def stack(cls, norms: Sequence["Norm"]) -> "Norm":
        return cls(*(np.array([getattr(norm, name) for norm in norms]) for name in cls.__struct_fields__))

    def against(self, parent: "Norm") -> "Norm":
        """As a change of that state."""
        return Norm(self.mean, self.variance, self.jitter, without_gain(self.mean - parent.mean))

    @cached_property
    def spread(self) -> Floats:
        spread: Floats = np.sqrt(
            self.variance + (_JITTER_SHARE * self.jitter) ** 2 + (_SHAPE_ERROR * self.change) ** 2 + _LEAST_SPREAD**2
        )
        return spread

    @cached_property
    def restlessness(self) -> float:
        """From 1 for a machine to 3 for a lively place, where one minute says little about the next."""
        return float(np.clip(1.5 * self.jitter[POWER].mean(), 1, 3))

    @cached_property
    def level_db(self) -> float:
        """The mean over the bands."""
        return float(self.mean[POWER].mean())

    @cached_property
    def _direction(self) -> Floats:
        weighted = self.change / self.spread**2
        direction: Floats = weighted / ((weighted * self.change).sum(axis=-1, keepdims=True) + 1e-9)
        return direction

    @cached_property
    def _compare(self) -> CompiledFunction:
        terms = np.concatenate([self.mean, self.spread, self.change, self._direction], axis=-1, dtype=np.float32)
        return load(KERNELS)["compare"].bind(terms, self.mean.size // SIZE)

    def is_heard_in(self, signature: Floats) -> bool:
        """Whether its change is there at all. A faint one's bounds can reach back to the state that it changed."""
        return bool(1 + without_gain(signature - self.mean) @ self._direction > STRENGTHS[0] / 2)

    def deviations(self, signature: Floats) -> Floats:
        """Of each column, in spreads. The norm may be several, or the signature, or both with a shape (n, 1, SIZE)."""
        return self._compared(signature, SIZE)

    def surprise(self, signature: Floats) -> Floats:
        """The RMS of the largest deviations, (..., 2): without the RECURRING columns, and with them."""
        return self._compared(signature, 2)

    def _compared(self, signature: Floats, columns: int) -> Floats:
        heard = signature.shape[: -self.mean.ndim]
        count = math.prod(heard)
        out = np.empty((*heard, *self.mean.shape[:-1], columns), np.float32)
        self._compare(np.ascontiguousarray(signature, np.float32).reshape(count, SIZE), count, columns == SIZE, out)
        return out

    def log_likelihood(self, signature: Floats) -> Floats:
        """Up to a constant. It tells which of two states that both explain a signature is the likelier."""
        likelihood: Floats = -(self.deviations(signature) ** 2 / 2 + np.log(self.spread)).sum(axis=-1)
        return likelihood


def without_gain(change: Floats) -> Floats:
    """A change of signatures, less what all bands have in common as far as that is mere sway."""
    residual = np.array(change, np.float32, order="C")
    load(KERNELS)["without_gain"](residual, residual.size // SIZE)
    return residual


def alike(a: Floats, b: Floats) -> bool:
    """Whether two changes are one sound, whatever their size. Any two loud ones agree in sign, so shape counts too."""
    a, b = a[LEVELS], b[LEVELS]
    pairs = (a, b), (a - a.mean(), b - b.mean())
    return all(x @ y > 0.8 * np.linalg.norm(x) * np.linalg.norm(y) for x, y in pairs)
