"""The sensor's YAML config. docs/config.md is made from the docstrings of its keys."""

import difflib
import os
import re
import socket
from pathlib import Path
from typing import Annotated, Any, Final, Literal, get_args

import msgspec
import yaml
from msgspec import Meta, Struct, field, inspect

from soundpost.audio import urls
from soundpost.errors import SoundpostError
from soundpost.lists import split_list
from soundpost.mqtt.connection import Broker
from soundpost.protocol.fields import Share
from soundpost.protocol.messages import Review
from soundpost.protocol.settings import Rules, States
from soundpost.protocol.topics import DEFAULT_PREFIX, Topics, check_name
from soundpost.tagger.settings import TaggerConfig

SYSTEM_CONFIG: Final = Path("/etc/soundpost/sensor.yaml")
MAX_BYTES: Final = 65_536


class _Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class BrokerConfig(_Section, frozen=True, kw_only=True):
    url: str | None = None
    """`mqtt://host:1883`, or `mqtts://host:8883` for TLS. With none, alerts are only printed."""
    addresses: tuple[str, ...] = ()
    """IP addresses of the same broker, tried in turn when its name cannot be reached. `provision` fills it in."""
    prefix: str = DEFAULT_PREFIX
    """The first levels of every topic."""
    username: str | None = None
    """The sensor's user at the broker."""
    password: str | None = None
    """That user's password. Prefer `password_file`."""
    password_file: Path | None = None
    """A file that holds the password."""
    ca_file: Path | None = None
    """The authority that signed the broker's certificate. With none, the system's authorities are trusted."""
    cert_file: Path | None = None
    """A client certificate."""
    key_file: Path | None = None
    """Its private key, unless that is in `cert_file`."""
    keepalive_s: Annotated[int, Meta(ge=5, le=3_600)] = 30
    """The broker declares the sensor offline after 1.5 times this much silence."""
    retry_max_s: Annotated[float, Meta(ge=0.1, le=3_600)] = 30.0
    """The longest wait between attempts to connect."""

    def __repr__(self) -> str:
        return "BrokerConfig(...)"  # Both `password` and `url` can hold a secret.

    def resolve(self) -> Broker | None:
        """Reads the password and the certificates. None if no broker is set."""
        if self.url is None:
            return None
        return Broker.from_url(
            self.url,
            username=self.username,
            password=self.password,
            password_file=self.password_file,
            ca_file=self.ca_file,
            cert_file=self.cert_file,
            key_file=self.key_file,
            addresses=self.addresses,
        )


class MicrophoneConfig(_Section, frozen=True, kw_only=True):
    device: str | None = None
    """Its whole name or whole words of it, in any letter case. With none, the system's default."""
    channel: Annotated[int, Meta(ge=0, le=63)] | None = None
    """Listen to this channel only, counted from 0. With none, the live channels are mixed."""
    rate_hz: Annotated[int, Meta(ge=8_000, le=384_000)] | None = None
    """With none, 48000 or else the device's own. 16000, 32000, 44100 and 48000 cost least."""
    gain_db: Annotated[float, Meta(ge=-40, le=48)] = 0.0
    """Applied before the audio is rounded to 16 bits. I2S microphones need some."""
    calibration_db: Annotated[float, Meta(ge=0, le=200)] | None = None
    """The sound pressure level that reads 0 dBFS after the gain. It adds `level_dba` to `state`.

    It is 94 less the level that `doctor` shows under a 94 dB calibrator.
    """


class CameraConfig(_Section, frozen=True, kw_only=True):
    url: str | None = None
    """An `rtsp://`, `rtsps://`, `http://` or `https://` stream, with the user's name if it needs one."""
    password_file: Path | None = None
    """A file that holds that user's password, or the text that stands for `{password}` in the URL."""
    ca_file: Path | None = None
    """The authority that signed the camera's certificate, or that certificate itself."""

    def __repr__(self) -> str:
        return "CameraConfig(...)"  # `url` can hold a secret.


class ClipsConfig(_Section, frozen=True, kw_only=True):
    enabled: bool | None = None
    """Keep a 16 kHz WAV file of each event on the sensor. If it is not set, it follows `share`."""
    share: bool = False
    """Let the hub fetch clips, so that the console can play them. Nothing remote can turn this on."""
    folder: Path | None = None
    """With none, `clips` in the state folder. Other files in it are neither counted nor deleted."""
    quota_mb: Annotated[float, Meta(gt=0, le=1e6)] = 200.0
    """The oldest clips go first. Clips also leave 64 MB of the disk free."""
    max_s: Annotated[int, Meta(ge=1, le=120)] = 20
    """The longest clip."""

    @property
    def kept(self) -> bool:
        """Sharing keeps clips too, unless `enabled: false` says otherwise."""
        return self.share if self.enabled is None else self.enabled


