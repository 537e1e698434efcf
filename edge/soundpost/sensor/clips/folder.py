"""Clips of events and drifts, kept on the sensor under a quota. No file that we did not name is counted or deleted."""

import io
import re
import shutil
import wave
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from soundpost.arrays import Samples
from soundpost.config import ClipsConfig
from soundpost.features.layout import RATE
from soundpost.protocol.clips import Take
from soundpost.storage.files import write_atomically

_RESERVE_BYTES: Final = 64 * 2**20
"""Left free for the outbox and for models."""


class _Kept(NamedTuple):
    number: int
    """The clock cannot say which is oldest."""
    path: Path
    size: int


class Clips:
    def __init__(self, config: ClipsConfig, folder: Path, sensor: str, on_drop: Callable[[], None]) -> None:
        self._folder, self._sensor, self._on_drop = folder, sensor, on_drop
        self._quota = int(config.quota_mb * 1e6)
        self._kept: deque[_Kept] = deque()
        own = rf"{sensor}\.(\d{{9}})\.(?:[0-9a-f]{{16}}-\d+|[\w.:-]+\.(?:before|after))\.wav"
        with suppress(OSError):
            for path in sorted(folder.iterdir()):
                if match := re.fullmatch(own, path.name):
                    self._kept.append(_Kept(int(match[1]), path, path.stat().st_size))
                elif re.fullmatch(rf"\.{own}\.\w+\.partial", path.name):
                    path.unlink()
        self.next_number = self._kept[-1].number + 1 if self._kept else 1
        self._used = sum(clip.size for clip in self._kept)
        with suppress(OSError):
            self._make_room(0)

    def keep(self, subject: str, samples: Samples, take: Take = "event") -> str | None:
        """The clip's name, or None if there was no room. Raises OSError if the folder cannot be written."""
        data = _wav(samples)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if len(data) > self._quota or not self._make_room(len(data)):
            self._on_drop()
            return None
        clip = _Kept(self.next_number, self._folder / self._name(self.next_number, subject, take), len(data))
        self.next_number += 1
        write_atomically(clip.path, data, mode=0o600)
        self._kept.append(clip)
        self._used += clip.size
        return clip.path.name

    def find(self, subject: str, take: Take) -> _Kept | None:
        named = (clip for clip in reversed(self._kept) if clip.path.name == self._name(clip.number, subject, take))
        return next(named, None)

    def delete(self, name: str) -> None:
        if clip := next((clip for clip in reversed(self._kept) if clip.path.name == name), None):
            self._kept.remove(clip)
            self._used -= clip.size
            with suppress(OSError):
                clip.path.unlink()

    def _name(self, number: int, subject: str, take: Take) -> str:
        return f"{self._sensor}.{number:09}.{subject}{'' if take == 'event' else f'.{take}'}.wav"

    def _make_room(self, size: int) -> bool:
        while self._used + size > self._quota or shutil.disk_usage(self._folder).free < size + _RESERVE_BYTES:
            if not self._kept:
                return False
            oldest = self._kept.popleft()
            self._used -= oldest.size
            with suppress(FileNotFoundError):
                oldest.path.unlink()
                self._on_drop()
        return True


def _wav(samples: Samples) -> bytes:
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, RATE, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    return data.getvalue()
