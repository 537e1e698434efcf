"""This Soundpost itself, as wheels. It is on no package index, so a card or an upgrade must carry it.

The installed files are packed again, which needs no source tree or network. Equal files give equal bytes.
"""

import base64
import hashlib
import io
import zipfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Final

import soundpost
from soundpost.protocol.releases import Wheel

_TRAINER: Final = Path(__file__).parents[1]
_HOME: Final = _TRAINER if (_TRAINER / "deploy").is_dir() else _TRAINER.parents[1]  # A wheel, or the source tree.
DEPLOY: Final = _HOME / "deploy"
FIRMWARE_CONFIG: Final = _HOME / "firmware_config"
_ARRAYS: Final = (".safetensors", ".npz")


@cache
def wheel() -> tuple[str, bytes]:
    """All but the weights, which it names by their hash. So its own hash stands for the whole release."""
    installed = distribution("soundpost")
    files = {name: data for name, data in _files().items() if not name.endswith(_ARRAYS)}
    files["soundpost_trainer/deploy/locks/weights.txt"] = lock_line(described(*weights())).encode()
    texts = {name: installed.read_text(name) for name in ("METADATA", "entry_points.txt", "licenses/LICENSE")}
    return _pack(f"soundpost-{installed.version}", files, {name: text for name, text in texts.items() if text})


@cache
def weights() -> tuple[str, bytes]:
    """The shipped networks are most of Soundpost's size and seldom change, so a usual upgrade leaves them out."""
    files = {name: data for name, data in _files().items() if name.endswith(_ARRAYS)}
    return _pack(
        "soundpost_weights-1", files, {"METADATA": "Metadata-Version: 2.1\nName: soundpost-weights\nVersion: 1\n"}
    )


def installer_files() -> dict[str, bytes]:
    """What a card or a bundle needs, by its path there. The installer takes the other units from the wheel."""
    files, names = _text_tree(DEPLOY), ("install.sh", "first-boot.sh", "systemd/soundpost-first-boot.service")
    return {name: files[name] for name in names} | {f"wheels/{name}": data for name, data in (wheel(), weights())}


def described(name: str, data: bytes) -> Wheel:
    return Wheel(name, hashlib.sha256(data).hexdigest(), len(data))


def lock_line(wheel: Wheel) -> str:
    """For pip, with what the hub and the installer need to know in a comment."""
    project, version = wheel.name.split("-")[:2]
    return f"{project.lower()}=={version} --hash=sha256:{wheel.sha256}  # {wheel.name} {wheel.size}\n"


def _files() -> dict[str, bytes]:
    trees = {
        "soundpost": _tree(Path(soundpost.__file__).parent),
        "soundpost_trainer": _tree(_TRAINER),
        "soundpost_trainer/deploy": _text_tree(DEPLOY),
        "soundpost_trainer/firmware_config": _text_tree(FIRMWARE_CONFIG),
    }
    return {f"{folder}/{name}": data for folder, tree in trees.items() for name, data in tree.items()}


def _pack(project: str, files: dict[str, bytes], about: dict[str, str]) -> tuple[str, bytes]:
    info = f"{project}.dist-info"
    about = about | {"WHEEL": "Wheel-Version: 1.0\nGenerator: soundpost\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}
    files = files | {f"{info}/{name}": text.encode() for name, text in about.items()}
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in sorted(files.items())]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return f"{project}-py3-none-any.whl", packed.getvalue()


def _tree(folder: Path) -> dict[str, bytes]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        path.as_posix(): (folder / path).read_bytes()
        for path in paths
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
    }


def _text_tree(folder: Path) -> dict[str, bytes]:
    """With the line ends that a Pi needs, whatever Git has made of them on Windows."""
    return {name: data.replace(b"\r\n", b"\n") for name, data in _tree(folder).items()}


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
