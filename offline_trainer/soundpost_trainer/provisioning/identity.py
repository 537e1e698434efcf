"""What makes a card one sensor of one fleet: its config, its account at the broker, and the keys that it trusts."""

import ipaddress
import socket
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from soundpost.errors import SoundpostError
from soundpost.key_files import load_public_key
from soundpost.model.file import MAX_BYTES, loads
from soundpost.mqtt.connection import Broker
from soundpost.protocol.topics import DEFAULT_PREFIX, Topics, check_name
from soundpost_trainer.broker import mosquitto
from soundpost_trainer.fleet.registry import keys
from soundpost_trainer.provisioning import profiles
from soundpost_trainer.provisioning.setups import Setup

PASSWORD_FILE: Final = "broker.password"
_NOT_MADE_YET: Final = "(made by the real run)"
_LOCAL_NAMES: Final = ("localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback")


@dataclass(frozen=True, kw_only=True)
class SensorOptions:
    """One sensor, as the user asked for it. What is left out stays as on its last card."""

    name: str
    microphone: str | None = None
    camera: str | None = field(default=None, repr=False)
    camera_password: str | None = field(default=None, repr=False)
    camera_ca_file: Path | None = None
    preset: str | None = None
    model: Path | None = None
    tagger: Path | None = None
    tagger_labels: Path | None = None
    settings: profiles.Keys = field(default_factory=dict)
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    cert_file: Path | None = None
    key_file: Path | None = None
    boot: Path | None = None

    def read_model(self) -> bytes | None:
        if self.model is None:
            return None
        with self.model.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        loads(data, str(self.model))
        return data


@dataclass(frozen=True, kw_only=True)
class FleetOptions:
    """What all its sensors share. With no `url`, the broker is the one set up in `data_dir`."""

    data_dir: Path | None = None
    url: str | None = field(default=None, repr=False)
    prefix: str | None = None
    ca_file: Path | None = None
    trust: Path | None = None
    recovery_key: Path | None = None

    @property
    def has_trainer(self) -> bool:
        return bool(self.data_dir or self.trust)


def config_files(
    asked: SensorOptions, setup: Setup, fleet: FleetOptions, new_password: str | None, *, beside_broker: bool
) -> dict[str, bytes]:
    """The content of /etc/soundpost. It changes nothing: a password or key that is yet to be made is a placeholder.

    `beside_broker` says that the sensor may run on the broker's own machine.
    """
    name = check_name(asked.name)
    broker, prefix = _account(asked, fleet)
    if not beside_broker:
        _refuse_loopback(broker.host, is_own=uses_own_broker(asked, fleet))
    broker = replace(broker, password=new_password or broker.password)
    # A folder for each name, so that a card can be provisioned again as another sensor.
    config: profiles.Keys = {"id": name, "state_dir": f"/var/lib/soundpost/{name}"}
    config |= {"broker.url": str(broker), "broker.prefix": Topics(prefix).prefix}
    config |= {"broker.username": broker.username} if broker.username else {}
    config |= {"broker.addresses": broker.addresses} if broker.addresses else {}
    attached = {
        "broker.password_file": (PASSWORD_FILE, broker.password and f"{broker.password}\n".encode()),
        "broker.ca_file": ("ca.crt", broker.ca_file and certificates(broker.ca_file)),
        "broker.cert_file": ("client.crt", broker.cert_file and certificates(broker.cert_file)),
        "broker.key_file": ("client.key", (private := broker.key_file or broker.cert_file) and private.read_bytes()),
        "trust": (keys.PUBLIC_FILE, _trainer_key(fleet)),
        "recovery_keys": (keys.RECOVERY_FILE, _public_key(fleet.recovery_key, fleet.data_dir, keys.RECOVERY_FILE)),
        "model": ("first.model", asked.read_model()),
    }
    files = dict(setup.files.values())
    for key, (file_name, data) in attached.items():
        if data:
            config[key], files[file_name] = file_name, data
    config |= setup.keys
    if not fleet.has_trainer:
        config["enrol_s"] = 0  # Nobody would answer.
    return {"sensor.yaml": profiles.render(config), **files}


