"""Our own Mosquitto, in `<data folder>/broker/`. setup.json holds all of it; the other files are made from that."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker
from soundpost.protocol.topics import DEFAULT_PREFIX, NAME_PATTERN, Topics, check_name
from soundpost.storage.files import write_atomically
from soundpost_trainer import locks
from soundpost_trainer.broker import addresses, certificates, cut_off, installed, mosquitto_files
from soundpost_trainer.broker.certificates import Pair
from soundpost_trainer.broker.mosquitto_files import CONSUMER, HOME_ASSISTANT, TRAINER

FORMAT_VERSION = 1
_LOOPBACK = ("localhost", "127.0.0.1")
_EVERYWHERE = ("", "0.0.0.0", "::")
_MAX_ADDRESSES = 8
_MAX_BACKUP_FOLDERS = 32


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
    addresses: list[str] = []
    """Those that this machine has had, the latest first."""
    backup_folders: list[str] = []
    """Where backups have been written, the latest first. Each is told of the accounts that are cut off."""

    @property
    def passwords(self) -> dict[str, str]:
        return {user: account.password for user, account in self.accounts.items()}

    @property
    def names(self) -> list[str]:
        """All that the server's certificate must hold."""
        return list(dict.fromkeys([*self.hosts, *self.addresses, *_LOOPBACK, self.local_host]))

    @property
    def local_host(self) -> str:
        return "127.0.0.1" if self.bind in _EVERYWHERE else self.bind.lower()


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


def files_to_back_up(data_dir: Path, backup_folder: Path) -> list[Path]:
    if not is_set_up(data_dir):
        return []
    with suppress(OSError), _editing(data_dir) as setup:  # A full disk is a good reason to back up to another.
        folders = [str(backup_folder.resolve()), *setup.backup_folders]
        setup.backup_folders = list(dict.fromkeys(folders))[:_MAX_BACKUP_FOLDERS]
    return [data_dir / "broker" / "setup.json"]


def after_restore(data_dir: Path, backup_folder: Path) -> tuple[list[str], list[str]]:
    """Removes the accounts that were cut off after the backup. Gives those, and the sensors' that remain."""
    if not is_set_up(data_dir):
        return [], []
    with _editing(data_dir) as setup:
        for user in (removed := cut_off.among(backup_folder, setup.passwords)):
            del setup.accounts[user]
        setup.backup_folders = list(dict.fromkeys([str(backup_folder.resolve()), *setup.backup_folders]))
    return removed, [user for user in setup.accounts if user.partition(".")[0] not in (TRAINER, CONSUMER)]


def set_up(
    data_dir: Path,
    *,
    hosts: Sequence[str] = (),
    port: int | None = None,
    bind: str | None = None,
    prefix: str | None = None,
) -> None:
    """What is not given stays as it was. The first host is by default this machine's name."""
    hosts = [host.strip().lower() for host in hosts]
    if bind and not re.fullmatch(r"[\w.:-]+", bind, re.ASCII):
        raise SoundpostError(f"{bind!r} is not an address to listen on")
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder_of(data_dir).mkdir(mode=0o700, exist_ok=True)
    with _editing(data_dir, create=True) as setup:
        setup.hosts = list(dict.fromkeys([*hosts, *setup.hosts]))  # Sensors in the field may know an earlier name.
        setup.hosts = setup.hosts or [addresses.own_name()]
        setup.port = port or setup.port
        setup.bind = setup.bind if bind is None else bind
        setup.prefix = Topics(prefix or setup.prefix).prefix
        for name in (TRAINER, CONSUMER, HOME_ASSISTANT):
            _add(setup, name)
        _note_addresses(setup)


def rewrite_files(data_dir: Path) -> None:
    """Writes Mosquitto's files again, for a folder that was moved, restored or made by an older Soundpost."""
    if is_set_up(data_dir):
        with _editing(data_dir):
            pass


def add_sensor(data_dir: Path, name: str, *, password: str | None = None) -> Access:
    """Gives a sensor an account, or the same one again. A broker that Soundpost runs takes it up at once.

    A `password` replaces the one that it has, and whoever uses that is cut off.
    """
    with _editing(data_dir) as setup:
        _add(setup, check_name(name), password)
        _note_addresses(setup)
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
            hint = f": did you mean {CONSUMER}.{user}?" if f"{CONSUMER}.{user}" in setup.accounts else ""
            raise SoundpostError(f"the broker has no sensor or consumer named {user[:80]!r}{hint}")


