"""Everything that runs on a sensor. A program starts from `detect`, `Listener` and `load_model`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "DetectedDrift",
    "DetectedEvent",
    "DetectedSecond",
    "Detections",
    "Listener",
    "Model",
    "SoundpostError",
    "detect",
    "load_model",
    "save_model",
]

if TYPE_CHECKING:
    from soundpost.api import Detections, Listener, detect, load_model, save_model
    from soundpost.batch.detections import DetectedDrift, DetectedEvent, DetectedSecond
    from soundpost.errors import SoundpostError
    from soundpost.model.model import Model
else:

    def __getattr__(name):
        """Loads them at their first use, so that importing the package stays quick."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("soundpost.api"), name)

    def __dir__():
        return __all__
