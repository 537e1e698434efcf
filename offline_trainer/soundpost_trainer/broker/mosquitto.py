"""Our own Mosquitto, in `<data folder>/broker/`. setup.json holds all of it; the other files are made from that."""

import getpass
import os
import re
import secrets
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker
from soundpost.protocol.topics import DEFAULT_PREFIX, NAME_PATTERN, Topics, check_name
from soundpost.storage.files import write_atomically
from soundpost_trainer import locks
from soundpost_trainer.broker import certificates, mosquitto_files
from soundpost_trainer.broker.certificates import Pair
from soundpost_trainer.broker.mosquitto_files import CONSUMER, HOME_ASSISTANT, TRAINER

FORMAT_VERSION = 1
_LOOPBACK = ("localhost", "127.0.0.1")


class _Account(Struct):
    password: str
    hashed: str


class _Format(Struct):
    format: int


class _Setup(_Format):
    hosts: list[str]
    authority: Pair
    server: Pair
    port: int = 8883
    bind: str = ""
    prefix: str = DEFAULT_PREFIX
    accounts: dict[str, _Account] = {}


class Access(NamedTuple):
    """All that one user needs in order to connect."""

    broker: Broker
    """With the user's name and password, and the CA's certificate as `ca_file`."""
    prefix: str
    password_file: Path


def folder_of(data_dir: Path) -> Path:
    return data_dir.resolve() / "broker"


def is_set_up(data_dir: Path) -> bool:
    return (folder_of(data_dir) / "setup.json").exists()


def files_to_back_up(data_dir: Path) -> list[Path]:
    return [data_dir / "broker" / "setup.json"] if is_set_up(data_dir) else []


def set_up(
    data_dir: Path,
    *,
    hosts: Sequence[str] = (),
    port: int | None = None,
    bind: str | None = None,
    prefix: str | None = None,
) -> None:
    """What is not given stays as it was. The CA and the passwords never change."""
    hosts = [host.strip().lower() for host in hosts]
    if not (hosts or is_set_up(data_dir)):
        raise SoundpostError("give --host: the name or address under which the sensors reach this machine")
    if bind and not re.fullmatch(r"[\w.:-]+", bind, re.ASCII):
        raise SoundpostError(f"{bind!r} is not an address to listen on")
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder_of(data_dir).mkdir(mode=0o700, exist_ok=True)
    with _editing(data_dir, create=True) as setup:
        if hosts:
            # Sensors in the field may know it by an earlier name.
            hosts = list(dict.fromkeys([*hosts, *setup.hosts]))
            if hosts != setup.hosts:
                setup.hosts, setup.server = (
                    hosts,
                    certificates.issue(setup.authority, [*dict.fromkeys([*hosts, *_LOOPBACK])]),
                )
        setup.port = port or setup.port
        setup.bind = setup.bind if bind is None else bind
        setup.prefix = Topics(prefix or setup.prefix).prefix
        for name in (TRAINER, CONSUMER, HOME_ASSISTANT):
            _add(setup, name)


def relocate(data_dir: Path) -> None:
    """Writes Mosquitto's files again, for a folder that was moved or restored."""
    if is_set_up(data_dir):
        set_up(data_dir)


def add_sensor(data_dir: Path, name: str) -> Access:
    """Gives a sensor an account, or the same one again. A broker under `soundpost broker start` takes it up at once."""
    with _editing(data_dir) as setup:
        _add(setup, check_name(name))
    return _access(data_dir, setup, name)


