"""What the pages share: templates, paging, and the answer to a form."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Annotated, Final, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import jinja2
from fastapi import Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape

from soundpost.batch.wording import counted
from soundpost.protocol.fields import MAX_COUNT
from soundpost_trainer.console import access, pictures, review_wording, wording
from soundpost_trainer.console.wording import Flash
from soundpost_trainer.fleet.registry import clips, confirmed, sensors
from soundpost_trainer.fleet.registry.database import Registry
from soundpost_trainer.fleet.registry.records import SensorSummary

T = TypeVar("T")

_OWN_PAGE: Final = re.compile(
    r"/(?:sensors/|review|models|software|log(?:\?|$)|\?(?!token=))[\w./?=&%+~*-]{0,1000}", re.ASCII
)


def _with_code(text: str) -> Markup:
    """Messages are written for a terminal too, with commands and config keys in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"wording": wording, "words": review_wording, "pictures": pictures}
_templates.globals |= {"clips": clips, "confirmed": confirmed}
_templates.filters |= {"counted": counted, "db": wording.decibels, "code": _with_code}
_templates.filters["sentence"] = lambda text: _with_code(wording.sentence(text))


async def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    login: access.Login | None = getattr(request.state, "login", None)
    return registry.acting_as(login.name) if login else registry


Trainer = Annotated[Registry, Depends(_registry)]
"""The registry, which logs each change under the name of the login."""


def _summary(registry: Trainer, name: str) -> SensorSummary:
    return sensors.summaries(registry, name)[0]


PathSensor = Annotated[SensorSummary, Depends(_summary)]
"""The sensor in the path."""
Number = Annotated[int, Path(ge=1, le=MAX_COUNT)]
PageNumber = Annotated[int, Query(ge=1)]
Site = Annotated[str, Query(max_length=200)]


class Paged(NamedTuple, Generic[T]):
    rows: Sequence[T]
    number: int
    last: int


def paged(rows: Sequence[T], number: int, size: int) -> Paged[T]:
    """A list can shrink while a later page is open, which then shows its end."""
    last = max(-(-len(rows) // size), 1)
    number = min(number, last)
    return Paged(rows[(number - 1) * size : number * size], number, last)


def render(request: Request, template: str, *, status: int = 200, **context: object) -> Response:
    def here(**changes: object) -> str:
        """This page's address with some of its query changed. None removes a key."""
        query = urlencode({key: value for key, value in {**request.query_params, **changes}.items() if value})
        return f"{request.scope['path']}{query and '?'}{query}"

    session, state = getattr(request.state, "session", None), request.app.state
    shared = {
        "here": here,
        "registry": state.registry,
        "csrf": session and access.form_token(session),
        "login": getattr(request.state, "login", None),
        "outage": session and state.outage(),
        "trouble": session and state.trouble(),
        "flash": None if "x-refresh" in request.headers else state.flashes.pop(session, None),
    }
    return HTMLResponse(_templates.get_template(template).render(shared | context), status)


def problem(request: Request, status: int, text: str) -> Response:
    return render(request, "problem.html", status=status, heading=HTTPStatus(status).phrase.capitalize(), text=text)


def is_own_page(address: str) -> bool:
    """Only to such a path and query is a browser ever redirected."""
    return bool(_OWN_PAGE.fullmatch(address))


def back(request: Request, flash: Flash | None = None, *, to: str | None = None) -> Response:
    """Answers a form: the browser returns to the page that held it, or goes `to` another, which shows `flash` once.

    Browsers keep the fragment of the form's action, so a form can choose the place on that page.
    """
    request.app.state.flashes[request.state.session] = flash
    came_from = re.sub(r"^https?://[^/]*", "", request.headers.get("referer", ""))
    return RedirectResponse(to or (came_from if is_own_page(came_from) else "/"), 303)
