"""Trees of Structs and arrays as safetensors bytes, with a format name, a version and a checksum."""

import hashlib
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy

from soundpost.errors import SoundpostError

T = TypeVar("T")
_KEY = "soundpost"


class _Envelope(msgspec.Struct):
    format: str
    version: int
    sha256: str
    content: msgspec.Raw


def pack(tree: object, *, kind: str, version: int) -> bytes:
    """The same tree always gives the same bytes."""
    tensors: dict[str, np.ndarray[Any, Any]] = {}

    def set_aside(value: np.ndarray[Any, Any] | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = f"{len(tensors):04}"
        tensors[name] = np.ascontiguousarray(value)
        return name

    content = msgspec.json.encode(tree, enc_hook=set_aside)
    envelope = _Envelope(kind, version, _checksum(content, tensors), msgspec.Raw(content))
    # One key, since safetensors writes several in no fixed order.
    return safetensors.numpy.save(tensors, metadata={_KEY: msgspec.json.encode(envelope).decode()})


def unpack(data: bytes, into: type[T], *, kind: str, version: int, name: str) -> T:
    """Raises SoundpostError, with `name` as its subject, unless `data` is a whole `kind` of this version."""
    if not data:
        raise SoundpostError(f"{name} is empty")
    if data[8:9] != b"{" or f'"{_KEY}"'.encode() not in data[:64]:
        raise SoundpostError(f"{name} is not a Soundpost {kind}")
    try:
        header = msgspec.json.decode(data[8 : 8 + int.from_bytes(data[:8], "little")])
        envelope = msgspec.json.decode(header["__metadata__"][_KEY], type=_Envelope)
        if envelope.format != kind:
            raise SoundpostError(f"{name} is a Soundpost {envelope.format}, not a {kind}")
        if envelope.version > version:
            raise SoundpostError(
                f"{name} has format version {envelope.version}, and this Soundpost reads version {version}: "
                "upgrade Soundpost"
            )
        tensors = safetensors.numpy.load(data)
        if envelope.sha256 != _checksum(bytes(envelope.content), tensors):
            raise ValueError("its checksum does not match")

        def fetch(_: type, key: str) -> np.ndarray[Any, Any]:
            if not np.isfinite(tensors[key]).all():
                raise ValueError("it holds numbers that are not finite")
            return tensors[key]

        return msgspec.json.decode(envelope.content, type=into, dec_hook=fetch)
    except (ValueError, KeyError, TypeError, RecursionError, safetensors.SafetensorError) as error:
        raise SoundpostError(f"{name} is damaged or cut short ({error})") from error


def _checksum(content: bytes, tensors: dict[str, np.ndarray[Any, Any]]) -> str:
    digest = hashlib.sha256(content)
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key}{tensor.dtype.str}{tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