class OutboxConfig(_Section, frozen=True, kw_only=True):
    max_messages: Annotated[int, Meta(ge=10, le=200_000)] = 20_000
    """How many alerts the [journal](mqtt.md#delivery) keeps, sent or not."""
    max_evidence: Annotated[int, Meta(ge=1, le=64)] = 32
    """How many drifts' features are kept until the hub has them."""
    resend_s: Annotated[float, Meta(ge=0.1, le=3_600)] = 15.0
    """The first wait for the hub to acknowledge those. It doubles, up to an hour."""


class Config(_Section, frozen=True, kw_only=True):
    id: str | None = None
    """The sensor's name: up to 64 of `A-Z a-z 0-9 _ -`, but not `trainer` or `consumer`. With none, the host's name."""
    state_dir: Path | None = None
    """The folder for this one sensor's alerts and models. With none, `~/.local/state/soundpost/ID`."""
    model: Path | None = None
    """A first model. One from the hub replaces it."""
    trust: tuple[Path, ...] = ()
    """Files with the public keys of hubs whose models and settings it takes. With none, it refuses all."""
    recovery_keys: tuple[Path, ...] = ()
    """Files with public keys that can replace the trusted ones."""
    sensitivity: Share = 0.5
    """Higher finds more events, and raises more false alerts."""
    notify_per_day: Annotated[int, Meta(ge=0, le=10_000)] = 10
    """The most events that notify without a rule in any 24 hours. It never limits drifts or faults."""
    rules: Rules = Rules()
    """Which sounds [notify](notifications.md#rules), by the names of taught sounds and of the tagger's classes."""
    states: States = {}
    """What a person has said of each [state](review.md) of the background. NAME is its id or its name."""
    method: Literal["default", "cm", "psm"] = "default"
    """The detector of events. `cm` and `psm` are the [published ones](methods.md), for comparison."""
    review: Review = "automatic"
    """With `manual`, no merged or enrolled model reaches the sensor without a person's consent."""
    enrol_s: Annotated[int, Meta(ge=0, le=30 * 86_400)] = 86_400
    """The seconds of healthy audio from which it learns its place, for a first model. With 0, it asks for none."""
    trial_s: Annotated[int, Meta(ge=10, le=86_400)] = 600
    """The seconds of healthy audio for which a new model runs beside the old one before it is confirmed."""
    level_interval_s: Annotated[int, Meta(ge=1, le=3_600)] = 60
    """The interval of the A-weighted level, and the usual gap between `state` messages."""
    home_assistant: bool = True
    """Announce the sensor to Home Assistant. Turn it off if the broker hangs up on a refused topic, as AWS IoT does."""
    remote_upgrades: bool = False
    """Let the hub replace the sensor's software. Whoever holds its signing key can then run code here."""
    clock_synced_file: Path | None = None
    """A file that exists while the clock is right, as a GPS script could keep. With none, the system is asked."""
    broker: BrokerConfig = field(default_factory=BrokerConfig)
    """The MQTT broker to which the sensor reports."""
    microphone: MicrophoneConfig = MicrophoneConfig()
    """The microphone. `channel`, `gain_db` and `calibration_db` apply to a camera or a file too."""
    camera: CameraConfig = CameraConfig()
    """A [camera or an audio stream](cameras.md) to listen to, in place of a microphone."""
    clips: ClipsConfig = ClipsConfig()
    """Audio of events. It can hold speech, so none is kept unless you turn it on."""
    tagger: TaggerConfig = TaggerConfig()
    """A pretrained model that [names events](sensor.md#the-tagger)."""
    outbox: OutboxConfig = OutboxConfig()
    """What is kept while the broker or the hub is away."""

    @property
    def name(self) -> str:
        """`id`, or else the host's name."""
        if self.id is not None:
            return check_name(self.id)
        host = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0]).strip("_-")
        return check_name(host[:64] or "sensor")

    @property
    def folder(self) -> Path:
        """`state_dir`, or else this sensor's folder among the user's state."""
        home = os.environ.get("XDG_STATE_HOME")
        return self.state_dir or (Path(home) if home else Path.home() / ".local/state") / "soundpost" / self.name