def access(data_dir: Path, user: str) -> Access | None:
    """None if the user has no account. It changes nothing."""
    setup = _read(data_dir)
    return _access(data_dir, setup, user) if user in setup.accounts else None


def address(data_dir: Path) -> Broker:
    """Where sensors reach it, with no account."""
    setup = _read(data_dir)
    others = tuple(host for host in setup.addresses if host != setup.hosts[0])
    return Broker(setup.hosts[0], setup.port, tls=True, ca_file=folder_of(data_dir) / "ca.crt", addresses=others)


def local_access(data_dir: Path) -> Access:
    """The trainer's account, from this machine."""
    setup = _read(data_dir)
    return _access(data_dir, setup, TRAINER, setup.local_host)


def trainer_access(data_dir: Path, broker: Broker) -> Access | None:
    """The trainer's account at this address, if that is our own broker's."""
    if not (broker.tls and is_set_up(data_dir)):
        return None
    setup = _read(data_dir)
    is_ours = broker.port == setup.port and broker.host in setup.names
    return _access(data_dir, setup, TRAINER, broker.host) if is_ours else None


def _note_addresses(setup: _Setup) -> None:
    setup.addresses = list(dict.fromkeys([*addresses.own_addresses(setup.bind), *setup.addresses]))[:_MAX_ADDRESSES]


def new_password() -> str:
    return secrets.token_urlsafe(24)


def _add(setup: _Setup, user: str, password: str | None = None) -> None:
    if password or user not in setup.accounts:
        password = password or new_password()
        setup.accounts[user] = _Account(password, mosquitto_files.password_hash(password))


def _access(data_dir: Path, setup: _Setup, user: str, host: str | None = None) -> Access:
    folder, password = folder_of(data_dir), setup.accounts[user].password
    broker = Broker(host or setup.hosts[0], setup.port, True, user, password, folder / "ca.crt")
    return Access(broker, setup.prefix, folder / "users" / f"{user}.password")


def _read(data_dir: Path) -> _Setup:
    path = folder_of(data_dir) / "setup.json"
    if not path.exists():
        raise SoundpostError(f"{data_dir} has no broker yet: start one with `soundpost hub`")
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
        before = setup.passwords
        yield setup
        if not certificates.covers(setup.server, setup.names):
            setup.server = certificates.issue(setup.authority, setup.names)
        _write(folder, setup)
        ended = dict(before.items() - setup.passwords.items())
        cut_off.note(map(Path, setup.backup_folders), ended)


def _owner(folder: Path) -> str:
    """Mosquitto changes to this user only when it starts as root, and must then still be able to read the folder."""
    try:
        return folder.owner()
    except (KeyError, NotImplementedError):  # A container's user may have no name, and Windows has no owners.
        return "root"


def _write(folder: Path, setup: _Setup) -> None:
    consumers = [user for user in setup.accounts if user.partition(".")[0] == CONSUMER]
    contents = {
        "setup.json": msgspec.json.encode(setup).decode(),
        "ca.crt": setup.authority.certificate,
        "server.key": setup.server.key,
        "server.crt": setup.server.certificate,
        "mosquitto.conf": mosquitto_files.config(
            folder, port=setup.port, bind=setup.bind, user=_owner(folder), plugins=installed.plugins()
        ),
        "acl": mosquitto_files.acl(Topics(setup.prefix), consumers),
        "passwords": "".join(f"{user}:{account.hashed}\n" for user, account in setup.accounts.items()),
    }
    contents |= {f"users/{user}.password": f"{account.password}\n" for user, account in setup.accounts.items()}
    (folder / "users").mkdir(mode=0o700, exist_ok=True)
    for name, text in contents.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != text.encode():
            write_atomically(path, text.encode(), mode=0o644 if path.suffix == ".crt" else 0o600)
    for path in folder.glob("users/*.password"):
        if path.stem not in setup.accounts:
            path.unlink()
