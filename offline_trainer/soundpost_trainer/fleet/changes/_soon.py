import numpy as np

from soundpost.arrays import Rows
from soundpost.features import layout
from soundpost.model.model import Model


def same_sound(a: Rows, b: Rows) -> bool:
    return np.array_equal(np.median(a[:, layout.POWER], axis=0), np.median(b[:, layout.POWER], axis=0))


def is_known_fault(model: Model, rows: Rows) -> bool:
    return False


def is_routine(model: Model, rows: Rows) -> bool:
    return False