def uses_own_broker(asked: SensorOptions, fleet: FleetOptions) -> bool:
    if fleet.url is None:
        return True
    given = Broker.from_url(fleet.url, username=asked.username)
    if given.username or asked.cert_file or not fleet.data_dir:
        return False
    return mosquitto.trainer_access(fleet.data_dir, given) is not None


def _account(asked: SensorOptions, fleet: FleetOptions) -> tuple[Broker, str]:
    if fleet.url and not uses_own_broker(asked, fleet):
        broker = Broker.from_url(
            fleet.url,
            username=asked.username,
            password=asked.password,
            ca_file=fleet.ca_file,
            cert_file=asked.cert_file,
            key_file=asked.key_file,
        )
        if broker.username and broker.password is None and not broker.cert_file:
            raise SoundpostError(
                f"the user {broker.username} has no password: give --password-file, which can be - for stdin, "
                "or an empty file if the broker wants none"
            )
        return broker, fleet.prefix or DEFAULT_PREFIX
    if not (fleet.data_dir and mosquitto.is_set_up(fleet.data_dir)):
        raise SoundpostError(
            "the sensor needs a broker. Start one with `soundpost hub --data-dir DIR` "
            "and give the same --data-dir, or name yours with --broker URL"
        )
    if asked.username or asked.password or asked.cert_file or asked.key_file or fleet.ca_file:
        raise SoundpostError("credentials and certificates are for a broker of your own: give its --broker URL too")
    own = mosquitto.trainer_access(
        fleet.data_dir, Broker.from_url(fleet.url) if fleet.url else mosquitto.address(fleet.data_dir)
    )
    assert own
    if fleet.prefix not in (None, own.prefix):
        raise SoundpostError(f"the broker in {fleet.data_dir} lets sensors use only the prefix {own.prefix}")
    access = mosquitto.access(fleet.data_dir, asked.name)
    password = access.broker.password if access else _NOT_MADE_YET
    addresses = mosquitto.address(fleet.data_dir).addresses
    return replace(own.broker, username=asked.name, password=password, addresses=addresses), own.prefix


def _refuse_loopback(host: str, *, is_own: bool) -> None:
    """Names are not looked up: many a machine resolves its own to loopback, though others reach it well."""
    name, address = host.lower().rstrip("."), None
    with suppress(OSError):
        name = socket.inet_ntoa(socket.inet_aton(name))  # As the Pi would read `127.1`.
    with suppress(ValueError):
        address = ipaddress.ip_address(name)
        address = getattr(address, "ipv4_mapped", None) or address
    if (
        name in _LOCAL_NAMES
        or name.endswith(".localhost")
        or (address and (address.is_loopback or address.is_unspecified))
    ):
        remedy = (
            "give it this machine's name with `soundpost broker setup --host NAME`"
            if is_own
            else "give --broker the name or address under which the Pi reaches it"
        )
        raise SoundpostError(f"the broker's address, {host}, is loopback: on the Pi it means the Pi itself; {remedy}")


def certificates(path: Path) -> bytes:
    """Without any private key that shares their file."""
    try:
        return b"".join(one.public_bytes(Encoding.PEM) for one in x509.load_pem_x509_certificates(path.read_bytes()))
    except ValueError as error:
        raise SoundpostError(f"{path} holds no certificate in PEM form") from error


def _trainer_key(fleet: FleetOptions) -> bytes | None:
    if not fleet.has_trainer:
        return None
    return _public_key(fleet.trust, fleet.data_dir, keys.PUBLIC_FILE) or _NOT_MADE_YET.encode()


def _public_key(given: Path | None, data_dir: Path | None, name: str) -> bytes | None:
    path = given or (data_dir / name if data_dir and (data_dir / name).exists() else None)
    if path is None:
        return None
    load_public_key(path)
    return path.read_bytes()
