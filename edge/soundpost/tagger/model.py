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
from soundpost.tagger.metadata import packed_names, packed_rate_hz, read_names

MAX_BYTES: Final = 256_000_000
SHORTEST_WINDOW_S: Final = 0.05
LONGEST_WINDOW_S: Final = 30.0


class TaggerModel:
    """Not for two threads at once."""

    def __init__(
        self, path: Path, *, labels: Path | None = None, rate_hz: int | None = None, sha256: str | None = None
    ) -> None:
        """`labels` and `rate_hz` win over what the model says of itself. Where neither says, the classes are
        numbered and the rate is 16 kHz. With `sha256`, any other file is refused."""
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
            self.rate_hz: int = rate_hz or packed_rate_hz(data) or RATE
            self._input, self._output = self._allocate()
            self.window = math.prod(self._input["shape"].tolist())
            """In samples at `rate_hz`."""
            names = given_names if given_names is not None else packed_names(data, self._name)
        classes = self.scores(np.zeros(1, np.int16)).shape[1]
        if names is not None and len(names) != classes:
            raise SoundpostError(f"{path} gives {classes} scores, but {labels or 'it'} has {len(names)} class names")
        self.names: tuple[str, ...] = names or tuple(f"class {index}" for index in range(classes))

    def scores(self, samples: Samples, *, overlap: float = 0.5) -> Floats:
        """Shape (windows, classes). The windows are evenly spaced and cover every sample; short audio is padded."""
        audio = samples.astype(np.float32) / 32_768
        if self.rate_hz != RATE:
            audio = soxr.resample(audio, RATE, self.rate_hz)
        audio = np.pad(audio, (0, max(self.window - len(audio), 0)))
        slack = len(audio) - self.window
        starts = np.linspace(0, slack, 1 + math.ceil(slack / (self.window * (1 - overlap)))).round().astype(int)
        with self._blamed():
            scores = np.array([self._invoke(audio[start : start + self.window]) for start in starts])
        if not np.isfinite(scores).all():
            raise SoundpostError(f"{self._name} gives scores that are not numbers, so it is probably damaged")
        return scores

    def _allocate(self) -> tuple[dict[str, Any], dict[str, Any]]:
        inputs = self._interpreter.get_input_details()
        if len(inputs) != 1:
            raise SoundpostError(f"{self._name} has {len(inputs)} inputs; a tagger takes one window of audio")
        shape, signature = inputs[0]["shape"].tolist(), inputs[0]["shape_signature"].tolist()
        if math.prod(shape) == 1 and -1 in signature:  # It takes audio of any length.
            shape[max(axis for axis, size in enumerate(signature) if size == -1)] = self.rate_hz
            self._interpreter.resize_tensor_input(inputs[0]["index"], shape)
        window = math.prod(shape)
        if window != max(shape, default=0) or not SHORTEST_WINDOW_S <= window / self.rate_hz <= LONGEST_WINDOW_S:
            raise SoundpostError(
                f"{self._name} has an input of shape {shape}; a tagger takes {SHORTEST_WINDOW_S:g} to "
                f"{LONGEST_WINDOW_S:g} s of mono audio, such as [15600] at 16 kHz, and not a spectrogram or an image"
            )
        self._interpreter.allocate_tensors()
        tensors = self._interpreter.get_input_details()[0], self._interpreter.get_output_details()[0]
        for tensor in tensors:
            kind = np.dtype(tensor["dtype"])
            if kind.kind != "f" and not tensor["quantization"][0]:
                raise SoundpostError(f"{self._name} has {kind} for {tensor['name']!r}, with no scale to read it by")
        return tensors

    def _invoke(self, window: Floats) -> Floats:
        kind = np.dtype(self._input["dtype"])
        if kind.kind != "f":
            scale, zero = self._input["quantization"]
            window = np.clip(np.rint(window / scale) + zero, np.iinfo(kind).min, np.iinfo(kind).max)
        self._interpreter.set_tensor(self._input["index"], window.astype(kind).reshape(self._input["shape"]))
        self._interpreter.invoke()
        output = self._interpreter.get_tensor(self._output["index"])
        scale, zero = (1, 0) if output.dtype.kind == "f" else self._output["quantization"]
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


def _runtime() -> Any:
    try:
        from ai_edge_litert.interpreter import Interpreter
    except (ImportError, OSError) as error:
        raise SoundpostError(f"the tagger needs LiteRT ({error}); install soundpost[tagger]") from None
    return Interpreter
