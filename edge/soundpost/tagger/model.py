"""A .tflite model that takes a window of audio and gives a score for each class."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import numpy as np
import soxr

from soundpost.arrays import Floats, Samples
from soundpost.errors import SoundpostError
from soundpost.features.layout import RATE
from soundpost.tagger.metadata import Metadata, packed_lists, parse_names, read_metadata, read_names

MAX_BYTES: Final = 256_000_000
LEAST_SCORE: Final = 0.003
SHORTEST_WINDOW_S: Final = 0.05
LONGEST_WINDOW_S: Final = 30.0
_ZIP_START: Final = b"PK\x03\x04\x14\x00"
_RATE_OF_WINDOW: Final = {144_000: 48_000, 44_032: 44_100}
"""For BirdNET, and for Teachable Machine's file without metadata, neither of which states its rate."""


class TaggerModel:
    """Not for two threads at once."""

    def __init__(
        self, path: Path, *, labels: Path | None = None, rate_hz: int | None = None, sha256: str | None = None
    ) -> None:
        """`labels` and `rate_hz` win over what the model says of itself. Where neither says, the classes are
        numbered and the rate is guessed. With `sha256`, any other file is refused."""
        self._name = str(path)
        try:
            with Path(path).open("rb") as file:
                data = file.read(min(Path(path).stat().st_size, MAX_BYTES) + 1)
            given_names = read_names(labels) if labels else None
        except OSError as error:
            raise SoundpostError(f"cannot read {error.filename or path} for the tagger: {error.strerror}") from None
        self.sha256 = hashlib.sha256(data).hexdigest()
        if len(data) > MAX_BYTES:
            raise SoundpostError(f"{path}: over {MAX_BYTES // 10**6} MB, which is too large for a tagger")
        if sha256 and sha256.lower() != self.sha256:
            raise SoundpostError(f"{path} is damaged or is another file: its SHA-256 is {self.sha256}, not {sha256}")
        if data[4:8] != b"TFL3":
            raise SoundpostError(f"{path} is not a .tflite model; if it is a downloaded archive, unpack it first")
        runtime = _runtime()
        with self._blamed():
            self._interpreter = runtime(model_content=data, num_threads=1)
            metadata = read_metadata(data)
            self.rate_hz, self._input = self._allocate(rate_hz or metadata.rate_hz)
            self.window = math.prod(self._input["shape"].tolist())
            """In samples at `rate_hz`."""
            # Teachable Machine's models take a logarithm, which gives NaN for digital silence.
            self._hiss = np.random.default_rng(0).normal(0, 1e-5, self.window).astype(np.float32)
            self._outputs = self._interpreter.get_output_details()
            probes = [self._invoke(self._hiss * gain) for gain in (1, 3_000)]
            named = self._names(list(map(len, probes[0])), metadata, packed_lists(data), given_names, labels)
        self._outputs = [self._outputs[n] for n in named]
        for output in self._outputs:
            self._check_scale(output)
        self.names: tuple[str, ...] = tuple(name for names in named.values() for name in names)
        """Of all its outputs that have class names, or else of the first."""
        self._is_logit = np.concatenate(
            [np.full(len(named[n]), any(np.abs(probe[n] - 0.5).max() > 0.51 for probe in probes)) for n in named]
        )
        self.fingerprint = _fingerprint(data, self.names)
        """The same whether its class names came packed or in a file beside it."""
        self.scores(np.zeros(1, np.int16))  # A fault shows now, not at an event.

    def scores(self, samples: Samples) -> Floats:
        """Shape (windows, classes). The windows overlap by half or more, and cover it all. Short audio is padded."""
        audio = samples.astype(np.float32) / 32_768
        if self.rate_hz != RATE:
            audio = soxr.resample(audio, RATE, self.rate_hz)
        audio = np.concatenate([audio, self._hiss[len(audio) :]])
        slack = len(audio) - self.window
        starts = np.linspace(0, slack, 1 + math.ceil(slack / (self.window / 2))).round().astype(int)
        with self._blamed():
            scores = np.array([np.concatenate(self._invoke(audio[start : start + self.window])) for start in starts])
        if not np.isfinite(scores).all():
            raise SoundpostError(f"{self._name} gives scores that are not numbers, so it is probably damaged")
        return np.where(self._is_logit, 0.5 + 0.5 * np.tanh(scores / 2), scores)

    def best_scores(self, samples: Samples) -> dict[str, float]:
        """Each class's highest score in any window, but for those under LEAST_SCORE."""
        best = self.scores(samples).max(axis=0).clip(max=1)
        heard = np.flatnonzero(best >= LEAST_SCORE)
        return {self.names[n]: float(best[n]) for n in heard[best[heard].argsort()]}

    def _names(
        self,
        sizes: list[int],
        metadata: Metadata,
        packed: dict[str, bytes],
        given: tuple[str, ...] | None,
        labels: Path | None,
    ) -> dict[int, tuple[str, ...]]:
        """By the number of the output. A list that no output claims goes to the last one of its length."""
        named = {
            n: parse_names(packed[files[0]], f"{files[0]} in {self._name}")
            for n, files in enumerate(metadata.label_files[: len(sizes)])
            if files and files[0] in packed
        }
        first = next(iter(packed), None)
        if given is None and first and not any(first in files for files in metadata.label_files):
            given = parse_names(packed[first], f"{first} in {self._name}")
        if given is not None:
            named[max((n for n, size in enumerate(sizes) if size == len(given)), default=0)] = given
        for n, names in named.items():
            if len(names) != sizes[n]:
                raise SoundpostError(
                    f"{self._name} gives {sizes[n]} scores, but {labels or 'it'} has {len(names)} class names"
                )
        return dict(sorted(named.items())) or {0: tuple(f"class {index}" for index in range(sizes[0]))}

    def _allocate(self, rate_hz: int | None) -> tuple[int, dict[str, Any]]:
        """Gives its rate and its input."""
        inputs = self._interpreter.get_input_details()
        if len(inputs) != 1:
            raise SoundpostError(f"{self._name} has {len(inputs)} inputs; a tagger takes one window of audio")
        shape, signature = inputs[0]["shape"].tolist(), inputs[0]["shape_signature"].tolist()
        rate_hz = rate_hz or _RATE_OF_WINDOW.get(math.prod(shape), RATE)
        if math.prod(shape) == 1 and -1 in signature:  # It takes audio of any length.
            shape[max(axis for axis, size in enumerate(signature) if size == -1)] = rate_hz
            self._interpreter.resize_tensor_input(inputs[0]["index"], shape)
        window = math.prod(shape)
        if window != max(shape, default=0) or not SHORTEST_WINDOW_S <= window / rate_hz <= LONGEST_WINDOW_S:
            raise SoundpostError(
                f"{self._name} has an input of shape {shape}; a tagger takes {SHORTEST_WINDOW_S:g} to "
                f"{LONGEST_WINDOW_S:g} s of mono audio, such as [15600] at 16 kHz, and not a spectrogram or an image"
            )
        self._interpreter.allocate_tensors()
        return rate_hz, self._check_scale(self._interpreter.get_input_details()[0])

    def _check_scale(self, tensor: dict[str, Any]) -> dict[str, Any]:
        kind = np.dtype(tensor["dtype"])
        if kind.kind != "f" and not tensor["quantization"][0]:
            raise SoundpostError(f"{self._name} has {kind} for {tensor['name']!r}, with no scale to read it by")
        return tensor

    def _invoke(self, window: Floats) -> list[Floats]:
        kind = np.dtype(self._input["dtype"])
        if kind.kind != "f":
            scale, zero = self._input["quantization"]
            window = np.clip(np.rint(window / scale) + zero, np.iinfo(kind).min, np.iinfo(kind).max)
        self._interpreter.set_tensor(self._input["index"], window.astype(kind).reshape(self._input["shape"]))
        self._interpreter.invoke()
        return list(map(self._read, self._outputs))

    def _read(self, tensor: dict[str, Any]) -> Floats:
        output = np.atleast_1d(self._interpreter.get_tensor(tensor["index"]))
        scale, zero = (1, 0) if output.dtype.kind == "f" else tensor["quantization"]
        # Some models score several frames of a window.
        frames: Floats = (output.astype(np.float32).reshape(-1, output.shape[-1]) - zero) * scale
        return frames.max(axis=0)  # type: ignore[no-any-return]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except SoundpostError:
            raise
        except Exception as error:  # LiteRT, flatbuffers and zipfile raise a dozen kinds between them.
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise SoundpostError(f"{self._name} is damaged, or LiteRT cannot run it: {cause}") from None


def _fingerprint(data: bytes, names: tuple[str, ...]) -> str:
    network = memoryview(data)[: data.find(_ZIP_START) % (len(data) + 1)]  # Without the archives at its end.
    digest = hashlib.sha256(network)
    digest.update("\n".join(names).encode())
    return digest.hexdigest()


def _runtime() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except (ImportError, OSError) as error:
        raise SoundpostError(f"the tagger needs LiteRT ({error}); install soundpost[tagger]") from None
    return Interpreter
