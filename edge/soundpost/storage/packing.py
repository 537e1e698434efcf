"""Trees of Structs and arrays as safetensors bytes, with a format name, a version and a checksum."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
import numpy as np
import safetensors.numpy

from soundpost.errors import SoundpostError
from soundpost.storage.migrations import Migration, TooNew, migrate_tree

T = TypeVar("T")
Tensors: TypeAlias = dict[str, np.ndarray[Any, Any]]
_KEY = "soundpost"


class _Envelope(msgspec.Struct):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]
    sha256: str
    content: msgspec.Raw


def pack(tree: object, *, kind: str, version: int) -> bytes:
    """The same tree always gives the same bytes."""
    tensors: Tensors = {}
    content = _encode(tree, tensors)
    envelope = _Envelope(kind, version, _checksum(content, tensors), msgspec.Raw(content))
    # One key, since safetensors writes several in no fixed order.
    return safetensors.numpy.save(tensors, metadata={_KEY: msgspec.json.encode(envelope).decode()})


def unpack(data: bytes, into: type[T], *, kind: str, version: int, name: str, steps: Sequence[Migration] = ()) -> T:
    """Raises SoundpostError, with `name` as its subject, unless `data` is a whole `kind` of this version or before.

    `steps` lead from version 1 to `version`, on a tree of dicts, lists and arrays.
    """
    assert len(steps) == version - 1, "each version needs a step from the one before"
    with _reading(name):
        envelope = _envelope(data, kind, name)
        if envelope.version > version:
            raise TooNew(name, envelope.version, version)
        content, tensors = bytes(envelope.content), safetensors.numpy.load(data)
        if envelope.sha256 != _checksum(content, tensors):
            raise ValueError("its checksum does not match")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("it holds numbers that are not finite")
        if envelope.version < version:
            tree = migrate_tree(_with_arrays(msgspec.json.decode(content), tensors), envelope.version, steps)
            content = _encode(tree, tensors)
        return msgspec.json.decode(content, type=into, dec_hook=lambda _, key: tensors[key])


def version_of(data: bytes, *, kind: str, name: str) -> int:
    """From the header alone."""
    with _reading(name):
        return _envelope(data, kind, name).version


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError) as error:
        raise SoundpostError(f"{name} is damaged or cut short ({error})") from error


def _envelope(data: bytes, kind: str, name: str) -> _Envelope:
    if not data:
        raise SoundpostError(f"{name} is empty")
    if data[8:9] != b"{" or f'"{_KEY}"'.encode() not in data[:64]:
        raise SoundpostError(f"{name} is not a Soundpost {kind}")
    header = msgspec.json.decode(data[8 : 8 + int.from_bytes(data[:8], "little")])
    envelope = msgspec.json.decode(header["__metadata__"][_KEY], type=_Envelope)
    if envelope.format != kind:
        raise SoundpostError(f"{name} is a Soundpost {envelope.format}, not a {kind}")
    return envelope


def _encode(tree: object, tensors: Tensors) -> bytes:
    """As JSON, in which an array stands as its name. Those that `tensors` lacks are added to it."""
    # A text that only looked like a name, such as a sound called 0012, so becomes that text again.
    names = {id(tensor): name for name, tensor in tensors.items()}

    def set_aside(value: np.ndarray[Any, Any] | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = names.get(id(value), f"{len(tensors):04}")
        tensors[name] = np.ascontiguousarray(value)
        return name

    return msgspec.json.encode(tree, enc_hook=set_aside)


def _with_arrays(tree: Any, tensors: Tensors) -> Any:
    if isinstance(tree, dict):
        return {key: _with_arrays(value, tensors) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_with_arrays(value, tensors) for value in tree]
    return tensors.get(tree, tree)


def _checksum(content: bytes, tensors: Tensors) -> str:
    digest = hashlib.sha256(content)
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key}{tensor.dtype.str}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
