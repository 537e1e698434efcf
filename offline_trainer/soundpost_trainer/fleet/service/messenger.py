"""Words notices as one message, and hands it to Apprise. Nothing that leaves here shows a URL."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Final, NamedTuple, get_args
from urllib.parse import unquote

from soundpost.batch.wording import counted, printable
from soundpost.errors import SoundpostError
from soundpost_trainer.fleet.registry.notices import Kind, Notice

if TYPE_CHECKING:
    from apprise import NotifyBase

MOST_URL: Final = 4_000
_MOST_LISTED: Final = 8
_MOST_TEXT: Final = 160
_URGENCY: Final = get_args(Kind)
_TONES: Final[dict[Kind, str]] = {"drift": "warning", "model": "warning", "event": "warning", "recovery": "success"}


class Notification(NamedTuple):
    title: str
    body: str
    tone: str = "info"
    """One of Apprise's notification types."""


def compose(notices: Sequence[Notice], address: str) -> Notification:
    """Of many, it lists the latest of each sensor's sounds, faults and drifts, the most urgent first."""
    alike = Counter((notice.sensor, notice.text) for notice in notices)
    latest = {(notice.sensor, notice.text): notice for notice in notices}
    listed = sorted(latest.values(), key=lambda notice: (_URGENCY.index(notice.kind), -notice.id))
    parts = []
    for notice in listed[:_MOST_LISTED]:
        more, when = alike[notice.sensor, notice.text] - 1, datetime.fromtimestamp(max(notice.time, 0)).astimezone()
        earlier = f", and {more:,} like it before" if more else ""
        parts.append(f"{_headline(notice)} ({when.day} {when:%b, %H:%M:%S %Z}{earlier})\n{address}{notice.path}")
    if rest := sum(alike[notice.sensor, notice.text] for notice in listed[_MOST_LISTED:]):
        parts.append(f"And {counted(rest, 'other alert')}\n{address}/")
    title = _headline(listed[0]) + (f" (and {len(notices) - 1:,} more)" if len(notices) > 1 else "")
    return Notification(title, "\n\n".join(parts), _TONES.get(listed[0].kind, "failure"))


def _headline(notice: Notice) -> str:
    text = notice.text + notice.detail
    text = text if len(text) <= _MOST_TEXT else f"{text[: _MOST_TEXT - 1]}…"
    return printable(f"{notice.sensor or 'Soundpost'}: {text}")


def service_of(url: str) -> "NotifyBase":
    import apprise  # Slow, and many trainers never need it.

    for name in ("apprise", "urllib3"):  # Both quote URLs.
        logging.getLogger(name).propagate = False
        logging.getLogger(name).setLevel(logging.WARNING)
    asset = apprise.AppriseAsset(app_id="Soundpost", app_desc="Soundpost", image_url_mask="", image_url_logo="")
    if len(url) > MOST_URL or not (service := apprise.Apprise.instantiate(url, asset)):
        hint = " For a webhook, write json:// in place of http://, or jsons:// for https://." * url.startswith("http")
        raise SoundpostError(
            "Apprise cannot use this URL. It takes such as ntfy://TOPIC, mailtos://USER:PASSWORD@example.org and "
            f"jsons://HOST/PATH.{hint}"
        )
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # A service would refuse a long message for ever.
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    return service


def send(url: str, notification: Notification) -> None:
    import apprise

    service = service_of(url)
    result = apprise.Apprise(service).notify(
        notification.body, notification.title, notification.tone, apprise.NotifyFormat.TEXT
    )
    if not result:
        said = " ".join(entry.message for entry in result.logs()) or "the service did not take it"
        raise SoundpostError(printable(_without(url, said))[:300])


def _without(url: str, text: str) -> str:
    """Any part of a URL but its scheme may be the secret: ntfy's is the host."""
    rest = url.partition("://")[2]
    parts = {part for form in (rest, unquote(rest)) for part in re.split(r"[:/@?&=#,\s]+", form) if len(part) > 2}
    pattern = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
    return re.sub(pattern, "…", text, flags=re.IGNORECASE) if parts else text
