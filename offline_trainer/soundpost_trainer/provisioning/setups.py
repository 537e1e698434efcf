"""How a sensor is set up. The trainer remembers it, so that a later card changes only what the user asks for."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from soundpost.audio import urls
from soundpost.errors import SoundpostError
from soundpost.tagger.yamnet import tagger_path
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.provisioning import profiles


class File(NamedTuple):
    name: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class Setup:
    microphone: str = "usb"
    preset: str = "outdoors"
    """One or several, with commas between."""
    settings: profiles.Keys = field(default_factory=dict)
    files: dict[str, File] = field(default_factory=dict, repr=False)
    """By the config key that names each."""

    @property
    def keys(self) -> profiles.Keys:
        keys: profiles.Keys = {}
        for preset in profiles.presets(self.preset):
            keys |= profiles.profile("preset", preset)
        keys |= {} if self.camera else profiles.profile("microphone", self.microphone)
        return keys | {key: file.name for key, file in self.files.items()} | self.settings

    @property
    def camera(self) -> str | None:
        """Its URL, if the sensor listens to one."""
        return self.settings.get("camera.url")

    @property
    def has_tagger(self) -> bool:
        return "tagger.model" in self.files

    def with_presets(self, names: str | None) -> "Setup":
        """The kind of place stays unless another is named."""
        if not (given := profiles.presets(names or "")):
            return self
        place = [] if profiles.is_place(given[0]) else profiles.presets(self.preset)[:1]
        return replace(self, preset=",".join([*place, *given]))

    def with_microphone(self, name: str) -> "Setup":
        """It takes the place of any camera."""
        settings = {key: value for key, value in self.settings.items() if not key.startswith("camera.")}
        files = {key: file for key, file in self.files.items() if not key.startswith("camera.")}
        return replace(self, microphone=name, settings=settings, files=files)

    def with_camera(self, url: str, password: str | None, ca_certificates: bytes | None) -> "Setup":
        """A password in the URL is moved to a file."""
        url, inline = urls.without_password(url)
        if inline is not None and password is not None:
            raise SoundpostError("the camera has one password in its URL and another apart from it: give only one")
        password = password if inline is None else inline
        if password is None and urls.lacks_password(url):
            raise SoundpostError(
                "the camera has no password: give --camera-password-file, which can be - for stdin, "
                "or an empty file if it wants none"
            )
        urls.with_password(url, password)  # Refuses a password that the URL has no place for.
        plain = self.with_microphone(Setup.microphone)
        files = dict(plain.files)
        if password is not None:
            files["camera.password_file"] = File("camera.password", f"{password}\n".encode())
        if ca_certificates:
            files["camera.ca_file"] = File("camera.crt", ca_certificates)
        return replace(plain, settings=plain.settings | {"camera.url": url}, files=files)

    def with_tagger(self, model: Path | None, labels: Path | None) -> "Setup":
        """A new model does not keep the old one's labels."""
        files = dict(self.files)
        if model:
            files["tagger.model"] = File("tagger.tflite", _read_tagger(tagger_path(model)))
            files.pop("tagger.labels", None)
        if labels:
            files["tagger.labels"] = File(f"tagger-labels{labels.suffix}", labels.read_bytes())
        return replace(self, files=files)

    def __str__(self) -> str:
        source = f"camera {urls.public_name(self.camera)}" if self.camera else f"microphone {self.microphone}"
        settings = (f"{key}={json.dumps(value)}" for key, value in self.settings.items() if key != "camera.url")
        return ", ".join([f"preset {self.preset}", source, *["a tagger"] * self.has_tagger, *settings])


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
