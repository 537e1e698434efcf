"""A network camera's sound, or an audio stream, over RTSP or HTTP. It gives blocks and fails as a microphone does."""

import errno
import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Final, Self

import numpy as np

from soundpost.arrays import Floats
from soundpost.audio import urls
from soundpost.audio.devices import NoMicrophone, WrongMicrophone
from soundpost.audio.input import HIGHEST_RATE, LOWEST_RATE, MEDIA_EXTRA
from soundpost.audio.microphone import STALL_S, Stalled
from soundpost.audio.pace import RateMeter
from soundpost.errors import SoundpostError

log = logging.getLogger(__name__)

_OPEN_S: Final = 15.0
_HTTP_STALL_S: Final = 10.0
"""Web servers send seconds of audio at a time."""
_BLOCKS_PER_S: Final = 4
_LARGEST_FILE: Final = 1 << 29
"""Some servers give an endless stream a length, and it is more than this."""
_OPTIONS: Final = {
    "protocol_whitelist": "crypto,http,httpproxy,https,rtp,srtp,tcp,tls,udp",
    "analyzeduration": "500000",
    "max_probe_packets": "1",  # Or a WAV stream is searched for seconds, in case it holds something else.
}


class Camera:
    """A context manager for one connection, which can be made again. No call waits for ever."""

    rate: int
    """The true one. It is known after the first `read`."""
    channels: int

    def __init__(self, url: str, *, password: str | None = None, ca_file: Path | None = None) -> None:
        self._url = urls.with_password(url, password)
        self.name = urls.public_name(url)
        self._is_rtsp = self._url.startswith("rtsp")
        self._stall_s = STALL_S if self._is_rtsp else _HTTP_STALL_S
        self._options = _OPTIONS | {"timeout": str(round(self._stall_s * 1e6))}
        self._options |= _tls_options(self._url, ca_file)
        self._with_video = False
        self._true_rates: dict[int, int] = {}  # By the rate that it states.

    def __enter__(self) -> Self:
        try:
            self._connect(self._with_video)
        except NoMicrophone as failure:
            if not self._is_rtsp:
                raise
            # Video is most of the traffic, so it is left out. But some cameras send no audio without it.
            try:
                self._connect(not self._with_video)
            except NoMicrophone:
                raise failure from None
            self._with_video = not self._with_video
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def read(self) -> tuple[Floats, float]:
        """The next block, of shape (n, channels), and the seconds that were lost just before it.

        The first holds the few seconds that it takes to check the rate.
        """
        if (block := next(self._blocks, None)) is None:
            raise NoMicrophone(f"{self.name}: its stream has ended")
        return block

    def _connect(self, with_video: bool) -> None:
        """It has succeeded only once audio has come."""
        try:
            from soundpost.audio.media import Track, open_container
        except ModuleNotFoundError as error:
            raise WrongMicrophone(f"{self.name}: a camera needs {MEDIA_EXTRA}") from error

        rtsp = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "audio+video" if with_video else "audio"}
        options = self._options | (rtsp if self._is_rtsp else {})
        # FFmpeg has no error of its own for a certificate that it rejects.
        checked = options.get("tls_verify") == "1"
        hint = ". If it signs its own certificate, give that as `camera.ca_file`" * checked
        with ExitStack() as stack, self._explained(hint):
            container = stack.enter_context(open_container(self._url, options, timeout=(_OPEN_S, self._stall_s)))
            if not self._is_rtsp and container.format.name != "hls" and 0 < (container.size or 0) < _LARGEST_FILE:
                raise WrongMicrophone(f"{self.name}: that is a file, not a live stream. Download it for `detect`")
            try:
                track = Track(container, self.name)
            except SoundpostError as error:
                # A format that does not state its rate looks the same when it is only late with its first packet.
                kind = NoMicrophone if container.streams.audio else WrongMicrophone
                raise kind(f"{error}. Turn on audio in the camera's settings, as AAC or G.711") from None
            if not LOWEST_RATE <= track.rate <= HIGHEST_RATE:
                raise WrongMicrophone(f"{self.name}: its sample rate of {track.rate:,} Hz cannot be used")
            self.rate, self.channels = self._true_rates.get(track.rate, track.rate), track.channels
            blocks = self._decoded(track.read(track.rate // _BLOCKS_PER_S), track.rate)
            if (first := next(blocks, None)) is None:
                raise NoMicrophone(f"{self.name}: its stream has ended")
            self._blocks = self._at_true_rate(first[0], blocks, track.rate)
            self._open = stack.pop_all()

    def _decoded(self, pieces: Iterator[Floats | float], stated: int) -> Iterator[tuple[Floats, float]]:
        lost_s = 0.0
        with self._explained():
            for piece in pieces:
                if not isinstance(piece, float):
                    yield np.nan_to_num(piece, posinf=0, neginf=0), lost_s
                    lost_s = 0.0
                # A longer gap is a jump of the camera's clock, since real silence that long would have timed out.
                # And a camera that states the wrong rate has timestamps that mean nothing.
                elif piece <= self._stall_s and self.rate == stated:
                    lost_s += piece

    def _at_true_rate(
        self, first: Floats, blocks: Iterator[tuple[Floats, float]], stated: int
    ) -> Iterator[tuple[Floats, float]]:
        """Holds the audio back until its rate is known: at the wrong pitch, the whole background would be an event."""
        meter, held, failure = RateMeter(self.rate), [first], None
        try:
            while (rate := meter.update(time.monotonic(), len(held[-1]))) is None and (block := next(blocks, None)):
                held.append(block[0])
        except NoMicrophone as error:
            rate, failure = None, error
        if rate and rate != self.rate:
            log.warning("%s states a sample rate of %d Hz and sends %d Hz, so that is used", self.name, stated, rate)
            self.rate = self._true_rates[stated] = rate
        yield np.concatenate(held), 0.0
        if failure:
            raise failure
        yield from blocks

    @contextmanager
    def _explained(self, io_hint: str = "") -> Iterator[None]:
        """FFmpeg's own errors quote the address, with its password."""
        from av import error as ffmpeg

        try:
            yield
        except (ffmpeg.HTTPUnauthorizedError, ffmpeg.HTTPForbiddenError):
            raise WrongMicrophone(f"{self.name}: it refused the user name or password") from None
        except (ffmpeg.ExitError, ffmpeg.TimeoutError):
            raise Stalled(f"{self.name}: it has stopped answering") from None
        except ffmpeg.HTTPNotFoundError:
            raise NoMicrophone(f"{self.name}: it has no stream at that path") from None
        except ffmpeg.InvalidDataError:
            raise NoMicrophone(f"{self.name}: what it sends is not audio that can be read") from None
        except ffmpeg.FFmpegError as error:
            raise NoMicrophone(f"{self.name}: {error.strerror}{io_hint * (error.errno == errno.EIO)}") from None


def _tls_options(url: str, ca_file: Path | None) -> dict[str, str]:
    """A camera on the local network signs its own certificate, so that is checked only against a given `ca_file`."""
    if not url.startswith(("rtsps:", "https:")):
        return {}
    if ca_file:
        ca_file.open().close()  # FFmpeg would not say that it is missing.
    elif urls.is_local(url):
        return {"tls_verify": "0"}
    authorities = ca_file or ssl.get_default_verify_paths().cafile
    return {"tls_verify": "1"} | ({"ca_file": str(authorities)} if authorities else {})
