"""Who may ask for what. Every request passes here first, so a new page is private unless it is named below."""

import hmac
import ipaddress
import re
import secrets
import sqlite3
from collections.abc import Awaitable, Callable
from typing import Final
from urllib.parse import quote, unquote

from fastapi import HTTPException, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.concurrency import run_in_threadpool

from soundpost.errors import SoundpostError
from soundpost_trainer.console import access
from soundpost_trainer.console.rendering import is_own_page, problem, render
from soundpost_trainer.fleet.registry.database import Registry

MOST_FORM_BYTES: Final = 2**20
"""The form that upgrades a fleet names each of its sensors."""
HEADERS: Final = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_WANTED, _WANTED_S = "-page", 3_600
"""The cookie that holds the page which a browser asked for while it was logged out."""
_HOST = r"(?P<name>[a-z0-9._-]+|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"


def origin_of(url: str) -> str:
    """As a browser would write it in `Origin`."""
    match = re.fullmatch(rf"(?P<scheme>https?)://{_HOST}/?", url.strip().lower(), re.ASCII)
    if not match or int(match["port"] or 0) > 65_535:
        raise SoundpostError(
            f"{url!r} cannot be the console's URL: give a scheme and a host with no path, as in https://sound.example.org"
        )
    port = "" if match["port"] in (None, {"http": "80", "https": "443"}[match["scheme"]]) else f":{match['port']}"
    return f"{match['scheme']}://{match['name']}{port}"


def _name_in(host: str) -> str:
    match = re.fullmatch(_HOST, host.lower(), re.ASCII)
    return match["name"].strip("[]") if match else ""


class Guard:
    def __init__(self, registry: Registry, origin: str | None) -> None:
        """`origin` is where browsers find the console, if that is behind a proxy or under a name."""
        self._registry, self._origin = registry, origin
        self._names = {"localhost", *([_name_in(origin.partition("//")[2])] if origin else [])}
        self._secure = bool(origin and origin.startswith("https:"))
        # Cookies ignore the port, so two consoles on one host need two names.
        registry.insert("facts", name="console cookie", value=f"soundpost-{secrets.token_hex(4)}")
        self._cookie = f"{'__Host-' * self._secure}{registry.fact('console cookie')}"

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            response = await run_in_threadpool(self._answer, request) or await call_next(request)
        except sqlite3.OperationalError as error:
            text = f"The trainer cannot use its database for now: {error}. Nothing was changed."
            response = problem(request, 503, f"{text} See that its disk has room, and load this page again.")
        response.headers.update(HEADERS)
        response.headers["Cache-Control"] = "no-cache" if request.scope["path"].startswith("/static/") else "no-store"
        return response

    def set_cookie(self, response: Response, value: str, suffix: str = "") -> None:
        """An empty value deletes it. Lax, because Strict would lose the login when a link comes from another site."""
        max_age = {"": access.SESSION_S, _WANTED: _WANTED_S}[suffix] if value else 0
        response.set_cookie(self._cookie + suffix, value, max_age, secure=self._secure, httponly=True, samesite="lax")

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        path, headers, reads = request.scope["path"], request.headers, request.method in ("GET", "HEAD")
        if not self._knows_host(headers.get("host", "")):
            return PlainTextResponse("The console does not answer under this name: see `serve --console-url`.\n", 421)
        if reads and path.startswith("/static/"):
            return None
        if reads and path == "/metrics":
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and access.is_metrics_token(self._registry, token.strip()):
                return None
            hint = "This needs the bearer token that `soundpost fleet metrics-token` makes.\n"
            return PlainTextResponse(hint, 401, {"WWW-Authenticate": "Bearer"})
        session = request.cookies.get(self._cookie, "")
        if login := access.session_of(self._registry, session):
            request.state.session, request.state.login = session, login
        if request.method == "GET" and path == "/" and "token" in request.query_params:
            return self._follow_link(request)
        if not hasattr(request.state, "session"):
            return self._ask_to_log_in(request)
        return None if reads else self._refuse_change(request)

    def _knows_host(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot make an address its name."""
        try:
            ipaddress.ip_address(_name_in(host))
        except ValueError:
            return _name_in(host) in self._names
        return True

    def _ask_to_log_in(self, request: Request) -> Response:
        """The browser remembers the page that it wanted, as from a notification, and a login link leads on to it."""
        path, is_get = request.scope["path"], request.method in ("GET", "HEAD")
        response = render(request, "login.html", status=200 if is_get and path == "/login" else 401, spent=False)
        wanted = f"{quote(path)}?{request.url.query}".rstrip("?")
        if is_get and request.headers.get("sec-fetch-dest", "document") == "document" and is_own_page(wanted):
            self.set_cookie(response, quote(wanted, safe=""), _WANTED)
        return response

    def _follow_link(self, request: Request) -> Response:
        wanted = unquote(request.cookies.get(self._cookie + _WANTED, ""))
        response = RedirectResponse(wanted if is_own_page(wanted) else "/", 303)
        if wanted:
            self.set_cookie(response, "", _WANTED)
        if session := access.log_in(self._registry, request.query_params["token"]):
            self.set_cookie(response, session)
        elif not hasattr(request.state, "session"):
            return render(request, "login.html", status=401, spent=True)
        return response

    def _refuse_change(self, request: Request) -> Response | None:
        origin, length = request.headers.get("origin"), request.headers.get("content-length", "0")
        if origin not in (None, self._origin, f"http://{request.headers['host']}"):
            text = "This request came from another site. Behind a proxy, give `serve` the address with --console-url."
            return problem(request, 403, text)
        if request.state.login.read_only and request.scope["path"] != "/logout":
            return problem(request, 403, "This login is read-only, so nothing was changed.")
        if "transfer-encoding" in request.headers or int(length) > MOST_FORM_BYTES:
            return problem(request, 413, f"A form must state its length, of at most {MOST_FORM_BYTES:,} bytes.")
        return None


async def check_form_token(request: Request) -> None:
    if request.method not in ("GET", "HEAD"):
        given = str((await request.form()).get("csrf", ""))
        if not hmac.compare_digest(given.encode(errors="replace"), access.form_token(request.state.session).encode()):
            raise HTTPException(403, "This form is not from your present session. Reload its page, and try again.")