def load_config(path: Path) -> Config:
    """A relative path in the file counts from the file's folder."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    return parse_config(data, name=str(path), folder=path.parent)


def parse_config(data: bytes | str, *, name: str = "the config", folder: Path = Path()) -> Config:
    if len(data) > MAX_BYTES:
        raise SoundpostError(f"{name}: over {MAX_BYTES} bytes, which is too large for a config")
    try:
        root = yaml.compose(data, yaml.SafeLoader)
        config: Config = _read(root, inspect.type_info(Config), Config, "", folder) if root else Config()
    except _BadKey as error:
        raise SoundpostError(f"{name}, {error}") from None
    # The parser's own text quotes the line, which may hold the password.
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SoundpostError(f"{name}{line}: not valid YAML: {_plainly(error)}") from None
    except yaml.YAMLError:
        raise SoundpostError(f"{name}: not text that YAML can read; save it as UTF-8") from None
    except RecursionError:
        raise SoundpostError(f"{name}: nested too deeply") from None
    return config


def _plainly(error: yaml.MarkedYAMLError) -> str:
    problem, text = error.problem or "", getattr(error.problem_mark, "buffer", None) or ""
    if "\N{NO-BREAK SPACE}" in text:
        return "the file has a no-break space, as text copied from a web page can; type a plain one"
    if "'\\t'" in problem:
        return "it has a tab; indent with spaces"
    return "put a value that starts with *, & or ! in quotes" if re.search("alias|anchor|tag", problem) else problem


class _BadKey(Exception):
    def __init__(self, node: yaml.Node, key: str, problem: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: " + (f"`{key}`: {problem}" if key else problem))


_CHECKS: Final = {"id": check_name, "broker.prefix": Topics, "broker.url": Broker.from_url, "camera.url": urls.check}
_FLAGS: Final = yaml.constructor.SafeConstructor.bool_values


def _read(node: yaml.Node, kind: inspect.Type, annotation: Any, key: str, folder: Path) -> Any:
    """Each value is read as its key's type: left to YAML, the id `007` would be 7 and the password `no` false."""
    kind = kind.type if isinstance(kind, inspect.Metadata) else kind
    if isinstance(kind, inspect.StructType):
        return _read_section(node, kind, key, folder)
    if isinstance(kind, inspect.DictType):
        return _read_named(node, kind, annotation, key, folder)
    is_list = isinstance(kind, inspect.VarTupleType)
    items = node.value if is_list and isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise _BadKey(node, key, "expected a list of plain values" if is_list else "expected one plain value")
    if any(map(_is_markup, items)):
        raise _BadKey(node, key, "put a value that starts with ! or & in quotes")
    if any(re.search(r"[\0\ud800-\udfff]", item.value) for item in items):
        raise _BadKey(node, key, "a backslash in double quotes starts an escape; use single quotes")
    value: Any = [item.value for item in items] if is_list else node.value
    if isinstance(kind, inspect.VarTupleType) and isinstance(node, yaml.ScalarNode):
        try:  # A comma can be part of a path.
            if isinstance(kind.item_type, inspect.StrType) or node.value.startswith("["):
                value = split_list(node.value)
        except SoundpostError as error:
            raise _BadKey(node, key, str(error)) from None
    elif _takes(kind, inspect.BoolType):
        value = _FLAGS.get(value.lower(), value)
    elif choices := [word for one in _options(kind) if isinstance(one, inspect.LiteralType) for word in one.values]:
        value = value.lower()
        if value not in choices:
            raise _BadKey(node, key, f"expected {' or '.join(map(str, choices))}")
    try:
        if not is_list and _takes(kind, inspect.IntType, inspect.FloatType):
            value = _number(value, whole=_takes(kind, inspect.IntType))
        value = msgspec.convert(value, annotation, strict=False, dec_hook=lambda _, path: folder / _home(path))
        if key in _CHECKS:
            _CHECKS[key](value)
    except (msgspec.ValidationError, SoundpostError) as error:
        problem = re.sub(r"`(\w+)(?: \| null)?`", lambda match: _WORDS.get(match[1], match[0]), str(error))
        raise _BadKey(node, key, problem.replace("Expected", "expected").removesuffix(", got `str`")) from None
    return value


