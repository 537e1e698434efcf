"""Checks recorded traffic against the published schemas and the protocol's rules."""

import json
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

from soundpost.protocol.topics import FROM_SENSOR, Topic, Topics

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"


@cache
def _validator(topic):
    return Draft202012Validator(json.loads((SCHEMAS / f"{topic.replace('/', '-')}.json").read_text()))


def _refuse_constant(name):
    raise AssertionError(f"{name} in a message")


def check_traffic(heard, *, topics=tuple(Topic)):
    """`heard` is a Listener's record."""
    by_id = {}
    for path, payload in list(heard):
        sensor, topic = Topics().parse(path) or (None, None)
        if topic not in topics or not payload:
            continue
        assert len(payload) <= 100_000
        if topic == Topic.STATUS:
            assert payload in (b"online", b"offline")
            continue
        message = json.loads(payload, parse_constant=_refuse_constant)
        _validator(topic).validate(message)
        assert message["sensor"] == sensor
        if topic in FROM_SENSOR:
            assert datetime.fromisoformat(message["time"]).utcoffset() == timedelta(0)
            del message["late"]
            assert by_id.setdefault(message["id"], message) == message, "one id on two messages"


def distinct(messages):
    """Without repeats, in the order of first arrival."""
    first = {}
    for message in messages:
        first.setdefault(message["id"], message)
    return list(first.values())