def add_consumer(data_dir: Path, name: str) -> Access:
    """A read-only account, `consumer.<name>`. Each consumer needs its own, since a user has one connection."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise SoundpostError(f"{name[:80]!r} cannot name a consumer: use up to 64 of A-Z, a-z, 0-9, _ and -")
    with _editing(data_dir) as setup:
        _add(setup, f"{CONSUMER}.{name}")
    return _access(data_dir, setup, f"{CONSUMER}.{name}")


def remove(data_dir: Path, user: str) -> None:
    with _editing(data_dir) as setup:
        if user == TRAINER or setup.accounts.pop(user, None) is None:
            raise SoundpostError(f"the broker has no sensor or consumer named {user[:80]!r}")


def access(data_dir: Path, user: str) -> Access | None:
    """None if the user has no account. It changes nothing."""
    setup = _read(data_dir)
    return _access(data_dir, setup, user) if user in setup.accounts else None


def address(data_dir: Path) -> Broker:
    """Where sensors reach it, with no account."""
    setup = _read(data_dir)
    return Broker(setup.hosts[0], setup.port, tls=True, ca_file=folder_of(data_dir) / "ca.crt")


def trainer_access(data_dir: Path, broker: Broker) -> Access | None:
    """The trainer's account at this address, if that is our own broker's."""
    if not (broker.tls and is_set_up(data_dir)):
        return None
    setup = _read(data_dir)
    is_ours = broker.port == setup.port and broker.host in (*setup.hosts, *_LOOPBACK)
    return _access(data_dir, setup, TRAINER, broker.host) if is_ours else None


def run(data_dir: Path, stop: threading.Event) -> None:
    """Runs Mosquitto until `stop` is set, and has it reload whenever its accounts or its certificate change."""
    program = shutil.which("mosquitto") or shutil.which(
        "mosquitto", path="/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"
    )
    if program is None:
        raise SoundpostError("Mosquitto is not installed. On Debian or Ubuntu: sudo apt install mosquitto")
    folder = folder_of(data_dir)
    watched = [folder / name for name in ("passwords", "acl", "server.crt")]
    with locks.exclusive(folder / "run.lock", f"this broker is running already, from {folder}", wait_s=1):
        loaded = [path.stat().st_mtime_ns for path in watched]
        with subprocess.Popen([program, "-c", folder / "mosquitto.conf"]) as process:
            try:
                while not stop.wait(0.5):
                    if process.poll() is not None:
                        raise SoundpostError(f"Mosquitto stopped with status {process.returncode}: see its log above")
                    if loaded != (loaded := [path.stat().st_mtime_ns for path in watched]):
                        process.send_signal(signal.SIGHUP)
            finally:
                process.terminate()


def _add(setup: _Setup, user: str) -> None:
    if user not in setup.accounts:
        password = secrets.token_urlsafe(24)
        setup.accounts[user] = _Account(password, mosquitto_files.password_hash(password))


def _access(data_dir: Path, setup: _Setup, user: str, host: str | None = None) -> Access:
    folder, password = folder_of(data_dir), setup.accounts[user].password
    broker = Broker(host or setup.hosts[0], setup.port, True, user, password, folder / "ca.crt")
    return Access(broker, setup.prefix, _password_file(folder, user))


def _read(data_dir: Path) -> _Setup:
    path = folder_of(data_dir) / "setup.json"
    if not path.exists():
        raise SoundpostError(f"{data_dir} has no broker yet: set one up with `soundpost broker start --host NAME`")
    try:
        if (found := msgspec.json.decode(path.read_bytes(), type=_Format).format) > FORMAT_VERSION:
            raise SoundpostError(f"{path} has format {found}, from a newer Soundpost. Upgrade this one")
        return msgspec.json.decode(path.read_bytes(), type=_Setup)
    except msgspec.DecodeError as error:
        raise SoundpostError(f"{path} is damaged: {error}") from error


@contextmanager
def _editing(data_dir: Path, *, create: bool = False) -> Iterator[_Setup]:
    folder = folder_of(data_dir)
    if not create:
        _read(data_dir)
    with locks.exclusive(folder / "setup.lock", f"another command is changing {folder}", wait_s=60):
        if is_set_up(data_dir):
            setup = _read(data_dir)
        else:
            setup = _Setup(FORMAT_VERSION, [], certificates.new_authority(), Pair("", ""))
        yield setup
        _write(folder, setup)


def _write(folder: Path, setup: _Setup) -> None:
    consumers = [user for user in setup.accounts if user.partition(".")[0] == CONSUMER]
    # Mosquitto heeds `user` only when it starts as root, and must then still be able to read this folder.
    owner = folder.owner() if os.name == "posix" else getpass.getuser()
    contents = {
        "setup.json": msgspec.json.encode(setup).decode(),
        "ca.crt": setup.authority.certificate,
        "server.key": setup.server.key,
        "server.crt": setup.server.certificate,
        "mosquitto.conf": mosquitto_files.config(folder, port=setup.port, bind=setup.bind, user=owner),
        "acl": mosquitto_files.acl(Topics(setup.prefix), consumers),
        "passwords": "".join(f"{user}:{account.hashed}\n" for user, account in setup.accounts.items()),
    }
    for name, text in contents.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != text.encode():
            write_atomically(path, text.encode(), mode=0o644 if path.suffix == ".crt" else 0o600)
    (folder / "users").mkdir(mode=0o700, exist_ok=True)
    written = {path.stem for path in folder.glob("users/*.password")}
    for user in setup.accounts.keys() - written:
        write_atomically(_password_file(folder, user), f"{setup.accounts[user].password}\n".encode(), mode=0o600)
    for user in written - setup.accounts.keys():
        _password_file(folder, user).unlink()


def _password_file(folder: Path, user: str) -> Path:
    return folder / "users" / f"{user}.password"
