"""Joins the guard, the pages and what is said when a request fails."""

from collections.abc import Callable

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware

from soundpost.errors import SoundpostError
from soundpost_trainer.console import metrics
from soundpost_trainer.console.guard import HEADERS, Guard, check_form_token
from soundpost_trainer.console.pages import (
    audio,
    drifts,
    fleet,
    models,
    review,
    sensor,
    session,
    settings,
    states,
    system,
    teaching,
)
from soundpost_trainer.console.rendering import back, problem
from soundpost_trainer.console.wording import refusal, sentence
from soundpost_trainer.fleet.registry.database import Registry


def create_app(
    registry: Registry, origin: str | None, outage: Callable[[], str | None], trouble: Callable[[], str | None]
) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(check_form_token)])
    app.state.registry, app.state.outage, app.state.trouble = registry, outage, trouble
    app.state.guard, app.state.flashes = Guard(registry, origin), {}
    app.add_middleware(BaseHTTPMiddleware, dispatch=app.state.guard)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    for part in (fleet, sensor, audio, states, settings, review, drifts, teaching, models, system, session, metrics):
        app.include_router(part.router)

    @app.exception_handler(SoundpostError)
    def impossible(request: Request, error: SoundpostError) -> Response:
        """A form is refused on its own page. Any other request has named something that is not there."""
        if request.method == "POST":
            return back(request, refusal(error))
        return problem(request, 404, sentence(str(error)))

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        text = "The console has no page at this address." if error.status_code == 404 else sentence(error.detail)
        return problem(request, error.status_code, text)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        return problem(request, 400, " ".join(sentence(f"`{one['loc'][1]}`: {one['msg']}") for one in error.errors()))

    @app.exception_handler(Exception)
    def failed(request: Request, _: Exception) -> Response:
        response = problem(request, 500, "The console failed on this request. The trainer's log has the details.")
        response.headers.update(HEADERS)  # This answer does not pass the guard on its way out.
        return response

    return app
