"""Moved to `soundpost.native.library`."""

from types import SimpleNamespace

from soundpost.features.extractor import rows_and_atoms
from soundpost.native.library import load_all


def load_kernel() -> SimpleNamespace:
    return SimpleNamespace(linked=all(library.linked for library in load_all()), run=rows_and_atoms)
