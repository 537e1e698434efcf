"""How a sensor is set up. The trainer remembers it, so that a later card changes only what the user asks for."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.provisioning import profiles


class File(NamedTuple):
    name: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class Setup:
    microphone: str = "usb"
    preset: str = "outdoors"
    settings: profiles.Keys = field(default_factory=dict)
    files: dict[str, File] = field(default_factory=dict, repr=False)
    """By the config key that names each."""

    @property
    def keys(self) -> profiles.Keys:
        named = {key: file.name for key, file in self.files.items()}
        return (
            profiles.profile("preset", self.preset)
            | profiles.profile("microphone", self.microphone)
            | named
            | self.settings
        )

    def with_tagger(self, model: Path | None, labels: Path | None) -> "Setup":
        """A new model does not keep the old one's labels."""
        files = {"tagger.model": File("tagger.tflite", _read_tagger(model))} if model else dict(self.files)
        if labels:
            files["tagger.labels"] = File(f"tagger-labels{labels.suffix}", labels.read_bytes())
        return replace(self, files=files)

    def __str__(self) -> str:
        parts = [f"preset {self.preset}", f"microphone {self.microphone}", *["a tagger"] * bool(self.files)]
        return ", ".join([*parts, *self.settings])


def load(registry: Registry, sensor: str) -> Setup | None:
    for microphone, preset, settings, named in registry.run(
        "SELECT microphone, preset, settings, files FROM cards WHERE sensor = ?", sensor
    ):
        files = {
            key: File(name, registry.value("SELECT data FROM card_files WHERE sha256 = ?", sha256))
            for key, (name, sha256) in named.items()
        }
        return Setup(microphone=microphone, preset=preset, settings=settings, files=files)
    return None


def store(registry: Registry, sensor: str, setup: Setup) -> None:
    named = {key: (file.name, hashlib.sha256(file.data).hexdigest()) for key, file in setup.files.items()}
    with registry.writing():
        for key, (_, sha256) in named.items():
            registry.insert("card_files", sha256=sha256, data=setup.files[key].data)
        registry.run(
            "REPLACE INTO cards VALUES (?, ?, ?, ?, ?)", sensor, setup.microphone, setup.preset, setup.settings, named
        )
        registry.run(
            """DELETE FROM card_files WHERE sha256 NOT IN
               (SELECT json_extract(file.value, '$[1]') FROM cards, json_each(cards.files) AS file)"""
        )


def _read_tagger(path: Path) -> bytes:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"TFL3":
            raise SoundpostError(f"{path} is not a .tflite model")
    return path.read_bytes()
