"""The child process that owns PortAudio, which can hang in any call. It imports little, so it is cheap to replace.

It writes one line of JSON, about the stream or why there is none, and then blocks: BLOCK_HEADER and frames.
"""

import json
import os
import queue
import struct
import sys
import threading
import time
from typing import IO, Any, Final

from soundpost.audio.devices import NoMicrophone, WrongMicrophone, choose

BLOCK_HEADER: Final = struct.Struct("<If")
"""The size of the block in bytes, and the seconds lost just before it."""
_PERIODS_PER_S: Final = 2
"""Waking up costs more than the analysis does. A sound card's buffer holds two periods this long, and no more."""
_QUEUE_S: Final = 5
_RATES: Final = (48_000, 44_100, 32_000, 16_000, 96_000)


def main() -> None:
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a C library prints may enter the audio.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _capture(output, **json.loads(sys.argv[1]))
    except (NoMicrophone, WrongMicrophone) as error:
        _say(output, error=str(error), lasting=isinstance(error, WrongMicrophone))
    finally:
        os._exit(0)  # Closing a stream is one of the calls that hang.


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _say(output: IO[bytes], **facts: object) -> None:
    output.write(json.dumps(facts).encode() + b"\n")
    output.flush()


def _capture(output: IO[bytes], device: str | None, channel: int | None, rate: int | None, dtype: str) -> None:
    try:
        import sounddevice
    except (OSError, ImportError) as error:
        raise WrongMicrophone(
            f"a microphone needs PortAudio ({error}). Install it with: sudo apt install libportaudio2"
        ) from error
    except Exception as error:  # Its import starts PortAudio, so its own error class is not ours to name yet.
        raise NoMicrophone(f"PortAudio cannot start: {error}") from error
    inputs = [found for found in sounddevice.query_devices() if found["max_input_channels"]]
    names = [found["name"] for found in inputs]
    default = next((found["name"] for found in inputs if found["index"] == sounddevice.default.device[0]), None)
    chosen = inputs[names.index(choose(device, names, default))]
    name, most = chosen["name"], chosen["max_input_channels"]
    if channel is not None and channel >= most:
        raise WrongMicrophone(f"`microphone.channel` is {channel}, but {name!r} has {most}, counted from 0")
    channels = min(most, max(2, (channel or 0) + 1))

    blocks = _Blocks()
    failure = None
    for candidate in [rate] if rate else dict.fromkeys([_RATES[0], int(chosen["default_samplerate"]), *_RATES]):
        try:
            stream = sounddevice.RawInputStream(
                device=chosen["index"],
                samplerate=candidate,
                channels=channels,
                dtype=dtype,
                dither_off=True,
                blocksize=candidate // _PERIODS_PER_S,
                latency=0.5,
                callback=blocks.take,
                finished_callback=blocks.end,
            )
            stream.start()
        except sounddevice.PortAudioError as error:
            failure = failure or error
        else:
            _say(output, name=name, rate=round(stream.samplerate), channels=channels)
            return blocks.write_to(output)
    raise NoMicrophone(f"{name!r} cannot be opened: {failure}")


class _Blocks:
    """The first period is dropped, as microphones thump when they power up. The second is a block by itself, and then
    two make a block. So each block ends half a second past a whole one, of which the resampler needs a little."""

    def __init__(self) -> None:
        self._queue: queue.Queue[list[bytes]] = queue.Queue()
        self._periods: list[bytes] = []
        self._count = 0
        self._lost_s = 0.0
        self._last = time.monotonic()

    def take(self, data: Any, _frames: int, _time: Any, status: Any) -> None:
        now, period_s = time.monotonic(), 1 / _PERIODS_PER_S
        self._count += 1
        if status.input_overflow and self._count > 2:  # PortAudio does not say how much it lost.
            self._send()
            self._lost_s += max(now - self._last - period_s, period_s / 4)
        self._last = now
        if self._count > 1:
            self._periods.append(bytes(data))
        if self._count % _PERIODS_PER_S == 0:
            self._send()

    def end(self) -> None:
        self._queue.put([])

    def write_to(self, output: IO[bytes]) -> None:
        while parts := self._queue.get():
            output.write(b"".join(parts))
            output.flush()

    def _send(self) -> None:
        periods, self._periods = self._periods, []
        if self._queue.qsize() >= _QUEUE_S:
            self._lost_s += len(periods) / _PERIODS_PER_S
        elif periods:
            self._queue.put([BLOCK_HEADER.pack(sum(map(len, periods)), self._lost_s), *periods])
            self._lost_s = 0.0


if __name__ == "__main__":
    main()