_WORDS: Final = {"int": "a whole number", "float": "a number", "bool": "true or false"}


def _number(text: str, *, whole: bool) -> float | str:
    """As people type one, such as `+6`, `08`, `0,5` or `86,400`. Other text is left for its key's type to refuse."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if either := re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,])(\d{3})", text):
        as_thousands = text.replace(either[1], "")
        if whole and either[1] == ",":
            return float(as_thousands)
        if whole or either[1] == "," or either[2] == "000":
            raise SoundpostError(
                f"{text} could be {float(text.replace(',', '.')):g} or {as_thousands}; write one of those"
            )
    elif grouped := re.fullmatch(r"[+-]?[1-9]\d{0,2}([,'\u2019_\s])\d{3}(\1\d{3})*(\.\d+)?", text):
        text = text.replace(grouped[1], "")
    return float(text.replace(",", ".")) if re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)", text) else text


def _options(kind: inspect.Type) -> tuple[inspect.Type, ...]:
    return kind.types if isinstance(kind, inspect.UnionType) else (kind,)


def _takes(kind: inspect.Type, *wanted: type) -> bool:
    return any(isinstance(one, wanted) for one in _options(kind))


def _home(path: str) -> Path:
    if not path:
        raise ValueError("expected a path; leave the key out for none")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for an unknown user.


def _read_section(node: yaml.Node, kind: inspect.StructType, key: str, folder: Path) -> Any:
    kinds = {entry.name: entry.type for entry in kind.fields}
    if _is_null(node):
        return kind.cls()
    if not isinstance(node, yaml.MappingNode):
        hint = "; the URL goes in `url:` under it" if key in ("broker", "camera") else ""
        raise _BadKey(node, key, f"expected lines of `key: value`, with the keys {', '.join(kinds)}{hint}")
    annotations = {entry.name: entry.type for entry in msgspec.structs.fields(kind.cls)}
    values, seen = {}, set()
    for name_node, value_node in node.value:
        name = name_node.value if isinstance(name_node, yaml.ScalarNode) else "?"
        full = f"{key}.{name}" if key else name
        if name not in kinds:
            near = difflib.get_close_matches(name.lower(), kinds, 1)
            hint = f"did you mean `{near[0]}`?" if near else f"the keys here are {', '.join(kinds)}"
            # `password:secret`, with no space, is one key.
            raise _BadKey(name_node, re.split("[:=]", full)[0][:80], f"unknown key; {hint}")
        if name in seen:
            raise _BadKey(name_node, full, "given twice")
        seen.add(name)
        if not _is_null(value_node):
            values[name] = _read(value_node, kinds[name], annotations[name], full, folder)
    return kind.cls(**values)


def _read_named(node: yaml.Node, kind: inspect.DictType, annotation: Any, key: str, folder: Path) -> dict[str, Any]:
    """Values under names that the user chooses."""
    if not isinstance(node, yaml.MappingNode):
        raise _BadKey(node, key, "expected lines of `name: value`")
    if len(node.value) > (kind.max_length or len(node.value)):
        raise _BadKey(node, key, f"expected at most {kind.max_length} names")
    name_type, value_type = get_args(get_args(annotation)[0])  # Within its `Annotated`.
    values = {}
    for name_node, value_node in node.value:
        name = _read(name_node, kind.key_type, name_type, key, folder)
        if name in values:
            raise _BadKey(name_node, f"{key}.{name}", "given twice")
        values[name] = _read(value_node, kind.value_type, value_type, f"{key}.{name}", folder)
    return values


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null" and not _is_markup(node)


def _is_markup(node: yaml.Node) -> bool:
    """Whether YAML has taken a value such as `!x` for a tag, or `&x` for an anchor of nothing."""
    swallowed = node.tag.endswith(":null") and not node.value and node.start_mark.index != node.end_mark.index
    return swallowed or node.tag.startswith("!")


def exposed_secrets(config: Config, path: Path | None) -> list[Path]:
    """The files that hold a password or a private key, and that every user of this machine can read."""
    broker = config.broker
    inline = broker.password or "@" in (broker.url or "") or urls.may_hold_secret(config.camera.url or "")
    files = [
        broker.password_file,
        config.camera.password_file,
        broker.key_file or broker.cert_file,
        path if inline else None,
    ]
    return [file for file in files if os.name == "posix" and file and file.exists() and file.stat().st_mode & 0o004]
