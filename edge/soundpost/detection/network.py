"""The weights of the default method's small network. tools/network/ trains them, and a model may carry its own."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Final, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from soundpost.arrays import Floats
from soundpost.detection.records import LAYERS, NETWORK
from soundpost.errors import SoundpostError
from soundpost.native.memory import fill_layer, record

VERSION: Final = 2
"""Rises when an input or a layer changes its meaning."""
PREFIX: Final = "detector."
"""Of this network's names among a model's weights."""
SHAPES: Final = {
    **{f"{PREFIX}{name}": shape for name, shape in LAYERS.items()},
    **{f"{PREFIX}{name}_bias": shape[1:] for name, shape in LAYERS.items()},
}
_LARGEST = 1000.0

Weights: TypeAlias = Mapping[str, Floats]


@cache
def shipped_weights() -> Weights:
    return safetensors.numpy.load(files("soundpost.detection").joinpath("network.safetensors").read_bytes())


def check(weights: Weights, name: str = "the model") -> None:
    """Raises SoundpostError if there are weights for the detector, and they do not fit it."""
    if _has_network(weights) and (misfit := _misfit(weights)):
        raise SoundpostError(f"cannot use {name}: its weights {misfit}")


def _misfit(weights: Weights) -> str | None:
    version = np.ravel(weights.get(f"{PREFIX}version", [])).tolist()
    if version != [VERSION]:
        found = f"version {version[0]:g}" if len(version) == 1 else "an unknown version"
        return f"are for {found} of the detector's network, and this Soundpost has version {VERSION}"
    for name, shape in SHAPES.items():
        if name not in weights or weights[name].shape != shape:
            return f"do not fit the detector's network, which needs {name} of shape {shape}"
        if not (np.abs(weights[name]) < _LARGEST).all():
            return f"{name} are not all numbers under {_LARGEST:g}"
    return None


def read_weights(path: Path) -> dict[str, Floats]:
    """From a file that tools/rebuild.py wrote, for a model to carry."""
    try:
        weights = safetensors.numpy.load(path.read_bytes())
    except (safetensors.SafetensorError, KeyError) as error:
        raise SoundpostError(f"cannot use {path} as a network: {error}") from error
    if not _has_network(weights):
        raise SoundpostError(f"cannot use {path} as a network: it has no weights for the detector")
    check(weights, f"{path} as a network")
    return {name: array.astype(np.float32) for name, array in weights.items() if name.startswith(PREFIX)}


def network_record(weights: Weights | None) -> NDArray[np.void]:
    """A model's weights, or else the shipped ones, as the kernel takes them."""
    if not (weights and _has_network(weights)):
        return _shipped_record()
    check(weights)
    network = record(NETWORK)
    for name in LAYERS:
        fill_layer(network[name], weights[f"{PREFIX}{name}"], weights[f"{PREFIX}{name}_bias"])
    return network


@cache
def _shipped_record() -> NDArray[np.void]:
    return network_record(shipped_weights())


def _has_network(weights: Weights) -> bool:
    return any(name.startswith(PREFIX) for name in weights)
