"""The address of a camera or an audio stream. Any part but its host can be a secret."""

import ipaddress
import re
from contextlib import suppress
from typing import Final
from urllib.parse import quote, unquote

from soundpost.errors import SoundpostError

PLACEHOLDER: Final = "{password}"
_SCHEMES: Final = ("rtsp", "rtsps", "http", "https")
_PARTS: Final = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]+)://?(?:(?P<user>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<host>(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?)(?P<rest>[/?#].*)?",
    re.IGNORECASE | re.DOTALL,
)
_LOCAL_DOMAINS: Final = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain")


def is_url(text: str) -> bool:
    return bool(re.match(r"\s*[A-Za-z][A-Za-z0-9+]+://", text))


def public_name(url: str) -> str:
    """What may be shown of it: the scheme, host and port."""
    parts = _PARTS.fullmatch(url.strip())
    if parts and "@" not in (parts["rest"] or ""):  # After a later @, the host might be part of a password.
        return f"{parts['scheme'].lower()}://{parts['host']}"
    return f"{url.strip().partition(':')[0][:8]}://..."


def check(url: str) -> re.Match[str]:
    """Gives its parts. The message never quotes it."""
    if not is_url(url) or url.strip().partition(":")[0].lower() not in _SCHEMES:
        raise SoundpostError("a stream's URL starts with rtsp://, rtsps://, http:// or https://")
    if not (parts := _PARTS.fullmatch(url.strip())):
        raise SoundpostError(
            "the stream's URL has no valid host and port. If its password has a /, ? or #, "
            "put the password in a file of its own, or write those as %2F, %3F and %23"
        )
    if (parts["rest"] or "").lower().endswith((".m3u", ".pls", ".xspf")):
        raise SoundpostError("the stream's URL is that of a playlist. Give the URL that is written in that file")
    return parts


def with_password(url: str, password: str | None) -> str:
    """The URL to open. A password replaces the placeholder, or else follows the user's name."""
    parts = check(url)
    url = parts["scheme"].lower() + parts.string[parts.end("scheme") :]
    if password is None:
        if PLACEHOLDER in url:
            raise SoundpostError(f"the camera's URL has {PLACEHOLDER}, but no file with the password is given")
        return url
    if PLACEHOLDER in url:
        return url.replace(PLACEHOLDER, quote(password, safe=""))
    if parts["user"] is None:
        raise SoundpostError(
            f"the camera has a password but no user. Write its URL as rtsp://USER@HOST/..., "
            f"or put {PLACEHOLDER} where the password or token belongs"
        )
    if parts["password"] is not None:
        raise SoundpostError("the camera has one password in its URL and another in a file: give only one")
    return f"{url[: parts.end('user')]}:{quote(password, safe='')}{url[parts.end('user') :]}"


def without_password(url: str) -> tuple[str, str | None]:
    """Undoes `with_password` for a password that follows the user's name."""
    parts = check(url)
    if parts["password"] in (None, PLACEHOLDER):
        return parts.string, None
    return parts.string[: parts.end("user")] + parts.string[parts.end("password") :], unquote(parts["password"])


def lacks_password(url: str) -> bool:
    parts = check(url)
    return PLACEHOLDER in url or (parts["user"] is not None and parts["password"] is None)


def may_hold_secret(url: str) -> bool:
    """A token in the path cannot be told from a stream's name."""
    return PLACEHOLDER not in url and bool(re.search(r"(?i)://[^/]*:.*@|(pass|pwd|token|key|auth)\w*=", url))


def is_local(url: str) -> bool:
    """Whether its host has a name or address for which no public authority issues certificates."""
    host = re.sub(r":\d+$", "", check(url)["host"]).strip("[].").lower()
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return "." not in host or host.endswith(_LOCAL_DOMAINS)
