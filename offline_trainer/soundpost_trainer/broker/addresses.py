"""Where other machines can reach this one."""

import ipaddress
import re
import socket
from typing import Final

import psutil

_VIRTUAL: Final = ("docker", "br-", "veth", "virbr", "podman", "lxcbr", "lxdbr")


def own_name() -> str:
    """As mDNS gives it."""
    host = re.sub(r"[^a-z0-9-]", "-", socket.gethostname().partition(".")[0].lower())
    return f"{host}.local"


def own_addresses(bind: str) -> list[str]:
    """Those of a listener on `bind`, without loopback. IPv6 is left out, as most such addresses last a day."""
    found = (
        ipaddress.IPv4Address(entry.address)
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and not interface.startswith(_VIRTUAL)
    )
    reachable = (str(address) for address in found if not (address.is_loopback or address.is_link_local))
    return [address for address in reachable if bind in ("", "0.0.0.0", address)]
