"""All the sensors, and what operators have done."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from soundpost_trainer.console.rendering import Paged, PageNumber, Site, Trainer, paged, render
from soundpost_trainer.fleet.registry import changes, confirmed, history, notices, sensors
from soundpost_trainer.fleet.registry.records import Attention

router = APIRouter()

_A_PAGE = 100


@router.get("/")
def fleet(
    request: Request,
    registry: Trainer,
    show: Attention | None = None,
    find: Annotated[str, Query(max_length=200)] = "",
    site: Site = "",
    page: PageNumber = 1,
) -> Response:
    summaries, wanted = sensors.summaries(registry, site=site or None), find.strip().casefold()
    found = [one for one in summaries if wanted in one.sensor.name.casefold() and show in (None, *one.attention)]
    return render(
        request,
        "fleet.html",
        total=len(summaries),
        troubled=sum(bool(one.attention) for one in summaries),
        counts=Counter(reason for one in summaries for reason in one.attention),
        page=paged(found, page, _A_PAGE),
        collecting=changes.collecting(registry),
        failing=[target for target in notices.targets(registry) if target.failure],
        show=show,
        site=site,
        sites=sensors.sites(registry),
        find=find,
    )


@router.get("/log")
def log(request: Request, registry: Trainer, page: PageNumber = 1) -> Response:
    places = paged(range(registry.value("SELECT count(*) FROM actions")), page, _A_PAGE)
    shown = history.actions(registry, limit=_A_PAGE, skip=(places.number - 1) * _A_PAGE)[::-1]
    rows = list(zip(shown, confirmed.of_actions(registry, shown), strict=True))
    return render(request, "log.html", page=Paged(rows, places.number, places.last))
