"""Logging out. guard.py shows the login page, and follows login links."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from soundpost_trainer.console import access
from soundpost_trainer.console.rendering import Trainer

router = APIRouter()


@router.get("/login")
def logged_in_already() -> Response:
    return RedirectResponse("/", 303)


@router.post("/logout")
def log_out(request: Request, registry: Trainer) -> Response:
    access.log_out(registry, request.state.session)
    response = RedirectResponse("/login", 303)
    request.app.state.guard.set_cookie(response, "")
    return response
