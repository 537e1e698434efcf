"""Login links, sessions and the metrics token. The registry holds only their hashes."""

import hashlib
import hmac
import math
import secrets
import time
from typing import Final, Literal, TypeAlias

from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.limits import DAY_S
from soundpost_trainer.fleet.registry.notices import ADDRESS_FACT

LINK_S: Final = 600
SESSION_S: Final = 14 * DAY_S
MOST_OF_A_KIND: Final = 100

_Kind: TypeAlias = Literal["link", "session", "metrics"]


def login_link(registry: Registry) -> str:
    if not (address := registry.fact(ADDRESS_FACT)):
        raise SoundpostError("this trainer's console has no address yet: start `soundpost hub` or `soundpost serve`")
    return f"{address}/?token={_issue(registry, 'link', LINK_S)}"


def log_in(registry: Registry, token: str) -> str | None:
    """Trades a link's token, once, for a session."""
    if not _is_valid(registry, "link", token):  # Checked first without the lock, which a stranger must not take.
        return None
    with registry.writing():
        if not _delete(registry, _key("link", token)):
            return None
        registry.record_action("login", None, "logged in")
        return _issue(registry, "session", SESSION_S)


def is_session(registry: Registry, session: str) -> bool:
    return _is_valid(registry, "session", session)


def form_token(session: str) -> str:
    """Against forged requests: only a page that was served to this session holds it."""
    return hmac.new(session.encode(), b"form", "sha256").hexdigest()


def log_out(registry: Registry, session: str) -> None:
    with registry.writing():
        _delete(registry, _key("session", session))
        registry.record_action("logout", None, "logged out")


def log_everyone_out(registry: Registry) -> int:
    """Voids unused links too. Gives the number of sessions."""
    with registry.writing():
        _delete(registry, _all("link"))
        registry.record_action("logout", None, "ended every console session")
        return _delete(registry, _all("session"))


def new_metrics_token(registry: Registry) -> str:
    """It replaces the last."""
    with registry.writing():
        _delete(registry, _all("metrics"))
        registry.record_action("metrics", None, "made a new metrics token")
        return _issue(registry, "metrics", math.inf)


def revoke_metrics_token(registry: Registry) -> None:
    with registry.writing():
        if not _delete(registry, _all("metrics")):
            raise SoundpostError("there is no metrics token to revoke")
        registry.record_action("metrics", None, "revoked the metrics token")


def is_metrics_token(registry: Registry, token: str) -> bool:
    return _is_valid(registry, "metrics", token)


def _key(kind: _Kind, secret: str) -> str:
    return f"console {kind} {hashlib.sha256(secret.encode()).hexdigest()}"


def _all(kind: _Kind) -> str:
    return f"console {kind} *"


def _issue(registry: Registry, kind: _Kind, lasting_s: float) -> str:
    secret = secrets.token_hex(24)
    with registry.writing():
        registry.set_fact(_key(kind, secret), time.time() + lasting_s)
        registry.run(
            """DELETE FROM facts WHERE name GLOB ?1 AND name NOT IN (
                 SELECT name FROM facts WHERE name GLOB ?1 AND value > ?2 ORDER BY value DESC LIMIT ?3)""",
            *(_all(kind), time.time(), MOST_OF_A_KIND),
        )
    return secret


def _is_valid(registry: Registry, kind: _Kind, secret: str) -> bool:
    return time.time() < (registry.fact(_key(kind, secret)) or 0)


def _delete(registry: Registry, pattern: str) -> int:
    return registry.run("DELETE FROM facts WHERE name GLOB ?", pattern).rowcount
